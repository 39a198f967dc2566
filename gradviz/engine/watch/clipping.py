"""Hooks on the user's own `tf.clip_by_*` calls."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from gradviz.engine.private import hook_places
from gradviz.engine.watch.calls import here
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.tracker import Tracker

# Each takes a call's result and arguments, and gives the clip and its outputs.
Described = tuple[Clip, list[Any]]


def _by_value(result: Any, t: Any, clip_value_min: Any, clip_value_max: Any, *_: Any, **__: Any) -> Described:
    return Clip("value", clip_value_max, (t,), low=clip_value_min, location=here()), [result]


def _by_norm(result: Any, t: Any, clip_norm: Any, axes: Any = None, *_: Any, **__: Any) -> Described:
    return Clip("norm", clip_norm, (t,), axes=axes, location=here()), [result]


def _by_global_norm(
    result: Any, t_list: Any, clip_norm: Any, use_norm: Any = None, *_: Any, **__: Any
) -> Described:
    inputs = tuple(tensor for tensor in t_list if tensor is not None)
    outputs = [tensor for tensor in result[0] if tensor is not None]
    return Clip("global_norm", clip_norm, inputs, given_norm=use_norm, location=here()), outputs


def install(patches: Patches, tracker: Tracker) -> None:
    for kind, describe in {"value": _by_value, "norm": _by_norm, "global_norm": _by_global_norm}.items():
        place = hook_places.CLIPS[kind]
        if (hooked := patches.install(place, _hook(tracker, describe))) is None:
            continue
        name, original = place.name, hooked.__wrapped__
        # `tf`, `compat.v1` and `compat.v2` each hold the function under a name of their own.
        for module_name, module in list(sys.modules.items()):
            if module_name.partition(".")[0] == "tensorflow" and vars(module).get(name) is original:
                patches.replace(module, name, hooked)


def _hook(tracker: Tracker, describe: Callable[..., Described]) -> Callable[..., Any]:
    def clip(original: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if tracker.saw_a_gradient and not (tracker.differentiating or tracker.optimizer_clipping):
            with tracker.attempt("Some clipping is not watched"):
                found, outputs = describe(result, *args, **kwargs)
                if all(
                    isinstance(tensor, tf.Tensor | tf.IndexedSlices) for tensor in [*found.inputs, *outputs]
                ):
                    tracker.steps.clipped(found, outputs)
        return result

    return clip
