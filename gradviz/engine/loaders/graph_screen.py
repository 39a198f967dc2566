"""Finds the ops that would run Python or touch files, among those that a run would execute."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gradviz.engine.ops.walks import with_called_nodes
from gradviz.engine.private.graph_private import op_definition

# An op with state is let through only if that state is known to lie in memory.
_HARMLESS_STATE = re.compile(
    r"Var(iable|Handle|IsInit)|(Read|Assign(Add|Sub)?)VariableOp|Resource(Gather|Scatter|Apply|Sparse|Strided)"
    r"|(Destroy)?TemporaryVariable|DisableCopyOnRead|Random(?!Dataset)|(Parameterized)?TruncatedNormal"
    r"|Multinomial|Rng|Stateful(Uniform|Standard|Truncated|Random|PartitionedCall)|\w+CandidateSampler"
    r"|TensorArray|Stack|(If|While|Case|For|Assert|Print|CheckNumerics(V2)?|Timestamp)$|Cudnn"
    r"|(Anonymous)?(Mutable)?(Dense)?HashTable|LookupTable|InitializeTable(V2)?$|SampleDistortedBoundingBox"
    r"|Mutex|ConsumeMutexLock"
    r"|IteratorGetNext"  # As `adapt` leaves in a model. The ops that would give it a source are hazards.
)
# Some of these declare no state.
_HAZARDS = re.compile(
    r"PyFunc|File|Dataset|Reader|^Debug(?!Gradient)|ImmutableConst|Remap|^(Save|Restore)|Checkpoint|Rpc|Abort"
    r"|^Xla(CallModule|CustomCall|HostCompute)|RemoteCall|^_"
)


def find_hazards(nodes: Iterable[Any], functions: Mapping[str, Any]) -> list[str]:
    """Judge these `NodeDef`s, and the functions that they call."""
    nodes = with_called_nodes(nodes, functions)
    return sorted({f"the op {node.op} in '{node.name}'" for node in nodes if _is_hazard(node, functions)})


def _is_hazard(node: Any, functions: Mapping[str, Any]) -> bool:
    if node.op == "PrintV2":
        return "output_stream" in node.attr and bool(node.attr["output_stream"].s.startswith(b"file"))
    known = op_definition(node.op)
    if known is None:
        return node.op not in functions
    return bool(_HAZARDS.search(node.op)) or (known.is_stateful and not _HARMLESS_STATE.match(node.op))
