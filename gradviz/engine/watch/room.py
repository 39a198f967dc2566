"""Keeps a program that makes new variables for every gradient from filling the memory with streams.

Those that find no room stay in reserve, where they are only looked over for a None, a NaN or an Inf.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from gradviz.core.locations import Location
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.watch.sites import Site

MOST_STREAMS = 200
_MOST_PER_LINE = 20  # Beyond the others: for a line's first streams, and again for each kind of fault.
_MOST_IN_RESERVE = 64


class Room:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._taken = Counter[tuple[Location | None, str]]()
        self._streams = 0

    def place(self, site: Site) -> None:
        self._streams += 1
        if not self._take(site.location, "new") and self._streams > MOST_STREAMS:
            site.stream.asks_for_room = partial(self._take, site.location)
            self._recorder.note(
                f"There are over {MOST_STREAMS} streams. Further ones from {site.location or 'that line'} "
                "are recorded only if a gradient is None, NaN or Inf.",
                unwatched=True,
            )

    def _take(self, location: Location | None, reason: str) -> bool:
        self._taken[location, reason] += 1
        return self._taken[location, reason] <= _MOST_PER_LINE


def beyond_the_reserve(sites: Sequence[Site]) -> set[Site]:
    waiting = [site for site in sites if site.stream.asks_for_room and site.columns]
    return {*waiting[:-_MOST_IN_RESERVE], *(site for site in waiting if site.is_gone)}
