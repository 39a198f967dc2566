"""Runs a captured step in a Session: its own gradient ops, and its own update or a fresh one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import describe_failure
from gradviz.core.locations import Location
from gradviz.core.options import TrainOptions
from gradviz.engine.capture.captured_step import GradientNames
from gradviz.engine.capture.imported_step import ImportedStep, times
from gradviz.engine.data.source import Batch
from gradviz.engine.measure.session import STEP_MARK
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.training.graph_optimizers import GraphOptimizer, clipped
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.watcher import Watcher


class CapturedBackend:
    """It tells the watcher of the gradients at the first step, since no hook sees them being made."""

    def __init__(
        self,
        imported: ImportedStep,
        weights: Mapping[str, Any],
        options: TrainOptions,
        optimizer: GraphOptimizer | None,
        devices: ChosenDevices,
    ) -> None:
        """`weights` are the variables to train. With an `optimizer`, that replaces the step's update."""
        step = self._step = imported.captured.graph
        self._imported, self._weights, self._options = imported, weights, options
        self._optimizer, self._devices = optimizer, devices
        self.session: Any = None
        self.watcher: Watcher | None = None
        self.optimizer_state: dict[Any, Any] = {}
        self.gradients = [imported.gradient(step.gradients[name], weight) for name, weight in weights.items()]
        self.objective = imported.tensor(
            step.loss or step.target or next(filter(None, step.gradients.values()))[0]
        )
        self.side_effects = [variable.op for variable in imported.state]
        self._scale = imported.tensor(step.scale) if isinstance(step.scale, str) else step.scale

    def prepare(self) -> None:
        if self.session is not None:
            return
        with self._imported.graph.as_default(), tf.device(self._devices.device_name):
            earlier = len(tf.compat.v1.global_variables())
            self._report_gradients()
            results = [
                getattr(gradient, "values", gradient) for gradient in self.gradients if gradient is not None
            ]
            with tf.control_dependencies([self.objective, *results]):
                computed = tf.no_op(STEP_MARK)
            with tf.control_dependencies([computed]):
                ready = tf.constant(True)
                fresh = self._optimizer and self._optimizer.minimize(
                    self._true_gradients(), [*self._weights.values()]
                )
            self._fetches = [computed, fresh or [], self._own_update(ready)]
            made = tf.compat.v1.global_variables()[earlier:]
            self._initializer = tf.compat.v1.variables_initializer([*self._imported.state, *made])
        if self._optimizer:
            self.optimizer_state = self._optimizer.name_state(made, [*self._weights.values()])
        self.reopen()

    def reopen(self) -> None:
        """Open a new Session, with the file's values."""
        old, imported = self.session, self._imported
        self.session = tf.compat.v1.Session(graph=imported.graph, config=self._devices.session_config())
        self.session.run(self._initializer, imported.start)
        if old is not None:
            old.close()

    def feed(self, batch: Batch) -> dict[Any, Any]:
        return self._imported.feed(batch.inputs)

    def step(self, batch: Batch, fetches: Any = ()) -> Any:
        self.prepare()
        try:
            return self.session.run([self._fetches, fetches], self.feed(batch))[-1]
        except tf.errors.InvalidArgumentError as error:
            if error.op is None or (location := self._step.location_of(error.op.name)) is None:
                raise
            reason = describe_failure(error).rpartition(f"'{error.op.name}' ")[2]
            raise InputError(
                f"{error.op.type} at {location} refuses the step's values: {reason}. Under XLA or on a GPU, "
                "the program gets NaN there instead."
            ) from None

    def _report_gradients(self) -> None:
        step, tensor = self._step, self._imported.tensor
        call = GradientCall(
            [tensor(step.target)] if step.target else [self.objective],
            [*self._weights.values()],
            self.gradients,
            loss=tensor(step.loss) if step.loss else None,
            scale=self._scale,
            scale_adapts=step.scale_adapts,
            location=Location(*step.line) if step.line else None,
        )
        if self.watcher:
            self.watcher.report_gradients(call)

    def _true_gradients(self) -> list[Any]:
        return (
            self.gradients
            if self._scale is None
            else [times(gradient, 1 / self._scale) for gradient in self.gradients]
        )

    def _own_update(self, ready: Any) -> list[Any]:
        """The step's own ops that change variables: with a fresh optimizer, only statistics and seeds."""
        replaced = {} if self._optimizer else self._changed_clipping() | self._changed_rate()
        ops, find, needed = self._imported.add_updates(self._updates_to_run(), replaced, ready)
        if self.watcher and not self._optimizer:
            self._report_update(self.watcher, find, needed, done := tf.group(*ops))
            return [done]
        return ops

    def _updates_to_run(self) -> list[str]:
        step, nodes = self._step, self._imported.nodes
        frozen = {name for name in step.gradients if self._optimizer or name not in self._weights}
        handles = {entry.node for entry in step.state if entry.variable and entry.variable.name in frozen}
        gradients = {walks.node_of(names[0]) for names in step.gradients.values() if names}
        updates = []
        for name in step.updates:
            inputs = [walks.node_of(source) for source in nodes[name].input if not source.startswith("^")]
            is_branch = nodes[name].op in op_types.BRANCHES | op_types.CALLS | op_types.LOOPS
            if is_branch and not self._optimizer and handles.intersection(inputs):
                raise InputError(
                    "This step updates its variables all in one op, so to train only some, pass --optimizer."
                )
            follows = is_branch and not gradients.isdisjoint(walks.ancestors(nodes, inputs))
            if not (inputs[0] in handles or (self._optimizer and follows and handles.intersection(inputs))):
                updates.append(name)
        return updates

    def _changed_rate(self) -> dict[str, Any]:
        step, rate = self._step, self._options.learning_rate
        if rate is None:
            return {}
        if step.rate_variable is not None:  # Its reads are replaced, so that rewinding keeps the new rate.
            node, dtype = step.state[step.rate_variable].node, self._imported.state[step.rate_variable].dtype
            variable = tf.compat.v1.Variable(rate, False, dtype=dtype.base_dtype, use_resource=True)
            return {f"{node}:0": variable.handle}
        with tf.Graph().as_default() as trial:
            tf.graph_util.import_graph_def(step.definition, name="")
        return {
            name: tf.constant(rate, trial.get_tensor_by_name(name).dtype.base_dtype) for name in step.rates
        }

    def _changed_clipping(self) -> dict[str, Any]:
        """Replace what the optimizer receives, if that is known. Else the step's own clipping follows."""
        options, step = self._options, self._step
        if options.clip_kind is None and not options.no_clip:
            return {}
        pairs = [
            pair for pair in zip(self._weights, self._true_gradients(), strict=True) if pair[1] is not None
        ]
        gradients = clipped([gradient for _, gradient in pairs], options.clip_kind, options.clip_bound)
        replaced: dict[str, Any] = {}
        for (name, _), gradient in zip(pairs, gradients, strict=True):
            if name not in step.applied and self._scale is not None:
                gradient = times(gradient, self._scale)
            replaced |= self._imported.in_place_of(step.applied.get(name) or step.gradients[name], gradient)
        return replaced

    def _report_update(self, watcher: Watcher, find: Callable[[str], Any], needed: set[str], op: Any) -> None:
        step, options = self._step, self._options

        def gradients(names: Mapping[str, GradientNames]) -> dict[str, Any]:
            there = needed | self._imported.imported
            chosen = {name: parts for name, parts in names.items() if name in self._weights and parts}
            return {
                name: self._imported.gradient(parts, self._weights[name], find)
                for name, parts in chosen.items()
                if there.issuperset(map(walks.node_of, parts[:2]))
            }

        clips: dict[str, tuple[Clip, Any]] = {}
        for stored in step.clips if options.clip_kind is None and not options.no_clip else ():
            given = gradients(stored.given)
            clip = Clip(stored.kind, stored.bound, tuple(given.values()), stored.low)
            clips |= {name: (clip, gradient) for name, gradient in given.items()}
        applied, rate = gradients(step.applied), options.learning_rate
        if rate is None and step.rate_variable is not None:
            rate = self._imported.state[step.rate_variable]
        elif rate is None and step.rates:
            rate = find(step.rates[0])
        pairs = [(gradient, self._weights[name]) for name, gradient in applied.items()]
        watcher.report_update(pairs, step.optimizer, [clips.get(name) for name in applied], rate, op)
