"""The public Python surface: `watch`, `open` and `Run`. None of it needs Qt or a display."""

from __future__ import annotations

import contextlib
import html
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

import numpy as np

from gradviz.core import quantities, statistics
from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names
from gradviz.core.options import RecordOptions
from gradviz.core.quantities import Term
from gradviz.core.selection import MODES, Mode
from gradviz.core.statistics import Array, Status
from gradviz.core.stream_info import Learning
from gradviz.core.variables import Variable
from gradviz.diagnosis.outcome import Outcome
from gradviz.diagnosis.rules import open_judged
from gradviz.messages.replies import (
    Found,
    Noted,
    Reply,
    TrialBegun,
)
from gradviz.recording.database import is_recording
from gradviz.recording.derived import variable_values
from gradviz.recording.reader import Recording, Stream

__all__ = ["InputError", "Run", "open", "watch"]

_VARIABLE_SERIES = (
    statistics.STATUS,
    statistics.GRAD_NORM,
    statistics.APPLIED_NORM,
    statistics.CLIPPED_FRACTION,
    *statistics.SAMPLED_SERIES,
    *statistics.DERIVED_SERIES,
)
_STEP_SERIES = tuple(name for name in statistics.STEP_SERIES if name not in statistics.FLAG_SERIES)


class Run:
    """A recording. It holds no file open, and always shows the file as it is now."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()

    @property
    def findings(self) -> list[Finding]:
        with open_judged(self.path) as recording:
            return recording.findings

    @property
    def variables(self) -> list[Variable]:
        with self._read() as recording:
            return recording.variables

    @property
    def streams(self) -> list[str]:
        with self._read() as recording:
            return [stream.name for stream in recording.streams]

    @property
    def steps(self) -> int:
        with self._read() as recording:
            return recording.steps

    @property
    def notes(self) -> list[str]:
        with self._read() as recording:
            return recording.notes

    def learning(self, stream: str | None = None) -> Learning:
        with self._read() as recording:
            found = _stream(recording, None, stream, lambda candidate: "learning" in candidate.info)
        return found.info.get("learning", "unknown")

    def terms(self, stream: str | None = None) -> list[Term]:
        with self._read() as recording:
            return _stream(recording, None, stream, lambda candidate: bool(candidate.terms)).terms

    def layers(self, stream: str | None = None) -> list[str]:
        """The names that the activation series go by, from input to output."""
        with self._read() as recording:
            return [
                layer.name
                for layer in _stream(recording, None, stream, lambda candidate: bool(candidate.layers)).layers
            ]

    def series(
        self,
        variable: str | None,
        name: str = "grad_norm",
        stream: str | None = None,
        term: str | tuple[str, str] | None = None,
    ) -> Array:
        """One value a step, NaN where there is none. For `loss` and the like, `variable` may be None."""
        known = (*_VARIABLE_SERIES, *_STEP_SERIES, *quantities.SPARSE_SERIES)
        if name not in known:
            raise InputError(f"There is no series '{name}'. Choose from: {', '.join(known)}.")
        if name in quantities.SPARSE_SERIES:
            terms = (term,) if isinstance(term, str) else tuple(term or ())
            with self._read() as recording:
                return _sparse_series(recording, name, (*terms, *filter(None, [variable])), stream)
        if variable is None and name in _VARIABLE_SERIES:
            raise InputError(f"'{name}' is recorded for each variable: name one.")
        with self._read() as recording:
            found = _stream(recording, variable, stream)
            if variable is None or name in _STEP_SERIES:
                return recording.values(found, name)[:, 0]
            columns = [found.columns[variable]]
            values, status = (
                variable_values(recording, found, series, 0, None, columns)[:, 0]
                for series in (name, statistics.STATUS)
            )
        if name == statistics.STATUS:
            return np.array([Status.worst(bits).label if bits else "" for bits in status.tolist()])
        return (
            np.where(np.isnan(values) & (status > 0), 0, values)
            if name == statistics.CLIPPED_FRACTION
            else values
        )

    def __repr__(self) -> str:
        return f"gradviz.open({str(self.path)!r})"

    def _repr_html_(self) -> str:
        from gradviz.recording.local_paths import with_local_paths
        from gradviz.report.html import render

        with open_judged(self.path) as recording:
            page = render(with_local_paths(recording))
        # A frame keeps the report's styles and the notebook's apart.
        style = "width: 100%; height: 760px; border: 0"
        return f'<iframe title="gradviz report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'

    def _read(self) -> Recording:
        return Recording(self.path)


def open(path: str | os.PathLike[str]) -> Run:
    """Open a recording, finished or still growing. This needs neither TensorFlow nor Qt."""
    Recording(Path(path)).close()
    return Run(path)


@contextlib.contextmanager
def watch(
    path: str | os.PathLike[str] | None = None,
    *,
    select: str | None = None,
    match: Mode = "regex",
    overwrite: bool = False,
    capture: str | os.PathLike[str] | None = None,
    capture_step: int | Iterable[int] = (),
    examine: Literal["off", "auto"] | int = "auto",
    trials: Literal["off", "auto"] = "auto",
    deep: bool = False,
) -> Iterator[Run]:
    """Record every gradient that is computed inside the block.

    A recording that is at `path` already is renamed to `NAME.1.gradviz` and so on, unless `overwrite` is set.
    """
    from gradviz.engine.process.listeners import for_users_code
    from gradviz.engine.recorder.recorder import Recorder
    from gradviz.engine.recorder.run_control import RunControl
    from gradviz.engine.watch.watcher import Watcher

    if match not in MODES:
        raise InputError(f"match must be one of {', '.join(MODES)}, not {match!r}.")
    folder = None if capture is None else str(Path(capture).absolute())
    options = RecordOptions(overwrite=overwrite, select=select, match=match, capture=folder, deep=deep)
    options.capture_steps = list(capture_step) if isinstance(capture_step, Iterable) else [capture_step]
    options.examine, options.trials = examine, trials
    options.check()
    run = Run(_make_room(path, overwrite))
    options.out = str(run.path)
    caller = _callers_file()
    # Reports give paths from the caller's folder.
    about = {"title": run.path.stem, "mode": "watch", "folder": caller and str(caller.parent)}
    recorder = Recorder(options, _tell, RunControl(), None, **about)
    _add_to_history(run.path, caller)
    reason = "done"
    try:
        with Watcher(recorder, for_users_code, users_code=True):
            yield run
    except BaseException as error:
        reason = "failed" if isinstance(error, Exception) else "stopped"
        raise
    finally:
        recorder.close(reason)
        for text in (*recorder.outcome.learning, *recorder.outcome.unexamined) if recorder.outcome else ():
            _say(text)
        _say(_last_line(recorder.outcome, None if recorder.writer.is_lost else run.path))


def _callers_file() -> Path | None:
    """A notebook's cell has no file of its own."""
    caller = sys._getframe(3).f_globals.get("__file__")  # Past `watch` and its context manager.
    return Path(caller).absolute() if isinstance(caller, str) else None


