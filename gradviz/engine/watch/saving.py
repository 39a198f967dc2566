"""Keeps the probe out of what the program saves. For good: a trace may be saved after the watch has ended."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.without_probe import drop_probe
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.graph_steps import steps_of
from gradviz.engine.watch.patches import Patches


def install(patches: Patches) -> None:
    patches.install_for_good(hook_places.GET_CONCRETE, _get_concrete)
    patches.install_for_good(hook_places.SAVE_SIGNATURES, _save_signatures)
    patches.install_for_good(hook_places.SAVE_CHILDREN, _save_children)
    patches.install_for_good(hook_places.GRAPH_EXPORT, _export_graph)
    for place in hook_places.FREEZING:
        patches.install_for_good(place, _freeze)


def _get_concrete(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    concrete = original(function, *args, **kwargs)
    if steps_of(concrete.graph) and not tf_private.is_saving():
        concrete.gradviz_retrace = functools.cache(lambda: function.get_concrete_function(*args, **kwargs))
    return concrete


def _save_signatures(original: Any, signatures: Any, *args: Any, **kwargs: Any) -> Any:
    """Saving traces functions again, without the probe, but takes concrete ones as they are."""
    if isinstance(signatures, dict):
        return original({key: _unprobed(signature) for key, signature in signatures.items()}, *args, **kwargs)
    return original(_unprobed(signatures), *args, **kwargs)


def _save_children(original: Any, *args: Any, **kwargs: Any) -> Any:
    for child in original(*args, **kwargs):
        unprobed = _unprobed(child.ref)
        yield child if unprobed is child.ref else type(child)(child.name, unprobed)


def _freeze(original: Any, /, func: Any, *args: Any, **kwargs: Any) -> Any:
    with tf_private.as_if_saving():
        unprobed = _unprobed(func)
    return original(unprobed, *args, **kwargs)


def _unprobed(saved: Any) -> Any:
    is_concrete = isinstance(saved, tf.types.experimental.ConcreteFunction)
    return saved.gradviz_retrace() if is_concrete and hasattr(saved, "gradviz_retrace") else saved


def _export_graph(original: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
    definition, *rest = original(graph, *args, **kwargs)
    if not graph.building_function or steps_of(graph):
        drop_probe(definition)
    return definition, *rest
