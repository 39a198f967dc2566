"""Hooks on Keras's `fit`: epochs, and where each layer, optimizer and loss was made."""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from functools import partial
from typing import Any

import tensorflow as tf

from gradviz.engine.model.keras_model import thawed_as_now
from gradviz.engine.ops.places import caller_at
from gradviz.engine.private import hook_places
from gradviz.engine.watch.calls import here
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.tracker import Tracker


def install(patches: Patches, tracker: Tracker, package: str) -> None:
    marked = weakref.WeakKeyDictionary[Site, int]()
    node_classes: set[type] = set()

    def on_epoch_begin(original: Any, callbacks: Any, epoch: int, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("The last step is not examined"):
            plan = getattr(callbacks, "params", None) or {}
            if epoch + 1 == plan.get("epochs") and plan.get("steps"):
                tracker.announce_end(int(plan["steps"]))
        return original(callbacks, epoch, *args, **kwargs)

    def on_epoch_end(
        original: Any, callbacks: Any, epoch: int, logs: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        with tracker.attempt("Epochs are not marked"):
            for site in list(tracker.streams.sites):
                if (steps := site.stream.steps_begun()) > marked.get(site, 0):
                    marked[site] = steps
                    site.stream.on_recorded.append(_epoch_marker(tracker, epoch + 1, steps))
                    for listener in tracker.listeners:
                        listener.epoch_ended(site, steps - 1, logs or {})
        return original(callbacks, epoch, logs, *args, **kwargs)

    def compile_model(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("The line that chose a loss is not known"):
            tracker.program.origins.compiled(model, here())
        return original(model, *args, **kwargs)

    def add_loss(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("A layer's own loss has no line"):
            for loss in (
                tensor for tensor in tf.nest.flatten([args, kwargs]) if isinstance(tensor, tf.Tensor)
            ):
                for listener in tracker.listeners:
                    listener.loss_added(loss, here())
        return original(layer, *args, **kwargs)

    def made(original: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(instance, *args, **kwargs)
        with tracker.recorder.attempt("The lines that made some layers are not known"):
            tracker.program.origins.add(instance, here())
            if (kind := type(instance)).__module__.startswith("keras.src.ops.") and kind not in node_classes:
                node_classes.add(kind)
                patches.hook(kind, "call", run_node)
            # The user's own layer may now turn a weight into a constant.
            if tf.executing_eagerly() and not type(instance).__module__.startswith(("keras.", "tf_keras.")):
                tracker.log.trace_outside_tapes(1)
        return result

    def run_node(original: Any, node: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`keras.ops` on a symbolic tensor makes a node, which opens no scope to know it by."""
        work, location = partial(original, node, *args, **kwargs), tracker.program.origins.of(node)
        return caller_at(location)(work) if location else work()

    def make_train_function(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("A model could not be checked"):
            for listener in tracker.listeners:
                listener.training_starts(model)
        return original(model, *args, **kwargs)

    def set_trainable(original: Any, layer: Any, value: Any) -> Any:
        with tracker.recorder.attempt("The line that thawed a layer is not known"):
            if value is True and getattr(layer, "trainable", True) is False:
                tracker.program.origins.last_thawed_at = here()
        return original(layer, value)

    def fit(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            with tracker.recorder.attempt(hook_places.TF_KERAS_FIT.without_it):
                stack.enter_context(thawed_as_now(model))
            return original(model, *args, **kwargs)

    if package == "tf_keras":
        patches.install(hook_places.TF_KERAS_FIT, fit)
    patches.install(hook_places.COMPILE[package], compile_model)
    patches.install_on_setter(hook_places.TRAINABLE[package], set_trainable)
    patches.install(hook_places.ADD_LOSS[package], add_loss)
    patches.install(hook_places.EPOCH_BEGIN[package], on_epoch_begin)
    patches.install(hook_places.EPOCH_END[package], on_epoch_end)
    patches.install(hook_places.TRAIN_FUNCTION[package], make_train_function)
    for place in hook_places.CONSTRUCTORS[package]:
        patches.install(place, made)


def _epoch_marker(tracker: Tracker, epoch: int, steps: int) -> Any:
    """An epoch is marked on its last step."""
    writer = tracker.recorder.writer
    return lambda stream: writer.add_event("epoch", f"End of epoch {epoch}", stream, steps - 1, epoch=epoch)
