"""Streams what `tf.data.Dataset.save` wrote. That is tensors only: no graph, and no code."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gradviz.core import limits
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions
from gradviz.engine.data.reading import Reading
from gradviz.engine.data.streaming import read_stream
from gradviz.engine.model.ports import Input

FILES = _SPEC, _METADATA = ("dataset_spec.pb", "snapshot.metadata")
_RECORDS_VERSION = 2


def read_saved_dataset(folder: Path, ports: Sequence[Input], options: TrainOptions) -> Reading:
    for name in FILES:
        if not (folder / name).is_file():
            raise InputError(f"The saved dataset {folder} is not whole: it has no {name}.")
        size = (folder / name).stat().st_size
        limits.check(size, limits.DATASET_DESCRIPTION_BYTES, f"{folder / name} has", "bytes")
    with as_input_error(f"Cannot read the saved dataset {folder}"):
        dataset, compression, count = _load(folder)

    def start() -> Iterator[Any]:
        seen = 0
        with as_input_error(f"The saved dataset {folder} is damaged"):
            for element in dataset:
                seen += 1
                yield element
        if seen < count:
            raise InputError(
                f"The saved dataset {folder} is not whole: it has {seen:,} of {count:,} elements."
            )

    reading = read_stream("dataset", str(folder), start, ports, options)
    reading.details["Compression"] = compression or "none"
    if reading.examples is None and reading.details["Elements"] != "batches":
        reading.examples = count or None
    return reading


def _load(folder: Path) -> tuple[Any, str | None, int]:
    import tensorflow as tf

    from gradviz.engine.private.graph_private import SnapshotMetadataRecord

    metadata = SnapshotMetadataRecord.FromString((folder / _METADATA).read_bytes())
    # The run's name is a path, which must not lead out of the folder.
    is_sound = re.fullmatch(r"\w+", metadata.run_id) and metadata.version == _RECORDS_VERSION
    shards = sorted((folder / metadata.run_id).glob("*.shard/*.snapshot")) if is_sound else []
    if not shards:
        raise InputError(f"The saved dataset {folder} is damaged or empty: its records are not found.")
    compression = _compression(shards[0])
    with tf.device("CPU"):
        dataset = tf.data.Dataset.load(str(folder), compression=compression)
    specs = tf.nest.flatten(dataset.element_spec)
    if not all(type(spec) is tf.TensorSpec for spec in specs):
        raise InputError(f"The saved dataset {folder} holds ragged, sparse or nested data. Make it dense.")
    if [spec.dtype.as_datatype_enum for spec in specs] != list(metadata.dtype):
        raise InputError(f"The saved dataset {folder} is damaged: its two descriptions differ.")
    elements = sum(math.prod(filter(None, spec.shape)) for spec in specs if spec.shape.rank)
    limits.check(elements, limits.BATCH_ELEMENTS, f"An element of the saved dataset {folder} has", "numbers")
    return dataset, compression, metadata.num_elements


def _compression(shard: Path) -> str | None:
    """It is not stored. Plain records start with a length of 8 bytes, of which the high ones are zero."""
    with shard.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"\x1f\x8b\x08"):
        return "GZIP"
    return "SNAPPY" if any(start[4:]) else None
