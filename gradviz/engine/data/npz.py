"""Reads an `.npz` file, and matches its arrays to a model's inputs and outputs by name."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array
from gradviz.engine.failures import as_input_error

INPUT_NAMES = ("x", "x_train")
TARGET_NAMES = ("y", "y_train")


def read_npz(path: Path) -> dict[str, Array]:
    if not path.exists():
        raise InputError(f"Cannot open the data {path}: there is no such file.")
    if not (path.is_file() and zipfile.is_zipfile(path)):
        raise InputError(f"The data {path} is not a whole .npz file, the only kind that can be read yet.")
    with as_input_error(f"Cannot read the data {path}"), np.load(path, allow_pickle=False) as archive:
        arrays = {name: archive[name] for name in archive.files}
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InputError(f"The data {path} is a zip archive, but not of NumPy arrays.")
    return arrays


def match_arrays(stored: Sequence[str], wanted: Sequence[str], usual: Sequence[str], role: str) -> list[str]:
    """Return the stored name for each wanted one. A lone input or output may also have a usual name."""
    matched = []
    for name in wanted:
        choices = [name, name.removesuffix(":0"), f"{name}:0", *(usual if len(wanted) == 1 else ())]
        found = next((choice for choice in choices if choice in stored), None)
        if found is None:  # X_train is as usual as x_train.
            found = next((one for choice in choices for one in stored if one.lower() == choice.lower()), None)
        if found is None:
            names = " or ".join(f"'{one}'" for one in dict.fromkeys([name, *choices[3:]]))
            held = format_names([f"'{one}'" for one in stored], 8) or "none that is free"
            raise InputError(
                f"The data has no array for the {role} '{name}'. Name it {names}. It holds {held}."
            )
        matched.append(found)
    return matched


def check_lengths(arrays: Mapping[str, Array]) -> None:
    lengths = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    if empty := [name for name, length in lengths.items() if not length]:
        raise InputError(f"The array '{empty[0]}' holds no examples: its shape is {arrays[empty[0]].shape}.")
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"'{name}' has {length:,}" for name, length in lengths.items())
        raise InputError(f"The arrays differ in their number of examples: {counts}.")
