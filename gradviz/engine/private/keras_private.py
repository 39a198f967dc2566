"""The private names of Keras 3 and tf_keras that describing and training a model need. Each has a test."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

SAVED_METADATA_MODULE = "tf_keras.protobuf.saved_metadata_pb2"
OLD_LAYER_LIST = "_layer_checkpoint_dependencies"  # Holds the layers in an early Keras 2 archive's weights.


class Call(NamedTuple):
    """One use of a layer or an operation in a functional model, with flat lists of symbolic tensors."""

    operation: Any
    inputs: list[Any]
    outputs: list[Any]


def direct_sublayers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def stored_name(made: Any) -> Any:
    """Of a layer or an optimizer, without running a property of the user's. Keras 2 keeps it apart."""
    return vars(made).get("name") or vars(made).get("_name")


def scoped_name(weight: Any) -> str:
    """Keras 3 keeps its own scopes in `path`, and TensorFlow's too in the name of the variable inside."""
    inner = getattr(getattr(weight, "_value", None), "name", None)
    return str(inner or getattr(weight, "path", None) or weight.name)


def part_for(optimizer: Any, variable: Any) -> Any:
    """The part of a `MultiOptimizer` that updates a variable."""
    return optimizer._optimizer_map(variable)


def functional_calls(model: Any) -> list[Call]:
    """Return a model's calls in forward order, or none if it has no symbolic graph."""
    graph = getattr(model, "_functional", None) or model  # Where Keras 3's Sequential keeps its graph.
    by_depth = getattr(graph, "_nodes_by_depth", None) or {}
    return [_call(node) for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]


def _call(node: Any) -> Call:
    if hasattr(node, "operation"):
        return Call(node.operation, list(node.input_tensors), list(node.outputs))
    return Call(node.layer, [] if node.is_input else list(node.keras_inputs), _flatten(node.outputs))


def _flatten(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flatten(item)]
    return [value]


def prepare_for_replicas(loss: Any) -> bool:
    """Let a loss run on a replica. Return whether its mean is divided by the number of replicas already."""
    if hasattr(loss, "_allow_sum_over_batch_size"):  # tf_keras refuses otherwise.
        loss._allow_sum_over_batch_size = True
        return False
    return hasattr(sys.modules.get("keras.src.losses.loss"), "scale_loss_for_distribution")
