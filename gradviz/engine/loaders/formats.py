"""Tells what a file is by its content, never by its suffix. This needs no TensorFlow."""

from __future__ import annotations

import os
import zipfile
from enum import Enum
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.engine.loaders.graph_files import GraphFiles, find_graph_files

CAPTURED_STEP_INDEX = "gradstep.json"
_HDF5 = b"\x89HDF\r\n\x1a\n"
_OPENS = "gradviz opens Keras files, SavedModels, TensorFlow 1 checkpoints and frozen graphs."
_CHECKPOINT = (
    "is a TensorFlow checkpoint, which holds weights but no graph. Open the SavedModel or the Keras file, "
    "put the checkpoint's .meta file beside it, or watch the script that trains it: gradviz run SCRIPT."
)
_PYTORCH = f"is a PyTorch or pickle file, not a TensorFlow model. {_OPENS}"
_DATA = "holds NumPy arrays, not a model. Pass data with --data."
_CHECKPOINT_INDEX_ENDING = bytes.fromhex("57fb808b247547db")
# The offset and bytes that give a file away.
_FOREIGN = (
    (
        4,
        b"TFL3",
        "is a TFLite model, which is for inference only. Open the Keras model that it was made from.",
    ),
    (0, b"SQLite format 3", "is an SQLite file, not a model. Open a recording with 'gradviz PATH'."),
    (0, b"\x93NUMPY", _DATA),
    (
        0,
        b"version https://git-lfs",
        "is a Git LFS pointer, not the model itself. Fetch it with 'git lfs pull'.",
    ),
    (0, b"\x1f\x8b", "is a gzip archive. Unpack it first."),
    (0, b"GGUF", f"is a GGUF model, not a TensorFlow one. {_OPENS}"),
    (8, b'{"', f"is a safetensors file, which holds weights but no architecture. {_OPENS}"),
    (0, b"model_checkpoint_path", _CHECKPOINT),
    *((0, bytes([0x80, protocol]), _PYTORCH) for protocol in range(2, 6)),
)


class Container(Enum):
    KERAS_ZIP = ".keras"
    HDF5 = ".h5"
    CAPTURED_STEP = ".gradstep"


def identify(path: Path) -> Container | GraphFiles:
    """Return the kind of file, or refuse it with what it is and what to open instead."""
    try:
        found = _identify_folder(path) if path.is_dir() else _identify_file(path)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror or error}.") from None
    if isinstance(found, str):
        raise InputError(f"{path} {found}")
    return found


def _identify_folder(path: Path) -> GraphFiles | str:
    refusal = _CHECKPOINT if any(path.glob("*.index")) else f"is a folder with no model in it. {_OPENS}"
    return find_graph_files(path) or refusal


def _identify_file(path: Path) -> Container | GraphFiles | str:
    if not path.exists() and Path(f"{path}.index").is_file():  # A checkpoint's prefix is no file.
        return find_graph_files(path) or _CHECKPOINT
    if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
        return "is not a regular file."
    with path.open("rb") as file:
        head = file.read(512)
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_CHECKPOINT_INDEX_ENDING)))
        ending = file.read()
    if not head:
        return "is empty."
    if head.startswith(_HDF5):
        return Container.HDF5
    if head.startswith(b"PK"):
        return _identify_zip(path)
    is_checkpoint = ending == _CHECKPOINT_INDEX_ENDING or ".data-0" in path.name or path.name == "checkpoint"
    if is_checkpoint:  # Its values could start like any other file.
        return find_graph_files(path) or _CHECKPOINT
    for offset, magic, verdict in _FOREIGN:
        if head.startswith(magic, offset):
            return verdict
    return _guess(path, head)


def _guess(path: Path, head: bytes) -> GraphFiles | str:
    """Protocol buffers and text have no magic bytes, so the name helps to word the refusal."""
    if path.suffix == ".onnx":
        return f"looks like an ONNX model, not a TensorFlow one. {_OPENS}"
    if path.suffix == ".py":
        return (
            "is a Python script, not a model file. Watch it with 'gradviz run', "
            "or name the function that builds the model: FILE.py:function."
        )
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "is a web page, not a model. The download may have gone wrong."
    return find_graph_files(path) or f"is not a model file of any known format. {_OPENS}"


def _identify_zip(path: Path) -> Container | str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return "is a damaged or truncated zip archive."
    if CAPTURED_STEP_INDEX in names:
        return Container.CAPTURED_STEP
    if "config.json" in names:
        return Container.KERAS_ZIP
    if any(name.endswith("data.pkl") for name in names):
        return _PYTORCH
    if names and all(name.endswith(".npy") for name in names):
        return _DATA
    return "is a zip archive, but not a Keras model: it has no config.json. If it holds a model, unpack it."
