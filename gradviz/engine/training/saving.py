"""Saves a trained model, and never in the place of a file that is worth more."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from gradviz.core.failures import as_input_error
from gradviz.core.statistics import Array
from gradviz.core.variables import unique_name
from gradviz.engine.training.planning import AnyPlan


class Saved(NamedTuple):
    message: str
    is_as_asked: bool  # Under the name that was given, and with finite weights.


def save_trained(plan: AnyPlan, path: Path, overwrite: bool) -> Saved:
    """Where `path` must be kept, the model goes beside it under a new name, so that neither is lost."""
    with as_input_error(f"Cannot save the model to {path}"):
        is_spoiled = any(map(_is_spoiled, plan.weights()))
        if is_spoiled and os.path.lexists(path):
            other = _beside(path, "-non-finite")
            message = (
                f"The trained weights hold NaN or Inf, so {path} is kept as it was. They are in {other}."
            )
        elif os.path.lexists(path) and (path.is_dir() or not overwrite or _holds_arrays(path)):
            other = _beside(path, "")
            message = f"{path} exists, and is kept as it was. Saved the trained model to {other}"
        else:
            other = path
            message = f"Saved the trained model to {path}" + ", but its weights hold NaN or Inf." * is_spoiled
        plan.save(other)
    return Saved(message, other == path and not is_spoiled)


def _is_spoiled(weight: Array) -> bool:
    return weight.dtype.kind in "fcV" and not np.isfinite(weight).all()  # To NumPy, bfloat16 is of kind V.


def _holds_arrays(path: Path) -> bool:
    """An HDF5 file that is no model holds data or weights, which the user's functions may have read."""
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return "model_config" not in file.attrs


def _beside(path: Path, tag: str) -> Path:
    taken = {file.name.removesuffix(path.suffix) for file in path.parent.iterdir()}
    return path.with_stem(unique_name(path.stem + tag, taken))
