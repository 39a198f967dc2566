"""The Compare view: the choice of the other run, above the comparison."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QFileDialog

from gradviz.history.store import recent_entries
from gradviz.recording.schema import SUFFIX
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.comparing.body import ComparisonBody
from gradviz.ui.state.comparing import Comparing, Job
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, column, combo, hint, label, row, tooltip

_POLL_MILLISECONDS = 50


class CompareView(Panel):
    watches = Change.ROWS | Change.SELECTION | Change.RUN

    def __init__(self, context: Context, export: Callable[[], object]) -> None:
        super().__init__(context)
        self.wants_room: Signal[bool] = Signal()
        self.comparing = Comparing(context.workspace)
        self._shown: object = None
        self._other_letter, self._own = label(role="strong"), ShortLabel("")
        self.other = combo("The run to compare with")
        self.other.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.other.setMaximumWidth(270)
        self.other.activated.connect(self._choose_listed)
        self.browse = button("Choose…", self.choose_file)
        self.browse.setAccessibleName("Choose a recording to compare with")
        self.swap = button("Swap", self.comparing.swap)
        self.swap.setToolTip("Swap A and B. B is judged against A")
        self.export = button("Export…", export)
        self.export.setAccessibleName("Export the comparison")
        self.body, self.hint = ComparisonBody(context, self.comparing), hint()
        choices = self._other_letter, self.other, self.browse, self._own, self.swap, self.export
        layout = column(row(*choices, margins=(10, 6, 8, 0)))
        layout.addWidget(self.body, 1)
        layout.addWidget(self.hint, 1)
        self.setLayout(layout)
        self.body.hide()
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        self.comparing.changed.connect(self._start_over)
        self.destroyed.connect(self.comparing.close)

    def choose_file(self) -> None:
        if recording := self.workspace.recording:
            kinds = f"Recordings (*{SUFFIX});;All files (*)"
            chooser = QFileDialog(self, "Compare With", str(recording.path.parent), kinds)
            chooser.setFileMode(QFileDialog.FileMode.ExistingFile)
            chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            chooser.fileSelected.connect(lambda name: self.comparing.choose(Path(name)))
            chooser.open()

    def redraw(self, change: Change) -> None:
        job = self.comparing.job()
        result = job.result if job and not job.problem else None
        self._shown = _state_of(job)
        self._show_choices()
        if Change.THEME in change:
            self.body.code.show_diff(self.body.code.diff)
        self.body.show_result(result)
        self.hint.setText("" if result else self._why_nothing(job))
        self.hint.setVisible(not result)
        self.body.setVisible(bool(result))
        self.export.setEnabled(bool(result))
        self.wants_room.emit(bool(job and not job.problem))

    def showEvent(self, event: QShowEvent) -> None:
        self.comparing.set_watched(True)
        self._timer.start()
        self.invalidate(Change.RUN)

    def hideEvent(self, event: QHideEvent) -> None:
        self.comparing.set_watched(False)
        self._timer.stop()
        self.wants_room.emit(False)

    def _start_over(self, _: None) -> None:
        self.body.show_result(None)  # Its recordings are being closed.
        self.invalidate(Change.RUN)

    def _poll(self) -> None:
        if _state_of(self.comparing.job()) != self._shown:
            self.invalidate(Change.RUN)

    def _choose_listed(self) -> None:
        name = self.other.currentData()
        self.comparing.choose(Path(name) if name else None)

    def _show_choices(self) -> None:
        comparing, recording = self.comparing, self.workspace.recording
        listed = ["", *map(str, comparing.candidates)]
        with QSignalBlocker(self.other):
            if listed != [self.other.itemData(at) for at in range(self.other.count())]:
                self.other.clear()
                self.other.addItem("No run", "")
                names = {entry.path: entry.name for entry in recent_entries()}
                for at, path in enumerate(comparing.candidates, 1):
                    name = names.get(str(path)) or path.name
                    self.other.addItem(f"Parent: {name}" if path == comparing.parent else name, str(path))
                    self.other.setItemData(at, tooltip(str(path)), Qt.ItemDataRole.ToolTipRole)
            if not self.other.view().isVisible():
                self.other.setCurrentIndex(listed.index(str(comparing.other or "")))
        self._other_letter.setText("B" if comparing.is_swapped else "A")
        self._own.setText(f"{'A' if comparing.is_swapped else 'B'} is the open run" if recording else "")
        for control in (self.other, self.browse):
            control.setEnabled(recording is not None)
        self.swap.setEnabled(comparing.request is not None)

    def _why_nothing(self, job: Job | None) -> str:
        if job:
            return job.problem or f"Comparing… {job.fraction:.0%}"
        if not self.workspace.recording:
            return "Start a run (F5) to compare it with another."
        return (
            "Choose a recording to see whether this run is better, which findings are fixed, and what was "
            "changed.\nA branch is compared with its parent, and a run with the one before it."
        )


def _state_of(job: Job | None) -> object:
    """By identity, since comparing two results would cost as much as drawing one."""
    return job and (job, id(job.result), job.problem, job.result is None and round(job.fraction, 2))
