"""A form of fields, whose rarer ones fold away under headings."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QToolButton, QWidget

from gradviz.core.errors import InputError
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.ui.panels.training.fields import Feeds, Field, Switch
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import label

AnyOptions = TypeVar("AnyOptions", TrainOptions, ScriptOptions)


def form_layout(owner: QWidget) -> QFormLayout:
    layout = QFormLayout(owner)
    layout.setContentsMargins(10, 8, 8, 10)
    layout.setVerticalSpacing(5)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


class Form(QWidget):
    def __init__(self, *entries: Field | str | QWidget) -> None:
        """A text begins a fold. A widget belongs to the field before it."""
        super().__init__()
        self.fields = {entry.option: entry for entry in entries if isinstance(entry, Field)}
        self.folds: dict[str, QToolButton] = {}
        self.rows = form_layout(self)
        self._places: list[tuple[QWidget, str, str]] = []  # Each row's widget, option and fold.
        self._left_out: Collection[str] = ()
        self._theme: Theme | None = None
        fold = option = ""
        for entry in entries:
            if isinstance(entry, str):
                self._add_fold(fold := entry)
                continue
            widget, option = (entry.widget, entry.option) if isinstance(entry, Field) else (entry, option)
            self._places.append((widget, option, fold))
            if isinstance(entry, Switch | Feeds):
                self.rows.addRow(widget)
            else:
                self.rows.addRow(label(entry.title if isinstance(entry, Field) else "", "muted"), widget)
        self._show_rows()

    def show_options(self, options: TrainOptions | ScriptOptions) -> None:
        """A fold is open if something in it is set, so that nothing takes effect out of sight."""
        defaults = type(options)()
        for name, field in self.fields.items():
            field.show(getattr(options, name))
        is_set = {name for name in self.fields if getattr(options, name) != getattr(defaults, name)}
        for title, heading in self.folds.items():
            heading.setChecked(any(option in is_set for _, option, fold in self._places if fold == title))

    def leave_out(self, options: Collection[str]) -> None:
        """Hide the fields that do not apply to what is open."""
        self._left_out = options
        self._show_rows()

    def unfold(self, option: str) -> None:
        for fold in (fold for _, own, fold in self._places if own == option and fold):
            self.folds[fold].setChecked(True)

    def read(self, options: AnyOptions) -> AnyOptions:
        """Return the options as edited. Raises InputError, with the focus on the field at fault."""
        values = {}
        for name, field in self.fields.items():
            try:
                values[name] = field.read()
            except InputError:
                self.unfold(name)
                field.widget.setFocus()
                raise
        return replace(options, **values)

    def restyle(self, theme: Theme) -> None:
        self._theme = theme
        for field in self.fields.values():
            field.restyle(theme)
        self._show_rows()

    def _add_fold(self, title: str) -> None:
        heading = self.folds[title] = QToolButton()
        heading.setText(title)
        heading.setCheckable(True)
        heading.setProperty("role", "fold")
        heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        heading.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        heading.toggled.connect(self._show_rows)
        self.rows.addRow(heading)

    def _show_rows(self) -> None:
        for widget, option, fold in self._places:
            is_open = not fold or self.folds[fold].isChecked()
            self.rows.setRowVisible(widget, is_open and option not in self._left_out)
        for title, heading in self.folds.items():
            applying = (option not in self._left_out for _, option, fold in self._places if fold == title)
            self.rows.setRowVisible(heading, any(applying))
            if self._theme:
                heading.setIcon(self._theme.icon("down" if heading.isChecked() else "right", "muted"))
