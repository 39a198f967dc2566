"""Shows how the data is read: which columns or arrays feed which inputs and targets, and the first rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTreeWidget, QTreeWidgetItem, QWidget

from gradviz.core.data_preview import Connection, DataPreview
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names, format_shape
from gradviz.core.options import TrainOptions
from gradviz.messages.replies import (
    Failed,
    Previewed,
    Reply,
)
from gradviz.messages.requests import (
    PreviewData,
)
from gradviz.ui.consent import ask_consent
from gradviz.ui.panel import Context
from gradviz.ui.panels.training.fields import Choice, Text
from gradviz.ui.widgets import button, column, flat_table, hint, label, row, set_role

_WIDEST_COLUMN = 260


class DataPreviewDialog(QDialog):
    def __init__(
        self, parent: QWidget, context: Context, options: Callable[[], TrainOptions], target: Text
    ) -> None:
        """`target` is the form's field for the label column, which is kept up with the choice here."""
        super().__init__(parent)
        self.setWindowTitle("Data")
        self._context, self._options, self._form_target = context, options, target
        self.facts, self.notes, self.hint = label("", "strong", True), label("", "muted", True), hint()
        self.connections = _table("What feeds the model")
        self.rows = _table("The first rows")
        self.target = Choice("target", "Label column", "The column that holds the labels.", {}, True)
        self.target.box.activated.connect(self._take_target)
        self.target.box.setMinimumWidth(180)
        self._target_row, self._content = QWidget(), QWidget()
        self._target_row.setLayout(row(label("Label column", "muted"), self.target.box))
        self._content.setLayout(column(self.facts, self.connections, self.rows, self.notes, spacing=10))
        close = button("Close", self.accept)
        close.setAutoDefault(False)
        parts = self._content, self.hint, row(self._target_row, None, close)
        self.setLayout(column(*parts, spacing=10, margins=(12, 12, 12, 12)))
        self.resize(860, 560)
        context.runner.opened.connect(lambda _: self.close())

    def read_data(self) -> None:
        self._target_row.hide()
        self._say("Reading the data…")
        self.show()
        try:
            options = replace(self._options(), save=None)
        except InputError as error:
            self._say(str(error), "error")
            return
        self._context.side.ask(self._hear, PreviewData(options))

    def _hear(self, reply: Reply) -> None:
        match reply:
            case Previewed(None):
                self._say(self._describe_synthetic())
            case Previewed(DataPreview() as preview):
                self._show(preview)
            case Failed(text, code, hazards):
                self._say(text, "error")
                self._target_row.setVisible(self.target.box.count() > 0)
                if code == "needs_trust":
                    ask_consent(self, self._context.runner.title, hazards, self._trust)

    def _trust(self) -> None:
        self._context.trust_model()
        self.read_data()

    def _take_target(self) -> None:
        self._form_target.show(self.target.read())
        self.read_data()

    def _say(self, text: str, role: str = "muted") -> None:
        self.hint.setText(text)
        set_role(self.hint, role)
        self.hint.show()
        self._content.hide()

    def _describe_synthetic(self) -> str:
        summary = self._context.workspace.summary
        ports = summary.placeholders if summary else ()
        wanted = [f"{one.name}: {format_shape(one.shape)}, {one.dtype}" for one in ports]
        return "\n".join(("No data is chosen, so it is made up. The model takes:", "", *wanted))

    def _show(self, preview: DataPreview) -> None:
        size = "streamed" if preview.examples is None else format_count(preview.examples, "example")
        details = (f"{name.lower()}: {value}" for name, value in preview.details.items())
        self.facts.setText("  ·  ".join((f"{preview.kind[:1].upper()}{preview.kind[1:]}", size, *details)))
        titles = ("From the data", "Feeds", "Shape of one", "Type", "Classes, from 0")
        _fill(self.connections, titles, [_describe(one) for one in preview.connections])
        lines = min(len(preview.connections), 6) * self.connections.sizeHintForRow(0)
        self.connections.setFixedHeight(self.connections.header().sizeHint().height() + lines + 14)
        uses = {name: f"{one.role} {one.port}" for one in preview.connections for name in one.sources}
        unused = "not used" if uses.keys() & set(preview.titles) else ""
        _fill(self.rows, [f"{one}\n{uses.get(one, unused)}".strip() for one in preview.titles], preview.rows)
        self.notes.setText("\n".join(preview.notes))
        self.notes.setVisible(bool(preview.notes))
        is_table = preview.kind == "table"
        self.target.offer({None: "the last"} | {one: one for one in preview.titles} if is_table else {})
        if is_table:
            self.target.show(self._form_target.read())
        self._target_row.setVisible(is_table)
        self.hint.hide()
        self._content.show()


def _describe(connection: Connection) -> tuple[str, ...]:
    return (
        format_names(connection.sources, 4),
        f"{connection.role} {connection.port}",
        format_shape(connection.shape),
        connection.dtype,
        format_names(connection.classes, 12),
    )


def _table(name: str) -> QTreeWidget:
    table = flat_table(name)
    table.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
    table.header().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    return table


def _fill(table: QTreeWidget, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table.clear()
    table.setColumnCount(len(titles))
    table.setHeaderLabels(list(titles))
    table.addTopLevelItems([QTreeWidgetItem(list(cells)) for cells in rows])
    for place in range(len(titles)):
        table.resizeColumnToContents(place)
        table.setColumnWidth(place, min(table.columnWidth(place) + 14, _WIDEST_COLUMN))