def _add_to_history(path: Path, caller: Path | None) -> None:
    from gradviz.history.code import read_code
    from gradviz.history.store import remember

    remember(path, read_code([caller] if caller else []))


def _last_line(outcome: Outcome | None, path: Path | None) -> str:
    if outcome is None:
        return "The run was not watched to its end."
    steps = format_count(outcome.steps, "step")
    line = f"Recorded {steps} in {path}" if path else f"Judged {steps} without a whole recording"
    return f"{line}, but {format_names(outcome.gaps)}." if outcome.gaps else line


def _make_room(path: str | os.PathLike[str] | None, overwrite: bool) -> Path:
    """Running a notebook's cell again must work, and lose nothing."""
    from gradviz.control.outputs import check_recording_may_replace
    from gradviz.core.cluster import task_path

    if path is None:
        from gradviz.control.paths import new_recording_path

        return new_recording_path("watch")
    path = task_path(Path(path))
    check_recording_may_replace(path)
    if not overwrite and is_recording(path):
        names = (path.with_suffix(f".{number}{path.suffix}") for number in range(1, sys.maxsize))
        earlier = next(name for name in names if not os.path.lexists(name))
        path.rename(earlier)
        _say(f"The earlier recording is now {earlier}")
    elif not overwrite and path.is_file():
        raise InputError(f"{path} exists, and is no recording. Choose another name, or pass overwrite=True.")
    return path


def _tell(reply: Reply) -> None:
    if isinstance(reply, Noted):
        _say(reply.text)
    elif isinstance(reply, TrialBegun):
        _say(f"Trying on a copy, for {reply.seconds_left:.0f} s at most: {reply.change}.")
    elif isinstance(reply, Found) and (finding := reply.finding).reaches("warning"):
        _say(f"{finding.severity}: {finding.message} Fix: {finding.fix}")


def _say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(f"gradviz: {text}", file=sys.stderr)


def _sparse_series(recording: Recording, name: str, cell: tuple[str, ...], stream_name: str | None) -> Array:
    """By time step, it has a column for each."""

    def cells_in(stream: Stream) -> list[tuple[str, ...]]:
        stored = recording.samples(stream, name).cells
        if name == quantities.TIME_STEP_GRAD_NORM:
            return sorted((key for key in stored if key[:-1] == cell), key=lambda key: int(key[-1]))
        return [
            key for key in stored if key == cell or (name == quantities.TERM_COSINE and key[::-1] == cell)
        ]

    stream = _stream(recording, None, stream_name, lambda candidate: bool(cells_in(candidate)))
    samples, cells = recording.samples(stream, name), cells_in(stream)
    is_a_layer = name in quantities.LAYER_SERIES and cell in [(layer.name,) for layer in stream.layers]
    if samples.cells and not cells and not is_a_layer:
        known = format_names([" and ".join(cell) for cell in samples.cells], 8)
        raise InputError(f"'{name}' goes by {' and '.join(samples.axes)}. It is recorded for {known}.")
    values, inside = np.full((stream.steps, max(1, len(cells))), np.nan), samples.steps < stream.steps
    for column, found in enumerate(cells):
        values[samples.steps[inside], column] = samples.of(*found)[inside]
    return values if name == quantities.TIME_STEP_GRAD_NORM else values[:, 0]


def _stream(
    recording: Recording, variable: str | None, name: str | None, suits: Callable[[Stream], bool] = bool
) -> Stream:
    """Those that suit come first."""
    streams = [stream for stream in recording.streams if name in (None, stream.name)]
    if not streams:
        known = format_names([stream.name for stream in recording.streams], 10)
        raise InputError(
            f"There is no stream '{name}'. There is {known}." if known else "No step was recorded."
        )
    holding = [stream for stream in streams if variable is None or variable in stream.columns]
    if not holding:
        near = get_close_matches(
            str(variable), [column for stream in streams for column in stream.columns], 3, 0.3
        )
        raise InputError(
            f"No gradient of '{variable}' was recorded."
            + (f" The nearest: {', '.join(near)}." if near else "")
        )
    holding = [*filter(suits, holding)] or holding
    if len(holding) > 1:
        raise InputError(f"Pass stream=, one of: {', '.join(repr(stream.name) for stream in holding)}.")
    return holding[0]
