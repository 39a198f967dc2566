"""What a model is called: its own name, or where the framework made that up, the program's name for it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_NUMBERED = re.compile(r"_\d+$")
_STOCK_NAMES = {"sequential", "functional", "model", "module"}
_VAGUE = re.compile(r"(keras_|base_|the_)?(models?|nets?|networks?|modules?|layers?|self|cls|args|m)|\d+")
_DEEPEST = 4


class Reference(NamedTuple):
    """One of the ways in which a program holds an object."""

    key: str  # A variable's name, an attribute, a dictionary's key or an index.
    holder: int | None = None  # The id of the object that has it. None for a variable.
    is_global: bool = False


References = Mapping[int, Sequence[Reference]]  # By the id of the object held, the shortest way first.


def model_name(model: object, references: References) -> str:
    own = str(getattr(model, "name", ""))
    stem = _NUMBERED.sub("", own)
    is_stock = stem in _STOCK_NAMES
    if not is_stock and stem.replace("_", "") != type(model).__name__.replace("_", "").lower():
        return own
    if telling := _telling_name(id(model), references, _DEEPEST):
        return telling
    # `Encoder()` is called `encoder`, which says more than `model` does.
    vague = (
        reference.key
        for reference in references.get(id(model), ())
        if reference.key != "self" and not reference.key.isdigit()
    )
    return next(vague, own) if is_stock else own


def _telling_name(held: int, references: References, depth: int) -> str | None:
    """`actor`, also for `actor.model` and for a parameter `model` that was given `actor`."""
    ways = references.get(held, ())
    if direct := next((way.key for way in ways if not _VAGUE.fullmatch(way.key)), None):
        return direct
    for way in ways if depth else ():
        is_item = way.key.isdigit()
        if way.holder is None or (not is_item and any(way.is_global for way in ways)):
            continue
        if outer := _telling_name(way.holder, references, depth - 1):
            return f"{outer}_{way.key}" if is_item else outer
    return None
