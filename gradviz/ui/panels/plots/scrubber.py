"""Chooses the step that every panel shows."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QCheckBox, QSlider, QStyle

from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import label, row

_HANDLE_PIXELS = 14


class _JumpingSlider(QSlider):
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Bring the handle under the pointer, where a stock slider would move by a page."""
        offset, room = round(event.position().x()) - _HANDLE_PIXELS // 2, self.width() - _HANDLE_PIXELS
        self.setValue(QStyle.sliderValueFromPosition(0, self.maximum(), offset, room))
        super().mousePressEvent(event)


class Scrubber(Panel):
    watches = Change.STEP | Change.DATA | Change.STREAM

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.slider, self.step, self.follow = (
            _JumpingSlider(Qt.Orientation.Horizontal),
            label(),
            QCheckBox("Follow"),
        )
        self.slider.setAccessibleName("Current step")
        self.slider.setMinimumHeight(18)
        self.follow.setToolTip("Keep to the newest step")
        self.step.setMinimumWidth(self.fontMetrics().horizontalAdvance("Step 888,888"))
        self.slider.valueChanged.connect(self.workspace.go_to)
        self.follow.clicked.connect(self.workspace.set_follow)
        self.setLayout(row(self.step, self.slider, self.follow, spacing=10, margins=(10, 4, 10, 6)))

    def redraw(self, change: Change) -> None:
        stream = self.workspace.stream
        steps = stream.steps if stream else 0
        self.setEnabled(steps > 0)
        self.step.setText(f"Step {self.workspace.step:,}" if steps else "Step")
        self.follow.setChecked(self.workspace.follow)
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setRange(0, max(0, steps - 1))
                self.slider.setPageStep(max(1, steps // 20))
                self.slider.setValue(self.workspace.step)
