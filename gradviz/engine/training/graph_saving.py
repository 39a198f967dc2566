"""Saves a trained graph as a new folder: the same graph, with a checkpoint of the new values."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.variables import Variable
from gradviz.engine.loaders import definitions
from gradviz.engine.loaders.graph_model import GraphModel


def check_saving(model: GraphModel, save: str | None) -> None:
    if save is None:
        return
    if model.checkpoint is None or any(one.trainable and not one.entry for one in model.stored):
        raise InputError(f"--save needs a checkpoint of all variables to follow, and {model.title} has none.")
    if Path(save).exists() or Path(save).suffix in (".keras", ".h5"):
        raise InputError(f"--save {save} must name a new folder: a stored graph is saved in its own format.")


def save_graph(
    model: GraphModel, variables: Sequence[tuple[Variable, Any]], session: Any, path: Path
) -> list[Any]:
    """Return the values that were saved."""
    assert model.checkpoint is not None, "checked before the run"
    entries = {one.op: one.entry for one in model.stored}
    weights = [(entry, weight) for _, weight in variables if session and (entry := entries[weight.op.name])]
    changes = [(entry, value) for entry, weight in weights if (value := _value(session, weight)) is not None]
    definition = model.files.definition
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as scratch:
        folder = Path(scratch) / "model"
        prefix = folder / model.checkpoint.prefix.name
        if model.kind == definitions.SAVED_MODEL:
            prefix = folder / "variables" / "variables"
        prefix.parent.mkdir(parents=True)
        for source in (definition, definition.with_name("keras_metadata.pb")):
            if source.is_file():
                shutil.copyfile(source, folder / source.name)
        for asset in model.assets().values():
            (folder / "assets").mkdir(exist_ok=True)
            shutil.copyfile(asset, folder / "assets" / asset.name)
        model.checkpoint.write_copy(prefix, changes)
        if model.kind != definitions.SAVED_MODEL:  # For `tf.train.latest_checkpoint`.
            state = tf.compat.v1.train.generate_checkpoint_state_proto(".", prefix.name)
            (folder / "checkpoint").write_text(str(state), encoding="utf-8")
        folder.rename(path)
    return [value for _, value in changes]


def _value(session: Any, weight: Any) -> Any | None:
    try:
        return session.run(weight)
    except tf.errors.FailedPreconditionError:  # The run did not need it, so it was never read.
        return None
