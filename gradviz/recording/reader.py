"""Reads a recording, finished or still growing. Every view and report gets its data here.

Every text is masked as it is read, because release 0.1 wrote secrets as they were.
"""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gradviz.core.findings import Finding, root_first
from gradviz.core.graph import Graph
from gradviz.core.masking.mask import Mask
from gradviz.core.quantities import ExaminedLayer, Term
from gradviz.core.statistics import STATUS, Array
from gradviz.core.stream_info import StreamInfo
from gradviz.core.variables import Variable
from gradviz.recording.blocks import Blocks
from gradviz.recording.checks import checked, checked_meta
from gradviz.recording.database import Database
from gradviz.recording.histograms import Histograms
from gradviz.recording.samples import SampleReader, Samples
from gradviz.recording.schema import BLOCK_ROWS, TOP_LEVEL, ZOOM_FACTOR
from gradviz.recording.series import Series

Columns = Sequence[int] | Array | None
_UNWATCHED_WORDS = re.compile(r"not (fully )?watched")  # Release 0.1 has no mark on such a note.


@dataclass(frozen=True)
class Stream:
    """A stream as it stood at the last `refresh`."""

    id: int
    name: str
    steps: int
    dropped_steps: int
    sealed_steps: int  # Zoom levels exist only before this step.
    info: StreamInfo
    variables: tuple[Variable, ...]  # One a column.

    @cached_property
    def columns(self) -> dict[str, int]:
        return {variable.name: column for column, variable in enumerate(self.variables)}

    @cached_property
    def terms(self) -> list[Term]:
        return [
            checked(Term(term["name"], term["file"], term["line"])) for term in self.info.get("terms", ())
        ]

    @cached_property
    def layers(self) -> list[ExaminedLayer]:
        """From input to output."""
        stored = self.info.get("layers", ())
        return [
            checked(ExaminedLayer(layer["name"], layer["role"], tuple(layer["variables"])))
            for layer in stored
        ]


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    stream: int | None
    step: int | None
    text: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Envelope:
    """A series in bins of `bin_steps` steps; `low` and `high` have the shape (bins, columns).

    They span a bin's finite values (for norms: finite and not zero), and are NaN where it has none.
    For flags both are the union of the bin's bits.
    """

    first_step: int
    bin_steps: int
    low: Array
    high: Array

    @property
    def steps(self) -> Array:
        """The first step of each bin."""
        return self.first_step + self.bin_steps * np.arange(len(self.low))


