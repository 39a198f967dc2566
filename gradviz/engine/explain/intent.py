"""Judges how bad a None gradient is: some are meant, and some only last a while."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gradviz.core.findings import Severity
from gradviz.engine.explain.no_gradient import Missing
from gradviz.engine.model.catalog import Source
from gradviz.engine.ops.op_types import assigns_or_adds
from gradviz.engine.watch.sites import Site

# A variable may sit some steps out, as a head does while another task trains.
_PATIENCE_STEPS, _LONG_PATIENCE_STEPS = 12, 200
_OFTEN_MEANT = ("unused", "stop_gradient")


@dataclass
class Intent:
    sites: Sequence[Site]
    ever_had_one: Container[Source]
    final: bool
    may_stop_the_run: bool  # A finding made too early then costs the user a run.
    is_awaited: bool  # The user has paused to look, and wants the reason now.

    def severity(self, absent: Missing) -> Severity | None:
        """None while it is too early to tell, and once the variable has a gradient after all."""
        own = absent.site.stream.steps_without_gradient(absent.source.name)
        if own is not None and own[0] == 0:
            return None
        steps, had_one = own or (0, False)
        cause, trainers = absent.reason.cause, self._trainers(absent)
        may_be_meant = had_one or bool(trainers) or cause in _OFTEN_MEANT
        patience = (
            _LONG_PATIENCE_STEPS if self.may_stop_the_run else 1 if self.is_awaited else _PATIENCE_STEPS
        )
        if not self.final and steps < (patience if may_be_meant else 1):
            return None
        before = absent.steps_elsewhere or {}
        if (
            absent.expected
            or any(site.stream.steps_begun() > before.get(site, 0) for site in trainers)
            or (cause == "unused" and absent.source in self.ever_had_one and absent.site not in self._barren)
            or (cause in _OFTEN_MEANT and absent.site.stream.changes_without_updates(absent.source.name))
            or _is_set_by_hand(absent.source.reference())
        ):
            return "info"
        if had_one and steps < _PATIENCE_STEPS and cause == "unknown":
            return None
        return "warning" if cause == "unused" and not absent.source.variable.is_tensor else "error"

    def _trainers(self, absent: Missing) -> list[Site]:
        """The other streams that give the variable a gradient. They do not excuse a stream that has none."""
        if absent.site in self._barren:
            return []
        others = (
            (site, site.stream.steps_without_gradient(absent.source.name))
            for site in self.sites
            if site is not absent.site
        )
        return [site for site, other in others if other and other[1] and other[0] < _PATIENCE_STEPS]

    @cached_property
    def _barren(self) -> set[Site]:
        """The streams in which no variable ever had a gradient."""
        return {
            site
            for site in self.sites
            if len(site.columns) == len(site.members)
            and not any(
                (site.stream.steps_without_gradient(source.name) or (0, False))[1]
                for source in list(site.columns)
            )
        }


def _is_set_by_hand(variable: Any) -> bool:
    """TF1's `minimize` takes all variables by default, also step counters and target networks."""
    if variable is None or getattr(variable, "initializer", None) is None:
        return False
    writes = (op for op in variable.op.outputs[0].consumers() if assigns_or_adds(op.type))
    return any(op is not variable.initializer and not op.name.startswith("save") for op in writes)
