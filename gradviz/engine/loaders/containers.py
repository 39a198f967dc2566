"""Reads a Keras file's version and configuration, without Keras, and refuses links to other files."""

from __future__ import annotations

import contextlib
import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import h5py

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.engine.loaders import limits
from gradviz.engine.loaders.formats import Container

WEIGHTS_MEMBER = "model.weights.h5"


@dataclass(frozen=True)
class Contents:
    major_version: int
    architecture: Any
    compile_config: Any


def read_contents(path: Path, container: Container) -> Contents:
    with as_input_error(f"{path} is damaged or truncated"):
        return _read_zip(path) if container is Container.KERAS_ZIP else _read_hdf5(path)


@contextlib.contextmanager
def open_weights(archive: zipfile.ZipFile) -> Iterator[Any]:
    """Open a copy: HDF5 seeks a lot, and each seek back in a zip member reads it again from the start."""
    with contextlib.ExitStack() as files:
        source = files.enter_context(archive.open(WEIGHTS_MEMBER))
        with contextlib.suppress(OSError), contextlib.ExitStack() as attempt:  # On a full disk, do without.
            copy = attempt.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, copy)
            copy.flush()
            source = copy
            files.push(attempt.pop_all())
        with h5py.File(source, "r") as weights:
            yield weights


def walk_hdf5(file: Any, path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each group and dataset once, with its path. Nothing outside the file is opened."""
    seen, groups = {file["/"].id}, [("", file)]
    while groups:
        prefix, group = groups.pop()
        for name in group:
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.SoftLink):  # Its target is checked where it lies.
                continue
            item = group[name] if isinstance(link, h5py.HardLink) else None
            if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
                raise InputError(f"{path} is refused: '{prefix}{name}' is an external link to another file.")
            if item.id not in seen:
                seen.add(item.id)
                yield f"{prefix}{name}", item
                if isinstance(item, h5py.Group):
                    groups.append((f"{prefix}{name}/", item))


def _read_hdf5(path: Path) -> Contents:
    with path.open("rb") as raw, h5py.File(raw, "r") as file:
        names = _check_hdf5(file, path)
        if "model_config" in file.attrs:
            version = _major_version(file.attrs.get("keras_version"), default=2)
            training = limits.parse_config(path, file.attrs.get("training_config", "null"))
            return Contents(version, limits.parse_config(path, file.attrs["model_config"]), training)
        if "layer_names" in file.attrs or names & {"vars", "layers", "model_weights"}:
            raise InputError(
                f"{path} holds weights but no architecture. Open a file from model.save(), "
                "or watch the script that builds the model: gradviz run SCRIPT."
            )
    raise InputError(f"{path} is an HDF5 file, but holds no Keras architecture.")


def _read_zip(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        for name in map(PureWindowsPath, names):  # It knows both kinds of separator.
            if name.anchor or ".." in name.parts:
                raise InputError(
                    f"{path} is refused: its member '{name.as_posix()}' leads outside the archive."
                )
        if WEIGHTS_MEMBER not in names:  # Also keeps out .npz weights, which tf_keras would unpickle.
            raise InputError(f"{path} is not a whole Keras model: it has no {WEIGHTS_MEMBER}.")
        # zipfile stops at the size that a member declares, so these sizes can be believed.
        limits.check_expansion(path, sum(member.file_size for member in archive.infolist()))
        with open_weights(archive) as weights:
            _check_hdf5(weights, path)
        stored = _read_json(archive, "metadata.json", path) if "metadata.json" in names else {}
        architecture = _read_json(archive, "config.json", path)
    compile_config = architecture.pop("compile_config", None)
    return Contents(_major_version(stored.get("keras_version"), default=3), architecture, compile_config)


def _read_json(archive: zipfile.ZipFile, name: str, path: Path) -> Any:
    with archive.open(name) as member:
        return limits.parse_config(path, member.read(limits.MOST_CONFIG_BYTES + 1))


def _check_hdf5(file: Any, path: Path) -> set[str]:
    """Return the names of all items. A dataset can declare any size without storing a byte."""
    names, size = set(), 0
    for name, item in walk_hdf5(file, path):
        names.add(name)
        if (depth := name.count("/")) > limits.MOST_NESTING:
            raise limits.past_limit(path, "its groups are nested to a depth of", depth, limits.MOST_NESTING)
        if isinstance(item, h5py.Dataset):
            size += math.prod(item.shape or ()) * item.dtype.itemsize
    limits.check_expansion(path, size)
    return names


def _major_version(stored: Any, default: int) -> int:
    digits = re.match(r"\d+", stored.decode() if isinstance(stored, bytes) else str(stored))
    return int(digits[0]) if digits else default
