"""Writes a recording. Any thread may add to it; only `commit` and `close` touch the disk.

Every text is masked as it is added, so no secret reaches the file or its journal.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gradviz import __version__
from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.graph import Graph
from gradviz.core.masking.mask import Mask
from gradviz.core.quantities import Axis, Cell
from gradviz.core.statistics import STATUS, Array
from gradviz.core.stream_info import StreamInfo
from gradviz.core.variables import Variable, unique_name
from gradviz.recording import histograms, samples
from gradviz.recording.reader import Recording
from gradviz.recording.reserve import Content, Reserve, Statement
from gradviz.recording.schema import BLOCK_ROWS, SCHEMA
from gradviz.recording.series import Series
from gradviz.recording.tracks import Track

# The newest steps stay open to change: an update is measured after its gradient.
OPEN_STEPS = 8
_ONLY_COLUMN = np.zeros(1, np.int64)
_MOST_WAITING_BYTES = 64 * 2**20  # Behind another program's lock.


class DiskFull(InputError):
    pass


@dataclass
class _OpenStream:
    name: str
    info: StreamInfo
    info_json: str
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
    def __init__(
        self, path: Path | None, overwrite: bool = False, mask: Mask | None = None, **meta: Any
    ) -> None:
        """Without a path, all that is added waits in memory for `open`."""
        self.path: Path | None = None
        self._mask = mask or Mask()
        self._reserve = Reserve()
        self._lock = threading.RLock()
        self._committing = threading.Lock()
        self._statements: list[Statement] = []
        self._streams: list[_OpenStream] = []
        self._variables: dict[str, int] = {}
        self._series: dict[str, Series] = {}
        self._cell_lists: dict[tuple[tuple[Axis, ...], tuple[Cell, ...]], int] = {}
        self._database: sqlite3.Connection | None = None
        self.set_meta(gradviz_version=__version__, started=time.time(), complete=False, **meta)
        if path is not None:
            self.open(path, overwrite)

    @property
    def steps(self) -> int:
        return sum(stream.steps for stream in list(self._streams))

    @property
    def is_lost(self) -> bool:
        """Whether the file could not be made or written. What is added then is kept only to be judged."""
        return self._reserve.is_in_use

    @property
    def has_forgotten(self) -> bool:
        return self._reserve.has_forgotten

    def open(self, path: Path, overwrite: bool) -> None:
        try:
            self._database, self.path = _create(path, overwrite), path
        except InputError:
            self._reserve.is_in_use = True
            raise
        self._made = path.absolute(), path.stat()
        self.commit()

    def read(self) -> Recording:
        """What was committed. Call it on the thread that commits."""
        if self.is_lost:
            return Recording("the run", self._reserve.connection)
        return Recording(self._made[0])

    def forget_old_steps(self) -> None:
        """Once the file is lost, call this after each reading: it bounds the memory."""
        self._reserve.forget_old_steps()

    def set_meta(self, **values: Any) -> None:
        for key, value in values.items():
            self._queue("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, self._json(value, key))

    def add_variables(self, variables: Sequence[Variable]) -> None:
        """List variables, with or without gradients. A name that is listed already is updated."""
        with self._lock:
            for variable in variables:
                number = self._variables.setdefault(variable.name, len(self._variables))
                row = number, self._json(variable.to_json(), "variables")
                self._queue("INSERT OR REPLACE INTO variables VALUES (?, ?)", *row)

    def add_stream(self, name: str, info: StreamInfo | None = None) -> int:
        with self._lock:
            name = unique_name(_storable(self._mask.name(name)), {stream.name for stream in self._streams})
            self._streams.append(_OpenStream(name, info or {}, self._json(info or {})))
            return len(self._streams) - 1

    def stream_name(self, stream: int) -> str:
        return self._streams[stream].name

    def describe_stream(self, stream: int, info: StreamInfo) -> None:
        with self._lock:
            state = self._streams[stream]
            if state.info | info != state.info:
                state.info |= info
                state.info_json = self._json(state.info)
                state.changed = True

    def columns(self, stream: int, variables: Sequence[Variable]) -> Array:
        """Return the variables' columns in a stream, adding those that are new to it."""
        with self._lock:
            columns = self._streams[stream].columns
            self.add_variables([variable for variable in variables if variable.name not in self._variables])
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
        self._queue("INSERT OR REPLACE INTO histograms VALUES (?, ?, ?, ?, ?)", *row, content="view")

    def put_sample(
        self, stream: int, name: str, axes: tuple[Axis, ...], step: int, values: Mapping[Cell, float]
    ) -> None:
        """Add a step to a sparse series. It may be any step so far."""
        if not values:
            return
        key = axes, tuple(values)
        with self._lock:
            if key not in self._cell_lists:
                listed = len(self._cell_lists), json.dumps(axes), self._json(key[1], "name")
                self._queue("INSERT INTO cells VALUES (?, ?, ?)", *listed, content="view")
                self._cell_lists[key] = listed[0]
            row = stream, name, int(step), self._cell_lists[key], samples.encode(list(values.values()))
            self._queue("INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?)", *row, content="view")

    def count_dropped(self, stream: int, steps: int) -> None:
        with self._lock:
            self._streams[stream].dropped_steps += steps
            self._streams[stream].changed = True

    def set_graph(self, stream: int, graph: Graph) -> None:
        row = stream, self._json(graph.to_json(), "nodes")
        self._queue("INSERT INTO graphs (stream, json) VALUES (?, ?)", *row, content="view")

    def set_finding(self, key: str, finding: Finding | None) -> None:
        """Add, revise or (with None) withdraw the finding that has this key."""
        key = _storable(self._mask.name(key))
        if finding is None:
            self._queue("DELETE FROM findings WHERE key = ?", key)
        else:
            row = key, self._json(finding.to_json())
            self._queue("INSERT OR REPLACE INTO findings VALUES (?, ?)", *row)

    def add_event(
        self, kind: str, text: str = "", stream: int | None = None, step: int | None = None, **data: Any
    ) -> None:
        row = (
            time.time(),
            kind,
            stream,
            None if step is None else int(step),
            _storable(self._mask.text(text)),
            self._json(data),
        )
        content: Content = "description" if kind == "note" else "view"
        self._queue("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row, content=content)

    def commit(self, closing: bool = False) -> None:
        """Store what was added, in one short transaction. Raise InputError, once, when the file is lost."""
        with self._committing:
            statements = self._waiting(closing)
            try:
                if statements and self._database is not None:
                    self._check_file_is_ours()
                    _store(self._database, statements, sync=closing)
            except (InputError, OSError, sqlite3.Error) as error:
                if "database is locked" in str(error) and not closing and _can_wait(statements):
                    return  # A slow reader only delays the commit.
                self._lose_file()
                self._settle(self._waiting(closing))
                raise _explained(error) from None
            if statements and (self._database is not None or self.is_lost):
                self._settle(statements)

    def complete(self, **meta: Any) -> None:
        """The last commit."""
        self.set_meta(complete=True, ended=time.time(), **meta)
        self.commit(closing=True)

    def close(self, **meta: Any) -> None:
        try:
            self.complete(**meta)
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Let go of the file as it is."""
        with self._committing:
            if self._database is not None:
                self._database.close()
            self._reserve.connection.close()

    def _waiting(self, closing: bool) -> list[Statement]:
        with self._lock:
            for number, stream in enumerate(self._streams):
                if stream.changed or closing:
                    self._queue_stream(number, stream, closing)
            return list(self._statements)

    def _settle(self, statements: list[Statement]) -> None:
        self._reserve.store(statements)
        with self._lock:
            del self._statements[: len(statements)]

    def _lose_file(self) -> None:
        assert self._database is not None
        database, self._database, self._reserve.is_in_use = self._database, None, True
        with contextlib.closing(database), contextlib.suppress(OSError, sqlite3.Error):
            # Reading would roll back a journal, and by now that may be another run's.
            journal = Path(f"{self._made[0]}-journal")
            for _ in range(20):
                if not journal.exists():
                    self._reserve.take_numbers(database)
                    break
                time.sleep(0.05)
        with self._lock:  # The open blocks are stored whole, in case the file was beyond reading.
            for stream in self._streams:
                stream.changed = True
                for track in stream.tracks.values():
                    track.mark_all_changed()

    def _json(self, value: Any, field: str = "") -> str:
        return self._mask.json(json.dumps(value), field)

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

    def _queue(self, sql: str, *values: Any, content: Content = "description") -> None:
        with self._lock:
            self._statements.append(Statement(sql, values, content))

    def _queue_stream(self, number: int, stream: _OpenStream, closing: bool) -> None:
        stream.changed = False
        stream.sealed_steps = max(0, stream.steps - OPEN_STEPS) // BLOCK_ROWS * BLOCK_ROWS
        row = number, stream.name, stream.steps, stream.dropped_steps, stream.sealed_steps
        self._queue("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?)", *row, stream.info_json)
        for name, track in stream.tracks.items():
            for piece in track.take_pieces(stream.sealed_steps, closing):
                place = number, name, piece.level, piece.block
                if piece.whole:
                    self._queue(
                        "DELETE FROM blocks WHERE (stream, series, level, block) = (?, ?, ?, ?)",
                        *place,
                        content="numbers",
                    )
                # Rules measure a run against its opening steps, and a lost file may be beyond reading.
                content: Content = "description" if piece.whole and place[2:] == (0, 0) else "numbers"
                cells = piece.first_row, *piece.cells.shape[1:], *track.series.encode(piece.cells)
                self._queue(
                    "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    *place,
                    *cells,
                    content=content,
                )


def _create(path: Path, overwrite: bool) -> sqlite3.Connection:
    check_writable(path, overwrite)
    with contextlib.ExitStack() as undo:
        try:
            if overwrite:
                path.unlink(missing_ok=True)
            path.touch(exist_ok=False)
            undo.callback(path.unlink, missing_ok=True)
            database = sqlite3.connect(path.absolute(), timeout=5, check_same_thread=False)
            undo.callback(database.close)
            # A rollback journal keeps the recording one file; a copy of a live WAL database is empty.
            # Not syncing keeps the lock short for readers, and loses nothing when a process is killed.
            database.executescript(f"PRAGMA synchronous = OFF; BEGIN; {SCHEMA} COMMIT;")
        except (OSError, sqlite3.Error) as error:
            cause = _explained(error)
            raise type(cause)(f"Cannot write {path}: {cause}.") from None
        undo.pop_all()
    return database


def _store(database: sqlite3.Connection, statements: list[Statement], sync: bool) -> None:
    if sync:
        database.execute("PRAGMA synchronous = FULL")
    with database:
        for sql, values, _ in statements:
            database.execute(sql, values)


def _can_wait(statements: list[Statement]) -> bool:
    return (
        sum(sys.getsizeof(value) for statement in statements for value in statement.values)
        < _MOST_WAITING_BYTES
    )


def _explained(error: Exception) -> InputError:
    if "disk is full" in str(error) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull("the disk is full")
    if "disk I/O" in str(error):  # That is all that SQLite says of an exceeded quota.
        return DiskFull("the disk is full, over its quota or failing")
    return InputError(getattr(error, "strerror", None) or str(error))


def _storable(text: str) -> str:
    """SQLite takes only valid UTF-8, and a file's name need not be."""
    return text.encode("utf-8", "backslashreplace").decode()
