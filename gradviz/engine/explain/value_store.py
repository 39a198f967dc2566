"""Bounds a replay's memory. The large values that wait longest go to a temporary file that has no name."""

from __future__ import annotations

import ctypes
import os
import sys
import tempfile
import weakref
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.explain.blame import Blamer
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

_LARGE = 4096  # Elements.
_MOST_BYTES = 2**26


@dataclass(eq=False)
class StoredValue:
    tensor: Tensor | None  # None once it is in the file.
    summary: Tensor | None  # A small tensor with the same range and blame.
    dtype: Any
    shape: Any
    offset: int = 0

    @property
    def size(self) -> int:
        return int(self.dtype.size * self.shape.num_elements())


class ValueStore:
    def __init__(self, blamer: Blamer) -> None:
        self._blamer = blamer
        self._in_memory = weakref.WeakKeyDictionary[StoredValue, int]()  # Their sizes, oldest first.
        self._bytes = 0  # At most: some may have been let go since they were counted.
        self._file: IO[bytes] | None = None

    def put(self, value: Any) -> Any:
        """Return what stands for a value from now on. A small one stands for itself."""
        is_large = isinstance(value, tf_private.EagerTensor) and tf_private.element_count(value) > _LARGE
        if not (is_large and (value.dtype.is_numeric or value.dtype.is_bool)):
            return value
        stored = StoredValue(value, self._blamer.summary(value), value.dtype, value.shape)
        if self._bytes + stored.size > _MOST_BYTES:
            self._bytes = sum(self._in_memory.values())
            for oldest in list(self._in_memory):
                if self._bytes > _MOST_BYTES // 2:
                    self._write(oldest)
            _return_freed_memory()
        self._in_memory[stored] = stored.size
        self._bytes += stored.size
        return stored

    def take(self, kept: Any) -> Any:
        if not isinstance(kept, StoredValue):
            return kept
        if kept.tensor is not None or self._file is None:
            return kept.tensor
        self._file.seek(kept.offset)
        array = np.frombuffer(self._file.read(kept.size), kept.dtype.as_numpy_dtype)
        tensor = tf.constant(array.reshape(kept.shape))
        self._blamer.pass_on(kept.summary, tensor)
        return tensor

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _write(self, stored: StoredValue) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            stored.offset = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ravel(tf_private.host_array(stored.tensor)).view(np.uint8).data)
        except OSError as error:
            raise KnownLimit(f"the step's values do not fit a temporary file ({error.strerror})") from None
        self._bytes -= self._in_memory.pop(stored)
        stored.tensor = None


def _return_freed_memory() -> None:
    """glibc seldom reuses an aligned block that was freed, so the process would grow by every value."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def summary_of(kept: Any) -> Any:
    return kept.summary if isinstance(kept, StoredValue) else kept


def released(kept: Any) -> Any:
    """What is left of a value that no op needs any more."""
    return None if getattr(kept, "dtype", None) == tf.variant else summary_of(kept)
