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
Models = Sequence[tuple[str, Sequence[str]]]  # Each model's name, or none, with its variables' names.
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
        offers = [
            f"the {suggestion.mode} '{suggestion.pattern}' matches {suggestion.count}"
            for suggestion in self.suggestions
        ]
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


def matches(
    names: Sequence[str], pattern: str, mode: Mode, find: Finder = find_spans, model: str = ""
) -> dict[str, Span]:
    """Return the names that match, in order, each with the part that matched.

    `model/name` counts too, where a span below 0 lies in the model's name. That is tried only if the pattern
    spells the model out or fits no plain name, so `conv` does not choose all of a model called `convnet`.
    """
    compiled, anchored = compile_pattern(pattern, mode), mode == "scope"
    plain = find(compiled, anchored, names)
    if not model or (plain and not _spells_out(pattern, model)):
        return plain
    prefix = f"{model}/"
    shift = len(prefix)
    whole = find(compiled, anchored, [prefix + name for name in names if name not in plain])
    found = plain | {name[shift:]: (start - shift, stop - shift) for name, (start, stop) in whole.items()}
    return {name: found[name] for name in names if name in found}


def _spells_out(pattern: str, model: str) -> bool:
    return model.casefold() in pattern.replace("\\", "").casefold()


def select(names: Sequence[str], pattern: str | None, mode: Mode, model: str = "") -> list[str]:
    """Return the names that match. Matching none is an error that says why."""
    return select_in_models([(model, names)], pattern, mode)


def select_in_models(models: Models, pattern: str | None, mode: Mode) -> list[str]:
    found = (matches(names, pattern or "", mode, model=model) for model, names in models)
    chosen = list(dict.fromkeys(name for spans in found for name in spans))
    if pattern is not None and not chosen:
        raise InputError(str(explain_no_match(names_as_shown(models), pattern, mode)))
    return chosen


def names_as_shown(models: Models) -> list[str]:
    """With their models' names only where there are several, as in the window's tree."""
    if len({model for model, _ in models if model}) < 2:
        return list(dict.fromkeys(name for _, names in models for name in names))
    return list(dict.fromkeys(f"{model}/{name}" for model, names in models if model for name in names))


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
