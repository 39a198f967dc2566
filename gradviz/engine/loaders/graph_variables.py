"""Which variables a stored graph has, what they are called, and which of them train."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.core.variables import unique_name
from gradviz.engine.loaders.stored_values import Checkpoint, Entry, past_identities, restored_entry
from gradviz.engine.ops.op_types import ASSIGNMENTS, OPTIMIZER_UPDATE, VARIABLES
from gradviz.engine.ops.walks import node_of
from gradviz.engine.private.graph_private import VariableDef

_UNNAMED = re.compile(r"(^|/)[Vv]ariable(_\d+)?$")
_BOOKKEEPING = re.compile(r"moving_(mean|var)|global_step|beta\d_power|ExponentialMovingAverage")


@dataclass
class StoredVariable:
    op: str
    name: str
    trainable: bool = False
    entry: Entry | None = None
    initializer: str | None = None


def find_variables(
    meta: Any, nodes: Mapping[str, Any], checkpoint: Checkpoint | None, used: Collection[str]
) -> list[StoredVariable]:
    """`used` are the ops of the chosen signature, in a TensorFlow 2 file."""
    found = {name: StoredVariable(name, name) for name, node in nodes.items() if node.op in VARIABLES}
    for node in nodes.values():
        if node.op in ASSIGNMENTS:
            variable = found.get(node_of(past_identities(nodes, node.input[0])))
            if variable and (entry := restored_entry(nodes, node.input[1])):
                variable.entry = variable.entry or entry
            elif variable and re.fullmatch(rf"{re.escape(variable.op)}/Assign(VariableOp)?", node.name):
                variable.initializer = node.name
    for variable in found.values():
        choices = [entry for entry in (variable.entry, Entry(variable.op)) if entry]
        variable.entry = next(
            (choice for choice in choices if checkpoint and choice.key in checkpoint.shapes), None
        )
    if meta.object_graph_def.nodes and checkpoint:
        return _from_objects(meta, list(found.values()), checkpoint, used)
    if "variables" in meta.collection_def or "trainable_variables" in meta.collection_def:
        trainable = {node_of(listed.variable_name) for listed in _listed(meta, "trainable_variables")}
        for listed in _listed(meta, "variables") + _listed(meta, "local_variables"):
            if (name := node_of(listed.variable_name)) in found and node_of(listed.initializer_name) in nodes:
                found[name].initializer = node_of(listed.initializer_name)
    else:  # A bare graph does not say.
        trainable = {
            node_of(node.input[0]) for node in nodes.values() if OPTIMIZER_UPDATE.fullmatch(node.op)
        } or {name for name in found if not _BOOKKEEPING.search(name)}
    for variable in found.values():
        variable.trainable = variable.op in trainable and _is_float(nodes[variable.op])
    return list(found.values())


def list_in_collections(meta: Any, variables: list[StoredVariable]) -> None:
    """Add what TensorFlow needs to make a `tf.Variable` of each: an op to set it, and one to read it."""
    graph = meta.graph_def
    nodes = {node.name: node for node in graph.node}
    for variable in variables:
        node = nodes[variable.op]
        is_resource, dtype = node.op == "VarHandleOp", node.attr["dtype"]
        value, assign, read = (f"{node.name}/gradviz_{part}" for part in ("value", "assign", "read"))
        graph.node.add(name=value, op="Placeholder").attr["dtype"].CopyFrom(dtype)
        types = ("AssignVariableOp", "ReadVariableOp") if is_resource else ("Assign", "Identity")
        for name, op, inputs in zip((assign, read), types, ([node.name, value], [node.name]), strict=True):
            graph.node.add(name=name, op=op, input=inputs).attr["dtype" if is_resource else "T"].CopyFrom(
                dtype
            )
        described = VariableDef(
            variable_name=f"{node.name}:0",
            initializer_name=assign,
            snapshot_name=f"{read}:0",
            is_resource=is_resource,
            trainable=variable.trainable,
        )
        meta.collection_def["variables"].bytes_list.value.append(described.SerializeToString())


def _from_objects(
    meta: Any, variables: list[StoredVariable], checkpoint: Checkpoint, used: Collection[str]
) -> list[StoredVariable]:
    numbers = checkpoint.object_keys()
    paths = {}
    for variable in variables:
        if variable.entry and variable.entry.key in numbers:
            saved = meta.object_graph_def.nodes[numbers[variable.entry.key]].variable
            variable.name = saved.name or variable.name
            variable.trainable = saved.trainable and tf.as_dtype(saved.dtype).is_floating
            paths[variable.op] = variable.entry.key.partition("/.ATTRIBUTES")[0]
    # Some versions of Keras 3 export each weight twice.
    in_use = {
        variable.name for variable in variables if variable.op in used and not _UNNAMED.search(variable.name)
    }
    kept = [
        variable
        for variable in variables
        if not variable.trainable or variable.op in used or variable.name not in in_use
    ]
    counts, taken = Counter(variable.name for variable in kept), set[str]()
    for variable in sorted(kept, key=lambda variable: not variable.trainable):
        path = paths.get(variable.op, "")
        is_telling = path and not re.match(r"_?(all_|trainable_)?variables/\d+$", path)
        if is_telling and (_UNNAMED.search(variable.name) or counts[variable.name] > 1):
            variable.name = path
        variable.name = unique_name(variable.name, taken)
        taken.add(variable.name)
    return kept


def _listed(meta: Any, key: str) -> list[Any]:
    stored = meta.collection_def[key].bytes_list.value if key in meta.collection_def else ()
    return [VariableDef.FromString(packed) for packed in stored]


def _is_float(node: Any) -> bool:
    return bool(tf.as_dtype(node.attr["dtype"].type).is_floating)
