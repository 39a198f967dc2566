"""The wait for a model."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar

from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, column, row

_CENTRE = Qt.AlignmentFlag.AlignCenter


class LoadingPage(Panel):
    watches = Change.RUN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._title, self._progress = ShortLabel("strong", _CENTRE), ShortLabel("muted", _CENTRE)
        bar = QProgressBar(minimum=0, maximum=0)
        bar.setAccessibleName("Loading")
        bar.setFixedWidth(320)
        self.cancel = button("Cancel", self.runner.close)
        middle = self._title, row(None, bar, None), self._progress, row(None, self.cancel, None)
        self.setLayout(column(None, *middle, None, spacing=14))

    def redraw(self, change: Change) -> None:
        self._title.setText(f"Opening {self.runner.title}")
        self._progress.setText(self.runner.progress)
