"""`--capture`: the batch that made the first NaN or Inf, and the weights before it."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.explain.leaves import Slice
from gradviz.engine.model.catalog import SourceCatalog
from gradviz.engine.ops.eager_ops import EagerOp, identity, value_of
from gradviz.engine.ops.graph import key_of
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.buffers import read


@dataclass
class Capture:
    batch: dict[str, Any]
    weights: dict[str, Any]

    def save(self, folder: Path, step: int) -> tuple[Path, Path]:
        """Save the arrays under names that no earlier capture has."""
        folder.mkdir(parents=True, exist_ok=True)
        stem, number = f"step-{step}", 1
        while any(folder.glob(f"{stem}-*.npz")):
            number += 1
            stem = f"step-{step}.{number}"
        return _save(folder / f"{stem}-batch.npz", self.batch), _save(
            folder / f"{stem}-weights.npz", self.weights
        )


def from_slice(part: Slice, values: Sequence[Any], catalog: SourceCatalog) -> Capture:
    names = {key_of(variable): name for name, variable in catalog.living()}
    found = Capture({}, {})
    for leaf, value in zip(part.leaves, values, strict=True):
        handle = leaf.op.inputs[0] if leaf.op.type == "ReadVariableOp" else leaf
        if name := names.get(key_of(handle)):
            found.weights[name] = value
        elif handle is leaf and leaf.dtype != tf.resource:
            found.batch[leaf.name.removesuffix(":0")] = value
    return found


def from_log(entries: Sequence[EagerOp], catalog: SourceCatalog) -> Capture:
    """The batch is the arrays that the tape's ops were given, in the order of their first use."""
    held = [entry for entry in entries if entry.is_taped]
    made = {identity(one) for entry in held if entry.type != "_EagerConst" for one in entry.outputs}
    given = {identity(one): value_of(one) for entry in held if not entry.backward_of for one in entry.inputs}
    arrays = [
        one for key, one in given.items() if key not in made and isinstance(one, tf_private.EagerTensor)
    ]
    batch = {f"input_{index}": one for index, one in enumerate(one for one in arrays if one.shape.rank)}
    readable = (
        pair
        for pair in catalog.living()
        if isinstance(getattr(pair[1], "handle", None), tf_private.EagerTensor)
    )
    return Capture(batch, {name: read(variable) for name, variable in readable})


def _save(path: Path, arrays: dict[str, Any]) -> Path:
    with zipfile.ZipFile(path, "x") as archive:  # `np.savez` would take a variable named "file" amiss.
        for name, value in arrays.items():
            array = np.asarray(value)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                # NumPy's format has no bfloat16.
                np.save(
                    member, array.astype(np.float32) if array.dtype.kind == "V" else array, allow_pickle=False
                )
    return path
