"""Tests each lead's fix before it is advised."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from gradviz.core.errors import KnownLimit
from gradviz.core.findings import Finding, Tested
from gradviz.core.formatting import format_number
from gradviz.core.trials import Trial
from gradviz.engine.examine.case import Lead
from gradviz.engine.examine.change import TrialChange
from gradviz.engine.examine.trials import Trials

_HELPS = 0.05  # Of the loss.
_ENOUGH = 0.5  # A change that gains this much ends the search.


def proven(lead: Lead, trials: Trials, to_beat: float) -> Finding | None:
    """The finding as its trials leave it. To prove a cause, a change must get the loss below `to_beat`."""
    tried: list[tuple[TrialChange, Trial]] = []
    for change in lead.changes:
        try:
            without = trials.unchanged(change.scored)
            tried.append((change, trial := trials.run(change)))
        except KnownLimit:
            continue
        if (
            len(tried) > 1
            and trial.score > min(trial.score for _, trial in tried)
            and _helps(without, min(tried, key=_score)[1], _ENOUGH)
            and min(tried, key=_score)[1].score < to_beat
        ):
            break
    if not tried:
        return untested(lead)
    change, best = min(tried, key=_score)
    without = trials.unchanged(change.scored)
    if lead.must_gain is not None and not (_helps(without, best, lead.must_gain) and best.score < to_beat):
        return lead.unproven
    return (
        with_test(lead.finding, change, without, best, trials)
        if _helps(without, best, _HELPS)
        else lead.finding
    )


def untested(lead: Lead) -> Finding | None:
    return lead.finding if lead.must_gain is None or lead.stands_untested else lead.unproven


def with_test(finding: Finding, change: TrialChange, without: Trial, best: Trial, trials: Trials) -> Finding:
    examples = (
        ""
        if trials.data.is_held_out
        else " Both are scored on the examples that they trained on, as the script has no others."
    )
    sentence = (
        f"Tested: with {change.phrase}, {change.scored_name} after {trials.steps:,} steps is "
        f"{format_number(best.score)}, against {format_number(without.score)}.{examples}"
    )
    tested = (
        Tested(change.text, trials.steps, without.score, best.score) if math.isfinite(without.score) else None
    )
    return replace(finding, fix=f"{change.advice or finding.fix} {sentence}", tested=tested)


def best_of(trials: Sequence[Trial]) -> Trial | None:
    """None unless one helps against the first, which has no change."""
    best = min(trials[1:], key=lambda trial: trial.score, default=None)
    return best if best and _helps(trials[0], best, _HELPS) else None


def _helps(without: Trial, trial: Trial, share: float) -> bool:
    return math.isfinite(trial.score) and (
        math.isinf(without.score) or without.score - trial.score > share * abs(without.score)
    )


def _score(pair: tuple[TrialChange, Trial]) -> float:
    return pair[1].score
