"""Opens a SavedModel, a checkpoint or a frozen graph as one flat `tf.Graph`, to be run in a Session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders import definitions
from gradviz.engine.loaders.graph_files import GraphFiles
from gradviz.engine.loaders.graph_variables import find_variables, list_in_collections
from gradviz.engine.loaders.inlining import Inliner
from gradviz.engine.loaders.stored_values import Checkpoint
from gradviz.engine.model.tensors import nearest
from gradviz.engine.ops.op_types import VARIABLES
from gradviz.engine.ops.walks import ancestors, descendants, functions_of, node_of
from gradviz.engine.private.graph_private import AssetFileDef, import_graph, op_definition

_INIT_SIGNATURE = "__saved_model_init_op"
_MAIN_OPS = ("saved_model_main_op", "legacy_init_op")
_CONTEXTS = ("while_context", "cond_context")


class GraphModel:
    """Creating it builds the ops, and runs none."""

    def __init__(
        self, files: GraphFiles, kind: str, meta: Any, options: TrainOptions, device: str | None
    ) -> None:
        self.files, self.kind = files, kind
        self.title, self.source = files.title, str(files.definition.absolute())
        self.notes: list[str] = []
        self._meta = meta
        self._is_tf2 = bool(meta.object_graph_def.nodes)
        self.signatures = sorted(name for name in meta.signature_def if not name.startswith("__"))
        self.signature = self._choose_signature(options.signature)
        chosen = meta.signature_def[self.signature] if self.signature else None
        inputs, outputs = (_dense(chosen.inputs), _dense(chosen.outputs)) if chosen else ({}, {})

        inliner = Inliner(meta.graph_def, files.definition)
        flat, self._renamed = inliner.graph(self._wanted_nodes([*inputs.values(), *outputs.values()]))
        self._drop_unknown_ops(flat, map(self._renamed, outputs.values()))
        self.nodes = {node.name: node for node in flat.node}
        self.functions = functions_of(flat)
        self.checkpoint = self._open_checkpoint()
        used = ancestors(self.nodes, map(self._renamed, outputs.values()))
        self.stored = find_variables(meta, self.nodes, self.checkpoint, used)
        if custom := [name for name in inliner.custom_gradients if name in used]:
            self.notes.append(
                f"The custom gradient at {format_names(custom)} is not restored: "
                "the ops inside it are differentiated instead."
            )

        self.graph = tf.Graph()
        self.graph.seed = options.seed
        with self.graph.device(device):
            self._import(flat)
        self.weights = dict(
            zip(
                (variable.op for variable in self.stored), self.graph.get_collection("variables"), strict=True
            )
        )
        self.inputs = {name: self.element(tensor) for name, tensor in sorted(inputs.items())}
        self.outputs = {name: self.element(tensor) for name, tensor in sorted(outputs.items())}

    @property
    def format(self) -> str:
        if self.kind == definitions.GRAPH:
            return "TensorFlow graph" if self.stored else "frozen graph"
        return f"TensorFlow {2 if self._is_tf2 else 1} {self.kind}"

    def element(self, name: str) -> Any:
        return self.graph.as_graph_element(self._renamed(name) if ":" in name else name)

    def collection(self, key: str) -> list[Any]:
        return [self.element(name) for name in self._listed(key) if node_of(name) in self.nodes]

    def main_ops(self) -> list[Any]:
        """What a SavedModel asks to have run once it is loaded."""
        return [self.graph.get_operation_by_name(name) for name in self._main_names() if name in self.nodes]

    def assets(self) -> dict[str, Path]:
        """The SavedModel's own files, by the op that takes their path."""
        stored = list(self._meta.asset_file_def)
        if "saved_model_assets" in self._meta.collection_def:
            packed = self._meta.collection_def["saved_model_assets"].any_list.value
            stored += [AssetFileDef.FromString(asset.value) for asset in packed]
        folder = self.files.definition.resolve().parent / "assets"
        paths = {node_of(asset.tensor_info.name): (folder / asset.filename).resolve() for asset in stored}
        return {name: path for name, path in paths.items() if path.is_relative_to(folder)}

    def _listed(self, key: str) -> list[str]:
        collections = self._meta.collection_def
        return list(collections[key].node_list.value) if key in collections else []

    def _main_names(self) -> list[str]:
        names = [name for key in _MAIN_OPS for name in self._listed(key)]
        if _INIT_SIGNATURE in self._meta.signature_def:
            names += _dense(self._meta.signature_def[_INIT_SIGNATURE].outputs).values()
        return list(dict.fromkeys(map(node_of, names)))

    def _choose_signature(self, asked_for: str | None) -> str | None:
        if asked_for is not None:
            if asked_for not in self.signatures:
                hint = nearest(asked_for, self.signatures) if self.signatures else "It has none."
                raise InputError(f"{self.title} has no signature '{asked_for}'. {hint}")
            return asked_for
        if not self.signatures:
            if self._is_tf2:
                raise InputError(
                    f"{self.title} is a SavedModel without a signature, so its inputs are unknown. Save it "
                    "with signatures=, or watch the script that calls it: gradviz run SCRIPT."
                )
            return None
        chosen = min(self.signatures, key=lambda name: (name != "serving_default", name != "predict"))
        if others := [name for name in self.signatures if name != chosen]:
            self.notes.append(f"Using the signature {chosen}. --signature also takes {format_names(others)}.")
        return str(chosen)

    def _wanted_nodes(self, tensors: list[str]) -> list[Any]:
        nodes = {node.name: node for node in self._meta.graph_def.node}
        if not self._is_tf2:  # Its loss and its loops' contexts lie outside the signature.
            return list(nodes.values())
        variables = [name for name, node in nodes.items() if node.op in VARIABLES]
        roots = [*tensors, *variables, *self._main_names(), self._meta.saver_def.restore_op_name]
        wanted = ancestors(nodes, roots)
        return [node for name, node in nodes.items() if name in wanted]

    def _drop_unknown_ops(self, flat: Any, outputs: Iterable[str]) -> None:
        """Ops of tf.contrib or of a plug-in often serve only the input pipeline or the summaries."""
        unknown = {node.name: node.op for node in flat.node if op_definition(node.op) is None}
        if not unknown:
            return
        dropped = descendants(flat.node, unknown)
        text = f"ops that this TensorFlow lacks: {format_names(sorted(set(unknown.values())))}"
        if dropped & set(map(node_of, outputs)) or len(dropped) == len(flat.node):
            raise InputError(
                f"{self.title} needs {text}. Watch the script that loads it: gradviz run SCRIPT."
            )
        self.notes.append(f"Left out: {len(dropped):,} ops that are or follow {text}.")
        for place in reversed(range(len(flat.node))):
            if flat.node[place].name in dropped:
                del flat.node[place]

    def _open_checkpoint(self) -> Checkpoint | None:
        if not any(node.op in VARIABLES for node in self.nodes.values()):
            return None
        if self.files.checkpoint is not None:
            if (
                self.files.definition != Path(f"{self.files.checkpoint}.meta")
                and self.kind != definitions.SAVED_MODEL
            ):
                self.notes.append(
                    f"Using the graph in {self.files.definition.name} with the values in "
                    f"{self.files.checkpoint.name}."
                )
            return Checkpoint(self.files.checkpoint)
        if self.kind == definitions.SAVED_MODEL:
            raise InputError(f"{self.files.definition} is not a whole SavedModel: variables/ is missing.")
        return None

    def _import(self, flat: Any) -> None:
        meta = tf.compat.v1.MetaGraphDef(graph_def=flat)
        for key in _CONTEXTS:  # The gradient of a TensorFlow 1 loop needs them.
            if key in self._meta.collection_def:
                meta.collection_def[key].CopyFrom(self._meta.collection_def[key])
        list_in_collections(meta, self.stored)
        with self.graph.as_default():
            import_graph(meta)


def _dense(tensors: Mapping[str, Any]) -> dict[str, str]:
    """Sparse and ragged tensors have no single name."""
    return {key: tensor.name for key, tensor in tensors.items() if tensor.name}
