"""All that can be asked of one captured step. Each part is worked out when it is first needed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.examine.backward import Backward, backpropagate
from gradviz.engine.examine.fits import GLUE, Fit, find_fit, loss_ops
from gradviz.engine.examine.layers import Layers, TracedLayer
from gradviz.engine.examine.step_trace import MOST_BYTES, RanOp, StepTrace, Value, Write
from gradviz.engine.examine.term_names import named_terms
from gradviz.engine.examine.terms import LossTerm, summands_of
from gradviz.engine.ops import op_types, reductions
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

Gradients = dict[str, Array]  # By variable, dense and without the loss scale.


class ExaminedStep:
    """Use it `on_the_host`."""

    def __init__(
        self,
        step: CapturedStep,
        batch: Sequence[Array] | None = None,
        is_scaled_by_hand: bool = False,
        most_bytes: float = MOST_BYTES,
    ) -> None:
        self.captured, self.graph, self.number = step, step.graph, step.number
        trace = self.trace = StepTrace(step, batch, most_bytes)
        self.path: list[RanOp] = trace.leading_to([trace.root])
        self.places = {entry.name: at for at, entry in enumerate(self.graph.state) if trace.trained >> at & 1}
        self.scale = self._loss_scale(is_scaled_by_hand)
        is_scaled = self.graph.target is not None
        self.seed = tf.fill(
            trace.root.shape, tf.constant(1 if is_scaled else self.scale, trace.root.tensor.dtype)
        )

    def __enter__(self) -> ExaminedStep:
        return self

    def __exit__(self, *_: object) -> None:
        self.trace.let_go()

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.trace, self.path)

    @cached_property
    def terms(self) -> list[LossTerm]:
        return named_terms(self.trace, self.layers, summands_of(self.trace.root, self.seed))

    @cached_property
    def fits(self) -> list[Fit]:
        found = (
            find_fit(self.trace, term, summand)
            for term in self.terms
            for summand in term.summands[:64]
            if summand.top.data
        )
        return [*filter(None, found)]

    @cached_property
    def loss_ops(self) -> list[RanOp]:
        """Those between the model's last variables and the loss."""
        found = {
            op
            for term in self.terms
            for summand in term.summands[:64]
            for op in loss_ops(self.trace, summand)
        }
        return sorted(found, key=lambda op: op.position)

    @property
    def has_finite_gradients(self) -> bool:
        return math.isfinite(total_norm(self.gradients))

    @property
    def unit(self) -> float:
        """What turns a summand's amount into its part of the recorded loss, which is a mean over examples."""
        return 1 / (self.scale * self.trace.root.size)

    def term_loss(self, term: LossTerm) -> float:
        return sum(summand.amount for summand in term.summands) * self.unit

    @cached_property
    def inputs(self) -> list[Value]:
        """The batch's arrays that go into the model. Random numbers are left out."""
        used = 0
        for op in self.path:
            if (
                any(value.state and not value.data and value.size > 1 for value in op.inputs)
                or op.type in op_types.PRODUCTS
            ):
                for value in op.inputs:
                    used |= value.data
        drawn = {at for at, kind in enumerate(self.graph.input_ops) if op_types.has_hidden_state(kind)}
        values = self.trace.batch_values.items()
        return [
            value
            for bit, value in sorted(values, key=lambda pair: pair[0])
            if used >> bit & 1 and bit not in drawn and value.tensor.dtype.is_numeric
        ]

    @cached_property
    def batch_layers(self) -> list[tuple[str, TracedLayer]]:
        """The inputs and the targets, each with its role, as if they were layers."""
        targets = [
            target
            for target in dict.fromkeys(fit.target.before(GLUE) for fit in self.fits)
            if target not in self.inputs
        ]
        taken = {layer.name for layer in self.layers.all}
        found = []
        for role, values in (("input", self.inputs), ("target", targets[:8])):
            for index, value in enumerate(values, 1):
                name = f"{role} {index}" if len(values) > 1 or role in taken else role
                found.append((role, TracedLayer(name, [value], (), None)))
        return found

    @cached_property
    def backward(self) -> Backward:
        """Of the whole loss. Its norms still hold the loss scale."""
        narrowed = {op.outputs[0] for op in self.path if op.type == "Cast"}
        return backpropagate(
            self.trace,
            [(self.trace.root, self.seed)],
            measures=True,
            keeps=lambda value: (
                value in narrowed
                and value.tensor.dtype == tf.float32
                and value.op is not None
                and value.op.inputs[0].tensor.dtype == tf.float16
            ),
        )

    @cached_property
    def gradients(self) -> Gradients:
        """As the step's own ops compute them. A gradient that is None is left out."""
        names = [part for parts in self.graph.gradients.values() for part in parts[:2]]
        with self.trace.unrecorded():
            values = iter(self.trace.evaluate(names))
        found = {}
        for name, parts in self.graph.gradients.items():
            own = [next(values) for _ in parts[:2]]
            if own and name in self.places:
                own[0].gradients |= 1 << self.places[name]
                rows = len(self.captured.state[self.places[name]]) if len(own) > 1 else 0
                dense = (
                    tf.math.unsorted_segment_sum(own[0].tensor, own[1].tensor, rows)
                    if rows
                    else own[0].tensor
                )
                found[name] = self._unscaled(dense)
        return found

    @cached_property
    def can_be_differentiated(self) -> bool:
        """Whether our backward pass gives the step's own gradients. If not, no part of it counts."""
        ours, own = self._by_name(self.backward), self.gradients
        whole = math.hypot(*map(reductions.norm, own.values()))
        apart = math.hypot(
            *(reductions.norm(np.asarray(ours.get(name, 0) - own.get(name, 0))) for name in self.places)
        )
        is_coarse = any(op.outputs[0].is_float and op.outputs[0].tensor.dtype.size < 4 for op in self.path)
        # Near a minimum, the whole is a small difference of large parts.
        rounding = (
            1e-6 * max((norm for norm, _ in self.backward.largest_parts.values()), default=0) / self.scale
        )
        return bool(math.isfinite(whole) and apart <= (0.05 if is_coarse else 1e-3) * whole + rounding)

    @cached_property
    def term_gradients(self) -> dict[LossTerm, Gradients]:
        """Empty unless it `can_be_differentiated`."""
        if not self.can_be_differentiated:
            return {}
        if len(self.terms) == 1:
            return {self.terms[0]: self.gradients}
        return {term: self._by_name(backpropagate(self.trace, term.seeds)) for term in self.terms}

    def gradient_norm(self, layer: TracedLayer) -> float:
        """NaN where it is not known. Where the loss takes a layer's logits, it is the gradient by those."""
        norms = self.backward.norms
        values = [
            tensor
            if tensor in norms or tensor.made_by not in ("Softmax", "Sigmoid")
            else tensor.before([tensor.made_by])
            for tensor in layer.outputs
        ]
        reached = [norms[value] for value in values if value in norms]
        return math.hypot(*reached) / self.scale if reached and self.can_be_differentiated else math.nan

    @cached_property
    def writes(self) -> list[Write]:
        """Run the update too."""
        _ = self.gradients
        self.trace.evaluate(self.graph.updates, keeps_all=True)
        return self.trace.writes

    @cached_property
    def changes(self) -> dict[int, Array]:
        """What the step adds to each variable that it writes, by place."""
        after = {write.place: write.value for write in self.writes if write.value.is_float}
        return {
            at: value.numbers - np.asarray(self.captured.state[at], np.float64) for at, value in after.items()
        }

    def _by_name(self, backward: Backward) -> Gradients:
        found = backward.by_place
        return {name: self._unscaled(found[at]) for name, at in self.places.items() if at in found}

    def _unscaled(self, gradient: Tensor) -> Array:
        array: Array = tf_private.host_array(gradient)
        if array.dtype.itemsize < 4:
            array = array.astype(np.float32)
        return array if self.scale == 1 else array / self.scale

    def _loss_scale(self, is_by_hand: bool) -> float:
        scale, top = self.graph.scale, self.trace.root.before(op_types.IDENTITY_OR_CAST).op
        if scale is not None:
            return float(self.trace.named(scale).numbers.item() if isinstance(scale, str) else scale)
        factors = (
            [tensor for tensor in top.inputs if not tensor.data and tensor.size == 1]
            if is_by_hand and top and top.type == "Mul"
            else []
        )
        return float(factors[0].numbers.item()) if factors else 1.0


def inner_product(first: Gradients, second: Gradients) -> float:
    pairs = ((first[name], second[name]) for name in first.keys() & second.keys())
    return sum(
        float(np.real(np.sum(np.conj(own) * other, dtype=np.result_type(own, np.float64))))
        for own, other in pairs
    )


def total_norm(gradients: Gradients, names: Sequence[str] | None = None) -> float:
    return math.hypot(
        *(
            reductions.norm(np.abs(gradients[name]) if gradients[name].dtype.kind == "c" else gradients[name])
            for name in (gradients if names is None else names)
        )
    )


def cosine(first: Gradients, second: Gradients) -> float:
    """NaN if either is zero."""
    sizes = total_norm(first), total_norm(second)
    if not all(0 < size < math.inf for size in sizes):
        return math.nan
    first, second = (
        {name: array / array.real.dtype.type(size) for name, array in gradients.items()}
        for gradients, size in zip((first, second), sizes, strict=True)
    )
    return max(-1.0, min(1.0, inner_product(first, second)))
