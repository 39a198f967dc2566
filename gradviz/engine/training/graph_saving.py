"""Saves a trained graph as a new folder: the same graph, with a checkpoint of the new values."""

from __future__ import annotations

import os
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
from gradviz.engine.loaders.stored_values import Entry


def check_saving(model: GraphModel, path: Path) -> None:
    if model.checkpoint is None or any(
        variable.trainable and not variable.entry for variable in model.stored
    ):
        raise InputError(f"Saving needs a checkpoint of all variables to follow, and {model.title} has none.")
    if os.path.lexists(path) or path.suffix in (".keras", ".h5"):
        raise InputError(f"Cannot save to {path}: a stored graph goes to a new folder, in its own format.")


def read_changes(
    model: GraphModel, variables: Sequence[tuple[Variable, Any]], session: Any
) -> list[tuple[Entry, Any]]:
    """Return the present values, each with its place in the checkpoint."""
    entries = {variable.op: variable.entry for variable in model.stored}
    weights = [(entry, weight) for _, weight in variables if session and (entry := entries[weight.op.name])]
    return [(entry, value) for entry, weight in weights if (value := _value(session, weight)) is not None]


def save_graph(model: GraphModel, changes: Sequence[tuple[Entry, Any]], path: Path) -> None:
    assert model.checkpoint is not None, "`check_saving` comes first"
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


def _value(session: Any, weight: Any) -> Any | None:
    try:
        return session.run(weight)
    except tf.errors.FailedPreconditionError:  # The run did not need it, so it was never read.
        return None
