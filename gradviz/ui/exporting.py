"""File › Export: asks what to write, then writes it on another thread."""

from __future__ import annotations

import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QDialog, QFileDialog, QProgressBar, QWidget

from gradviz.core.errors import InputError
from gradviz.core.failure_log import report_failure
from gradviz.core.formatting import format_count
from gradviz.diagnosis.rules import open_judged
from gradviz.recording.selection import ReportSelection
from gradviz.report.export import FORMATS, PICTURE_FORMATS, export, export_comparison, export_tensorboard
from gradviz.report.replacing import refuse_inputs
from gradviz.ui.panel import Context
from gradviz.ui.pictures import PICTURES, save_graph, save_plot
from gradviz.ui.state.comparing import Comparing, ComparisonRequest
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.widgets import button, column, combo, label, row

if TYPE_CHECKING:
    from gradviz.ui.workbench import Workbench

_TENSORBOARD = "tensorboard"
_FILE_FORMATS = FORMATS | PICTURE_FORMATS
_OVERLAYS = {"norms": "Gradient norm", "clipping": "Applied norm", "loss": "Loss", "rate": "Learning rate"}


class ExportDialog(QDialog):
    def __init__(
        self, parent: QWidget, context: Context, workbench: Workbench, comparing: Comparing | None = None
    ) -> None:
        """With `comparing`, the comparison is exported in place of the open run."""
        super().__init__(parent)
        workspace = context.workspace
        assert workspace.recording is not None
        self._compared = comparing.request if comparing else None
        self.setWindowTitle("Export the Comparison" if comparing else "Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(420)
        self._source, self._settings = workspace.recording.path, context.settings
        self._context, self._workbench = context, workbench
        in_file = {variable.name for variable in (workspace.own_recording or workspace.recording).variables}
        plotted = dict.fromkeys(workspace.catalog.names[row] for row in workspace.plotted_rows)
        self._names = [name for name in plotted if name in in_file]
        stream, zoom = workspace.stream, workspace.zoom
        self._steps: tuple[int, int] | None = None
        if comparing:
            self._steps = comparing.zoom and (round(comparing.zoom[0]), round(comparing.zoom[1]) + 1)
        elif stream and zoom:
            # A branch's file holds only its own steps, and counts them from 0.
            first, last = (workspace.axis.step(stream, end) - workspace.first_step for end in zoom)
            self._steps = (max(first, 0), last + 1) if last >= 0 else None
        shown_from = 0 if comparing else workspace.first_step
        self._fraction = 0.0
        self._cancelled = threading.Event()
        self._job: Future[Path] | None = None

        self.format = combo(
            "Format", {suffix: f"{name} ({suffix})" for suffix, name in _FILE_FORMATS.items()}
        )
        if not comparing:
            self.format.addItem("TensorBoard events (a folder)", _TENSORBOARD)
        pictures = _OVERLAYS if comparing else {name: name for name in PICTURES}
        self.picture = combo("What the picture shows", dict(pictures.items()))
        self.picture.setCurrentText(workbench.plots.tabs.tabText(workbench.plots.tabs.currentIndex()))
        self.format.setCurrentIndex(
            max(0, self.format.findData(context.settings.text("export_format", ".html")))
        )
        kept_by = "selected" if len(workspace.selected_rows) else "that the filter lets through"
        self.only_variables = QCheckBox(f"Only the {format_count(len(self._names), 'variable')} {kept_by}")
        self.only_variables.setEnabled(0 < len(self._names) < len(set(workspace.catalog.names)))
        span = "the steps in view"
        if self._steps:
            span = f"steps {self._steps[0] + shown_from:,} to {self._steps[1] + shown_from - 1:,}"
        self.only_steps = QCheckBox(f"Only {span}")
        self.only_steps.setEnabled(self._steps is not None)
        self.problem = label(role="error", wrap=True)
        self._bar = QProgressBar()
        self._bar.setAccessibleName("Export progress")
        self.save = button("Export…", self._choose_file, "primary")
        self.save.setDefault(True)
        choices = self.format, self.picture, self.only_variables, self.only_steps
        buttons = row(None, button("Cancel", self.reject), self.save)
        self.setLayout(
            column(*choices, self.problem, self._bar, None, buttons, spacing=10, margins=(16, 16, 16, 16))
        )
        self.problem.hide()
        self._bar.hide()
        self.format.currentIndexChanged.connect(self._show_choices)
        self._show_choices()
        self._timer = QTimer(self, interval=30)
        self._timer.timeout.connect(self._watch)
        # The job must end with the dialog, however that goes away.
        self.finished.connect(self._cancelled.set)
        self.destroyed.connect(self._cancelled.set)

    @property
    def _is_picture(self) -> bool:
        return self.format.currentData() in PICTURE_FORMATS

    def _show_choices(self) -> None:
        self.picture.setVisible(self._is_picture)
        for box in (self.only_variables, self.only_steps):
            box.setVisible(bool(self._compared) or not self._is_picture)

    def _choose_file(self) -> None:
        suffix, folder = self.format.currentData(), self._settings.text("export_folder", str(Path.cwd()))
        chooser = QFileDialog(self, "Export", folder)
        if suffix == _TENSORBOARD:
            chooser.setFileMode(QFileDialog.FileMode.Directory)
        else:
            ending = "-comparison" if self._compared else ""
            ending += f"-{self.picture.currentData().lower()}" if self._is_picture else ""
            chooser.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            chooser.setNameFilter(f"{_FILE_FORMATS[suffix]} (*{suffix})")
            chooser.setDefaultSuffix(suffix)
            chooser.selectFile(self._source.stem + ending + suffix)
        chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        chooser.fileSelected.connect(lambda name: self._begin(Path(name)))
        chooser.open()

    def _begin(self, out: Path) -> None:
        self._settings.set("export_format", self.format.currentData())
        self._settings.set("export_folder", str(out.parent))
        if self._is_picture and not self._compared:
            self._save_picture(out)
            return
        start, stop = self._steps if self._steps and self.only_steps.isChecked() else (0, None)
        selection = ReportSelection(self._names if self.only_variables.isChecked() else None, start, stop)
        pool = ThreadPoolExecutor(1, "gradviz-export")
        if self._compared:
            plot = self.picture.currentData() if self._is_picture else None
            self._job = pool.submit(self._write_comparison, self._compared, out, selection, plot)
        else:
            self._job = pool.submit(self._write, out, selection, self.format.currentData() == _TENSORBOARD)
        pool.shutdown(wait=False)
        self._set_working(True)

    def _save_picture(self, out: Path) -> None:
        try:
            if recording := self._context.workspace.recording:
                refuse_inputs(out, [recording])
            if (name := self.picture.currentText()) == "Graph":
                save_graph(self._workbench.graph, out)
            else:
                save_plot(self._context, name, out, self._workbench)
        except InputError as error:
            self._fail(error)
        else:
            self._succeed(out)

    def _write(self, out: Path, selection: ReportSelection, for_tensorboard: bool) -> Path:
        with open_judged(self._source) as recording:
            if for_tensorboard:
                export_tensorboard(recording, out, selection, self._report)
            else:
                export(recording, out, selection, self._report, overwrite=True)  # The file dialog has asked.
        return out

    def _write_comparison(
        self, request: ComparisonRequest, out: Path, selection: ReportSelection, plot: str | None
    ) -> Path:
        with request.comparer(selection) as comparer:
            export_comparison(comparer, out, self._report, plot, overwrite=True)
        return out

    def _report(self, fraction: float) -> None:
        self._fraction = fraction
        if self._cancelled.is_set():
            raise CancelledError

    def _watch(self) -> None:
        self._bar.setValue(round(100 * self._fraction))
        if not self._job or not self._job.done():
            return
        self._set_working(False)
        if (error := self._job.exception()) is None:
            self._succeed(self._job.result())
        else:
            self._fail(error)

    def _succeed(self, out: Path) -> None:
        self._workbench.status.announce(f"Exported {out}")
        self.accept()

    def _fail(self, error: BaseException) -> None:
        self.problem.setText(
            in_window_words(str(error))
            if isinstance(error, InputError)
            else report_failure("The export failed", error)
        )
        self.problem.show()

    def _set_working(self, working: bool) -> None:
        self.save.setEnabled(not working)
        self._bar.setVisible(working)
        self.problem.hide()
        if working:
            self._timer.start()
        else:
            self._timer.stop()
