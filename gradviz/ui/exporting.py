"""File › Export: asks what to write, then writes it on another thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QDialog, QFileDialog, QProgressBar, QWidget

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count
from gradviz.recording.reader import Recording
from gradviz.report.export import FORMATS, export
from gradviz.report.selection import ReportSelection
from gradviz.ui.panel import Context
from gradviz.ui.widgets import button, column, combo, label, row


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, context: Context, announce: Callable[[str], None]) -> None:
        super().__init__(parent)
        workspace = context.workspace
        assert workspace.recording is not None
        self.setWindowTitle("Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(420)
        self._source, self._settings, self._announce = workspace.recording.path, context.settings, announce
        self._names = list(dict.fromkeys(workspace.catalog.names[one] for one in workspace.plotted_rows))
        stream, zoom = workspace.stream, workspace.zoom
        self._steps = workspace.axis.steps(stream, zoom) if stream and zoom else None
        self._fraction = 0.0
        self._cancelled = threading.Event()
        self._job: Future[Path] | None = None

        self.format = combo("Format", {suffix: f"{name} ({suffix})" for suffix, name in FORMATS.items()})
        self.format.setCurrentIndex(
            max(0, self.format.findData(context.settings.text("export_format", ".html")))
        )
        self.only_variables = QCheckBox(f"Only the {format_count(len(self._names), 'variable')} in the plots")
        self.only_variables.setEnabled(0 < len(self._names) < len(set(workspace.catalog.names)))
        span = f"steps {self._steps[0]:,} to {self._steps[1] - 1:,}" if self._steps else "the steps in view"
        self.only_steps = QCheckBox(f"Only {span}")
        self.only_steps.setEnabled(self._steps is not None)
        self.problem = label(role="error", wrap=True)
        self._bar = QProgressBar()
        self._bar.setAccessibleName("Export progress")
        self.save = button("Export…", self._choose_file, "primary")
        self.save.setDefault(True)
        choices = self.format, self.only_variables, self.only_steps
        buttons = row(None, button("Cancel", self.reject), self.save)
        self.setLayout(
            column(*choices, self.problem, self._bar, buttons, spacing=10, margins=(16, 16, 16, 16))
        )
        self.problem.hide()
        self._bar.hide()
        self._timer = QTimer(self, interval=30)
        self._timer.timeout.connect(self._watch)
        # The job must end with the dialog, however that goes away.
        self.finished.connect(self._cancelled.set)
        self.destroyed.connect(self._cancelled.set)

    def _choose_file(self) -> None:
        suffix = self.format.currentData()
        offered = Path(self._settings.text("export_folder", str(Path.cwd()))) / (self._source.stem + suffix)
        chooser = QFileDialog(self, "Export", str(offered), f"{FORMATS[suffix]} (*{suffix})")
        chooser.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        chooser.setDefaultSuffix(suffix)
        chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        chooser.fileSelected.connect(lambda name: self._begin(Path(name)))
        chooser.open()

    def _begin(self, out: Path) -> None:
        self._settings.set("export_format", self.format.currentData())
        self._settings.set("export_folder", str(out.parent))
        start, stop = self._steps if self._steps and self.only_steps.isChecked() else (0, None)
        selection = ReportSelection(self._names if self.only_variables.isChecked() else None, start, stop)
        pool = ThreadPoolExecutor(1, "gradviz-export")
        self._job = pool.submit(self._write, out, selection)
        pool.shutdown(wait=False)
        self._set_working(True)

    def _write(self, out: Path, selection: ReportSelection) -> Path:
        with Recording(self._source) as recording:
            export(recording, out, selection, self._report)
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
            self._announce(f"Exported {self._job.result()}")
            self.accept()
        else:
            self.problem.setText(
                str(error) if isinstance(error, InputError) else f"The export failed: {error!r}"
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
