"""The ops of a trace between one value and another, to be run on other numbers."""

from __future__ import annotations

from gradviz.engine.examine.step_trace import StepTrace, Value
from gradviz.engine.private.tf_private import Tensor


class Recomputation:
    """It holds only the tensors that those ops take, so it can outlast the trace."""

    def __init__(self, trace: StepTrace, start: Value, end: Value) -> None:
        changed = {id(start)}
        self.ops = []
        for op in trace.leading_to([end]):
            if any(id(value) in changed for value in op.inputs):
                changed.update(map(id, op.outputs))
                self.ops.append(op)
        self._start, self._end = id(start), id(end)
        self._fixed = {
            id(tensor): tensor.tensor for op in self.ops for tensor in op.inputs if id(tensor) not in changed
        }
        self._fixed[self._end] = end.tensor
        self._steps = [(op.pure, [*map(id, op.inputs)], [*map(id, op.outputs)]) for op in self.ops]

    def without_trace(self) -> Recomputation:
        self.ops = []
        return self

    def __call__(self, start: Tensor) -> Tensor:
        tensors = self._fixed | {self._start: start}
        for pure, inputs, outputs in self._steps:
            tensors.update(zip(outputs, pure.run([tensors[tensor] for tensor in inputs]), strict=True))
        return tensors[self._end]
