"""Rewrites a Keras 2 `.keras` archive with the weight paths that today's tf_keras looks for.

Windows wrote backslashes into the paths. Keras 2.12 named the list of layers differently, and skipped
numbers in it: dense, dense_2, dense_4.
"""

from __future__ import annotations

import re
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import h5py
import tensorflow as tf

from gradviz.engine.loaders.containers import WEIGHTS_MEMBER, open_weights, walk_hdf5
from gradviz.engine.private.keras_private import OLD_LAYER_LIST

Parts = tuple[str, ...]


def normalise(source: Path, target: Path) -> None:
    weights_path = target.with_suffix(".h5")
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(target, "w") as copy:
        with open_weights(archive) as old, h5py.File(weights_path, "w") as new:
            items = {tuple(re.split(r"[/\\]", name)): item for name, item in walk_hdf5(old, source)}
            for parts, (*owner, last) in modern_paths(items).items():
                if last == "vars" and isinstance(items[parts], h5py.Group):
                    # Joined as tf_keras will join them on this system.
                    old.copy(items[parts], new, f"{tf.io.gfile.join('', *owner)}/vars" if owner else "vars")
        copy.write(weights_path, WEIGHTS_MEMBER)
        for name in dict.fromkeys(archive.namelist()):
            if name != WEIGHTS_MEMBER:
                with archive.open(name) as member, copy.open(name, "w", force_zip64=True) as written:
                    shutil.copyfileobj(member, written)


def modern_paths(paths: Iterable[Parts]) -> dict[Parts, Parts]:
    paths = list(paths)
    layers = {
        path[: depth + 2] for path in paths for depth in range(len(path) - 1) if path[depth] == OLD_LAYER_LIST
    }
    counts: Counter[Parts] = Counter()
    renamed: dict[Parts, str] = {}
    for layer in sorted(layers, key=lambda layer: _kind_and_number(layer[-1])):
        kind, _ = _kind_and_number(layer[-1])
        siblings = (*layer[:-1], kind)
        renamed[layer[:-1]] = "layers"
        renamed[layer] = f"{kind}_{counts[siblings]}" if counts[siblings] else kind
        counts[siblings] += 1
    return {
        path: tuple(renamed.get(path[: depth + 1], part) for depth, part in enumerate(path)) for path in paths
    }


def _kind_and_number(name: str) -> tuple[str, int]:
    numbered = re.fullmatch(r"(.+)_([0-9]+)", name)
    return (numbered[1], int(numbered[2])) if numbered else (name, 0)
