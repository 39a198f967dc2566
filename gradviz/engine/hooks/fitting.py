"""Hooks on Keras's `fit`: epochs, and where each layer and optimizer was made."""

from __future__ import annotations

import sys
from typing import Any

from gradviz.engine import private
from gradviz.engine.hooks.calls import here
from gradviz.engine.hooks.patches import Patches
from gradviz.engine.hooks.streams import Site
from gradviz.engine.hooks.tracker import Tracker


def install(patches: Patches, tracker: Tracker, package: str) -> None:
    keras = sys.modules[package]
    marked: dict[Site, int] = {}

    def on_epoch_end(original: Any, callbacks: Any, epoch: int, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("Epochs are not marked"):
            for site in list(tracker.streams.sites):
                if (steps := site.stream.steps_begun()) > marked.get(site, 0):
                    marked[site] = steps
                    site.stream.on_recorded.append(_epoch_marker(tracker, epoch + 1, steps))
        return original(callbacks, epoch, *args, **kwargs)

    def made(original: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(instance, *args, **kwargs)
        with tracker.recorder.attempt("The lines that made some layers are not known"):
            tracker.explainer.origins.add(instance, here())
        return result

    def make_train_function(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("A model could not be checked"):
            tracker.explainer.training_starts(model)
        return original(model, *args, **kwargs)

    patches.hook(keras.callbacks.CallbackList, "on_epoch_end", on_epoch_end)
    patches.hook(keras.Model, "make_train_function", make_train_function)
    if package == "keras":
        bases = [private.imported_class(one) for one in (private.KERAS_OPERATION, private.KERAS_OPTIMIZER)]
    else:
        optimizers = map(private.imported_class, (private.TF_KERAS_OPTIMIZER, private.TF_KERAS_OLD_OPTIMIZER))
        bases = [keras.layers.Layer, *optimizers]
    for base in bases:
        patches.hook(base, "__init__", made)


def _epoch_marker(tracker: Tracker, epoch: int, steps: int) -> Any:
    """An epoch is marked on its last step."""
    writer = tracker.recorder.writer
    return lambda stream: writer.add_event("epoch", f"End of epoch {epoch}", stream, steps - 1, epoch=epoch)
