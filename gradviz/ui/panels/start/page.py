"""The start page: ways to open something on the left, and the user's runs beside them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from gradviz.core.examples import EXAMPLES
from gradviz.recording.schema import SUFFIX
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.start.runs import RunsPanel
from gradviz.ui.state.subjects import Subject, from_example
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, clear, column, label, row, tooltip

_SIDE_LINES = 18  # The left side's width, in lines of text.


class StartPage(Panel):
    watches = Change.RUN

    def __init__(
        self,
        context: Context,
        choose_file: Callable[[], None],
        open_path: Callable[[Path], None],
        open_subject: Callable[[Subject, bool], None],
        compare: Callable[[Path, Path], None],
    ) -> None:
        super().__init__(context)
        self._open_path = open_path
        self.runs = RunsPanel(context, open_path, compare)
        logo = label()
        logo.setPixmap(self.theme.icon("gradviz").pixmap(36))

        drop = QFrame()
        drop.setProperty("role", "drop")
        what = label("or drop a model, a training script\nor a recording here", "muted")
        what.setAlignment(Qt.AlignmentFlag.AlignCenter)
        opener = row(None, button("Open a File…", choose_file, "primary"), None)
        drop.setLayout(column(opener, what, spacing=8, margins=(8, 16, 8, 16)))
        self._recent = column(spacing=1)

        self.examples = {
            example.name: button(example.title, partial(open_subject, from_example(example), True), "link")
            for example in EXAMPLES
        }
        for example in EXAMPLES:
            self.examples[example.name].setToolTip(tooltip(example.description))
            self.examples[example.name].setAccessibleDescription(example.description)
        examples = column(_heading("Examples"), *self.examples.values(), spacing=1)

        side = QWidget()
        title = row(logo, label("gradviz", "title"), None, spacing=10)
        side.setLayout(
            column(title, drop, self._recent, examples, None, spacing=12, margins=(18, 14, 18, 14))
        )
        scroller = QScrollArea(widgetResizable=True)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(side)
        scroller.setFixedWidth(_SIDE_LINES * self.fontMetrics().lineSpacing())
        self.setLayout(row(scroller, self.runs, spacing=0))

    def redraw(self, change: Change) -> None:
        clear(self._recent)
        # Recordings are among the runs.
        paths = [path for path in self.context.settings.recent_files if path.suffix != SUFFIX]
        if paths:
            self._recent.addWidget(_heading("Recent models and scripts"))
        for path in paths:
            name = self.fontMetrics().elidedText(path.name, Qt.TextElideMode.ElideMiddle, 170)
            link, folder = button(name, partial(self._open_path, path), "link"), ShortLabel()
            folder.setText(path.parent.name)
            entry = QWidget()
            entry.setToolTip(tooltip(str(path)))
            entry.setLayout(row(link, folder))
            self._recent.addWidget(entry)


def _heading(text: str) -> QWidget:
    heading = label(text, "strong")
    heading.setContentsMargins(0, 4, 0, 4)
    return heading
