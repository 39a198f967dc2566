"""The variable filter: `core.selection`'s matching, under a time limit."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from gradviz.core.errors import InputError
from gradviz.core.selection import (
    Finder,
    Mode,
    Models,
    NoMatch,
    Span,
    explain_no_match,
    find_spans,
    matches,
    names_as_shown,
)

TIME_LIMIT_SECONDS = 0.25
_SECONDS_A_NAME = 2e-5  # On top, so that a plain pattern is never too slow for a large model.
_MOST_TRIES = 10**7  # Between two looks at the clock.
# An escape, a set, or a brace that opens no repetition.
_TOKEN = re.compile(r"\\N\{[^}]*\}|\\.|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|\{(?!\d*,?\d*\})", re.DOTALL)


@dataclass(frozen=True)
class Filter:
    pattern: str = ""
    mode: Mode = "regex"
    # By model and name. None lets every name through.
    spans: dict[str, dict[str, Span]] | None = field(default=None, repr=False)
    error: str | None = None

    @property
    def has_matches(self) -> bool:
        return self.spans is not None and any(self.spans.values())


def apply_filter(models: Models, pattern: str, mode: Mode) -> Filter:
    """A pattern that cannot be used hides nothing: it is often only half typed."""
    if not pattern:
        return Filter(pattern, mode)
    count = sum(len(names) for _, names in models)
    find = find_spans if mode == "text" else _finder(2 * count)
    try:
        spans = {model: matches(names, pattern, mode, find, model) for model, names in models}
    except InputError as error:
        return Filter(pattern, mode, error=str(error))
    except TimeoutError:
        return Filter(pattern, mode, error="This pattern takes too long. Look for a repeat inside a repeat.")
    return Filter(pattern, mode, spans)


def why_no_match(models: Models, found: Filter) -> NoMatch:
    """This tries many other patterns, so it takes far longer than the filter."""
    names = names_as_shown(models)
    try:
        return explain_no_match(names, found.pattern, found.mode, _finder(len(names)))
    except (TimeoutError, InputError):
        return NoMatch(f"The {found.mode} '{found.pattern}' matches no variable.", ())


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
