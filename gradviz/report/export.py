"""Writes a report in the format that its suffix names. Each format is one module with a `write`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path

from gradviz.comparison.comparer import Comparer
from gradviz.core.errors import InputError
from gradviz.core.progress import Progress, shares, unheard
from gradviz.recording.local_paths import with_local_paths
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.plot_names import COMPARISON_PLOTS, PLOTS
from gradviz.report.replacing import replacing

# Suffix, label and module. Modules load on demand: a CSV should not wait for a plotting library.
_WRITERS = {
    ".html": ("Web page", "html"),
    ".pdf": ("PDF document", "pdf"),
    ".md": ("Markdown", "markdown"),
    ".json": ("JSON findings", "json"),
    ".csv": ("CSV table", "csv"),
}
FORMATS = {suffix: label for suffix, (label, _) in _WRITERS.items()}
PICTURE_FORMATS = {".png": "Picture", ".svg": "Vector picture"}


def export(
    recording: Recording,
    out: Path,
    selection: ReportSelection | None = None,
    progress: Progress | None = None,
    plot: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write `out`, or else leave it as it was. `progress` hears 0 to 1, and cancels by raising.

    Only an earlier report is replaced, or with `overwrite` any file that is no input of the run.
    """
    selection, progress = selection or ReportSelection(), progress or unheard
    if (plot := _plot_for(out, plot, PLOTS)) is None:
        _write(_module_for(out), recording, out, selection, progress, overwrite)
        return
    from gradviz.report.pictures import write_run

    selection.check(recording)
    with replacing(out, [recording], overwrite) as draft:
        write_run(with_local_paths(recording), selection, plot, draft, out.suffix.lower(), progress)
        progress(1.0)


def export_comparison(
    comparer: Comparer,
    out: Path,
    progress: Progress = unheard,
    plot: str | None = None,
    overwrite: bool = False,
) -> None:
    """Like `export`. The writers are the modules of the same names in `comparing`."""
    plot = _plot_for(out, plot, COMPARISON_PLOTS)
    module = "pictures" if plot else f"comparing.{_module_for(out)}"
    with replacing(out, comparer.runs, overwrite) as draft:
        progress(0.0)
        writer = importlib.import_module(f"gradviz.report.{module}")
        comparing, writing = shares(progress, [1, 1])
        if plot:
            writer.write_comparison(comparer.compare(comparing), plot, draft, out.suffix.lower(), writing)
        else:
            writer.write(comparer.compare(comparing), draft, writing)
        progress(1.0)


def export_tensorboard(
    recording: Recording,
    folder: Path,
    selection: ReportSelection | None = None,
    progress: Progress | None = None,
    overwrite: bool = False,
) -> None:
    """Like `export`, but put an event file into `folder`, which is made if need be."""
    from gradviz.report.tensorboard import file_name

    selection = selection or ReportSelection()
    selection.check(recording)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    _write("tensorboard", recording, folder / file_name(recording), selection, progress or unheard, overwrite)


def _plot_for(out: Path, plot: str | None, known: Sequence[str]) -> str | None:
    """The plot to draw, or None if `out` is no picture."""
    if out.suffix.lower() not in PICTURE_FORMATS:
        if plot:
            raise InputError(f"A single plot goes into a .png or .svg file, not into {out}.")
        return None
    if plot and plot not in known:
        raise InputError(f"There is no plot '{plot}'. Choose from: {', '.join(known)}.")
    return plot or known[0]


def _module_for(out: Path) -> str:
    if (suffix := out.suffix.lower()) not in _WRITERS:
        suffixes = ", ".join(FORMATS | PICTURE_FORMATS)
        raise InputError(f"Cannot tell the format of {out}: its name must end in one of {suffixes}.")
    return _WRITERS[suffix][1]


def _write(
    module: str,
    recording: Recording,
    out: Path,
    selection: ReportSelection,
    progress: Progress,
    overwrite: bool,
) -> None:
    selection.check(recording)
    with replacing(out, [recording], overwrite) as draft:
        progress(0.0)
        writer = importlib.import_module(f"gradviz.report.{module}")
        writer.write(with_local_paths(recording), selection, draft, progress)
        progress(1.0)
