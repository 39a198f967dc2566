"""Shortens a name to the part that tells it from the names around it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

_WORD = re.compile(r"[^\W\d_]+(?:\d+[^\W\d_]+)*|\d+|.", re.DOTALL)
_SHORTEST_WORD = 3
_GAP = "…"


class ShortNames:
    def __init__(self, names: Iterable[str], measure: Callable[[str], float] = len) -> None:
        self._names, self._measure = names, measure
        self._known: dict[tuple[str, float], str] = {}

    def shorten(self, name: str, room: float) -> str:
        """`room` is in the unit of `measure`."""
        if (name, room) not in self._known:
            fits = self._measure(name) <= room
            self._known[name, room] = name if fits else self._shortened(name, room)
        return self._known[name, room]

    @cached_property
    def _holders(self) -> dict[str, set[str]]:
        """The names that have each word."""
        holders = defaultdict(set)
        for name in self._names:
            for word in _WORD.findall(name):
                holders[word].add(name)
        return holders

    def _shortened(self, name: str, room: float) -> str:
        parts: list[str] = _WORD.findall(name)
        kept = {at: part for at, part in enumerate(parts) if part.isalnum()}
        rivals = self._rivals(kept.values())
        # The commonest words go first. The last says what the thing is, so it goes last.
        last = max(kept, default=0)
        for at in sorted(kept, key=lambda at: (at == last, -len(self._holders[parts[at]]))):
            rest = [word for other, word in kept.items() if other != at]
            # A number is its layer's only mark, even where no rival is in sight.
            if rest and not parts[at].isdigit() and self._rivals(rest) == rivals:
                word = kept.pop(at)
                if self._measure(_joined(parts, kept)) <= room:  # Then its start may fit too.
                    starts = (word[:length] for length in range(len(word) - 1, _SHORTEST_WORD - 1, -1))
                    texts = (_joined(parts, kept | {at: start}) for start in (*starts, ""))
                    return next(text for text in texts if self._measure(text) <= room)
        text = _joined(parts, kept)
        while self._measure(text) > room and kept:
            at = max(kept, key=lambda at: len(kept[at]))
            if len(kept[at]) <= _SHORTEST_WORD or kept[at].isdigit():
                break
            kept[at] = kept[at][:-1]
            text = _joined(parts, kept)
        while self._measure(text) > room and len(text) > 2:
            text = _GAP + text.removeprefix(_GAP)[1:]
        return text

    def _rivals(self, words: Iterable[str]) -> int:
        """How many names have all these words."""
        holders = sorted((self._holders[word] for word in words), key=len)
        return len(set.intersection(*holders)) if holders else 0


def shorten(text: str, longest: int) -> str:
    """For a text that has no others to be told from."""
    return text if len(text) <= longest else text[: longest - 1] + _GAP


def _joined(parts: list[str], kept: dict[int, str]) -> str:
    pieces = []
    for at, part in enumerate(parts):
        word = kept.get(at, "") if part.isalnum() else part
        pieces.append(word if word == part else word + _GAP)
    return re.sub(f"[_/]*{_GAP}[_/{_GAP}]*", _GAP, "".join(pieces))
