"""What a graph of ops does not tell by itself: custom gradients, and the losses that layers add."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.core.locations import Location
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.patches import Patches, left_alone


@dataclass
class CustomGradientMark:
    """The fields of a `CustomGradient`, as tensors or their outlines."""

    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    upstream: list[Any] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    location: Location | None = None
    is_users: bool = False

    def moved(self, counterpart: Callable[[Any], Any]) -> CustomGradientMark:
        inputs, outputs, upstream, results = (
            [*map(counterpart, part)] for part in (self.inputs, self.outputs, self.upstream, self.results)
        )
        return CustomGradientMark(inputs, outputs, upstream, results, self.location, self.is_users)


@dataclass
class Marks:
    keep: Callable[[Any], Any] = lambda tensor: tensor  # Gives what stands for a tensor here.
    custom_gradients: list[CustomGradientMark] = field(default_factory=list)
    added_losses: list[tuple[Any, Location | None]] = field(default_factory=list)
    untaped: frozenset[str] = frozenset()  # Of a graph that was imported, and so has no tape.


def marks_of(graph: Any) -> Marks:
    """The graph holds them, so they go with it."""
    marks: Marks = getattr(graph, "gradviz_marks", None) or Marks()
    graph.gradviz_marks = marks
    return marks


def install(patches: Patches, present_marks: Callable[[], Marks | None]) -> None:
    def decorate(original: Any, function: Any, args: Any, kwargs: Any, *more: Any, **named: Any) -> Any:
        if (marks := present_marks()) is None:
            return original(function, args, kwargs, *more, **named)
        mark = CustomGradientMark()

        @left_alone
        @functools.wraps(function)
        def forward(*given: Any, **given_by_name: Any) -> Any:
            result, gradient = function(*given, **given_by_name)
            return result, _marking(gradient, mark, marks) if callable(gradient) else gradient

        result = original(forward, args, kwargs, *more, **named)
        outputs = tf.nest.flatten(result)
        if outputs and all(isinstance(output, tf.Tensor) for output in outputs):
            is_traced = tf.is_symbolic_tensor(outputs[0])
            inputs = outputs[0].op.inputs[len(outputs) :] if is_traced else tf.nest.flatten(args)
            mark.inputs, mark.outputs = [*map(marks.keep, inputs)], [*map(marks.keep, outputs)]
            marks.custom_gradients.append(mark)
        return result

    for place in hook_places.CUSTOM_GRADIENTS:
        patches.install(place, decorate)


def _marking(gradient: Any, mark: CustomGradientMark, marks: Marks) -> Any:
    code = getattr(gradient, "__code__", None)
    if code and (
        locations.ownership(code.co_filename) == locations.USER or locations.GENERATED in code.co_filename
    ):
        mark.is_users, is_rewritten = True, locations.GENERATED in code.co_filename
        mark.location = None if is_rewritten else Location(code.co_filename, code.co_firstlineno)

    @left_alone
    def backward(*upstream: Any, **named: Any) -> Any:
        results = gradient(*upstream, **named)
        mark.upstream, mark.results = (
            [*map(marks.keep, upstream)],
            [*map(marks.keep, tf.nest.flatten(results))],
        )
        mark.inputs += map(
            marks.keep, list(named.get("variables") or ())[: len(mark.results) - len(mark.inputs)]
        )
        return results

    return tf_private.with_signature_of(gradient, backward)  # TensorFlow looks whether it takes `variables`.
