"""Says of a step's cut which of its ops are what, and on which lines they were made."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.locations import Location
from gradviz.engine.capture.captured_step import (
    CapturedClip,
    CustomGradient,
    GradientNames,
    StateEntry,
    StepGraph,
)
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.definition import definition_of, given_names
from gradviz.engine.capture.marks import marks_of
from gradviz.engine.capture.state import StateVariable, trainable_now
from gradviz.engine.capture.step_tensors import StepTensors, parts_of
from gradviz.engine.model.origins import Origins
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.backward import forward_op_of
from gradviz.engine.ops.graph import function_attributes
from gradviz.engine.ops.places import given_places, place_in_graph
from gradviz.engine.ops.scalars import scalar_value
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.sites import Site

_RATE_INPUTS = ("lr", "alpha")
_KERAS_LOSS_SCOPE = "compile_loss/"


class Exporter:
    def __init__(self, site: Site, graph: Any, cut: StepCut, origins: Origins) -> None:
        self._site, self._graph, self._cut, self._origins = site, graph, cut, origins
        self._given, self._kept = given_names(cut), {*cut.ops, *(handle.op for handle in cut.handles)}
        self._compile_line = origins.where_compiled(site.fitted())

    def name_of(self, value: Any) -> str | None:
        """None if the cut does not have that tensor."""
        if not (tf.is_symbolic_tensor(value) and value.graph is self._graph):
            return None
        return self._given.get(value.name, value.name if value.op in self._kept else None)

    def ops(self, state: Sequence[StateVariable]) -> StepGraph:
        """All that is needed to run it."""
        cut, lines, forward_nodes = self._cut, {}, {}
        for prefix, op in _with_inner_ops(cut.ops, "", set()):
            if (forward := forward_op_of(op)) is not None and forward.graph is op.graph:
                forward_nodes[prefix + op.name] = prefix + forward.name
            elif op.type != "Const":  # Reading a traceback is most of the work.
                lines[prefix + op.name] = self._line_of(op)
        lines |= {walks.node_of(self._given[tensor.name]): self._line_of(tensor.op) for tensor in cut.inputs}
        lines |= {name: place.location for name, place in given_places(self._graph).items() if ":" in name}
        made_by = getattr(self._graph, "gradviz_input_ops", {})
        return StepGraph(
            definition_of(
                self._graph, cut, [variable.handle for variable in state if variable.handle is not None]
            ),
            tuple(map(self._entry, state, trainable_now(state))),
            tuple(self._given[tensor.name] for tensor in cut.inputs),
            tuple(self._given[tensor.name] for tensor in cut.constants),
            {},
            {name: location for name, location in lines.items() if location},
            forward_nodes,
            tuple(made_by.get(tensor.name, tensor.op.type) for tensor in cut.inputs),
            cut.signature,
            line=self._site.location,
        )

    def whole(self, tensors: StepTensors, state: Sequence[StateVariable]) -> StepGraph:
        """With its update, clipping and rate."""
        site, cut, name_of, graph = self._site, self._cut, self.name_of, self.ops(state)
        for node in (node for node in walks.all_nodes(graph.definition) if node.op in op_types.PYTHON):
            raise KnownLimit(f"{node.op} in '{node.name}' runs Python")
        rate_variable = tf_private.plain_variable(tensors.rate)
        rate_place = next(
            (
                at
                for at, variable in enumerate(state)
                if rate_variable is not None and variable.own() is rate_variable
            ),
            None,
        )
        rates = (
            [tensors.rate]
            if name_of(tensors.rate)
            else [tensor for op in cut.updates for tensor in _rate_inputs(op)]
        )
        optimizer, collected = site.optimizer(), _collected_losses(self._graph)
        untaped = marks_of(self._graph).untaped
        added = [*marks_of(self._graph).added_losses, *((loss, self._line_of(loss.op)) for loss in collected)]
        return replace(
            graph,
            gradients=self._by_variable(tensors.gradients),
            target=name_of(tensors.target),
            loss=name_of(tensors.loss),
            scale=name_of(tensors.scale) or _number(tensors.scale),
            scale_adapts=tensors.scale_adapts,
            updates=tuple(op.name for op in cut.updates),
            optimizer=site.stream.info.get("optimizer"),
            applied=self._by_variable(tensors.applied),
            clips=tuple(self._clips(tensors)),
            rates=() if rate_place is not None else tuple(dict.fromkeys(filter(None, map(name_of, rates)))),
            rate_variable=rate_place,
            optimizer_line=None if optimizer is None else self._origins.of(optimizer),
            untaped=tuple(
                op.name for op in cut.ops if op.name in untaped or (op.inputs and tensors.missed(op))
            ),
            custom_gradients=tuple(self._custom_gradients()),
            added_losses={name: line for tensor, line in added if (name := name_of(tensor))},
            replicas=tensors.replicas,
            is_fitted=site.model is not None,
        )

    def _line_of(self, op: Any) -> Location | None:
        """For an op of Keras's own loss, the line that chose that."""
        location = self._origins.line_of(place_in_graph(op))
        is_keras_loss = location == self._site.location and _KERAS_LOSS_SCOPE in op.name
        return (is_keras_loss and self._compile_line) or location

    def _entry(self, variable: StateVariable, is_trainable: bool) -> StateEntry:
        own, source = variable.own(), variable.source
        return StateEntry(
            None if variable.handle is None else variable.handle.op.name,
            source.variable if source else None,
            str(getattr(own, "name", "")).removesuffix(":0"),
            is_trainable,
            bool(source and source.is_regularised),
            self._origins.of_variable(source.name) if source else None,
            variable.is_untracked,
            variable.is_new,
            variable.copy_of,
        )

    def _by_variable(self, gradients: Mapping[int, Any]) -> dict[str, GradientNames]:
        """Empty unless the graph has them all."""
        names = {column: [*map(self.name_of, parts_of(gradient))] for column, gradient in gradients.items()}
        if not all(name for parts in names.values() for name in parts):
            return {}
        variables = self._site.stream.variables
        return {variables[column].name: tuple(filter(None, parts)) for column, parts in names.items()}

    def _clips(self, tensors: StepTensors) -> Iterator[CapturedClip]:
        for clip in dict.fromkeys(clip for clip, _, _ in tensors.clips):
            clipped = self._by_variable(
                {column: given for other, column, given in tensors.clips if other is clip}
            )
            if clipped and clip.axes is None and (bound := _number(clip.bound)) is not None:
                yield CapturedClip(clip.kind, bound, _number(clip.low), clipped)

    def _custom_gradients(self) -> Iterator[CustomGradient]:
        for mark in marks_of(self._graph).custom_gradients:
            inputs, outputs, upstream, results = (
                tuple(map(self.name_of, part))
                for part in (mark.inputs, mark.outputs, mark.upstream, mark.results)
            )
            if all(outputs) and len(upstream) == len(outputs) and len(results) == len(inputs):
                line = mark.location or next(
                    filter(
                        None, (self._line_of(result.op) for result in mark.results if self.name_of(result))
                    ),
                    None,
                )
                yield CustomGradient(
                    inputs, tuple(filter(None, outputs)), upstream, results, line if mark.is_users else None
                )


