"""Hooks on Keras's `fit`: epochs, and where each layer and optimizer was made."""

from __future__ import annotations

import weakref
from typing import Any

import tensorflow as tf

from gradviz.engine.private import hook_places
from gradviz.engine.watch.calls import here
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.tracker import Tracker


def install(patches: Patches, tracker: Tracker, package: str) -> None:
    marked = weakref.WeakKeyDictionary[Site, int]()

    def on_epoch_end(original: Any, callbacks: Any, epoch: int, *args: Any, **kwargs: Any) -> Any:
        with tracker.attempt("Epochs are not marked"):
            for site in list(tracker.streams.sites):
                if (steps := site.stream.steps_begun()) > marked.get(site, 0):
                    marked[site] = steps
                    site.stream.on_recorded.append(_epoch_marker(tracker, epoch + 1, steps))
        return original(callbacks, epoch, *args, **kwargs)

    def made(original: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(instance, *args, **kwargs)
        with tracker.recorder.attempt("The lines that made some layers are not known"):
            tracker.program.origins.add(instance, here())
            # The user's own layer may now turn a weight into a constant.
            if tf.executing_eagerly() and not type(instance).__module__.startswith(("keras.", "tf_keras.")):
                tracker.log.trace_outside_tapes(1)
        return result

    def make_train_function(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("A model could not be checked"):
            for listener in tracker.listeners:
                listener.training_starts(model)
        return original(model, *args, **kwargs)

    patches.install(hook_places.EPOCH_END[package], on_epoch_end)
    patches.install(hook_places.TRAIN_FUNCTION[package], make_train_function)
    for place in hook_places.CONSTRUCTORS[package]:
        patches.install(place, made)


def _epoch_marker(tracker: Tracker, epoch: int, steps: int) -> Any:
    """An epoch is marked on its last step."""
    writer = tracker.recorder.writer
    return lambda stream: writer.add_event("epoch", f"End of epoch {epoch}", stream, steps - 1, epoch=epoch)
