"""What shows before the panels: the start page, and the wait for a model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QGridLayout, QProgressBar, QPushButton, QScrollArea, QWidget

from gradviz.core.examples import EXAMPLES, Example
from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.subjects import Subject, from_example
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, clear, column, label, row, tooltip

_CENTRE = Qt.AlignmentFlag.AlignCenter


class StartPage(Panel):
    watches = Change.RUN

    def __init__(
        self,
        context: Context,
        choose_file: Callable[[], None],
        open_path: Callable[[Path], None],
        open_subject: Callable[[Subject, bool], None],
    ) -> None:
        super().__init__(context)
        self._open_path = open_path
        logo = label()
        logo.setPixmap(self.theme.icon("gradviz").pixmap(56))
        tagline = label("See every gradient on every step, and find out why one went wrong.", "muted")
        heading = row(logo, column(None, label("gradviz", "title"), tagline, None), None, spacing=14)

        drop = QFrame()
        drop.setProperty("role", "drop")
        what = label("or drop a model, a training script\nor a recording here", "muted")
        what.setAlignment(_CENTRE)
        opener = row(None, button("Open a File…", choose_file, "primary"), None)
        drop.setLayout(column(opener, what, spacing=10, margins=(16, 28, 16, 28)))
        drop.setFixedWidth(300)
        self._recent = column(spacing=3)
        files = column(label("Your own", "strong"), drop, self._recent, None, spacing=10)

        cards = QGridLayout()
        cards.setSpacing(8)
        self.examples = {
            one.name: _card(one, partial(open_subject, from_example(one), True)) for one in EXAMPLES
        }
        for place, card in enumerate(self.examples.values()):
            cards.addWidget(card, *divmod(place, 2))
        examples = column(label("Examples", "strong"), cards, None, spacing=10)

        page = QWidget()
        content = column(heading, row(files, examples, spacing=32), spacing=28, margins=(16, 16, 16, 32))
        page.setLayout(column(None, row(None, content, None), None))
        scroller = QScrollArea(widgetResizable=True)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroller.setWidget(page)
        self.setLayout(column(scroller))

    def redraw(self, change: Change) -> None:
        clear(self._recent)
        paths = self.context.settings.recent_files
        if paths:
            title = label("Recent", "strong")
            title.setContentsMargins(0, 10, 0, 4)
            self._recent.addWidget(title)
        for path in paths:
            name = self.fontMetrics().elidedText(path.name, Qt.TextElideMode.ElideMiddle, 190)
            link, folder = button(name, partial(self._open_path, path), "link"), ShortLabel()
            folder.setText(path.parent.name)
            entry = QWidget()
            entry.setToolTip(tooltip(str(path)))
            entry.setLayout(row(link, folder))
            entry.setMaximumWidth(300)
            self._recent.addWidget(entry)


def _card(example: Example, chosen: Callable[[], None]) -> QPushButton:
    card = button("", chosen, "card")
    card.setAccessibleName(example.title)
    card.setAccessibleDescription(example.description)
    card.setCursor(Qt.CursorShape.PointingHandCursor)
    texts = label(example.title, "strong"), label(example.description, "muted", wrap=True)
    card.setLayout(column(*texts, None, spacing=3, margins=(12, 10, 10, 4)))
    line = card.fontMetrics().lineSpacing()
    card.setFixedSize(21 * line, 3 * line + 28)
    return card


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
