"""Calls a Keras model with flat lists of inputs and outputs, whatever their nesting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_shape
from gradviz.core.variables import unique_name
from gradviz.engine.model.keras_model import all_layers
from gradviz.engine.model.ports import Input, Output
from gradviz.engine.model.signature import final_activation, token_limit
from gradviz.engine.model.taps import name_results, tapped
from gradviz.engine.ops.tensors import static_shape
from gradviz.engine.private.keras_private import functional_calls

# Tried in turn for sizes that a model leaves open. Deep networks shrink small images to nothing.
_OPEN_SIZES = (32, 96, 224, 512, 1024, 4096, 16_000, 65_536)
_USUAL_SIZE = 224  # Larger ones are tried only while an example stays small, as one of sound does.
_MOST_ELEMENTS = 2**21
Traced = tuple[list[Input], list[Output]]
Trial = tuple[Traced, bool]  # And whether the example was cut down to nothing, which need raise no error.


class Forward:
    def __init__(self, model: Any, training: bool = True) -> None:
        self.model = model
        self._training = training
        self._structure = _input_structure(model)
        self.inputs: list[Input] = tf.nest.flatten(self._structure)

    @property
    def fixed_batch_size(self) -> int | None:
        """Only state binds: a Sequential also stores the size of the first batch that it happened to see."""
        if not any(getattr(layer, "stateful", False) for layer in all_layers(self.model)):
            return None
        return next((port.batch_size for port in self.inputs if port.batch_size), None)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        return list(tf.nest.flatten(self._call(inputs)))

    def trace(self, inputs: Sequence[Input], batch_size: int) -> tuple[list[Input], list[Output]]:
        """Return the inputs with all sizes and token limits filled in, and the outputs that they give."""
        if any(port.shape is None for port in inputs):
            raise InputError("The model does not store the shape of its input. Train it with --data.")
        return with_fitting_sizes(inputs, lambda sized: self._trace(sized, batch_size))

    def output_names(self) -> list[str]:
        if any(port.shape is None for port in self.inputs):
            return ["output"]
        return [output.name for output in self.trace(self.inputs, 1)[1]]

    def tensors(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """Call the model in a graph. Return its inputs, its layers' results and its outputs, by name."""
        inputs = self._cast(inputs)
        with tapped(self.model) as results:
            structure = self._call(inputs)
        found = {port.name: tensor for port, tensor in zip(self.inputs, inputs, strict=True)}
        return found | name_results(results) | self._named_outputs(structure)

    def trace_tensors(self, inputs: Sequence[Input], batch_size: int | None) -> tuple[Any, dict[str, Any]]:
        """Return a graph and its `tensors`. The inputs are those that `trace` gave."""
        found: dict[str, Any] = {}
        traced = tf.function(lambda given: found.update(self.tensors(given)))
        with as_input_error("Cannot follow the model's layers"):
            return traced.get_concrete_function(self._specs(inputs, batch_size)).graph, found

    def _cast(self, inputs: Sequence[Any]) -> list[Any]:
        return [
            tensor if port.dtype == "string" else tf.cast(tensor, port.dtype)
            for tensor, port in zip(inputs, self.inputs, strict=True)
        ]

    def _call(self, inputs: Sequence[Any]) -> Any:
        return self.model(
            tf.nest.pack_sequence_as(self._structure, self._cast(inputs)), training=self._training
        )

    def _specs(self, inputs: Sequence[Input], batch_size: int | None) -> list[Any]:
        batch_size = self.fixed_batch_size or batch_size
        return [tf.TensorSpec((batch_size, *(port.shape or ())), port.dtype) for port in inputs]

    def _named_outputs(self, structure: Any) -> dict[str, Any]:
        names = _leaf_names(structure, getattr(self.model, "output_names", None) or (), "output")
        return dict(zip(names, tf.nest.flatten(structure), strict=True))

    def _trace(self, inputs: list[Input], batch_size: int) -> Trial:
        specs = self._specs(inputs, batch_size)
        shapes = ", ".join(format_shape(spec.shape.as_list()) for spec in specs)
        with as_input_error(f"The model fails on an input of the shape {shapes}"):
            traced = tf.function(self._call).get_concrete_function(specs)
            outputs = [
                Output(name, tuple(tensor.shape.as_list()[1:]), final_activation(tensor))
                for name, tensor in self._named_outputs(traced.graph.structured_outputs).items()
            ]
        limits = map(token_limit, traced.graph.inputs)
        ports = [
            replace(port, tokens=tokens, all_tokens=whole)
            for port, (tokens, whole) in zip(inputs, limits, strict=False)
        ]
        results = (result for op in traced.graph.get_operations() for result in op.outputs)
        return (ports, outputs), any(0 in (static_shape(result) or ())[1:] for result in results)


