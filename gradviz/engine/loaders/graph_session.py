"""Opens a Session on a stored graph, with its variables and tables set. Every op to be run is screened."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.loaders.graph_screen import find_hazards
from gradviz.engine.loaders.stored_values import restored_entry
from gradviz.engine.loaders.trust import NeedsTrust
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.ops.walks import executed

_TABLE_FILLERS = ("InitializeTable", "LookupTableImport")


class SessionMaker:
    def __init__(self, model: GraphModel, fetches: Sequence[Any], fed: Collection[Any], trust: bool) -> None:
        """`fetches` are the file's tensors and ops that will be asked for, with the tensors `fed`."""
        self._model = model
        self._feeds = {
            model.graph.get_tensor_by_name(f"{name}:0"): str(path)
            for name, path in model.assets().items()
            if name in model.nodes
        }
        ops = executed(fetches, fed)
        stored = [
            variable
            for variable in model.stored
            if variable.trainable or model.weights[variable.op].op in ops
        ]
        self._restored = [variable for variable in stored if variable.entry]
        self._fresh = [variable for variable in stored if not variable.entry]
        self._main = model.main_ops()
        self._tables = self._table_fillers(ops)
        if lost := [variable.name for variable in self._fresh if not variable.initializer]:
            raise InputError(
                f"{model.title} has neither a value nor an initializer for {format_names(lost)}."
            )
        self._initializers = [model.element(str(variable.initializer)) for variable in self._fresh]
        setup = [*self._initializers, *self._main, *self._tables]
        asset_readers = {op for op in executed(setup, ()) if self._reads_own_asset(op)}
        ops |= executed(setup, self._feeds) - asset_readers
        nodes = (model.nodes[op.name] for op in ops if op.name in model.nodes)
        if not trust and (hazards := find_hazards(nodes, model.functions)):
            raise NeedsTrust(model.files.definition, hazards)

    @property
    def notes(self) -> list[str]:
        names = [variable.name for variable in self._fresh if variable.trainable]
        if not names:
            return []
        which = (
            "The file holds no weights"
            if not self._restored
            else f"There is no value for {format_names(names)}"
        )
        return [f"{which}: starting from the graph's own initializers."]

    def open(self, placement: ChosenDevices) -> Any:
        model = self._model
        with as_input_error(f"Cannot set up the variables and tables of {model.title}"):
            session = tf.compat.v1.Session(graph=model.graph, config=placement.session_config())
            values = {
                model.weights[variable.op].initializer: model.checkpoint.read(variable.entry)
                for variable in self._restored
                if model.checkpoint and variable.entry
            }
            session.run(list(values), {assign.inputs[1]: value for assign, value in values.items()})
            try:
                session.run(self._initializers, self._feeds)
            except tf.errors.FailedPreconditionError:  # One starts from another's value.
                for initializer in self._initializers:
                    session.run(initializer, self._feeds)
            for ops in (self._main, self._tables):
                session.run(ops, self._feeds)
        return session

    def _table_fillers(self, ops: Iterable[Any]) -> list[Any]:
        """What fills the tables in use, other than the main op. A mutable table's content is fed."""
        model, by_main = self._model, executed(self._main, ())
        tables = [op.outputs[0] for op in ops if "HashTable" in op.type]
        fillers = [op for table in tables for op in table.consumers() if op.type.startswith(_TABLE_FILLERS)]
        for tensor in (tensor for op in fillers for tensor in op.inputs[1:]):
            if model.checkpoint and (entry := restored_entry(model.nodes, tensor.name)):
                self._feeds[tensor] = model.checkpoint.read(entry)
        return [op for op in fillers if op not in by_main]

    def _reads_own_asset(self, op: Any) -> bool:
        """The path is then fed to the op itself, so that nothing on the way can change it."""
        if not op.type.startswith("InitializeTableFromTextFile"):
            return False
        sources = executed([op.inputs[1]], ())
        handles = [
            source.outputs[0] for source in sources if source.type == "VarHandleOp"
        ]  # TensorFlow 2's way.
        sources |= executed(
            [consumer for handle in handles for consumer in handle.consumers() if not consumer.outputs], ()
        )
        paths = [
            path for name, path in self._model.assets().items() if name in {source.name for source in sources}
        ]
        if paths:
            self._feeds[op.inputs[1]] = str(paths[0])
        return bool(paths)
