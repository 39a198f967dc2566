"""The rows that every panel shares: one for each variable of each stream."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradviz.core.selection import Models
from gradviz.core.statistics import Array
from gradviz.core.variables import Variable
from gradviz.presentation.cancelled import cancelled_gradients
from gradviz.recording.reader import Recording, Stream

NO_STREAM = -1
NOT_RECORDED = -1
Key = tuple[int, str]  # A stream's id and a name. Unlike a row's number, it outlives the catalog.


@dataclass(frozen=True)
class StreamRows:
    """Those of some rows that one stream records."""

    stream: Stream
    places: Array  # Where they stand among the rows asked for.
    columns: Array


class Catalog:
    def __init__(
        self,
        listed: Sequence[Variable] = (),
        streams: Sequence[Stream] = (),
        wanted: Collection[str] | None = (),
        model: str = "",
    ) -> None:
        """A variable that is neither trainable nor recorded has a row only if `wanted` (None: all) has it."""
        recorded = {variable.name: variable for stream in streams for variable in stream.variables}
        shown = {
            variable.name: variable
            for variable in listed
            if variable.trainable or variable.name in recorded or wanted is None or variable.name in wanted
        }
        if len(streams) > 1:
            rows = [(stream.id, variable) for stream in streams for variable in stream.variables]
            rows += [(NO_STREAM, variable) for name, variable in shown.items() if name not in recorded]
        else:
            rows = [(streams[0].id if streams else 0, variable) for variable in (shown | recorded).values()]
        columns = {stream.id: stream.columns for stream in streams}
        self.variables = [variable for _, variable in rows]
        self.names = [variable.name for variable in self.variables]
        self.tensors = {row for row, variable in enumerate(self.variables) if variable.is_tensor}
        self.keys: list[Key] = [(stream, variable.name) for stream, variable in rows]
        self.streams = np.array([stream for stream, _ in rows], np.int64)
        self.columns = np.array(
            [columns.get(stream, {}).get(name, NOT_RECORDED) for stream, name in self.keys], np.int64
        )
        self.headings = {stream.id: stream.name for stream in streams} if len(streams) > 1 else {}
        self._models = {stream.id: stream.name for stream in streams} or {0: model}
        self.rows_by_model: dict[str, list[int]] = {}
        for row, (stream, _) in enumerate(self.keys):
            self.rows_by_model.setdefault(self._models.get(stream, ""), []).append(row)
        self.models: Models = [
            (name, [self.names[row] for row in rows]) for name, rows in self.rows_by_model.items()
        ]
        self._rows = {key: row for row, key in enumerate(self.keys)}

    def __len__(self) -> int:
        return len(self.keys)

    def rows(self, keys: Iterable[Key]) -> Array:
        return np.array(sorted({self._rows[key] for key in keys if key in self._rows}), np.int64)

    def model(self, row: int) -> str:
        """The name that a pattern may put before the row's."""
        return self._models.get(self.keys[row][0], "")

    def label(self, row: int) -> str:
        """The variable's name, and its stream's if other streams have it too."""
        stream, name = self.keys[row]
        shared = sum((other, name) in self._rows for other in self.headings) > 1
        return f"{name} ({self.headings[stream]})" if shared else name

    def split(self, rows: Array, streams: Sequence[Stream]) -> Iterator[StreamRows]:
        for stream in streams:
            places = np.flatnonzero((self.streams[rows] == stream.id) & (self.columns[rows] != NOT_RECORDED))
            if len(places) and stream.steps:
                yield StreamRows(stream, places, self.columns[rows[places]])


def cancelled_rows(catalog: Catalog, recording: Recording) -> dict[int, str]:
    """Why each row's gradient cancels by design, for those that do."""
    return {
        int(row): why
        for stream in recording.streams
        for column, why in cancelled_gradients(recording, stream).items()
        for row in catalog.rows([(stream.id, stream.variables[column].name)])
    }
