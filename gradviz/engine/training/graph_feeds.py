"""Sorts what a stored graph must be fed into inputs, labels and settings, and fills them from a batch."""

from __future__ import annotations

import contextlib
import math
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_shape
from gradviz.core.options import TrainOptions
from gradviz.engine.data import synthetic
from gradviz.engine.data.reading import Arrays
from gradviz.engine.data.source import Batch
from gradviz.engine.loaders.stored_graph import StoredGraph
from gradviz.engine.model import graph_ports
from gradviz.engine.model.forward import Traced, Trial, with_fitting_sizes
from gradviz.engine.model.ports import Input, Output
from gradviz.engine.model.signature import final_activation
from gradviz.engine.model.tensors import find_name
from gradviz.engine.ops.tensors import tensor_name
from gradviz.engine.ops.walks import executed
from gradviz.engine.training.losses import OutputLoss


class GraphFeeds:
    """Stands where a Keras model has its `Forward`."""

    def __init__(
        self,
        stored: StoredGraph,
        fetches: list[Any],
        outputs: dict[str, Any],
        options: TrainOptions,
        training: bool,
        cuts: Sequence[tf.Tensor],
    ) -> None:
        """`outputs` are those that a Keras loss will compare with targets: the `fetches`, or none.

        `cuts` are fed in place of all that leads to them.
        """
        self._fetches, self._outputs = fetches, outputs
        held = array_names(options.data)  # The data may go by a signature's names, or by the tensors'.
        self._names = {
            tensor.name: name for name, tensor in stored.inputs.items() if tensor_name(tensor) not in held
        }
        self.run: Callable[[list[Any], dict[Any, Any]], list[Any]] = lambda fetches, feeds: []
        needed = graph_ports.needed_inputs(fetches, [*stored.model.inputs.values(), *cuts])
        batched = [tensor for tensor in needed if not graph_ports.is_setting(tensor)]
        weights = [weight.op.outputs[0] for variable, weight in stored.variables if variable.trainable]
        ops = executed(fetches, needed)
        labels = graph_ports.find_labels(batched, weights, ops) if weights and not outputs else []
        self._defaults = {
            tensor: graph_ports.setting_value(tensor, training)
            for tensor in needed
            if graph_ports.is_setting(tensor)
        }
        optional = [
            op.outputs[0]
            for op in ops
            if op.type == "PlaceholderWithDefault" and not op.outputs[0].shape.rank
        ]
        scalars = [*optional, *self._defaults]
        self._scalars = {
            name: scalar for scalar in scalars for name in (tensor_name(scalar), self.name_of(scalar))
        }
        known = {
            *self._scalars,
            *(name for name, tensor in stored.inputs.items() if graph_ports.is_setting(tensor)),
        }
        if options.feeds and not known:
            raise InputError("--feed: the objective depends on no scalar placeholder.")
        given = {find_name(name, known, "--feed"): value for name, value in options.feeds.items()}
        self._given: dict[Any, Any] = {
            self._scalars[name]: value for name, value in given.items() if name in self._scalars
        }
        self._idle = [name for name in given if name not in self._scalars]
        self.labels = [
            label for label in labels if None not in (graph_ports.input_shape(label) or [None, None])[1:]
        ]
        self.terms = [self._term(place, label, ops) for place, label in enumerate(self.labels)]
        self.tensors = [tensor for tensor in batched if not any(tensor is label for label in self.labels)]
        self.inputs = [self._port(tensor) for tensor in self.tensors]
        sizes = {(graph_ports.input_shape(tensor) or [None])[0] for tensor in batched} - {None}
        if len(sizes) > 1:
            raise InputError(
                f"The graph's inputs have no common batch size: they ask for {sorted(map(str, sizes))}."
            )
        self.fixed_batch_size = sizes.pop() if sizes else None

    @property
    def fed(self) -> list[Any]:
        return [*self.tensors, *self.labels, *self._defaults]

    def name_of(self, tensor: Any) -> str:
        return self._names.get(tensor.name) or tensor_name(tensor)

    def trace(self, inputs: Sequence[Input], batch_size: int) -> Traced:
        """Run the graph once: unlike a trace, it seldom knows its shapes."""
        return with_fitting_sizes(inputs, lambda sized: self._try(sized, batch_size))

    def feed(self, batch: Batch, targets: Sequence[Any]) -> dict[Any, Any]:
        feeds = self._defaults | self._given
        for tensor, array in zip([*self.tensors, *targets], [*batch.inputs, *batch.targets], strict=True):
            lacks_last_axis = tensor.shape.rank == array.ndim + 1
            feeds[tensor] = array[..., np.newaxis] if lacks_last_axis else array
        return feeds

    def _try(self, inputs: list[Input], batch_size: int) -> Trial:
        synthetic.count_examples([port.shape or () for port in inputs], batch_size)
        random = np.random.default_rng(0)
        arrays = [synthetic.make_input(port, batch_size, random) for port in inputs]
        labels = [synthetic.make_target(arrays, term.output, term.target, random) for term in self.terms]
        shapes = ", ".join(format_shape(array.shape) for array in arrays)
        with as_input_error(f"The model fails on an input of the shape {shapes}"):
            values = self.run(self._fetches, self.feed(Batch(arrays, labels), self.labels))
        outputs = [
            Output(name, value.shape[1:], final_activation(tensor))
            for (name, tensor), value in zip(self._outputs.items(), values, strict=False)
        ]
        # The mean of nothing is NaN.
        return (inputs, outputs), any(np.isnan(value).all() for value in values)

    def _port(self, tensor: Any) -> Input:
        shape = graph_ports.input_shape(tensor)
        port = Input(self.name_of(tensor), None if shape is None else shape[1:], tensor.dtype.name)
        tokens, whole = graph_ports.token_count(tensor)
        return replace(port, tokens=tokens, all_tokens=whole)

    def _term(self, place: int, tensor: Any, ops: set[Any]) -> OutputLoss:
        kind, shape = graph_ports.label_kind(tensor, ops), (graph_ports.input_shape(tensor) or ())[1:]
        if kind == "labels":
            shape = (
                *(shape if math.prod(length or 1 for length in shape) > 1 else ()),
                graph_ports.token_count(tensor)[0],
            )
        return OutputLoss(place, Output(self.name_of(tensor), shape), "the graph's own", None, kind, 1.0)

    def take_settings(self, arrays: Arrays) -> Arrays:
        """Keep the data's 0-d arrays that are meant for scalar placeholders, and return the rest."""
        rest = dict(arrays)
        for name, array in arrays.items():
            if not array.ndim and (tensor := self._scalars.get(name.removesuffix(":0"))) is not None:
                self._given.setdefault(tensor, rest.pop(name))
        return rest

    @property
    def notes(self) -> list[str]:
        return [
            f"Feeding {self.name_of(tensor)} = {value}. Change that with --feed {self.name_of(tensor)}=X."
            for tensor, value in self._defaults.items()
            if tensor not in self._given
        ] + [f"{name} is not fed: the objective does not depend on it." for name in self._idle]


def array_names(data: str | None) -> set[str]:
    if data is None or not Path(data).is_file():
        return set()
    with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(data) as archive:
        return {name.removesuffix(".npy").removesuffix(":0") for name in archive.namelist()}
    return set()  # It is no .npz file, or its reader will say what is wrong.
