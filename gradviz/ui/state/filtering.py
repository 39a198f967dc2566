"""The variable filter: `core.selection`'s matching, under a time limit."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from gradviz.core.errors import InputError
from gradviz.core.selection import Finder, Mode, NoMatch, Span, explain_no_match, find_spans, matches

TIME_LIMIT_SECONDS = 0.25
_SECONDS_A_NAME = 2e-5  # On top, so that a plain pattern is never too slow for a large model.
_MOST_TRIES = 10**7  # Between two looks at the clock.
# An escape, a set, or a brace that opens no repetition.
_TOKEN = re.compile(r"\\N\{[^}]*\}|\\.|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|\{(?!\d*,?\d*\})", re.DOTALL)


@dataclass(frozen=True)
class Filter:
    pattern: str = ""
    mode: Mode = "regex"
    spans: dict[str, Span] | None = field(default=None, repr=False)  # None lets every name through.
    error: str | None = None
    no_match: NoMatch | None = None


def apply_filter(names: Sequence[str], pattern: str, mode: Mode) -> Filter:
    """A pattern that cannot be used hides nothing: it is often only half typed."""
    if not pattern:
        return Filter(pattern, mode)
    try:
        spans = (
            matches(names, pattern, mode)
            if mode == "text"
            else matches(names, pattern, mode, _finder(len(names)))
        )
    except InputError as error:
        return Filter(pattern, mode, error=str(error))
    except TimeoutError:
        return Filter(pattern, mode, error="This pattern takes too long. Look for a repeat inside a repeat.")
    if spans:
        return Filter(pattern, mode, spans)
    try:
        why = explain_no_match(names, pattern, mode, _finder(len(names)))
    except (TimeoutError, InputError):
        why = NoMatch(f"The {mode} '{pattern}' matches no variable.", ())
    return Filter(pattern, mode, spans, no_match=why)


def _finder(names: int) -> Finder:
    deadline = time.monotonic() + TIME_LIMIT_SECONDS + names * _SECONDS_A_NAME

    def seconds_left() -> float:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def find(pattern: re.Pattern[str], anchored: bool, names: Sequence[str]) -> dict[str, Span]:
        spans: dict[str, Span] = {}
        # `re` cannot be interrupted, but is five times as fast.
        if batch := _safe_batch(pattern.pattern, max(map(len, names), default=0)):
            for start in range(0, len(names), batch):
                seconds_left()
                spans |= find_spans(pattern, anchored, names[start : start + batch])
            return spans
        twin = _interruptible(pattern.pattern, bool(pattern.flags & re.IGNORECASE))
        search = twin.match if anchored else twin.search
        return {name: found.span() for name in names if (found := search(name, timeout=seconds_left()))}

    return find


def _safe_batch(pattern: str, length: int) -> int:
    """How many names of this length may be searched without a look at the clock.

    Without a group, a search backtracks at most (length + 1) ** (repeats + 1) times.
    """
    repeats = sum(map(pattern.count, "*+?{"))
    tries: int = (len(pattern) + 1) * (length + 1) ** (repeats + 1)
    return 0 if "(" in pattern else _MOST_TRIES // tries


@lru_cache(maxsize=32)
def _interruptible(pattern: str, ignore_case: bool) -> regex.Pattern[str]:
    try:
        return regex.compile(_TOKEN.sub(_as_re_reads_it, pattern), regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError) as error:
        raise InputError(f"'{pattern}' cannot be used here: {error}.") from None


def _as_re_reads_it(token: re.Match[str]) -> str:
    """`regex` knows POSIX classes and fuzzy braces, which to `re` are plain characters."""
    text = token.group()
    if text.startswith("["):
        return "[" + re.sub(r"\\.|\[", lambda part: "\\" + part.group()[-1], text[1:], flags=re.DOTALL)
    return r"\{" if text == "{" else text