def extra_results(graph: Any) -> list[Tensor]:
    """What the loss may have been meant to hold."""
    marked = (tensor for tensor, _ in marks_of(graph).added_losses)
    return [
        loss
        for loss in (*marked, *_collected_losses(graph))
        if tf.is_symbolic_tensor(loss) and loss.graph is graph
    ]


def _collected_losses(graph: Any) -> list[Tensor]:
    return (
        []
        if graph.building_function
        else [*map(tf_private.evaluated, graph.get_collection(tf.compat.v1.GraphKeys.REGULARIZATION_LOSSES))]
    )


def _with_inner_ops(ops: Iterable[Any], prefix: str, seen: set[str]) -> Iterator[tuple[str, Any]]:
    """Also the ops of the functions that these call, as far as those are at hand with their lines."""
    for op in ops:
        yield prefix, op
        for attribute in function_attributes(op):
            name = op.get_attr(attribute).name
            if name not in seen and (body := tf_private.traced_graph(op, attribute)) is not None:
                seen.add(name)
                yield from _with_inner_ops(body.get_operations(), f"{name}:", seen)


def _rate_inputs(op: Any) -> list[Tensor]:
    if not op_types.OPTIMIZER_UPDATE.fullmatch(op.type):
        return []
    pairs = zip(op.op_def.input_arg, op.inputs, strict=False)
    return [tensor for argument, tensor in pairs if argument.name in _RATE_INPUTS]


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) else scalar_value(value)