class Recording:
    def __init__(self, path: Path | str, borrowed: sqlite3.Connection | None = None) -> None:
        self.path = Path(path)
        self.meta: dict[str, Any] = {}
        self.streams: list[Stream] = []
        self.variables: list[Variable] = []
        self.findings: list[Finding] = []
        self.events: list[Event] = []
        self.series: dict[str, Series] = {}
        self._members: dict[int, tuple[Variable, ...]] = {}
        self._graphs: dict[int, tuple[int, Graph]] = {}
        self._data_version: tuple[int, int] | None = None
        self._listed: tuple[int, int] | None = None
        self._mask: Callable[[str, str], str] | None = None
        self._database = Database(self.path, borrowed)
        self._blocks = Blocks(self._database)
        self.histograms = Histograms(self._database)
        self._samples = SampleReader(self._database, self._load)
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def steps(self) -> int:
        return max((stream.steps for stream in self.streams), default=0)

    @property
    def dropped_steps(self) -> int:
        return sum(stream.dropped_steps for stream in self.streams)

    @property
    def complete(self) -> bool:
        return bool(self.meta.get("complete"))

    @property
    def notes(self) -> list[str]:
        return [event.text for event in self.events if event.kind == "note"]

    @property
    def has_unwatched(self) -> bool:
        return bool(self.unwatched_notes)

    @property
    def unwatched_notes(self) -> list[str]:
        """The notes that tell of gradients that were missed."""
        notes = (event for event in self.events if event.kind == "note")
        return [note.text for note in notes if note.data.get("unwatched", _UNWATCHED_WORDS.search(note.text))]

    def refresh(self) -> bool:
        """Catch up with the writer. Return whether anything changed; that costs almost nothing if not."""
        with self._database.reading() as connection:
            version = id(connection), connection.execute("PRAGMA data_version").fetchone()[0]
            if version == self._data_version:
                return False
            meta = dict(connection.execute("SELECT * FROM meta"))
            if self._mask is None and meta:
                arguments = (json.loads(meta.get("options", "null")) or {}).get("arguments", ())
                self._mask = lru_cache(1024)(Mask(arguments).json)  # Few texts change from read to read.
            self.meta = checked_meta({key: self._load(text, key) for key, text in meta.items()})
            self.series = {row[0]: _series(*row) for row in connection.execute("SELECT * FROM series")}
            self._read_variables(connection)
            streams = connection.execute("SELECT * FROM streams ORDER BY id").fetchall()
            self.streams = [self._stream(connection, *row) for row in streams]
            findings = connection.execute("SELECT json FROM findings ORDER BY key")
            self.findings = root_first(checked(Finding.from_json(self._load(text))) for (text,) in findings)
            events = connection.execute("SELECT * FROM events WHERE id > ? ORDER BY id", (len(self.events),))
            self.events += [
                checked(Event(time, kind, stream, step, self._load(json.dumps(text)), self._load(data)))
                for _, time, kind, stream, step, text, data in events
            ]
            self._data_version = version
        return True

    def graph_number(self, stream: Stream) -> int | None:
        """It changes whenever a newer graph is recorded, and costs nothing to ask for."""
        with self._database.reading() as connection:
            query = connection.execute("SELECT max(id) FROM graphs WHERE stream = ?", (stream.id,))
            newest: int | None = query.fetchone()[0]
        return newest

    def graph(self, stream: Stream) -> Graph | None:
        """Return the stream's latest graph: the same object until a newer one is recorded.

        A large one takes long, so this holds up no other thread: it parses outside the file's lock, and
        with a hook, at which the interpreter can switch.
        """
        if (newest := self.graph_number(stream)) is None:
            return None
        if self._graphs.get(stream.id, (None,))[0] != newest:
            with self._database.reading() as connection:
                (text,) = connection.execute("SELECT json FROM graphs WHERE id = ?", (newest,)).fetchone()
            with self._database.blaming_the_file():
                masked = (self._mask or Mask().json)(text, "nodes")
                graph = Graph.from_json(json.loads(masked, object_hook=lambda fields: fields))
                for part in (graph, *graph.nodes):
                    checked(part)
            self._graphs[stream.id] = newest, graph
        return self._graphs[stream.id][1]

    def values(
        self, stream: Stream, name: str, start: int = 0, stop: int | None = None, columns: Columns = None
    ) -> Array:
        """Return the steps from `start` to `stop`, as (steps, columns). A stream-wide series has one."""
        series, wanted, start, stop = self._request(stream, name, start, stop, columns)
        result = series.empty(False, stop - start, len(wanted))
        for block, cells in self._blocks.read(stream.id, series, 0, _covering(start, stop, BLOCK_ROWS)):
            target, rows = _overlap(result, start, cells, block * BLOCK_ROWS)
            target[...] = _pick(series, rows, wanted)
        values: Array = result[0]
        return values

    def samples(self, stream: Stream, name: str) -> Samples:
        """A sparse series. It has no steps if it was never recorded."""
        return self._samples.read(stream.id, name)

    def envelope(
        self,
        stream: Stream,
        name: str,
        start: int = 0,
        stop: int | None = None,
        columns: Columns = None,
        max_bins: int = 1000,
    ) -> Envelope:
        """Return the steps in about `max_bins` bins at most, whatever their number. No extreme is lost."""
        series, wanted, start, stop = self._request(stream, name, start, stop, columns)
        bin_steps = 1 << max(0, (stop - start - 1) // max(1, max_bins)).bit_length()
        bins = _covering(start, stop, bin_steps)
        result = series.empty(True, len(bins), len(wanted))
        position, stop = bins.start * bin_steps, bins.stop * bin_steps
        for level in range(TOP_LEVEL, -1, -1):  # Finer levels fill in the end that coarser ones lack.
            row_steps = ZOOM_FACTOR**level
            source_block_steps = BLOCK_ROWS * row_steps // ZOOM_FACTOR
            end = min(stop, stream.sealed_steps // source_block_steps * source_block_steps) if level else stop
            if row_steps > bin_steps or position >= end:
                continue
            factor = min(bin_steps // row_steps, BLOCK_ROWS)
            blocks = _covering(position, end, BLOCK_ROWS * row_steps)
            for block, cells in self._blocks.read(stream.id, series, level, blocks, factor):
                target, rows = _overlap(
                    result, bins.start, cells, block * BLOCK_ROWS * row_steps // bin_steps
                )
                series.merge(target, _pick(series, rows, wanted))
            position = end
        return Envelope(bins.start * bin_steps, bin_steps, result[0], result[-1])

    def _request(
        self, stream: Stream, name: str, start: int, stop: int | None, columns: Columns
    ) -> tuple[Series, Array, int, int]:
        series = self.series.get(name) or Series.standard(name)
        every_column = np.arange(len(stream.variables) if series.per_variable else 1)
        wanted = every_column if columns is None else np.asarray(columns, np.int64)
        start = min(max(start, 0), stream.steps)
        return series, wanted, start, max(start, stream.steps if stop is None else min(stop, stream.steps))

    def _stream(
        self,
        connection: sqlite3.Connection,
        number: int,
        name: str,
        steps: int,
        dropped: int,
        sealed: int,
        info: str,
    ) -> Stream:
        (last_block,) = connection.execute(
            "SELECT coalesce(max(block), -1) FROM blocks WHERE (stream, series, level) = (?, ?, 0)",
            (number, STATUS),
        ).fetchone()
        if not 0 <= sealed <= steps <= (last_block + 1) * BLOCK_ROWS:
            raise ValueError(f"it lacks some of its {steps} steps")
        name, members = self._load(json.dumps(name), "name"), self._members.get(number, ())
        stream = checked(Stream(number, name, steps, dropped, sealed, self._load(info), members))
        _ = stream.terms, stream.layers  # Here a fault in them is blamed on the file.
        return stream

    def _load(self, text: str, field: str = "") -> Any:
        return json.loads((self._mask or Mask().json)(text, field))

    def _read_variables(self, connection: sqlite3.Connection) -> None:
        listed = connection.execute("SELECT (SELECT max(id) FROM variables), max(id) FROM columns").fetchone()
        if listed == self._listed:
            return
        rows = connection.execute("SELECT id, json FROM variables ORDER BY id")
        variables = {
            number: checked(Variable.from_json(self._load(text, "variables"))) for number, text in rows
        }
        members: dict[int, list[Variable]] = {}
        for stream, variable in connection.execute("SELECT stream, variable FROM columns ORDER BY id"):
            members.setdefault(stream, []).append(variables[variable])
        self.variables = list(variables.values())
        self._members = {stream: tuple(found) for stream, found in members.items()}
        self._listed = listed


def _series(name: str, per_variable: bool, kind: Any) -> Series:
    if Series.standard(name).kind not in (kind, "number"):  # A later release may add series of any kind.
        raise ValueError(f"the series {name} is of a wrong kind")
    return checked(Series(name, per_variable, kind))


def _covering(start: int, stop: int, size: int) -> range:
    """The spans of `size` steps that hold the steps from `start` to `stop`."""
    return range(start // size, -(-stop // size) if stop > start else start // size)


def _overlap(first: Array, first_start: int, second: Array, second_start: int) -> tuple[Array, Array]:
    start = max(first_start, second_start)
    stop = max(start, min(first_start + first.shape[1], second_start + second.shape[1]))
    return (
        first[:, start - first_start : stop - first_start],
        second[:, start - second_start : stop - second_start],
    )


def _pick(series: Series, cells: Array, wanted: Array) -> Array:
    """Take columns; one that joined the stream after these cells were stored is empty."""
    planes, rows, width = cells.shape
    if len(wanted) == width and (wanted == np.arange(width)).all():
        return cells
    picked = series.empty(planes > 1, rows, len(wanted))
    picked[:, :, wanted < width] = cells[:, :, wanted[wanted < width]]
    return picked
