"""The user's line, and the name scope, in which an op was run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from gradviz.core import locations
from gradviz.core.locations import Location
from gradviz.engine.private import tf_private

_LAYER_CALLERS = ("layer.py", "base_layer.py", "operation.py")
_STANDS_FOR = f"{__file__} for "  # Starts the file name of a frame that stands for a line of the user's.


class Place(NamedTuple):
    """Where an op was run."""

    location: Location | None
    scope: str = ""
    inside_keras: bool = False  # A Keras layer stands between the user's line and the op.


@functools.cache
def _is_layer_call(file: str) -> bool:
    return file.endswith(_LAYER_CALLERS) and "keras" in file


@functools.lru_cache(maxsize=4096)
def caller_at(location: Location) -> Callable[[Callable[[], Any]], Any]:
    """The ops that run through it get this line. An op remembers only its stack's files and lines."""
    code = (lambda work: work()).__code__
    return FunctionType(
        code.replace(co_filename=_STANDS_FOR + location.file, co_firstlineno=location.line), {}
    )


def place_of(stack: Iterable[tuple[str, int]], scope: str) -> Place:
    """`stack` lists files and lines, innermost first."""
    inside_keras, installed = False, None
    for file, line in stack:
        if file.startswith(_STANDS_FOR) and not inside_keras:
            return Place(Location(file.removeprefix(_STANDS_FOR), line), inside_keras=True)
        if locations.GENERATED in file:
            file, line = tf_private.original_line(file, line)
        owner = locations.ownership(file)
        if owner == locations.USER and locations.GENERATED not in file:
            return Place(Location(file, line), scope, inside_keras)
        if owner == locations.INSTALLED:
            installed = installed or Location(file, line)
        inside_keras = inside_keras or _is_layer_call(file)
    return Place(installed, scope, inside_keras)


def give_places(graph: Any, places: Mapping[str, Place], forward_ops: Mapping[str, str]) -> None:
    """For a graph whose ops were not made by the user's code. Ops go by name."""
    graph.gradviz_places, graph.gradviz_forward_ops = places, forward_ops


def given_places(graph: Any) -> Mapping[str, Place]:
    return getattr(graph, "gradviz_places", {})


def given_forward_op(op: Any) -> Any | None:
    name = getattr(op.graph, "gradviz_forward_ops", {}).get(op.name)
    try:
        return None if name is None else op.graph.get_operation_by_name(name)
    except KeyError:  # Only its gradient was needed.
        return None


def place_in_graph(op: Any) -> Place:
    if (places := getattr(op.graph, "gradviz_places", None)) is not None:
        given: Place = places.get(op.name, Place(None))
        return given
    stack = ((frame.filename, frame.lineno) for frame in reversed(op.traceback or ()))
    return place_of(stack, op.name.rpartition("/")[0])
