"""The files that a run writes. They are checked before any work, and never replace what it reads."""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.graph_files import find_graph_files
from gradviz.recording.writer import check_writable

_MODEL_SUFFIXES = (".keras", ".h5", ".hdf5")


def check_outputs(options: TrainOptions) -> None:
    in_use = {"the model file": options.model, "the data": options.data, "the --code file": options.code}
    if options.model is not None and (stored := find_graph_files(Path(options.model))):
        in_use["the model's graph"] = str(stored.definition)
    for flag, path in (("--out", options.out), ("--save", options.save)):
        if path is None:
            continue
        for role, other in in_use.items():
            if other is not None and _same_file(path, other):
                raise InputError(f"{flag} {path} would replace {role}. Choose another name.")
        check_writable(Path(path), options.overwrite)
        in_use["the recording"] = path


def check_keras_suffix(save: str | None) -> None:
    if save is not None and Path(save).suffix not in _MODEL_SUFFIXES:
        raise InputError(f"--save {save} must end in .keras or .h5, which chooses the format.")


def save_model(model: Any, path: Path) -> None:
    """Write beside the target and then rename, so that a failure leaves an older file whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as scratch:
        written = Path(scratch) / f"model{path.suffix}"
        model.save(str(written))
        written.replace(path)


def _same_file(first: str, second: str) -> bool:
    with contextlib.suppress(OSError):
        return Path(first).samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
