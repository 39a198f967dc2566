"""Tells a fault from an overflow that the program throws away, as a line search or a sampler does."""

from __future__ import annotations

from typing import Literal

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count
from gradviz.engine.explain.state import is_spoiled
from gradviz.engine.private import tf_private
from gradviz.engine.watch.sites import Site

Verdict = Literal["fault", "open", "rejected"]
_LONGEST_RETREAT = 100  # Steps. Halving a stride takes fewer to come back from float32's largest number.
_STEPS_WITH_SPOILED_WEIGHTS = 8


def verdict(site: Site, final: bool, is_awaited: bool) -> Verdict:
    """For a stream that has had a NaN or Inf."""
    steps, weights = site.stream.non_finite, site.weights().values()
    if site.may_scale_by_hand:  # Its overflows are skipped by design, behind a finite loss.
        is_fault = steps.had_a_bad_loss
    else:
        is_fault = (
            site.has_optimizer
            or steps.hid_behind_a_finite_loss
            or (bool(weights) and steps.had_only_a_bad_loss)
        )
    if is_fault or steps.longest_run > _LONGEST_RETREAT:
        return "fault"
    if not steps.is_at_the_end:
        return "rejected"
    if final or steps.last - steps.last_finite >= _STEPS_WITH_SPOILED_WEIGHTS:
        with tf_private.eager_mode():
            if any(map(is_spoiled, weights)):
                return "fault"
    if final:  # A sampler may end on a proposal that it rejects.
        return "rejected" if steps.recoveries > 1 else "fault"
    return "fault" if is_awaited else "open"


def rejected_finding(site: Site) -> Finding:
    steps, stream = site.stream.non_finite, site.stream
    return Finding(
        "non_finite",
        "info",
        f"The loss or its gradient is not finite on {format_count(steps.count, 'step')}, "
        "but the program goes on from finite values. That is normal where a line "
        "search or a sampler rejects a trial point, or a loss scale overflows.",
        "Nothing, if those points are meant to be rejected. A shorter first stride would waste fewer.",
        cause="rejected_trial",
        stream=stream.name,
        first_step=steps.first,
        file=site.location and site.location.file,
        line=site.location and site.location.line,
    )
