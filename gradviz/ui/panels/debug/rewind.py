"""Goes back to a snapshot, and branches from there."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_number
from gradviz.core.options import TrainOptions
from gradviz.core.tuning import History, SnapshotInfo
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.training.fields import Number
from gradviz.ui.panels.training.form import form_layout
from gradviz.ui.saving import unless_unsaved
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, combo, label, row, set_role, show_message

_BUDGET_KEY = "snapshot_megabytes"


class RewindPage(Panel):
    watches = Change.DEBUG | Change.RUN | Change.STEP | Change.CHECKS

    def __init__(self, context: Context, has_unapplied: Callable[[], bool]) -> None:
        super().__init__(context)
        self._has_unapplied = has_unapplied
        self.snapshot = combo("The snapshot to go back to")
        self.snapshot.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.go = button("Rewind and Branch", self._confirm)
        self.outlook, self.usage = label(wrap=True), label(role="muted", wrap=True)
        self.budget = Number(
            _BUDGET_KEY, "Budget, MB", "The memory for the next run's snapshots.", int, may_be_zero=True
        )
        stored, debugger = context.settings.text(_BUDGET_KEY), self.runner.debugger
        if stored.isdecimal():
            debugger.snapshot_megabytes = int(stored)
        self.budget.show(debugger.snapshot_megabytes)
        self._listed: tuple[SnapshotInfo, ...] = ()
        self._followed: tuple[int, bool] | None = None
        form = form_layout(self)
        form.addRow(label("Back to", "muted"), self.snapshot)
        form.addRow(self.outlook)
        form.addRow(row(self.go, None))
        form.addRow(label(self.budget.title, "muted"), self.budget.widget)
        form.addRow(self.usage)
        self.snapshot.activated.connect(lambda: self.invalidate(Change.DEBUG))
        self.budget.edit.editingFinished.connect(self._take_budget)
        self.setFocusProxy(self.snapshot)

    def redraw(self, change: Change) -> None:
        runner, workspace = self.runner, self.workspace
        history = runner.debugger.history if runner.is_at_rest else None
        snapshots = history.snapshots[::-1] if history else ()
        if [snapshot.number for snapshot in snapshots] != [
            snapshot.number for snapshot in self._listed
        ] or Change.RUN in change:
            self.snapshot.clear()
            for snapshot in snapshots:
                earlier = "" if self._is_own(snapshot) else f" of {Path(snapshot.path).name}"
                self.snapshot.addItem(f"step {snapshot.number:,}{earlier}", snapshot.number)
            self._followed = None
        self._listed = snapshots
        if self._followed != (workspace.step, workspace.follow):  # The scrubber chooses too.
            self._followed = workspace.step, workspace.follow
            fits = (snapshot.number <= workspace.step - workspace.follow for snapshot in snapshots)
            self.snapshot.setCurrentIndex(
                next((at for at, does in enumerate(fits) if does), len(snapshots) - 1)
            )
        for widget in (self.snapshot, self.go):
            widget.setEnabled(bool(snapshots))
        self.outlook.setText(self._outlook(history))
        set_role(self.outlook, "error" if snapshots and history and history.caveats else "muted")
        self.usage.setText(_usage(history) if history else "")

    def showEvent(self, event: QShowEvent) -> None:
        self.invalidate(Change.CHECKS)  # Something may have been typed under Change meanwhile.
        super().showEvent(event)

    def _is_own(self, snapshot: SnapshotInfo) -> bool:
        return self.workspace.recording is not None and Path(snapshot.path) == self.workspace.recording.path

    def _outlook(self, history: History | None) -> str:
        if not isinstance(self.runner.options, TrainOptions):
            return "Only a model that gradviz trains can be rewound."
        if history is None:
            return "Pause a training, or let it end. It can then go back, and branch into a new recording."
        if history.bytes_each > history.budget_bytes:
            return "One snapshot is larger than the budget. Raise that, and train again."
        if not history.snapshots:
            return "The run ended before its first snapshot."
        changes = self._listed[self.snapshot.currentIndex()].changes
        differs = [f"The branch keeps the present settings: {changes}."] if changes else []
        differs += ["What you set under Change is not applied yet."] * self._has_unapplied()
        return " ".join([*history.caveats, *differs]) or "With nothing changed, it repeats the same numbers."

    def _confirm(self) -> None:
        history, number = self.runner.debugger.history, self.snapshot.currentData()

        def rewind() -> None:
            unless_unsaved(self.window(), self.runner, "Rewind", lambda: self.runner.rewind(number))

        if history and history.caveats:
            show_message(self.window(), "\n\n".join(history.caveats), {"Rewind Anyway": rewind})
        else:
            rewind()

    def _take_budget(self) -> None:
        try:
            megabytes = int(self.budget.read() or 0)
        except InputError as error:
            self.usage.setText(str(error))
            self.budget.show(self.runner.debugger.snapshot_megabytes)
            return
        self.runner.debugger.snapshot_megabytes = megabytes
        self.context.settings.set(_BUDGET_KEY, str(megabytes))


def _usage(history: History) -> str:
    count, megabytes = len(history.snapshots), history.bytes_each / 1e6
    return (
        f"{format_count(count, 'snapshot')} of {format_number(megabytes)} MB: "
        f"{format_number(count * megabytes)} of {history.budget_bytes // 10**6:,} MB."
    )
