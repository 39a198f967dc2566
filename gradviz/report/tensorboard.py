"""A TensorBoard event file, written without TensorFlow.

The file is a TFRecord of `Event` messages. The few protocol buffer fields that it needs are encoded here,
because TensorBoard's own writer is a large dependency and its import can load TensorFlow.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import numpy as np

from gradviz.core import statistics as series
from gradviz.core.progress import Progress
from gradviz.core.quantities import SPARSE_SERIES, TERM_GRAD_NORM, TIME_STEP_GRAD_NORM
from gradviz.core.statistics import Array, Status
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.chunks import Chunk, chunks, stream_shares
from gradviz.report.markdown import findings_text

_STRING_DTYPE = 7


def file_name(recording: Recording) -> str:
    """The same for one run, so that exporting it again replaces its events and no others."""
    return f"events.out.tfevents.{float(recording.meta.get('started') or 0):.6f}.gradviz"


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    started = float(recording.meta.get("started") or 0)
    with path.open("wb") as file:
        file.write(_event(started, 0, _field(3, b"brain.Event:2")))
        file.write(_event(started, 0, _field(5, _text("findings", findings_text(recording, selection)))))
        for stream, share in stream_shares(recording, selection, progress):
            for chunk in chunks(recording, stream, selection, share):
                file.writelines(_scalar_events(chunk, started))
                file.writelines(_sample_events(chunk, started))


def _scalar_events(chunk: Chunk, started: float) -> Iterator[bytes]:
    suffix = f"/{chunk.stream.name}" if len(chunk.recording.streams) > 1 else ""
    tags: list[str] = []
    values: list[Array] = []
    shown: list[Array] = []
    for name in (series.LOSS, series.LEARNING_RATE, series.CLIP_BOUND, series.LOSS_SCALE):
        tags.append(name + suffix)
        values.append(chunk.line(name))
        shown.append(~np.isnan(values[-1]))
    shown[0] |= chunk.line(series.LOSS_STATUS) == Status.NON_FINITE
    status = chunk.cells(series.STATUS)
    applied = (chunk.cells(series.APPLIED) == 1) & (status != Status.NONE)
    real_nan = {series.GRAD_NORM: status == Status.NON_FINITE, series.APPLIED_NORM: applied}
    for name in (series.GRAD_NORM, series.APPLIED_NORM, series.CLIPPED_FRACTION, *series.SAMPLED_SERIES):
        tags += [f"{name}{suffix}/{chunk.stream.variables[column].name}" for column in chunk.columns]
        values.append(chunk.cells(name))
        shown.append(~np.isnan(values[-1]) | real_nan.get(name, False))

    # A `Summary.Value` ends with its float, so all before those four bytes is the same on every step.
    heads = [_field(1, _field(1, _encode(tag)) + b"\x15" + bytes(4))[:-4] for tag in tags]
    with np.errstate(over="ignore", under="ignore"):
        table = np.column_stack(values).astype("<f4")
    times = np.nan_to_num(chunk.line(series.WALL_TIME), nan=started)
    for step, time, row, present in zip(chunk.steps, times, table, np.column_stack(shown), strict=True):
        raw = row.tobytes()
        if summary := b"".join(heads[i] + raw[4 * i : 4 * i + 4] for i in np.flatnonzero(present).tolist()):
            yield _event(time, step, _field(5, summary))


def _sample_events(chunk: Chunk, started: float) -> Iterator[bytes]:
    """A tag for each time step would flood the page, so those are left out."""
    suffix = f"/{chunk.stream.name}" if len(chunk.recording.streams) > 1 else ""
    chosen = {chunk.stream.variables[column].name for column in chunk.columns}
    for name in (sparse for sparse in SPARSE_SERIES if sparse != TIME_STEP_GRAD_NORM):
        samples = chunk.recording.samples(chunk.stream, name).within(chunk.steps)
        for step in samples.steps.tolist():
            with np.errstate(over="ignore", under="ignore"):
                scalars = [
                    _field(
                        1,
                        _field(1, _encode("/".join([name + suffix, *cell])))
                        + b"\x15"
                        + np.array(value, "<f4").tobytes(),
                    )
                    for cell, value in samples.at(step).items()
                    if name != TERM_GRAD_NORM or cell[1] in chosen
                ]
            time = np.nan_to_num(chunk.line(series.WALL_TIME)[step - chunk.steps.start], nan=started)
            yield _event(time, step, _field(5, b"".join(scalars)))


def _text(tag: str, markdown: str) -> bytes:
    tensor = b"\x08" + _varint(_STRING_DTYPE) + _field(2, b"") + _field(8, _encode(markdown))
    metadata = _field(1, _field(1, b"text"))
    return _field(1, _field(1, _encode(tag)) + _field(8, tensor) + _field(9, metadata))


def _event(time: float, step: int, content: bytes) -> bytes:
    """One framed record."""
    data = b"\x09" + struct.pack("<d", time) + b"\x10" + _varint(step) + content
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc: int = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field: text, or another message."""
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
