"""Decodes one image file, once its header shows that it is of a sane size."""

from __future__ import annotations

import re
import struct
from pathlib import Path

import numpy as np

from gradviz.core import limits
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.statistics import Array

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif")
_JPEG_MARKER = re.compile(rb"\xff([^\x00\xff])")
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_WITHOUT_LENGTH = frozenset((0x01, *range(0xD0, 0xDA)))


def load_image(path: Path, height: int | None, width: int | None, channels: int) -> Array:
    """Return values from 0 to 255, resized as Keras's `image_dataset_from_directory` does."""
    with as_input_error(f"Cannot read the image {path}"):
        limits.check(path.stat().st_size, limits.IMAGE_BYTES, f"The image {path} has", "bytes")
        data = path.read_bytes()
        size = _stored_size(data)
        if size is None or 0 in size:
            raise InputError(f"The image {path} is damaged, or is no PNG, JPEG, BMP or GIF file.")
        limits.check(size[0] * size[1], limits.IMAGE_PIXELS, f"The image {path} has", "pixels")
        import tensorflow as tf

        with tf.device("CPU"):
            # Only PNG's decoder makes any number of channels, and JPEG's all but 4.
            direct = data.startswith(b"\x89PNG") or (data.startswith(b"\xff") and channels != 4)
            image = tf.io.decode_image(data, channels if direct else 3, expand_animations=False)
            if not direct and channels == 1:
                image = tf.image.rgb_to_grayscale(image)
            elif not direct and channels == 4:
                image = tf.pad(image, [(0, 0), (0, 0), (0, 1)], constant_values=255)
            return np.asarray(tf.image.resize(image, (height or image.shape[0], width or image.shape[1])))


def _stored_size(data: bytes) -> tuple[int, ...] | None:
    try:
        if data.startswith(b"\x89PNG\r\n\x1a\n") and data[12:16] == b"IHDR":
            return struct.unpack_from(">II", data, 16)
        if data.startswith(b"GIF8"):
            return _gif_size(data)
        if data.startswith(b"BM"):
            return tuple(map(abs, struct.unpack_from("<ii", data, 18)))
        if data.startswith(b"\xff\xd8\xff"):
            return _jpeg_size(data)
    except (struct.error, IndexError):
        pass
    return None


def _jpeg_size(data: bytes) -> tuple[int, ...] | None:
    place = 2
    while marker := _JPEG_MARKER.search(data, place):
        kind, place = marker[1][0], marker.end()
        if kind in _JPEG_FRAMES:
            return struct.unpack_from(">HH", data, place + 3)
        if kind not in _JPEG_WITHOUT_LENGTH:
            place += struct.unpack_from(">H", data, place)[0]
    return None


def _gif_size(data: bytes) -> tuple[int, ...]:
    """The decoder unpacks every frame, and a frame may be larger than the screen: count them as one strip."""

    def palette_bytes(flags: int) -> int:
        return 3 << ((flags & 7) + 1) if flags & 0x80 else 0

    width, height = struct.unpack_from("<HH", data, 6)
    frames, place = 0, 13 + palette_bytes(data[10])
    while data[place] in b",!":
        if data[place] == ord(","):
            frame_width, frame_height, flags = struct.unpack_from("<HHB", data, place + 5)
            width, height, frames = max(width, frame_width), max(height, frame_height), frames + 1
            place += 9 + palette_bytes(flags)
        place += 2
        while data[place]:
            place += data[place] + 1
        place += 1
    return width, height * frames
