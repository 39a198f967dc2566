"""Catches what each layer of a Keras model returns, whether the model is functional or subclassed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from gradviz.engine.model.keras_model import named_layers
from gradviz.engine.model.signature import softmax_logits
from gradviz.engine.ops.autograph import as_written

Results = list[tuple[str, Any]]


@as_written
@contextlib.contextmanager
def tapped(model: Any) -> Iterator[Results]:
    results: Results = []

    def tap(name: str, call: Any) -> Any:
        @functools.wraps(call)
        def tapped_call(*args: Any, **kwargs: Any) -> Any:
            result = call(*args, **kwargs)
            results.append((name, result))
            return result

        return tapped_call

    with wrapped_calls(model, tap):
        yield results


@as_written
@contextlib.contextmanager
def wrapped_calls(model: Any, wrap: Callable[[str, Any], Any]) -> Iterator[None]:
    """Meanwhile, each layer's `call` is what `wrap` makes of its name and its own `call`."""
    layers = named_layers(model)
    own_calls = [(layer, vars(layer).get("call")) for layer in layers.values()]
    for name, layer in layers.items():
        vars(layer)["call"] = wrap(name, layer.call)  # Past `__setattr__`, which would track it.
    try:
        yield
    finally:
        for layer, call in own_calls:
            del vars(layer)["call"]
            if call is not None:
                vars(layer)["call"] = call


@as_written
def name_results(results: Results) -> dict[str, Any]:
    """A layer's further results are `NAME:1` and so on. Those made inside a loop cannot be reached."""
    graph = tf.compat.v1.get_default_graph()
    by_layer: dict[str, list[Any]] = {}
    for name, result in results:
        reachable = [tensor for tensor in tf.nest.flatten(result) if getattr(tensor, "graph", None) is graph]
        by_layer.setdefault(name, []).extend(filter(tf.is_symbolic_tensor, reachable))
    named = {}
    for name, tensors in by_layer.items():
        named.update({f"{name}:{place}" if place else name: tensor for place, tensor in enumerate(tensors)})
        if tensors and (logits := softmax_logits(tensors[0])) is not None:
            named[f"{name}:logits"] = logits
    return named
