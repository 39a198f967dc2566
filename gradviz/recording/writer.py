"""Writes a recording. Any thread may add to it; only `commit` and `close` touch the disk."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gradviz import __version__
from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.graph import Graph
from gradviz.core.statistics import STATUS, Array
from gradviz.core.variables import Variable, unique_name
from gradviz.recording import histograms
from gradviz.recording.schema import BLOCK_ROWS, SCHEMA
from gradviz.recording.series import Series
from gradviz.recording.tracks import Track

# The newest steps stay open to change: an update is measured after its gradient.
OPEN_STEPS = 8
_ONLY_COLUMN = np.zeros(1, np.int64)


@dataclass
class _Stream:
    name: str
    info: dict[str, Any]
    steps: int = 0
    dropped_steps: int = 0
    sealed_steps: int = 0
    changed: bool = True
    columns: dict[str, int] = field(default_factory=dict)
    tracks: dict[str, Track] = field(default_factory=dict)


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot take a new file, before any work is spent."""
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        raise InputError(f"Cannot write {path}: it is a folder.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it, or choose another name.")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is not writable.")


class Writer:
    def __init__(self, path: Path | None, overwrite: bool = False, **meta: Any) -> None:
        """Without a path, all that is added waits in memory for `open`."""
        self.path: Path | None = None
        self._lock = threading.RLock()
        self._committing = threading.Lock()
        self._statements: list[tuple[str, tuple[Any, ...]]] = []
        self._streams: list[_Stream] = []
        self._variables: dict[str, int] = {}
        self._series: dict[str, Series] = {}
        self._database: sqlite3.Connection | None = None
        self.set_meta(gradviz_version=__version__, started=time.time(), complete=False, **meta)
        if path is not None:
            self.open(path, overwrite)

    @property
    def steps(self) -> int:
        return sum(stream.steps for stream in list(self._streams))

    def open(self, path: Path, overwrite: bool) -> None:
        self._database, self.path = _create(path, overwrite), path
        self._made = path.absolute(), path.stat()
        self.commit()

    def set_meta(self, **values: Any) -> None:
        for key, value in values.items():
            self._queue("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, json.dumps(value))

    def add_variables(self, variables: Sequence[Variable]) -> None:
        """List variables, with or without gradients. A name that is listed already is updated."""
        with self._lock:
            for variable in variables:
                number = self._variables.setdefault(variable.name, len(self._variables))
                row = number, json.dumps(variable.to_json())
                self._queue("INSERT OR REPLACE INTO variables VALUES (?, ?)", *row)

    def add_stream(self, name: str, **info: Any) -> int:
        with self._lock:
            name = unique_name(_storable(name), {stream.name for stream in self._streams})
            self._streams.append(_Stream(name, info))
            return len(self._streams) - 1

    def stream_name(self, stream: int) -> str:
        return self._streams[stream].name

    def describe_stream(self, stream: int, **info: Any) -> None:
        with self._lock:
            state = self._streams[stream]
            if state.info | info != state.info:
                state.info |= info
                state.changed = True

    def columns(self, stream: int, variables: Sequence[Variable]) -> Array:
        """Return the variables' columns in a stream, adding those that are new to it."""
        with self._lock:
            columns = self._streams[stream].columns
            self.add_variables([one for one in variables if one.name not in self._variables])
            for variable in variables:
                if variable.name not in columns:
                    columns[variable.name] = len(columns)
                    row = stream, self._variables[variable.name]
                    self._queue("INSERT INTO columns (stream, variable) VALUES (?, ?)", *row)
            return np.array([columns[variable.name] for variable in variables], np.int64)

    def put(self, stream: int, name: str, steps: Array, values: Array, columns: Array | None = None) -> None:
        """Set cells of a series at ascending steps: a row of `columns` each, or else one value each."""
        with self._lock:
            state = self._streams[stream]
            if values.size == 0:
                return
            if steps[0] < state.sealed_steps:
                raise ValueError(f"step {steps[0]} of {state.name} is sealed")
            if name not in state.tracks:
                state.tracks[name] = Track(self._declare(name, per_variable=columns is not None))
            places = _ONLY_COLUMN if columns is None else columns
            state.tracks[name].put(steps, places, values.reshape(len(steps), len(places)))
            if name == STATUS:
                state.steps = max(state.steps, int(steps[-1]) + 1)
            state.changed = True

    def put_histograms(self, stream: int, name: str, step: int, columns: Array, cells: Array) -> None:
        """Set a row of cells for each of the columns. Two optimizers may each give their own columns."""
        row = stream, name, step, int(columns.min()), histograms.encode(columns, cells)
        self._queue("INSERT OR REPLACE INTO histograms VALUES (?, ?, ?, ?, ?)", *row)

    def count_dropped(self, stream: int, steps: int) -> None:
        with self._lock:
            self._streams[stream].dropped_steps += steps
            self._streams[stream].changed = True

    def set_graph(self, stream: int, graph: Graph) -> None:
        self._queue("INSERT INTO graphs (stream, json) VALUES (?, ?)", stream, json.dumps(graph.to_json()))

    def set_finding(self, key: str, finding: Finding | None) -> None:
        """Add, revise or (with None) withdraw the finding that has this key."""
        if finding is None:
            self._queue("DELETE FROM findings WHERE key = ?", _storable(key))
        else:
            row = _storable(key), json.dumps(finding.to_json())
            self._queue("INSERT OR REPLACE INTO findings VALUES (?, ?)", *row)

    def add_event(
        self, kind: str, text: str = "", stream: int | None = None, step: int | None = None, **data: Any
    ) -> None:
        row = (
            time.time(),
            kind,
            stream,
            None if step is None else int(step),
            _storable(text),
            json.dumps(data),
        )
        self._queue("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)

    def commit(self, closing: bool = False) -> None:
        """Store what was added, in one short transaction. After a failure, the next commit tries again."""
        with self._committing:
            with self._lock:
                for number, stream in enumerate(self._streams):
                    if stream.changed or closing:
                        self._queue_stream(number, stream, closing)
                statements = list(self._statements)
            if statements and self._database is not None:
                self._check_file_is_ours()
                _store(self._database, statements, sync=closing)
                with self._lock:
                    del self._statements[: len(statements)]

    def close(self, **meta: Any) -> None:
        try:
            self.set_meta(complete=True, ended=time.time(), **meta)
            self.commit(closing=True)
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Let go of the file as it is, incomplete."""
        with self._committing:
            if self._database is not None:
                self._database.close()

    def _check_file_is_ours(self) -> None:
        """After another run's --overwrite, the two would share a journal. Windows replaces no open file."""
        path, made = self._made
        if os.name == "posix" and not (path.exists() and os.path.samestat(path.stat(), made)):
            raise InputError(f"{path} was moved, deleted or replaced by another run.")

    def _declare(self, name: str, per_variable: bool) -> Series:
        if name not in self._series:
            series = self._series[name] = Series(name, per_variable, Series.standard(name).kind)
            self._queue("INSERT INTO series VALUES (?, ?, ?)", name, per_variable, series.kind)
        return self._series[name]

    def _queue(self, sql: str, *values: Any) -> None:
        with self._lock:
            self._statements.append((sql, values))

    def _queue_stream(self, number: int, stream: _Stream, closing: bool) -> None:
        stream.changed = False
        stream.sealed_steps = max(0, stream.steps - OPEN_STEPS) // BLOCK_ROWS * BLOCK_ROWS
        row = number, stream.name, stream.steps, stream.dropped_steps, stream.sealed_steps
        self._queue("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?)", *row, json.dumps(stream.info))
        for name, track in stream.tracks.items():
            for piece in track.take_pieces(stream.sealed_steps, closing):
                place = number, name, piece.level, piece.block
                if piece.whole:
                    self._queue(
                        "DELETE FROM blocks WHERE (stream, series, level, block) = (?, ?, ?, ?)", *place
                    )
                content = piece.first_row, *piece.cells.shape[1:], *track.series.encode(piece.cells)
                self._queue("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *place, *content)


def _create(path: Path, overwrite: bool) -> sqlite3.Connection:
    check_writable(path, overwrite)
    try:
        if overwrite:
            path.unlink(missing_ok=True)
        path.touch(exist_ok=False)
        database = sqlite3.connect(path.absolute(), timeout=5, check_same_thread=False)
        # A rollback journal keeps the recording one file; a copy of a live WAL database is empty.
        # Not syncing keeps the lock short for readers, and loses nothing when a process is killed.
        database.executescript(f"PRAGMA synchronous = OFF; BEGIN; {SCHEMA} COMMIT;")
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
    return database


def _store(database: sqlite3.Connection, statements: list[tuple[str, tuple[Any, ...]]], sync: bool) -> None:
    try:
        if sync:
            database.execute("PRAGMA synchronous = FULL")
        with database:
            for sql, values in statements:
                database.execute(sql, values)
    except sqlite3.OperationalError as error:
        if "disk is full" in str(error):
            raise InputError("the disk is full") from None
        if "disk I/O" in str(error):  # That is all that SQLite says of an exceeded quota.
            raise InputError("the disk is full, over its quota or failing") from None
        raise


def _storable(text: str) -> str:
    """SQLite takes only valid UTF-8, and a file's name need not be."""
    return text.encode("utf-8", "backslashreplace").decode()
