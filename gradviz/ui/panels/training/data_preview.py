"""Shows how the data is read: which columns or arrays feed which inputs and targets, and the first rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QSizePolicy, QTreeWidget, QTreeWidgetItem, QWidget

from gradviz.core.data_preview import IMAGE_KINDS, PREVIEW_COLUMNS, Connection, DataPreview
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names, format_shape
from gradviz.core.options import TrainOptions
from gradviz.messages.replies import (
    Failed,
    Previewed,
    Reply,
    TableOpened,
)
from gradviz.messages.requests import (
    PreviewData,
)
from gradviz.ui.consent import ask_consent
from gradviz.ui.panel import Context
from gradviz.ui.panels.training.fields import Choice, Field
from gradviz.ui.panels.training.forms import ModelForm
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.widgets import button, column, flat_table, hint, label, row, set_role

_WIDEST_COLUMN = 260


class DataPreviewDialog(QDialog):
    def __init__(
        self, parent: QWidget, context: Context, options: Callable[[], TrainOptions], form: ModelForm
    ) -> None:
        """It shows the form's fields for reading data, and keeps its label column up with the one here."""
        super().__init__(parent)
        self.setWindowTitle("Data")
        self._context, self._options, self._form_target = context, options, form.target
        self._data: str | None = ""
        self.reading = reading = form.reading
        self.facts, self.notes, self.hint = label("", "strong", True), label("", "muted", True), hint()
        self.connections = _table("What feeds the model")
        self.rows = _table("The first rows")
        self.target = Choice(
            "target", "Label column", "The column that holds the labels.", {None: "the last"}, True
        )
        self.target.box.activated.connect(self._take_target)
        self.target.box.setMinimumWidth(180)
        self._table_options = _labelled(self.target, reading.header, reading.encoding, reading.sheet)
        self._pixel_options, self._content = _labelled(reading.pixels), QWidget()
        reading.header.box.setMinimumWidth(100)
        reading.pixels.box.setMinimumWidth(180)
        reading.columns.tree.setFixedWidth(190)
        for chosen in (
            reading.header.box.activated,
            reading.pixels.box.activated,
            reading.skip_missing.box.clicked,
        ):
            chosen.connect(self.read_data)
        for edit in (reading.encoding.edit, reading.sheet.edit):
            edit.editingFinished.connect(partial(self._take_text, edit))
        for changed in (reading.columns.changed, reading.pixels.typed):
            changed.connect(lambda _: self.read_data())
        self._content.setLayout(column(self.facts, self.connections, self.rows, self.notes, spacing=10))
        close = button("Close", self.accept)
        close.setAutoDefault(False)
        parts = (
            row(reading.columns.tree, self._content, self.hint, spacing=12),
            self._table_options,
            row(reading.skip_missing.box, self._pixel_options, None, close),
        )
        self.setLayout(column(*parts, spacing=10, margins=(12, 12, 12, 12)))
        self.hint.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.resize(1000, 600)
        context.runner.opened.connect(lambda _: self.close())

    def read_data(self) -> None:
        self._say("Reading the data…")
        self.show()
        try:
            options = replace(self._options(), save=None)
        except InputError as error:
            self._say(str(error), "error")
            return
        for widget in (self._table_options, self.reading.skip_missing.box, self.reading.columns.tree):
            widget.setVisible(options.has_table)
        if options.data != self._data:  # What the last data showed does not hold for this.
            self._data = options.data
            self.reading.columns.show(options.drop)
            self._pixel_options.setVisible(options.pixel_range is not None)
        self.target.show(options.target)
        self._context.side.ask(self._hear, PreviewData(options))

    def _hear(self, reply: Reply) -> None:
        match reply:
            case TableOpened(table):  # Before it is matched, so that a table that does not fit can be mended.
                self.reading.columns.offer(table)
                titles = [column.name or str(column.number) for column in table.columns[:PREVIEW_COLUMNS]]
                self.target.offer({None: "the last"} | {title: title for title in titles})
                self.target.show(self._form_target.read())
            case Previewed(None):
                self._say(self._describe_synthetic())
            case Previewed(DataPreview() as preview):
                self._show(preview)
            case Failed(text, code, hazards):
                self._say(text, "error")
                if code == "needs_trust":
                    ask_consent(self, self._context.runner.title, hazards, self._trust)

    def _trust(self) -> None:
        self._context.trust_model()
        self.read_data()

    def _take_target(self) -> None:
        self._form_target.show(self.target.read())
        self.read_data()

    def _take_text(self, edit: QLineEdit) -> None:
        if edit.isModified() and self.isVisible():  # Closing the dialog also ends the editing.
            edit.setModified(False)
            self.read_data()

    def _say(self, text: str, role: str = "muted") -> None:
        self.hint.setText(in_window_words(text))
        set_role(self.hint, role)
        self.hint.show()
        self._content.hide()

    def _describe_synthetic(self) -> str:
        summary = self._context.workspace.summary
        ports = summary.placeholders if summary else ()
        wanted = [f"{port.name}: {format_shape(port.shape)}, {port.dtype}" for port in ports]
        return "\n".join(("No data is chosen, so it is made up. The model takes:", "", *wanted))

    def _show(self, preview: DataPreview) -> None:
        size = "streamed" if preview.examples is None else format_count(preview.examples, "example")
        details = (f"{name.lower()}: {value}" for name, value in preview.details.items())
        self.facts.setText("  ·  ".join((f"{preview.kind[:1].upper()}{preview.kind[1:]}", size, *details)))
        titles = ("From the data", "Feeds", "Shape of one", "Type", "Classes, from 0")
        _fill(self.connections, titles, [_describe(connection) for connection in preview.connections])
        lines = min(len(preview.connections), 6) * self.connections.sizeHintForRow(0)
        self.connections.setFixedHeight(self.connections.header().sizeHint().height() + lines + 14)
        uses = {
            name: f"{connection.role} {connection.port}"
            for connection in preview.connections
            for name in connection.sources
        }
        unused = "not used" if uses.keys() & set(preview.titles) else ""
        _fill(
            self.rows,
            [f"{title}\n{uses.get(title, unused)}".strip() for title in preview.titles],
            preview.rows,
        )
        self.notes.setText(in_window_words("\n".join(preview.notes)))
        self.notes.setVisible(bool(preview.notes))
        if preview.kind in IMAGE_KINDS:
            self._pixel_options.show()
        self.hint.hide()
        self._content.show()


def _labelled(*fields: Field) -> QWidget:
    widget = QWidget()
    widget.setLayout(row(*(part for field in fields for part in (label(field.title, "muted"), field.widget))))
    return widget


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
