"""Choosing variables by text, regex or scope, and explaining a choice that finds nothing."""

from __future__ import annotations

import difflib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gradviz.core.errors import InputError

Mode = Literal["text", "regex", "scope"]
MODES: tuple[Mode, ...] = ("text", "regex", "scope")
Span = tuple[int, int]
# Gives the span that a compiled pattern matches in each name that it does; the flag anchors it at the start.
Finder = Callable[[re.Pattern[str], bool, Sequence[str]], dict[str, Span]]


@dataclass(frozen=True)
class Suggestion:
    pattern: str
    mode: Mode
    count: int


@dataclass(frozen=True)
class NoMatch:
    reason: str
    suggestions: tuple[Suggestion, ...]

    def __str__(self) -> str:
        offers = [f"the {one.mode} '{one.pattern}' matches {one.count}" for one in self.suggestions]
        return f"{self.reason} Instead, {'; '.join(offers)}." if offers else self.reason


def find_spans(pattern: re.Pattern[str], anchored: bool, names: Sequence[str]) -> dict[str, Span]:
    search = pattern.match if anchored else pattern.search
    return {name: found.span() for name in names if (found := search(name))}


def compile_pattern(pattern: str, mode: Mode) -> re.Pattern[str]:
    if mode == "text":
        return re.compile(re.escape(pattern), re.IGNORECASE)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # "Possible nested set"
            return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"'{pattern}' is not a valid regular expression: {error}.") from None


def matches(names: Sequence[str], pattern: str, mode: Mode, find: Finder = find_spans) -> dict[str, Span]:
    """Return the names that match, in order, each with the part that matched."""
    return find(compile_pattern(pattern, mode), mode == "scope", names)


def select(names: Sequence[str], pattern: str | None, mode: Mode) -> list[str]:
    """Return the names that match. Matching none is an error that says why."""
    if pattern is None:
        return list(names)
    chosen = list(matches(names, pattern, mode))
    if not chosen:
        raise InputError(str(explain_no_match(names, pattern, mode)))
    return chosen


def explain_no_match(names: Sequence[str], pattern: str, mode: Mode, find: Finder = find_spans) -> NoMatch:
    opening = f"The {mode} '{pattern}' matches no variable"
    if not names:
        return NoMatch(f"{opening}, because there are none.", ())
    for why, candidates in _guesses(names, pattern, mode, find):
        offers = tuple(
            Suggestion(other, other_mode, count)
            for other, other_mode in dict.fromkeys(candidates)
            if other and (count := _count(names, other, other_mode, find))
        )
        if offers:
            return NoMatch(f"{opening}{why}.", offers[:3])
    return NoMatch(f"{opening}. The names look like {', '.join(names[:3])}.", ())


def _count(names: Sequence[str], pattern: str, mode: Mode, find: Finder) -> int:
    try:
        return len(matches(names, pattern, mode, find))
    except InputError:
        return 0


def _guesses(
    names: Sequence[str], pattern: str, mode: Mode, find: Finder
) -> Iterator[tuple[str, list[tuple[str, Mode]]]]:
    """Yield possible reasons, likeliest first, each with the patterns that would prove it."""
    if mode == "scope":
        inside = matches(names, pattern, "regex", find)
        starts = list(dict.fromkeys(name[: span[0]] for name, span in inside.items()))
        grouped = f"(?:{pattern})" if "|" in pattern else pattern
        prefixed: list[tuple[str, Mode]] = [(re.escape(start) + grouped, mode) for start in starts[:2]]
        yield ", because a scope is matched from the start of the name", [*prefixed, (pattern, "regex")]
    yield ", because of the spaces around it", [(pattern.strip(), mode)]
    yield ", because names here have no ':0'", [(pattern.replace(":0", ""), mode)]
    if mode == "text":
        yield ", because text is matched letter for letter", [(pattern, "regex")]
    else:
        literal = any(pattern in name for name in names)
        why = "some of its characters are special in a pattern" if literal else "letter case counts"
        yield f", because {why}", [(pattern, "text")]
        yield ", because letter case counts", [(f"(?i){pattern}", mode)]
        yield ", because '*' repeats what stands before it", [(pattern.replace("*", ".*"), mode)]
    if "/" in pattern:
        yield ", because no name has its first scope", [(pattern.partition("/")[2], mode)]
    parts = dict.fromkeys(part for name in names for part in name.split("/"))
    yield "", [(near, "text") for near in difflib.get_close_matches(pattern, [*parts][:5000], cutoff=0.6)]
