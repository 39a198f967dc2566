"""A captured step's ops in a graph of their own, for a Session to run."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.locations import Location
from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep, GradientNames, as_location
from gradviz.engine.capture.marks import CustomGradientMark, marks_of
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.places import Place, give_places

_READY = "gradviz_ready"


class ImportedStep:
    """A captured step's variables and gradients, in a graph of their own."""

    def __init__(self, captured: CapturedStep, device: str | None = None) -> None:
        self.captured, step = captured, captured.graph
        self.nodes = {node.name: node for node in step.definition.node}
        self.graph = tf.Graph()
        results = [name for names in step.gradients.values() for name in names]
        results += [name for name in (step.loss, step.target, step.scale) if isinstance(name, str)]
        results += [name for custom in step.custom_gradients for name in custom.outputs]
        self.imported = walks.ancestors(self.nodes, [*results, *step.inputs, *step.constants])
        self.state: list[Any] = []
        self.start: dict[Any, Any] = {}  # What the variables' initializers are fed.
        self.handles: dict[str, Any] = {}
        with self.graph.as_default(), self.graph.device(device):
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
        self._mark()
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
            node.input[:] = [
                source for source in node.input if not source.startswith("^") or source[1:] in names
            ]
            for name in (source for source in node.input if not source.startswith("^")):
                if name in replaced or name in self.handles or walks.node_of(name) not in names:
                    mapping[name] = replaced[name] if name in replaced else self.tensor(name)
            if ready is not None and node.name in updates:
                node.input.append(f"^{_READY}")
                mapping[f"^{_READY}"] = ready
        tf.graph_util.import_graph_def(part, mapping, name=scope)

    def tensor(self, name: str) -> Any:
        return self.handles[name] if name in self.handles else self.graph.get_tensor_by_name(name)

    def _mark(self) -> None:
        """So that it can be examined as the program's own step was."""
        step, marks = self.captured.graph, marks_of(self.graph)

        def found(name: str | None) -> Any | None:
            return self.tensor(name) if name and walks.node_of(name) in self.imported else None

        marks.untaped = frozenset(step.untaped)
        for custom in step.custom_gradients:
            parts = [list(part) for part in (custom.inputs, custom.outputs, custom.upstream, custom.results)]
            mark = CustomGradientMark(
                parts[0], parts[1], parts[2], parts[3], as_location(custom.line), bool(custom.line)
            )
            marks.custom_gradients.append(mark.moved(found))

    def feed(self, batch: Sequence[Array]) -> dict[Any, Array]:
        step = self.captured.graph
        names, values = (*step.inputs, *step.constants), (*batch, *self.captured.constants)
        return dict(zip(map(self.tensor, names), values, strict=True))

    def gradient(
        self, names: GradientNames, weight: Any, find: Callable[[str], Any] | None = None
    ) -> Any | None:
        tensors = [*map(find or self.tensor, names[:2])]
        if len(tensors) > 1:
            tensors[0].set_shape([None, *weight.shape[1:]])
            tensors[1].set_shape([None])
            with self.graph.as_default():
                return tf.IndexedSlices(*tensors, tf.constant(weight.shape.as_list()))
        for gradient in tensors:
            gradient.set_shape(weight.shape)
        return next(iter(tensors), None)

    def in_place_of(self, names: GradientNames, gradient: Any) -> dict[str, Any]:
        """What replaces the tensors of one of the step's gradients."""
        if len(names) == 1:
            return {names[0]: tf.convert_to_tensor(gradient)}
        if not isinstance(gradient, tf.IndexedSlices):
            gradient = tf.IndexedSlices(gradient, tf.range(gradient.shape[0]))
        return {
            names[0]: gradient.values,
            names[1]: tf.cast(gradient.indices, self.tensor(names[1]).dtype)
            if walks.node_of(names[1]) in self.imported
            else gradient.indices,
        }

    def add_updates(
        self, updates: Sequence[str], replaced: Mapping[str, Any], ready: Any
    ) -> tuple[list[Any], Callable[[str], Any], set[str]]:
        """Import these nodes, to run after `ready`. Return them, what finds a tensor, and the new names."""
        scope, every = self.graph.unique_name("update", mark_as_used=False), set(self.captured.graph.updates)

        def needs(name: str) -> list[str]:
            """Other updates are waited for only if they run anyway."""
            return [
                walks.node_of(source)
                for source in self.nodes[name].input
                if not (source[0] == "^" and source[1:] in every)
            ]

        needed = set(walks.reach(updates, needs)) - self.imported
        self.add(needed, replaced, scope, ready)

        def find(name: str) -> Any:
            is_new = walks.node_of(name) in needed and name not in self.handles
            return replaced[name] if name in replaced else self.tensor(f"{scope}/{name}" if is_new else name)

        ops = [
            self.graph.get_operation_by_name(f"{scope}/{name}" if name in needed else name)
            for name in updates
        ]
        return ops, find, needed


def times(gradient: Any, factor: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(times(gradient.values, factor), gradient.indices, gradient.dense_shape)
    return None if gradient is None else gradient * tf.cast(factor, gradient.dtype)
