"""Reads one image, or streams a folder of class folders of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gradviz.core import limits
from gradviz.core.data_preview import PREVIEW_ROWS
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names, format_shape
from gradviz.core.options import TrainOptions
from gradviz.core.pixels import BYTE_RANGE, PixelRange, format_pixel_range, scale_pixels
from gradviz.core.statistics import Array
from gradviz.engine.data.image_files import SUFFIXES, load_image
from gradviz.engine.data.reading import Arrays, Reading
from gradviz.engine.data.source import ArraySource
from gradviz.engine.model.ports import Input

_CHANNELS = (1, 3, 4)
_IMAGES, _LABELS = "images", "folder"
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")


class _Shaper:
    """Brings images to the shape of the model's input. The first image settles sizes that are open."""

    def __init__(self, ports: Sequence[Input], first: Path, values: PixelRange | None) -> None:
        if len(ports) != 1:
            names = format_names([f"'{port.name}'" for port in ports], 8) or "none"
            raise InputError(f"Images feed one input, but the model has {names}. Use FILE.py:function.")
        shape = (None, None, 3) if ports[0].shape is None else ports[0].shape
        self._rank = len(shape)
        self._channels_first = self._rank == 3 and shape[0] in _CHANNELS and shape[2] not in _CHANNELS
        if self._channels_first:
            shape = (*shape[1:], shape[0])
        elif self._rank == 2:
            shape = (*shape, 1)
        elif self._rank == 1:  # Flat, as many MNIST models are.
            height, width, _ = load_image(first, None, None, 1).shape
            shape = (height, width, (shape[0] or 0) // (height * width))
            if math.prod(filter(None, shape)) != (ports[0].shape or (0,))[0]:
                shape = ()
        if len(shape) != 3 or shape[2] not in (*_CHANNELS, None) or ports[0].dtype == "string":
            raise InputError(
                f"The input '{ports[0].name}' takes {ports[0].dtype} of the shape "
                f"{format_shape(ports[0].shape)}, which does not fit the image {first}."
            )
        limits.check_batch(1, math.prod(filter(None, shape)))
        self._is_whole = "int" in ports[0].dtype
        self._values, self._is_range_given = values or BYTE_RANGE, values is not None
        if values and self._is_whole:
            held = np.iinfo(ports[0].dtype)
            if values[0] < held.min or values[1] > held.max:
                raise InputError(
                    f"The input '{ports[0].name}' takes {ports[0].dtype}, which cannot hold the pixel range "
                    f"{format_pixel_range(values)}."
                )
        self.size = load_image(first, shape[0], shape[1], shape[2] or 3).shape

    def load(self, paths: Sequence[Path]) -> Array:
        limits.check_batch(len(paths), math.prod(self.size))
        images = scale_pixels(np.stack([load_image(path, *self.size) for path in paths]), self._values)
        if self._is_whole:
            images = np.rint(images)
        if self._channels_first:
            return images.transpose(0, 3, 1, 2)
        return images.reshape(len(images), -1) if self._rank == 1 else images

    def describe(self, reading: Reading) -> Reading:
        size, values = format_shape(self.size), format_pixel_range(self._values)
        reading.details |= {"Size": size, "Values": values}
        advice = "" if self._is_range_given else " If the model expects others, pass --pixel-range LOW:HIGH."
        reading.notes.append(f"Images are fed at {size}, with values from {values}.{advice}")
        return reading


def read_image(path: Path, ports: Sequence[Input], options: TrainOptions) -> Reading:
    shaper = _Shaper(ports, path, options.pixel_range)
    reading = Reading("image", {_IMAGES: shaper.load([path])}, inputs=[_IMAGES], targets=[])
    reading.head = [["File"], [path.name]]
    reading.no_targets = "One image has no label. Pass a folder of class folders, or an --objective."
    return shaper.describe(reading)


def read_image_folder(folder: Path, ports: Sequence[Input], options: TrainOptions) -> Reading:
    found = list(itertools.islice(_walk(folder, ()), limits.FOLDER_ENTRIES + 1))
    limits.check(len(found), limits.FOLDER_ENTRIES, f"The folder {folder} holds at least", "files")
    images = [path for path in found if path.suffix.lower() in SUFFIXES and path.is_file()]
    paths = [path for path in images if path.parent != folder] or images
    if not paths:
        raise InputError(f"The folder {folder} holds no PNG, JPEG, BMP or GIF images, and no saved dataset.")
    classes = sorted(path.name for path in found if path.parent == folder and path.is_dir())
    labels = np.array([path.relative_to(folder).parts[0] for path in paths])
    has_classes = paths[0].parent != folder
    if has_classes and {name.lower() for name in classes} <= _SPLITS and paths[0].parent.parent != folder:
        split = next((name for name in classes if name.lower().startswith("train")), classes[0])
        raise InputError(
            f"The folders in {folder} are splits of the data, not classes. Pass {folder / split}."
        )
    shaper = _Shaper(ports, paths[0], options.pixel_range)
    order = ArraySource([np.arange(len(paths))], [], options.batch_size, options.seed, options.shuffle)

    def load(rows: Array) -> Arrays:
        arrays = {_IMAGES: shaper.load([paths[row] for row in rows])}
        return arrays | {_LABELS: labels[rows]} if has_classes else arrays

    reading = Reading(
        "image folder",
        load(np.arange(1)),
        stream=lambda step: load(order.rows(step)),
        examples=len(paths),
        inputs=[_IMAGES],
        targets=[_LABELS] if has_classes else [],
        no_targets="Put the images in one folder for each class.",
        classes={_LABELS: classes},
        head=[["File"], *([path.relative_to(folder).as_posix()] for path in paths[:PREVIEW_ROWS])],
    )
    used = set(paths)
    if skipped := [path for path in found if path not in used and not path.is_dir()]:
        names = format_names([path.relative_to(folder).as_posix() for path in skipped])
        reading.notes.append(f"Not used, as no images of a class: {names}.")
    if has_classes and (empty := sorted(set(classes) - set(labels))):
        reading.notes.append(
            f"{format_count(len(empty), 'class folder')} without images: {format_names(empty)}."
        )
    return shaper.describe(reading)


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Yield files and folders in the order of their names. A link back up is not followed."""
    limits.check(len(above), limits.NESTING, f"The folder {folder} is nested", "deep")
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield path
            yield from _walk(path, above)
