"""Runs a captured step in a Session: its own gradient ops, and its own update or a fresh one."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.locations import Location
from gradviz.core.options import TrainOptions
from gradviz.engine.capture.captured_step import CapturedStep, GradientNames
from gradviz.engine.data.source import Batch
from gradviz.engine.measure.session import STEP_MARK
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.ops.places import Place, give_places
from gradviz.engine.training.graph_optimizers import GraphOptimizer, clipped
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.watcher import Watcher

_READY = "gradviz_ready"


class ImportedStep:
    """A captured step's variables and gradients, in a graph of their own."""

    def __init__(self, captured: CapturedStep) -> None:
        self.captured, step = captured, captured.graph
        self.nodes = {node.name: node for node in step.definition.node}
        self.graph = tf.Graph()
        results = [name for names in step.gradients.values() for name in names]
        results += [name for name in (step.loss, step.target, step.scale) if isinstance(name, str)]
        self.imported = walks.ancestors(self.nodes, [*results, *step.inputs, *step.constants])
        self.state: list[Any] = []
        self.start: dict[Any, Any] = {}  # What the variables' initializers are fed.
        self.handles: dict[str, Any] = {}
        with self.graph.as_default():
            for entry, value in zip(step.state, captured.state, strict=True):
                is_reference = (
                    entry.node in self.nodes and self.nodes[entry.node].op in op_types.REFERENCE_VARIABLES
                )
                given = tf.compat.v1.placeholder(value.dtype, value.shape, "gradviz_start")
                trainable = entry.variable is not None and entry.variable.trainable
                variable = tf.compat.v1.Variable(
                    given, trainable, name="gradviz_state", use_resource=not is_reference
                )
                self.state.append(variable)
                self.start[given] = value
                if entry.node is not None:
                    self.handles[f"{entry.node}:0"] = variable.op.outputs[0]
            self.add(self.imported, {}, "")
        places = {name: Place(Location(*line), name.rpartition("/")[0]) for name, line in step.lines.items()}
        give_places(self.graph, places, step.forward_nodes)
        for file, lines in captured.source.items():  # The file itself may have changed, or be elsewhere.
            text = [f"{lines.get(number, '')}\n" for number in range(1, max(lines, default=0) + 1)]
            linecache.cache[file] = 0, None, text, file

    def add(self, names: Collection[str], replaced: Mapping[str, Any], scope: str, ready: Any = None) -> None:
        """Import more nodes. With `ready`, those that change a variable wait for that tensor."""
        whole, part = self.captured.graph.definition, tf.compat.v1.GraphDef()
        part.versions.CopyFrom(whole.versions)
        part.library.CopyFrom(whole.library)
        part.node.extend(node for name, node in self.nodes.items() if name in names)
        mapping, updates = {}, set(self.captured.graph.updates)
        for node in part.node:
            node.input[:] = [one for one in node.input if not one.startswith("^") or one[1:] in names]
            for name in (one for one in node.input if not one.startswith("^")):
                if name in replaced or name in self.handles or walks.node_of(name) not in names:
                    mapping[name] = replaced[name] if name in replaced else self.tensor(name)
            if ready is not None and node.name in updates:
                node.input.append(f"^{_READY}")
                mapping[f"^{_READY}"] = ready
        tf.graph_util.import_graph_def(part, mapping, name=scope)

    def tensor(self, name: str) -> Any:
        return self.handles[name] if name in self.handles else self.graph.get_tensor_by_name(name)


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
        self.gradients = [
            _gradient(step.gradients[name], imported.tensor, one) for name, one in weights.items()
        ]
        self.objective = imported.tensor(
            step.loss or step.target or next(filter(None, step.gradients.values()))[0]
        )
        self.side_effects = [variable.op for variable in imported.state]
        self._scale = imported.tensor(step.scale) if isinstance(step.scale, str) else step.scale

    def prepare(self) -> None:
        if self.session is not None:
            return
        with self._imported.graph.as_default():
            earlier = len(tf.compat.v1.global_variables())
            self._report_gradients()
            results = [getattr(one, "values", one) for one in self.gradients if one is not None]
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
        names, values = (
            (*self._step.inputs, *self._step.constants),
            (*batch.inputs, *self._imported.captured.constants),
        )
        return dict(zip(map(self._imported.tensor, names), values, strict=True))

    def step(self, batch: Batch, fetches: Any = ()) -> Any:
        self.prepare()
        return self.session.run([self._fetches, fetches], self.feed(batch))[-1]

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
            else [_times(one, 1 / self._scale) for one in self.gradients]
        )

    def _own_update(self, ready: Any) -> list[Any]:
        """The step's own ops that change variables: with a fresh optimizer, only statistics and seeds."""
        imported = self._imported
        updates, scope = self._updates_to_run(), imported.graph.unique_name("update", mark_as_used=False)
        needed = set(walks.reach(updates, self._needs)) - imported.imported
        replaced = {} if self._optimizer else self._changed_clipping() | self._changed_rate()
        imported.add(needed, replaced, scope, ready)

        def find(name: str) -> Any:
            if name in replaced:
                return replaced[name]
            return imported.tensor(
                f"{scope}/{name}" if walks.node_of(name) in needed and name not in imported.handles else name
            )

        ops = [
            imported.graph.get_operation_by_name(f"{scope}/{name}" if name in needed else name)
            for name in updates
        ]
        if self.watcher and not self._optimizer:
            self._report_update(self.watcher, find, needed, done := tf.group(*ops))
            return [done]
        return ops

    def _needs(self, name: str) -> list[str]:
        """Other updates are waited for only if they run anyway."""
        inputs = self._imported.nodes[name].input
        return [
            walks.node_of(one)
            for one in inputs
            if not (one.startswith("^") and one[1:] in self._step.updates)
        ]

    def _updates_to_run(self) -> list[str]:
        step, nodes = self._step, self._imported.nodes
        frozen = {name for name in step.gradients if self._optimizer or name not in self._weights}
        handles = {entry.node for entry in step.state if entry.variable and entry.variable.name in frozen}
        gradients = {walks.node_of(names[0]) for names in step.gradients.values() if names}
        updates = []
        for name in step.updates:
            inputs = [walks.node_of(one) for one in nodes[name].input if not one.startswith("^")]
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
                gradient = _times(gradient, self._scale)
            names = step.applied.get(name) or step.gradients[name]
            parts = (
                (gradient.values, gradient.indices) if len(names) > 1 else (tf.convert_to_tensor(gradient),)
            )
            replaced.update(zip(names, parts, strict=False))
        return replaced

    def _report_update(self, watcher: Watcher, find: Callable[[str], Any], needed: set[str], op: Any) -> None:
        step, options = self._step, self._options

        def gradients(names: Mapping[str, GradientNames]) -> dict[str, Any]:
            there = needed | self._imported.imported
            chosen = {name: parts for name, parts in names.items() if name in self._weights and parts}
            return {
                name: _gradient(parts, find, self._weights[name])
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


def _gradient(names: Sequence[str], find: Callable[[str], Any], weight: Any) -> Any | None:
    if len(names) > 1:
        values, indices = map(find, names[:2])
        values.set_shape([None, *weight.shape[1:]])
        indices.set_shape([None])
        with values.graph.as_default():
            return tf.IndexedSlices(values, indices, tf.constant(weight.shape.as_list()))
    for gradient in map(find, names):
        gradient.set_shape(weight.shape)
        return gradient
    return None


def _times(gradient: Any, factor: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(_times(gradient.values, factor), gradient.indices, gradient.dense_shape)
    return None if gradient is None else gradient * tf.cast(factor, gradient.dtype)
