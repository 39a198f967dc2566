"""Splits a loss at its additions, through weights, means and loss scaling."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import tensorflow as tf

from gradviz.core.locations import Location
from gradviz.engine.examine.backward import input_gradients
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import op_types
from gradviz.engine.private.tf_private import Tensor

_SUMS = frozenset({"Add", "AddV2", "AddN", "Sub"})
_LISTS = frozenset({"Pack", "ConcatV2"})
_LINEAR = op_types.RESHAPES | op_types.IDENTITY_OR_CAST | op_types.SCALINGS | {"Mean", "Sum", "Neg"}


@dataclass(frozen=True)
class Summand:
    """What enters the loss is the sum of `top` times `seed`."""

    top: Value
    seed: Tensor
    core: Value  # Below the weights and means that lead to `top`.
    chain: tuple[RanOp, ...] = ()  # From `top` down to `core`'s op.
    sums: tuple[
        tuple[RanOp, int], ...
    ] = ()  # The additions above it, outermost first, each with its operand.
    weight: float = 1.0  # The product of the numbers that it is multiplied by.

    @property
    def is_a_penalty(self) -> bool:
        """On one variable alone, as a weight decay."""
        return not self.top.data and self.top.state.bit_count() <= 1

    @property
    def amount(self) -> float:
        return weighted_sum(self.top.tensor, self.seed)


@dataclass(eq=False)
class LossTerm:
    name: str
    location: Location | None
    summands: list[Summand] = field(default_factory=list)

    @property
    def seeds(self) -> list[tuple[Value, Tensor]]:
        return [(summand.top, summand.seed) for summand in self.summands]

    @property
    def state(self) -> int:
        bits = 0
        for summand in self.summands:
            bits |= summand.top.state
        return bits

    @property
    def has_data(self) -> bool:
        return any(summand.top.data for summand in self.summands)


def weighted_sum(tensor: Tensor, seed: Tensor) -> float:
    return float(np.sum(np.asarray(tensor, np.float64) * np.asarray(seed, np.float64)))


def summands_of(root: Value, seed: Tensor) -> list[Summand]:
    """From left to right."""
    found, pending = [], [(Summand(root, seed, root), seed)]
    while pending:
        summand, seed = pending.pop()
        op = summand.core.op
        carriers = _carriers(op) if op and op.is_taped else []
        if op is None or not carriers:
            found.append(replace(summand, chain=(*summand.chain, op) if op else summand.chain))
            continue
        wanted = [op.inputs[at] for at in carriers]
        seeds = input_gradients(op, [seed], wanted.__contains__)
        if len(carriers) == 1:
            others = (
                tensor
                for tensor in op.inputs
                if tensor is not wanted[0] and tensor.size == 1 and op.type == "Mul"
            )
            weight = summand.weight * float(np.prod([other.numbers.item() for other in others]))
            below = replace(summand, core=wanted[0], chain=(*summand.chain, op), weight=weight)
            pending.append((below, seeds[carriers[0]]))
            continue
        for at in reversed(carriers):
            own = tf.convert_to_tensor(seeds[at])
            # Only the outermost additions are needed for names, and a loop may make thousands.
            sums = (*summand.sums[:16], *summand.sums[16:][-16:], (op, at))
            pending.append((Summand(op.inputs[at], own, op.inputs[at], (), sums, summand.weight), own))
    return found


def _carriers(op: RanOp) -> list[int]:
    """The inputs in which the op is linear, and that the loss is followed through. None if it ends here."""
    varying = [at for at, value in enumerate(op.inputs) if value.is_float and (value.state or value.data)]
    if op.type in _SUMS | _LISTS:
        is_scalar = all(op.inputs[at].size == 1 for at in varying)
        return varying if is_scalar or (op.type in _SUMS and _adds_named_losses(op, varying)) else []
    if op.type not in _LINEAR:
        return []
    if op.type not in op_types.SCALINGS:
        return [0] if 0 in varying else []
    # A factor may be a variable too: a loss scale, or a weight that is annealed.
    carriers = [
        at
        for at in varying
        if op.inputs[at].state and op.inputs[at].before(op_types.IDENTITY_OR_CAST).place < 0
    ]
    if len(carriers) > 1:
        carriers = [at for at in carriers if op.inputs[at].data or op.inputs[at].size > 1]
    return carriers if carriers == [0] or (carriers == [1] and op.type == "Mul") else []


def _adds_named_losses(op: RanOp, varying: list[int]) -> bool:
    """Losses for each example, computed on lines of their own. One formula's parts are no terms."""

    def is_named(value: Value) -> bool:
        while value.op and value.op.location == op.location and value.op.type in op_types.SCALINGS | _SUMS:
            value = max(value.op.inputs, key=lambda operand: (bool(operand.state), operand.size))
        return value.op is not None and value.op.location != op.location and bool(value.state)

    operands = [op.inputs[at] for at in varying]
    return (
        len(operands) > 1
        and op.type != "Sub"
        and all(len(operand.shape) <= 1 and is_named(operand) for operand in operands)
    )
