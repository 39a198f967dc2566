"""The values that an image file's black and white are fed as."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING

from gradviz.core.errors import InputError

if TYPE_CHECKING:
    from gradviz.core.statistics import Array

PixelRange = tuple[float, float]
BYTE_RANGE = (0.0, 255.0)
USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), BYTE_RANGE)


def parse_pixel_range(text: str) -> PixelRange:
    with contextlib.suppress(ValueError):
        low, high = map(float, text.replace("−", "-").replace(" to ", ":").split(":"))
        if -math.inf < low < high < math.inf:
            return low, high
    raise InputError(f"The pixel range must be LOW:HIGH, rising, as in 0:1 or -1:1, not '{text}'.")


def format_pixel_range(values: PixelRange) -> str:
    return " to ".join(f"{value:.9g}" for value in values)


def scale_pixels(image: Array, values: PixelRange) -> Array:
    """Take an image with values from 0 to 255."""
    low, high = values
    return image * ((high - low) / 255) + low
