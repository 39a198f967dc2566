"""The run's controls and figures above the panels, and the line of status below."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolBar, QToolButton

from gradviz.core.formatting import format_count, format_number
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import LOSS, LOSS_STATUS, WALL_TIME
from gradviz.recording.lineage import parent_of
from gradviz.ui.commands import Commands
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.quantity_switch import QuantitySwitch
from gradviz.ui.state.runner import Phase
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, label, row, set_role, tooltip

_RATE_STEPS = 64
_ANNOUNCE_MILLISECONDS = 10_000


class RunBar(QToolBar):
    def __init__(self, context: Context, commands: Commands) -> None:
        super().__init__("Run")
        self.setObjectName("run")
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)
        self.setIconSize(QSize(16, 16))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.figures, self.quantity = Figures(context), QuantitySwitch(context)
        self.addActions([commands.start, commands.pause, commands.step, commands.stop])
        self._after_controls = self.addSeparator()
        self.addWidget(self.figures)
        self.addSeparator()
        self.addWidget(self.quantity)
        self.addSeparator()
        self.addActions([commands.open, commands.export])
        self.widgetForAction(commands.start).setProperty("role", "primary")
        for tool in self.findChildren(QToolButton):
            tool.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def show_action(self, action: QAction) -> None:
        """Beside the run's controls."""
        if action not in self.actions():
            self.insertAction(self._after_controls, action)


class Figures(Panel):
    watches = Change.RUN | Change.DATA | Change.STREAM | Change.DEBUG

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.setProperty("role", "")
        self.state, self.numbers = label(role="strong"), ShortLabel()
        self.synthetic, self.device = label("Synthetic data", "caution"), label(role="chip")
        self.synthetic.setToolTip(
            tooltip(
                "The inputs and targets are made up to fit the model. Which gradients exist is real; "
                "their sizes may differ on your data."
            )
        )
        self.broke = label("Breakpoint", "caution")
        self.cancel_trials = button("Cancel Trials", self.runner.trying.cancel, "link")
        self.cancel_trials.hide()
        figures = self.state, self.broke, self.numbers, self.cancel_trials, self.synthetic, self.device
        self.setLayout(row(*figures, spacing=8))

    def redraw(self, change: Change) -> None:
        runner, device = self.runner, self.workspace.device
        self.state.setText(
            runner.outcome if runner.phase is Phase.IDLE and runner.outcome else runner.phase.value
        )
        self.numbers.setText(runner.progress if runner.phase is Phase.STARTING else self._numbers())
        pause = runner.debugger.pause if runner.phase is Phase.PAUSED else None
        reason = str(pause) if pause and pause.reason else ""
        if reason:
            self.numbers.setText(reason)
        if runner.trying.progress:
            self.numbers.setText(runner.trying.progress)
        self.cancel_trials.setVisible(bool(runner.trying.progress))
        self.numbers.setToolTip(tooltip(reason))
        self.state.setVisible(not reason)
        self.broke.setVisible(bool(reason))
        set_role(self.numbers, "" if reason else "muted")
        self.synthetic.setVisible(self.workspace.is_synthetic)
        self.device.setVisible(device is not None)
        if device:
            self.device.setText(device.name)
            self.device.setToolTip(tooltip(device.detail))

    def _numbers(self) -> str:
        recording, stream, options = self.workspace.recording, self.workspace.stream, self.runner.options
        if not recording or not stream or not stream.steps:
            return self.runner.progress if self.runner.busy else ""
        is_training = isinstance(options, TrainOptions) and self.runner.busy
        planned = is_training and recording.meta.get("options", {}).get("steps")
        planned = planned and planned + self.workspace.first_step  # A branch has the rest.
        parts = [f"{stream.steps:,} of {planned:,} steps" if planned else format_count(stream.steps, "step")]
        times = recording.values(stream, WALL_TIME, stream.steps - _RATE_STEPS)[:, 0]
        timed = np.flatnonzero(np.isfinite(times))
        if self.runner.phase is Phase.RUNNING and len(timed) and (seconds := np.ptp(times[timed])) > 0:
            rate = np.ptp(timed) / seconds
            parts.append(f"{rate:,.0f} steps/s" if rate >= 10 else f"{rate:.2g} steps/s")
        if recording.values(stream, LOSS_STATUS, stream.steps - 1)[0, 0]:
            parts.append(f"loss {format_number(recording.values(stream, LOSS, stream.steps - 1)[0, 0])}")
        if self.runner.is_unsaved and self.runner.phase is Phase.IDLE:
            parts.append("model not saved")
        if parent := parent_of(recording):
            parts.append(f"branched at step {self.workspace.first_step:,} of {parent.name}")
        if recording.dropped_steps:
            parts.append(f"{format_count(recording.dropped_steps, 'step')} not recorded")
        return "  ·  ".join(parts)


class StatusLine(Panel):
    watches = Change.RUN | Change.DATA

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.setProperty("role", "")
        self.file = ShortLabel()
        self.setLayout(row(self.file, margins=(4, 0, 4, 0)))
        self._recording = self.workspace.recording
        self._announcing = QTimer(self, singleShot=True, interval=_ANNOUNCE_MILLISECONDS)
        self._announcing.timeout.connect(lambda: self.invalidate(Change.RUN))

    def announce(self, text: str) -> None:
        self.file.setText(text)
        self._announcing.start()

    def redraw(self, change: Change) -> None:
        recording = self.workspace.recording
        if recording is not self._recording:
            self._recording = recording
            self._announcing.stop()
        if not self._announcing.isActive():
            self.file.setText(f"Recording: {recording.path.name}" if recording else "")
            self.file.setToolTip(tooltip(str(recording.path)) if recording else "")
