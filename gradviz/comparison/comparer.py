"""Compares two recordings. Asked again, it reads only the steps that are new."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

from gradviz.comparison.changes import FindingChange, finding_changes
from gradviz.comparison.pairing import Pair, check_selection, pair_streams
from gradviz.comparison.renaming import with_names_of
from gradviz.comparison.tally import QUANTITIES, TOLERANCE, Difference, Divergence, Tally
from gradviz.core.progress import Progress, shares, unheard
from gradviz.diagnosis.evidence import is_long_enough
from gradviz.presentation.cancelled import cancelled_gradients
from gradviz.recording.lineage import Alignment, align
from gradviz.recording.local_paths import with_local_paths
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.recording.writer import OPEN_STEPS


@dataclass(frozen=True)
class StreamComparison:
    pair: Pair
    steps: int  # Those that both runs recorded.
    partings: list[Divergence]
    ranking: list[Difference]


@dataclass(frozen=True)
class Comparison:
    runs: tuple[Recording, Recording]
    alignment: Alignment
    selection: ReportSelection
    tolerance: float
    streams: list[StreamComparison]
    findings: list[FindingChange]

    @property
    def steps(self) -> int:
        return max((stream.steps for stream in self.streams), default=0)

    @property
    def partings(self) -> list[Divergence]:
        """The earliest first."""
        found = (parting for stream in self.streams for parting in stream.partings)
        return sorted(found, key=lambda parting: (parting.step, QUANTITIES.index(parting.quantity)))

    def only_in(self, side: int) -> list[str]:
        """The selected variables whose gradients the other run lacks."""
        shared = {name for stream in self.streams for name in stream.pair.names}
        own = (
            stream.variables[column].name
            for stream in self.runs[side].streams
            for column in self.selection.columns(stream)
        )
        return [name for name in dict.fromkeys(own) if name not in shared]


class Comparer:
    def __init__(
        self,
        a: Recording,
        b: Recording,
        selection: ReportSelection | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.runs = a, b
        self.alignment = align(a, b)
        self.selection = selection or ReportSelection()
        self._tolerance = tolerance
        self._tallies: dict[tuple[int, int], Tally] = {}
        check_selection(a, b, self.alignment, self.selection)

    def compare(self, progress: Progress = unheard) -> Comparison:
        """Compare the recordings as they stood at their last `refresh`."""
        (a, b), (a_offset, b_offset) = self.runs, self.alignment.offsets
        a = with_names_of(a, b)
        pairs = pair_streams(a, b, self.alignment, self.selection)
        sizes = [len(pair.shared_steps) * (len(pair.names) + 1) for pair in pairs]
        streams = [self._compare(*work) for work in zip(pairs, shares(progress, sizes), strict=True)]
        b_steps = range(b_offset - a_offset, b_offset - a_offset + b.steps)
        a, b = with_local_paths(a), with_local_paths(b)
        findings = finding_changes(a.findings, b.findings, b_steps, is_long_enough(b.steps, b.complete))
        return Comparison((a, b), self.alignment, self.selection, self._tolerance, streams, findings)

    def _compare(self, pair: Pair, progress: Progress) -> StreamComparison:
        key, steps = (pair.sides[0].stream.id, pair.sides[1].stream.id), pair.shared_steps
        if key not in self._tallies or self._tallies[key].names != pair.names:
            self._tallies[key] = Tally(pair, self._tolerance)
        settled = self._tallies[key]
        for piece in pair.pieces(range(settled.next_step, steps.stop - OPEN_STEPS)):
            settled.add(pair, piece)
            progress((piece.stop - steps.start) / len(steps))
        tally = copy.deepcopy(settled)  # A writer may still change the newest steps.
        if newest := range(settled.next_step, steps.stop):
            tally.add(pair, newest)
        return StreamComparison(
            pair, tally.steps, list(tally.partings.values()), _noise_last(tally.ranking(), pair)
        )


def _noise_last(ranking: list[Difference], pair: Pair) -> list[Difference]:
    """What is left of a gradient that cancels differs by any factor, and that means nothing."""
    a, b = (
        {side.stream.variables[column].name for column in cancelled_gradients(side.recording, side.stream)}
        for side in pair.sides
    )
    scored = (
        replace(difference, score=0) if difference.name in a and difference.name in b else difference
        for difference in ranking
    )
    return sorted(scored, key=lambda difference: -difference.score)
