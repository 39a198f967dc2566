"""A backward pass over a trace, from any value. The step's own ops give only the whole loss's gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.captured_step import CustomGradient
from gradviz.engine.capture.program import port_of
from gradviz.engine.examine.step_trace import RanOp, StepTrace, Value
from gradviz.engine.ops import reductions
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

# Their later outputs take no gradient, and zeros for those would cost a second derivative.
_ONLY_FIRST_OUTPUT = ("FusedBatchNorm", "SoftmaxCrossEntropy", "SparseSoftmaxCrossEntropy")


@dataclass
class Backward:
    """What a backward pass found."""

    by_place: dict[int, Tensor] = field(default_factory=dict)  # Of the variables, dense.
    kept: dict[Value, Tensor] = field(default_factory=dict)
    norms: dict[Value, float] = field(default_factory=dict)  # Of every float that it reached...
    largest_parts: dict[Value, tuple[float, RanOp]] = field(
        default_factory=dict
    )  # ...and of its largest summand.


def backpropagate(
    trace: StepTrace,
    seeds: Sequence[tuple[Value, Tensor]],
    measures: bool = False,
    keeps: Callable[[Value], bool] = lambda value: False,
    heeds_custom: bool = True,
) -> Backward:
    """With `measures`, it also takes the norm at each value, and goes on to the batch."""
    found, pending = Backward(), dict[Value, list[Tensor]]()
    customs = _custom_gradients(trace) if heeds_custom else {}

    def is_wanted(value: Value) -> bool:
        return _takes_a_gradient(value) and (
            bool(value.state) or (measures and bool(value.data)) or keeps(value)
        )

    def add(value: Value, gradient: Tensor | None, op: RanOp | None) -> None:
        if gradient is not None and is_wanted(value):
            pending.setdefault(value, []).append(gradient := _dense(gradient, value))
            if measures and op and value.is_float and len(value.users) > 1:
                part = reductions.norm(gradient), op
                found.largest_parts[value] = max(
                    part, found.largest_parts.get(value, part), key=lambda sized: sized[0]
                )

    def take(value: Value) -> Tensor | None:
        if (parts := pending.pop(value, None)) is None:
            return None
        total = parts[0] if len(parts) == 1 else tf.raw_ops.AddN(inputs=parts)
        if measures and value.is_float:
            found.norms[value] = reductions.norm(total)
        if keeps(value):
            found.kept[value] = total
        return total

    for value, seed in seeds:
        add(value, seed, None)
    last = max((value.op.position for value, _ in seeds if value.op), default=-1)
    for op in reversed(trace.ops[: last + 1]):
        if not any(value in pending for value in op.outputs):
            continue
        if custom := customs.get(op.outputs[0]):
            upstream = [take(trace.named(name)) for name in custom.outputs]
            pairs = custom_input_gradients(trace, custom, upstream)
        else:
            upstream = [*map(take, op.outputs)]
            pairs = list(zip(op.inputs, input_gradients(op, upstream, is_wanted), strict=False))
        for value, gradient in pairs if op.is_taped else ():
            add(value, gradient, op)
    for value in list(pending):
        total = take(value)
        if value.place >= 0:
            found.by_place[value.place] = (
                total + found.by_place[value.place] if value.place in found.by_place else total
            )
    return found


def input_gradients(
    op: RanOp, upstream: Sequence[Tensor | None], is_wanted: Callable[[Value], bool]
) -> list[Tensor | None]:
    skipped = tuple(at for at, value in enumerate(op.inputs) if not is_wanted(value))
    if len(skipped) == len(op.inputs) or op.pure.variables:
        return []
    filled = [
        tf.zeros_like(value.tensor)
        if gradient is None and value.is_float and not op.type.startswith(_ONLY_FIRST_OUTPUT)
        else gradient
        for value, gradient in zip(op.outputs, upstream, strict=True)
    ]
    attributes = tuple(part for pair in op.pure.attributes.items() for part in pair)
    inputs, outputs = ([value.tensor for value in values] for values in (op.inputs, op.outputs))
    try:
        return tf_private.input_gradients(op.type, attributes, inputs, outputs, filled, skipped)
    except LookupError:
        return []


def custom_input_gradients(
    trace: StepTrace, custom: CustomGradient, upstream: Sequence[Tensor | None]
) -> list[tuple[Value, Tensor]]:
    """Run the step's own ops for that gradient, on another upstream one."""
    frame = dict(trace.forward_frame)
    for name, output, gradient in zip(custom.upstream, custom.outputs, upstream, strict=True):
        if name is not None:
            node, index = port_of(name)
            given = Value(tf.zeros_like(trace.named(output).tensor) if gradient is None else gradient)
            if index or trace.program.main.instructions[node].output_starts[""] > 1:
                frame[node] = [given if at == index else Value(given.tensor) for at in range(index + 8)]
            else:
                frame[node] = [given]
    pairs = [
        (port, result)
        for port, result in zip(custom.inputs, custom.results, strict=True)
        if trace.has(port) and result
    ]
    with trace.unrecorded():
        results = trace.evaluate([result for _, result in pairs if result], frame=frame)
    return [
        (trace.named(name or ""), result.tensor) for (name, _), result in zip(pairs, results, strict=True)
    ]


def _custom_gradients(trace: StepTrace) -> Mapping[Value, CustomGradient]:
    ran = (gradient for gradient in trace.graph.custom_gradients if all(map(trace.has, gradient.outputs)))
    return {trace.named(name): custom for custom in ran for name in custom.outputs}


def _takes_a_gradient(value: Value) -> bool:
    dtype = value.tensor.dtype
    return bool(dtype.is_floating or dtype.is_complex or dtype == tf.variant)


def _dense(gradient: Tensor, value: Value) -> Tensor:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, value.shape[0])
    if gradient.dtype != tf.variant and gradient.shape != value.tensor.shape:
        if tf_private.element_count(gradient) != value.size:
            raise KnownLimit("a gradient has another shape than its tensor")
        return tf.reshape(gradient, value.shape)
    return gradient
