"""A batch of images, small enough to cross the pipe."""

from __future__ import annotations

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_shape
from gradviz.core.inspection import NON_FINITE, as_images
from gradviz.core.statistics import Array

_MOST_IMAGES, _LONGEST_SIDE = 64, 128


def thumbnails(numbers: Array, low: float, high: float) -> tuple[Array, Array]:
    """The first images as RGB bytes, with `low` black and `high` white, and each pixel's marks."""
    if (shape := as_images(numbers.shape)) is None:
        raise InputError(
            f"{format_shape(numbers.shape)} is no batch of images, which have 1, 3 or 4 channels on the last "
            "axis. A slice such as ..., 0 shows one channel."
        )
    stride = -(-max(shape[1:3]) // _LONGEST_SIDE)
    images = numbers.reshape(shape)[:_MOST_IMAGES, ::stride, ::stride, :3].astype(np.float64)
    shares = np.nan_to_num((images / 2 - low / 2) / (high / 2 - low / 2 or 1))  # Halves cannot overflow.
    pixels = np.broadcast_to(np.clip(255 * shares, 0, 255).round(), (*images.shape[:3], 3))
    return pixels.astype(np.uint8), np.where(np.isfinite(images).all(axis=3), 0, NON_FINITE).astype(np.uint8)
