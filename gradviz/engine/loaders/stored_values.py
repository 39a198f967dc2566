"""Reads and writes a checkpoint. The graph's own Restore and Save ops never run: they could name any file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.failures import as_input_error
from gradviz.engine.loaders import limits
from gradviz.engine.ops.walks import node_of
from gradviz.engine.private.graph_private import TrackableObjectGraph

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_RESTORES = ("RestoreV2", "RestoreSlice", "Restore")


@dataclass(frozen=True)
class Entry:
    """Where a value lies in a checkpoint."""

    key: str
    part: str = ""  # Of a partitioned variable, such as "10 4 0,5:-".

    @property
    def slices(self) -> Any:
        if not self.part:
            return ...
        spans = [[] if axis == "-" else axis.split(",") for axis in self.part.split()[-1].split(":")]
        return tuple(
            slice(int(span[0]), int(span[0]) + int(span[1])) if span else slice(None) for span in spans
        )


class Checkpoint:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        with self._reading():
            self._reader = tf.train.load_checkpoint(str(prefix.absolute()))
            self.shapes: dict[str, list[int]] = self._reader.get_variable_to_shape_map()
        for key, shape in self.shapes.items():
            limits.check_shape(prefix, key, shape)

    def read(self, entry: Entry) -> Any:
        with self._reading():
            value = self._reader.get_tensor(entry.key)
            return value[entry.slices] if entry.part else value

    def object_keys(self) -> dict[str, int]:
        """Return the number of the object that each value of a TensorFlow 2 checkpoint belongs to."""
        with self._reading():
            objects = TrackableObjectGraph.FromString(self._reader.get_tensor(_OBJECT_GRAPH)).nodes
        return {
            attribute.checkpoint_key: at for at, item in enumerate(objects) for attribute in item.attributes
        }

    def write_copy(self, prefix: Path, changes: Iterable[tuple[Entry, Any]]) -> None:
        types = self._reader.get_variable_to_dtype_map()
        values = {
            key: np.array(self.read(Entry(key)), object if types[key] == tf.string else None) for key in types
        }
        for entry, value in changes:
            values[entry.key][entry.slices] = value
        tensors = [tf.constant(value, types[key]) for key, value in values.items()]
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=tensors,
        )

    def _reading(self) -> Any:
        return as_input_error(f"The checkpoint {self.prefix} is damaged or incomplete")


def restored_entry(nodes: Mapping[str, Any], reference: str) -> Entry | None:
    """Return what a tensor reads, if it is the result of a Restore op."""
    reference = past_identities(nodes, reference)
    node = nodes.get(node_of(reference))
    if node is None or node.op not in _RESTORES:
        return None
    place = int(reference.partition(":")[2] or 0)
    texts = [nodes[node_of(past_identities(nodes, source))] for source in node.input[1:3] if source[0] != "^"]
    return Entry(
        *(text.attr["value"].tensor.string_val[place].decode() for text in _spelled_out(texts, place))
    )


def past_identities(nodes: Mapping[str, Any], reference: str) -> str:
    for _ in nodes:  # A damaged graph may hold a cycle.
        node = nodes.get(node_of(reference))
        if node is None or node.op != "Identity":
            break
        reference = node.input[0]
    return reference


def _spelled_out(constants: list[Any], place: int) -> list[Any]:
    """A constant leaves out the empty strings at its end."""
    return [constant for constant in constants if place < len(constant.attr["value"].tensor.string_val)]