def with_fitting_sizes(inputs: Sequence[Input], attempt: Callable[[list[Input]], Trial]) -> Traced:
    """Fill in the sizes that the inputs leave open, with the first value that the model takes."""
    if not any(None in (port.shape or ()) for port in inputs):
        return attempt(_with_size(inputs, _USUAL_SIZE))[0]
    sizes = [size for size in _OPEN_SIZES if size <= _USUAL_SIZE or _is_small(_with_size(inputs, size))]
    emptied: list[Traced] = []
    failures: dict[int, InputError] = {}
    for size in sizes:
        try:
            traced, is_emptied = attempt(_with_size(inputs, size))
        except InputError as error:
            failures[size] = error
            continue
        if not is_emptied:
            return traced
        emptied.append(traced)
    if emptied:  # The model may mean to, or give NaN by itself.
        return emptied[0]
    raise InputError(
        f"{failures[_USUAL_SIZE]} The model leaves sizes open, and none of those tried, from {sizes[0]} to "
        f"{sizes[-1]:,}, fits. Pass examples with --data."
    )


def _is_small(inputs: Sequence[Input]) -> bool:
    return sum(math.prod(filter(None, port.shape or ())) for port in inputs) <= _MOST_ELEMENTS


def _with_size(inputs: Sequence[Input], size: int) -> list[Input]:
    return [
        replace(port, shape=tuple(size if length is None else length for length in port.shape or ()))
        for port in inputs
    ]


def input_layers(model: Any) -> list[str]:
    """The name of each input's layer. In Keras 3, the tensor of an unnamed input is called otherwise."""
    if not (flat := getattr(model, "inputs", None)):
        return []
    layers = {id(tensor): call.operation.name for call in functional_calls(model) for tensor in call.outputs}
    tensors = tf.nest.flatten(getattr(model, "input", flat[0]))
    return [layers.get(id(tensor)) or tensor.name.partition(":")[0] for tensor in tensors]


def _input_structure(model: Any) -> Any:
    """Return the model's inputs, nested as it takes them."""
    if flat := getattr(model, "inputs", None):
        structure = getattr(model, "input", flat[0])  # Keras 3's Sequential has no `input` before a call.
        tensors = tf.nest.flatten(structure)
        own_names = input_layers(model)
        ports = [
            Input(name, tuple(tensor.shape)[1:], tf.as_dtype(tensor.dtype).name, batch_size=tensor.shape[0])
            for name, tensor in zip(_leaf_names(structure, own_names, "input"), tensors, strict=True)
        ]
        return tf.nest.pack_sequence_as(structure, ports)
    stored = model.get_build_config() or {}  # A subclassed model knows only the shapes that it was built for.
    shapes = stored.get("input_shape") or next(iter(stored.get("shapes_dict", {}).values()), None)
    return _ports_from_shapes(shapes, "input")


def _ports_from_shapes(shapes: Any, name: str) -> Any:
    if isinstance(shapes, dict):
        return {key: _ports_from_shapes(shape, key) for key, shape in shapes.items()}
    if shapes and not isinstance(shapes[0], int | None):
        return [_ports_from_shapes(shape, f"{name}_{place}") for place, shape in enumerate(shapes)]
    return Input(name, tuple(shapes)[1:] if shapes else None, "float32")


def _leaf_names(structure: Any, own_names: Sequence[str], stem: str) -> list[str]:
    count = len(tf.nest.flatten(structure))
    if isinstance(structure, dict) and len(structure) == count:
        return sorted(structure)  # The order of `tf.nest`.
    if len(own_names) != count:
        own_names = [stem] if count == 1 else [f"{stem}_{place}" for place in range(count)]
    names: list[str] = []
    for name in own_names:
        names.append(unique_name(name, names))
    return names
