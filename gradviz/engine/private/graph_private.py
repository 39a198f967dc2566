"""The private names of TensorFlow that opening a stored graph or dataset needs. Each has a test."""

from __future__ import annotations

from typing import Any

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.core.protobuf.snapshot_pb2 import SnapshotMetadataRecord
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python.framework import meta_graph, op_def_registry

__all__ = [
    "AssetFileDef",
    "FunctionDef",
    "SavedModel",
    "SnapshotMetadataRecord",
    "TrackableObjectGraph",
    "VariableDef",
]

# Attributes of a node.
GRADIENT_OVERRIDE = "_gradient_op_type"
COLOCATION = "_class"
MUST_COMPILE = "_XlaMustCompile"
INFERRED_SHAPES = "_output_shapes"


def op_definition(op_type: str) -> Any | None:
    return op_def_registry.get(op_type)


def import_graph(meta: Any) -> None:
    """The public `import_meta_graph` would also add a Saver of its own."""
    meta_graph.import_scoped_meta_graph(meta, clear_devices=True)
