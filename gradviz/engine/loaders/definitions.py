"""Reads a stored graph as plain data: nothing in it is built or run here."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from gradviz.core.errors import InputError
from gradviz.engine.loaders import limits
from gradviz.engine.loaders.graph_files import is_text
from gradviz.engine.ops.walks import all_nodes
from gradviz.engine.private.graph_private import SavedModel

SAVED_MODEL, CHECKPOINT, GRAPH = "SavedModel", "checkpoint", "graph"


def read_definition(path: Path) -> tuple[str, Any]:
    """Return the kind of file, and its content as a `MetaGraphDef`."""
    if (size := path.stat().st_size) > limits.MOST_GRAPH_BYTES:
        raise limits.past_limit(path, "its size in bytes is", size, limits.MOST_GRAPH_BYTES)
    content = path.read_bytes()
    for kind in (GRAPH, CHECKPOINT, SAVED_MODEL):
        try:
            meta = _parse(kind, content)
        except Exception:  # The parsers raise many kinds. It may yet be the next kind of file.
            continue
        nodes = meta.graph_def.node
        if nodes and all(node.name and node.op.isidentifier() for node in nodes):
            _check_sizes(path, meta.graph_def)
            return kind, meta
    what = "is empty" if not content else "is damaged or truncated, or of another kind"
    raise InputError(f"{path} {what}: it holds no TensorFlow graph, checkpoint graph or SavedModel.")


def _parse(kind: str, content: bytes) -> Any:
    meta = tf.compat.v1.MetaGraphDef()
    message = {GRAPH: meta.graph_def, CHECKPOINT: meta, SAVED_MODEL: SavedModel()}[kind]
    if is_text(content[:4096]):
        text_format.Merge(content.decode(), message)
    else:
        message.ParseFromString(content)
    if kind != SAVED_MODEL:
        return meta
    return min(message.meta_graphs, key=lambda meta: list(meta.meta_info_def.tags) != ["serve"])


def _check_sizes(path: Path, definition: Any) -> None:
    nodes = all_nodes(definition)
    if len(nodes) > limits.MOST_OPS:
        raise limits.past_limit(path, "its number of ops is", len(nodes), limits.MOST_OPS)
    for node in nodes:
        if "value" in node.attr:
            shape = node.attr["value"].tensor.tensor_shape
        elif "shape" in node.attr:
            shape = node.attr["shape"].shape
        else:
            continue
        limits.check_shape(path, node.name, (dimension.size for dimension in shape.dim))
