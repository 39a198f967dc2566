"""The one way in: opens whatever `--data` names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from gradviz.core.data_preview import IMAGE_KINDS
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.options import TABLE_FIELDS, TrainOptions
from gradviz.engine.data import image_files, saved_dataset
from gradviz.engine.data.columns import match_columns
from gradviz.engine.data.feed import Feed
from gradviz.engine.data.functions import read_function
from gradviz.engine.data.images import read_image, read_image_folder
from gradviz.engine.data.npz import read_npy, read_npz
from gradviz.engine.data.reading import Arrays, Reading
from gradviz.engine.model.ports import Input

_FUNCTION = re.compile(r"(.+\.py):(\w+)", re.IGNORECASE | re.DOTALL)
_ADVICE = {
    (".py",): "Name the function that returns the data, as in FILE.py:load.",
    (".numbers", ".xlsb"): "Save the sheet as .xlsx or .csv.",
    (
        ".pkl",
        ".pickle",
        ".joblib",
        ".pt",
        ".pth",
    ): "Pickles can run code, and are never loaded. Save an .npz.",
    (".gz", ".bz2", ".xz", ".zip", ".tar", ".tgz"): "Unpack it first.",
}
_KINDS = (
    "--data takes .npz, .npy, .csv, .tsv, .xlsx, .parquet, an image, a folder of class folders of images, "
    "a saved tf.data.Dataset, or FILE.py:function for anything else."
)


def open_data(options: TrainOptions, inputs: Sequence[Input]) -> Feed:
    """Read `options.data` and match it to the model's inputs."""
    location = options.data or ""
    with as_input_error(f"Cannot read the data {location}"):
        reading = _read(location, inputs, options)
        if options.target and reading.kind != "table":
            _take_targets(reading, options.target)
        reading.notes += unused_options(options, reading.kind)
        return Feed(reading, location, inputs, options)


def open_arrays(arrays: Arrays, title: str, options: TrainOptions, inputs: Sequence[Input]) -> Feed:
    """The same for arrays that are in memory already."""
    return Feed(Reading("npz", arrays), title, inputs, options)


def unused_options(options: TrainOptions, kind: str | None) -> list[str]:
    """Return a note on the options that data of this kind has no use for."""
    names = (*TABLE_FIELDS * (kind != "table"), *("pixel_range",) * (kind not in IMAGE_KINDS))
    given = [name for name in names if getattr(options, name) != getattr(TrainOptions(), name)]
    flags = format_names([f"--{name}".replace("_", "-") for name in given], len(names))
    return [f"Of no use with this data: {flags}."] if given else []


def _read(location: str, ports: Sequence[Input], options: TrainOptions) -> Reading:
    if function := _FUNCTION.fullmatch(location):
        return read_function(Path(function[1]), function[2], ports, options)
    if options.table:
        return match_columns(options.table, options, ports)
    path = Path(location)
    if not location or not path.exists():
        raise InputError(f"Cannot open the data {location}: there is no such file.")
    if path.name in saved_dataset.FILES:
        path = path.parent
    if path.is_dir():
        is_dataset = any((path / name).exists() for name in saved_dataset.FILES)
        return (saved_dataset.read_saved_dataset if is_dataset else read_image_folder)(path, ports, options)
    if not path.is_file():  # A pipe or a device might never end.
        raise InputError(f"Cannot open the data {path}: it is no ordinary file.")
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return Reading("npz", read_npz(path))
    if suffix == ".npy":
        return _read_one_array(path, ports)
    if suffix in image_files.SUFFIXES:
        return read_image(path, ports, options)
    advice = next((text for suffixes, text in _ADVICE.items() if suffix in suffixes), _KINDS)
    raise InputError(f"Cannot read the data {path}. {advice}")


def _read_one_array(path: Path, ports: Sequence[Input]) -> Reading:
    array = read_npy(path)
    if array.dtype.names:
        return Reading("npy", {name: array[name] for name in array.dtype.names})
    if len(ports) != 1:
        raise InputError(f"The data {path} is one array, but the model has {len(ports)} inputs. Use an .npz.")
    if array.ndim == 2 and ports[0].shape == (array.shape[1] - 1,):
        note = "The array has one column more than the model takes: using the last as the target."
        return Reading(
            "npy", {"x": array[:, :-1], "y": array[:, -1]}, inputs=["x"], targets=["y"], notes=[note]
        )
    advice = "Save both in one file, with np.savez(FILE, x=inputs, y=targets)."
    return Reading("npy", {"x": array}, inputs=["x"], targets=[], no_targets=advice)


def _take_targets(reading: Reading, target: str) -> None:
    names = [target] if target in reading.arrays else [name.strip() for name in target.split(",")]
    if unknown := [name for name in names if name not in reading.arrays]:
        held = format_names([f"'{name}'" for name in reading.arrays], 8)
        raise InputError(f"--target names '{unknown[0]}', but the data holds {held}.")
    reading.targets = names
