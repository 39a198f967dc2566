"""Captures a `tf.function`'s steps. The host reads the state before the call; a queue gives the batch."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.statistics import Array
from gradviz.engine.capture.batch_queue import BatchQueue
from gradviz.engine.capture.captured_step import CapturedStep, KeptBatch
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.export import Exporter, extra_results
from gradviz.engine.capture.recipients import Recipient, Recipients
from gradviz.engine.capture.state import StateVariable, state_of
from gradviz.engine.capture.step_maker import StepMaker, as_arrays
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.ops.placement import outermost
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.graph_steps import steps_of
from gradviz.engine.watch.listener import FunctionCall
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep

_FOLLOWED_IN_ONE_CALL = 128  # A call may run many steps, and the host cannot ask for more meanwhile.
_LONGEST_REST = 4096  # Calls.


@dataclass(eq=False)
class _Trace:
    """What lasts from watch to watch."""

    cut: StepCut | None = None
    limit: str = "its trace was not finished"  # Why it has no cut.
    signature: str = ""
    queue: BatchQueue = field(default_factory=BatchQueue)
    takes_arguments: bool = False  # Then its caller has the batch, and it needs no branch of its own.


@dataclass(eq=False)
class TracedStep(Attachment):
    tensors: StepTensors
    trace: _Trace = field(default_factory=_Trace)
    state: list[StateVariable] | None = None
    maker: StepMaker | None = None


@dataclass
class _Awaited:
    """A step that has its state, and waits for its batch."""

    traced: TracedStep
    number: int
    values: list[Array]
    recipients: list[Recipient]


class TracedSteps:
    def __init__(self, program: WatchedProgram, recipients: Recipients) -> None:
        self._program = program
        self._recipients = recipients
        self._asked: dict[_Trace, Site] = {}  # Those whose queue may fill.
        self._awaited: dict[Site, _Awaited] = {}
        self._calls = 0
        self._next_look: float = math.inf  # Up to this call, none needs attention.
        self._last_seen = weakref.WeakKeyDictionary[Site, tuple[int, int]]()  # A call, and the step there.

    def trace_ends(self, step: TrainingStep, tensors: StepTensors) -> None:
        graph, held = step.placement.graph, steps_of(step.placement.graph)
        assert graph is not None and held is not None
        if any(other.site is step.site and other.attached(TracedStep) for other in held.steps):
            return  # The first stands for all.
        trace = step.attach(TracedStep(tensors)).trace
        try:
            cut = trace.cut = StepCut.of(
                tensors.results,
                graph.get_operations(),
                extra_results(graph),
                keeps_draws=not tensors.is_compiled,
            )
        except KnownLimit as limit:
            trace.limit = str(limit)
            return
        is_called = not getattr(graph, "is_control_flow_graph", False)
        trace.signature = cut.signature
        trace.takes_arguments = is_called and all(tensor.op.type == "Placeholder" for tensor in cut.inputs)
        if tensors.is_compiled and not trace.takes_arguments:
            trace.cut, trace.limit = None, "its batch is made inside compiled code"
        elif not trace.takes_arguments:
            trace.queue.offer(cut.inputs, step.placement)

    def reused(self, step: TrainingStep, like: TrainingStep, columns: Mapping[int, int]) -> None:
        traced, pairs = step.attached(TracedStep), zip(step.sources, like.sources, strict=True)
        if traced and all(old.storage() is new.storage() for old, new in pairs):
            like.attach(TracedStep(traced.tensors.for_site(like.site, columns), traced.trace))
        elif like.site.weights():
            self._recipients.give_up(
                like.site, "its function was traced for other variables, or without this option"
            )

    def before_step(self) -> None:
        """This runs before every call, so it only counts."""
        self._calls += 1
        if self._calls >= self._next_look:
            self.look_again()

    def look_again(self) -> None:
        self._next_look = math.inf
        self._program.streams.watch.look_at_calls_again()

    def before_call(self, call: FunctionCall) -> bool:
        """Return whether the next call needs attention too."""
        steps = list(dict.fromkeys(traced for step in call.steps if (traced := step.attached(TracedStep))))
        is_busy = False
        if steps and tf.executing_eagerly():
            with self._recipients.budget.spending():
                self.collect()
                for traced in {traced.tensors.site: traced for traced in reversed(steps)}.values():
                    is_busy |= self._prepare(traced)
        for traced in steps:
            if traced.trace.takes_arguments and traced.tensors.graph is call.graph:
                self._offer_arguments(traced.trace, call)
        return is_busy

    def collect(self) -> None:
        asked, self._asked = self._asked, {}
        for trace, site in asked.items():
            with tf_private.eager_mode():
                batches = [KeptBatch(trace.signature, arrays) for arrays in trace.queue.take()]
                trace.queue.want(0)
            self._recipients.follow(site, batches[:1])
            if (awaited := self._awaited.pop(site, None)) is not None:
                with self._recipients.capturing(site, awaited.number, awaited.recipients):
                    if not batches:
                        raise KnownLimit("the call did not get as far as its batch")
                    step = self._maker(awaited.traced).step(
                        site, awaited.number, awaited.values, batches[0].arrays
                    )
                    for recipient in awaited.recipients:
                        recipient.receive(site, replace(step, batches=list(step.batches)))
            self._recipients.follow(site, batches[1:])

    def whole_afterwards(
        self, traced: TracedStep, number: int, kept: Sequence[tuple[Tensor, Array]]
    ) -> CapturedStep:
        if traced.trace.cut is None:
            raise KnownLimit(traced.trace.limit)
        values = [*map(_read_handle, self._handles(traced))]
        return self._maker(traced).step_afterwards(
            traced.tensors.site, number, traced.trace.cut, values, kept
        )

    def _prepare(self, traced: TracedStep) -> bool:
        site, trace, recipients = traced.tensors.site, traced.trace, self._recipients
        if trace.cut is None:
            recipients.give_up(site, trace.limit)
            return False
        number = site.stream.steps_begun()
        if due := recipients.accepting(site, number):
            with recipients.capturing(site, number, due):
                handles = self._handles(traced)
                size = sum(tf_private.resource_shape(handle).num_elements() or 0 for handle in handles)
                size += sum(tf_private.element_count(outermost(tensor)) for tensor in trace.cut.constants)
                if due := recipients.with_room(site, due, size):
                    values = [as_arrays([_read_handle(handle)])[0] for handle in handles]
                    self._awaited[site] = _Awaited(traced, number, values, due)
        if count := max(recipients.missing(site), 9 if site in self._awaited else 0):
            trace.queue.want(min(count, _FOLLOWED_IN_ONE_CALL))
            self._asked[trace] = site
        rest = self._calls_until_wanted(site, number)
        self._next_look = min(self._next_look, self._calls + rest)
        return bool(count) or rest <= 1

    def _calls_until_wanted(self, site: Site, number: int) -> float:
        """Half of them, since nothing says that each call runs as many steps as those before."""
        call, step = self._last_seen.get(site, (self._calls, number))
        self._last_seen[site] = self._calls, number
        if (wanted := self._recipients.next_step(site)) is None:
            return math.inf
        if call == self._calls:
            return 1
        steps_a_call = max(1, math.ceil((number - step) / (self._calls - call)))
        return min(_LONGEST_REST, (wanted - number) // (2 * steps_a_call))

    def _handles(self, traced: TracedStep) -> list[Tensor]:
        """The program's own, in the order of the step's state."""
        graph, cut = traced.tensors.graph, traced.trace.cut
        held = steps_of(graph)
        assert held is not None and cut is not None and graph is not None

        def outer(handle: Tensor) -> Tensor | None:
            found = outermost(held.handles.get(id(handle), handle))
            if not isinstance(found, tf_private.EagerTensor):
                raise KnownLimit("its variables are arguments of a function inside another")
            return None if tf_private.is_ours(found) else found

        if traced.state is None:
            traced.state = state_of(
                traced.tensors, cut, outer, self._program.streams.catalog, _variables_of(graph)
            )
        if any(variable.handle is None and variable.own() is None for variable in traced.state):
            raise KnownLimit("the program has let go of its variables")
        return [
            getattr(variable.own(), "handle", None) if variable.handle is None else outer(variable.handle)
            for variable in traced.state
        ]

    def _maker(self, traced: TracedStep) -> StepMaker:
        if traced.maker is None:
            tensors, cut, state = traced.tensors, traced.trace.cut, traced.state
            assert cut is not None and state is not None
            exporter = Exporter(tensors.site, tensors.graph, cut, self._program.origins)
            traced.maker = StepMaker(exporter.whole(tensors, state), cut, state)
        return traced.maker

    def _offer_arguments(self, trace: _Trace, call: FunctionCall) -> None:
        if trace.cut is None:
            return
        arguments = dict(zip(map(id, call.graph.inputs), (*call.inputs, *call.captured), strict=False))
        caller = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        # A compiled call marks its caller as compiled while it lasts, so ask the graph around that.
        held = steps_of(call.graph)
        around = getattr(caller, "outer_graph", None) if held and held.is_compiled else caller
        if (around is not None and tf_private.is_compiled(around)) or any(
            id(tensor) not in arguments for tensor in trace.cut.inputs
        ):
            trace.cut, trace.limit = None, "its batch is made inside compiled code"
            return
        trace.queue.offer([arguments[id(tensor)] for tensor in trace.cut.inputs], call.steps[0].placement)


def _variables_of(graph: Any) -> list[Any]:
    try:
        return list(graph.variables)
    except AssertionError:  # One of them is gone.
        return []


def _read_handle(handle: Tensor) -> Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf_private.resource_dtype(handle))
