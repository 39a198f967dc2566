"""Reads NumPy's files, and matches arrays to a model's inputs and outputs by name."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from gradviz.core import limits
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names, format_shape
from gradviz.core.statistics import Array

INPUT_NAMES = ("x", "x_train")
TARGET_NAMES = ("y", "y_train")


def read_npz(path: Path) -> dict[str, Array]:
    if not path.exists():
        raise InputError(f"Cannot open the data {path}: there is no such file.")
    with as_input_error(f"Cannot read the data {path}"):
        if not (path.is_file() and zipfile.is_zipfile(path)):
            raise InputError(f"The data {path} is not a whole .npz file.")
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _check_archive(path, members)
            arrays = {}
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as file:
                    _check_header(file, member.file_size, f"The array '{name}' in {path}")
                    file.seek(0)
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
                    file.read(1)  # The checksum is compared only at the end of a member.
    return arrays


def read_npy(path: Path) -> Array:
    """Map the file, so that it may be larger than the memory."""
    with as_input_error(f"Cannot read the data {path}"):
        with path.open("rb") as file:
            _check_header(file, path.stat().st_size, f"The array in {path}")
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def _check_archive(path: Path, members: Sequence[zipfile.ZipInfo]) -> None:
    limits.check(len(members), limits.ARCHIVE_ARRAYS, f"The data {path} holds", "files")
    if not all(member.filename.endswith(".npy") for member in members):
        raise InputError(f"The data {path} is a zip archive, but not of NumPy arrays. Unpack it first.")
    # zipfile unpacks the other methods without a bound on each piece.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError(f"The data {path} is compressed in a way that NumPy never writes.")
    size, subject = sum(member.file_size for member in members), f"The data {path} would unpack to"
    limits.check(size, limits.ARCHIVE_BYTES, subject, "bytes", "Stream it with FILE.py:function.")
    likely = max(limits.FREELY_EXPANDED_BYTES, limits.EXPANSION * path.stat().st_size)
    limits.check(size, likely, subject, "bytes", "If that is right, save it without compression.")


def _check_header(file: IO[bytes], size: int, subject: str) -> None:
    version = np.lib.format.read_magic(file)
    start = file.tell()
    length = int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")
    limits.check(length, limits.ARRAY_HEADER_BYTES, f"{subject} has a header of", "bytes")
    file.seek(start)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{subject} holds Python objects. Object arrays are pickled, and are never loaded: "
            "save numbers or text, as with .astype('float32') or .astype(str)."
        )
    elements = math.prod(max(1, length) for length in shape)
    limits.check(elements, limits.ARRAY_ELEMENTS, f"{subject} has", "elements")
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize > size - file.tell():
        raise InputError(f"{subject} is cut short: it lacks data for its shape {format_shape(shape)}.")


def match_arrays(stored: Sequence[str], wanted: Sequence[str], usual: Sequence[str], role: str) -> list[str]:
    """Return the stored name for each wanted one. A lone input or output may also have a usual name."""
    matched = []
    for name in wanted:
        choices = [name, name.removesuffix(":0"), f"{name}:0", *(usual if len(wanted) == 1 else ())]
        found = next((choice for choice in choices if choice in stored), None)
        if found is None:  # X_train is as usual as x_train.
            found = next(
                (name for choice in choices for name in stored if name.lower() == choice.lower()), None
            )
        if found is None:
            names = " or ".join(f"'{choice}'" for choice in dict.fromkeys([name, *choices[3:]]))
            held = format_names([f"'{name}'" for name in stored], 8) or "none that is free"
            raise InputError(
                f"The data has no array for the {role} '{name}'. Name it {names}. It holds {held}."
            )
        matched.append(found)
    return matched


def check_lengths(arrays: Mapping[str, Array]) -> None:
    lengths = {name: len(array) if array.ndim and array.size else 0 for name, array in arrays.items()}
    if empty := [name for name, length in lengths.items() if not length]:
        raise InputError(f"The array '{empty[0]}' holds no examples: its shape is {arrays[empty[0]].shape}.")
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"'{name}' has {length:,}" for name, length in lengths.items())
        raise InputError(f"The arrays differ in their number of examples: {counts}.")
