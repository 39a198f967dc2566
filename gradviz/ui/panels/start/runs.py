"""The list of the user's runs: search, open, rename, delete, and overlay those that are ticked."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QFile, QItemSelectionModel, QModelIndex, Qt, QTimer
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QLineEdit, QSplitter, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names, format_size
from gradviz.history.listing import ListedRun
from gradviz.history.store import rename
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.start import model as columns
from gradviz.ui.panels.start.model import RunsModel
from gradviz.ui.state.run_list import RunList
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, add_keys, button, column, hint, label, row, show_message

if TYPE_CHECKING:
    from gradviz.ui.panels.start.overlay import RunsOverlay

_POLL_MILLISECONDS = 25
_READ_AGAIN_SECONDS = 3  # A run in a terminal shows up by itself.
_LIVE_SECONDS = 10
_DIGITS = {columns.WHEN: 16, columns.STEPS: 8, columns.LOSS: 10, columns.SIZE: 9}
_METRIC_DIGITS = 17
_SHARES = {columns.NAME: 0.28, columns.SOURCE: 0.2, columns.CHANGE: 0.3, columns.VERDICT: 0.22}


class _KeepsTheEnd(QStyledItemDelegate):
    """A name that gradviz gave ends in its time, and a change or a metric in its value."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: columns.Index) -> None:
        super().initStyleOption(option, index)
        option.textElideMode = Qt.TextElideMode.ElideMiddle


class RunsPanel(Panel):
    def __init__(
        self, context: Context, open_path: Callable[[Path], None], compare: Callable[[Path, Path], None]
    ) -> None:
        super().__init__(context)
        self._open_path, self._compare = open_path, compare
        self._list, self._listed = RunList(), list[ListedRun]()
        self._next_reading = 0.0
        self.model = RunsModel(self, self.theme)
        self.overlay: RunsOverlay | None = None  # Its libraries load with the first tick.
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the runs")
        self.search.setMaximumWidth(260)
        self.count, self.hint = ShortLabel(), hint()
        self.open = button("Open", self._open_chosen)
        self.compare = button("Compare", self._compare_ticked)
        self.compare.setToolTip("Tick two runs, to see whether the later one is better")
        self.rename = button("Rename", self._rename_chosen)
        self.delete = button("Delete…", self._ask_to_delete)
        self.table = self._make_table()
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.addWidget(self.table)
        tools = self.search, self.open, self.compare, self.rename, self.delete
        layout = column(
            row(label("Runs", "heading"), self.count, *tools, spacing=8), spacing=10, margins=(16, 16, 16, 12)
        )
        layout.addWidget(self._splitter, 1)
        layout.addWidget(self.hint, 1)
        self.model.modelReset.connect(self._fit_columns)
        self.setLayout(layout)
        self.search.textChanged.connect(self.model.search)
        self.model.modelReset.connect(self._show_state)
        self.model.ticks_changed.connect(lambda _: self._show_ticked())
        self.model.renamed.connect(lambda change: self._keep_name(*change))
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        self._show_state()

    @property
    def is_reading(self) -> bool:
        return self._list.runs is None or self._list.is_reading

    def stop(self) -> None:
        self._timer.stop()
        self._list.stop()

    def redraw(self, change: Change) -> None:
        self.table.viewport().update()

    def showEvent(self, event: QShowEvent) -> None:
        self._next_reading = 0.0
        self._timer.start()  # Its first tick comes after the first paint.
        super().showEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self.stop()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_columns()

    def _fit_columns(self) -> None:
        digit, fixed = self.fontMetrics().horizontalAdvance("0"), dict(_DIGITS)
        if any(run.digest.metric for run in self.model.all_runs):
            fixed[columns.LOSS] += _METRIC_DIGITS
        rest = self.width() - 44 - digit * sum(fixed.values())
        for section, digits in fixed.items():
            self.table.setColumnWidth(section, digit * digits)
        for section, share in _SHARES.items():
            self.table.setColumnWidth(section, max(12 * digit, int(rest * share)))

    def _make_table(self) -> QTableView:
        table = QTableView(showGrid=False, wordWrap=False)
        table.setTabKeyNavigation(False)
        table.setAccessibleName("Runs")
        table.setProperty("role", "list")
        table.setModel(self.model)
        for column_number in (columns.NAME, columns.CHANGE, columns.LOSS):
            table.setItemDelegateForColumn(column_number, _KeepsTheEnd(table))
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 11)
        table.horizontalHeader().setHighlightSections(False)
        table.horizontalHeader().setStretchLastSection(True)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        table.sortByColumn(columns.WHEN, Qt.SortOrder.DescendingOrder)
        table.setSortingEnabled(True)
        table.activated.connect(self._open_row)
        table.selectionModel().selectionChanged.connect(self._show_state)
        add_keys(table, {"F2": self._rename_chosen, "Del": self._ask_to_delete})
        return table

    @property
    def _chosen(self) -> list[ListedRun]:
        rows = sorted({index.row() for index in self.table.selectedIndexes()})
        return [self.model.runs[row] for row in rows]

    def _poll(self) -> None:
        runs, is_editing = self._list.runs, self.table.state() == QTableView.State.EditingState
        if runs is not None and runs is not self._listed and not is_editing:
            self._listed = runs
            if runs != self.model.all_runs:
                self._show_runs(runs)
            self._show_state()
        if self._list.is_reading:
            self._next_reading = self._next_reading and time.monotonic() + _READ_AGAIN_SECONDS
        elif time.monotonic() >= self._next_reading:
            self._next_reading = time.monotonic() + _READ_AGAIN_SECONDS
            self._list.read()

    def _show_runs(self, runs: list[ListedRun]) -> None:
        chosen, scrolled = {run.path for run in self._chosen}, self.table.verticalScrollBar().value()
        self.model.show_runs(runs)
        whole_row = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows
        for place in (place for place, run in enumerate(self.model.runs) if chosen and run.path in chosen):
            self.table.selectionModel().setCurrentIndex(self.model.index(place, 0), whole_row)
        self.table.verticalScrollBar().setValue(scrolled)
        self._show_ticked()

    def _show_state(self) -> None:
        runs, every, chosen = self.model.runs, self.model.all_runs, self._chosen
        found = f"{len(runs):,} of " * (len(runs) < len(every)) + format_count(len(every), "run")
        parts = [found, f"{format_size(sum(run.size for run in runs))} on disk", "tick some to overlay them"]
        self.count.setText(
            "  ·  ".join(parts[: 2 + (len(every) > 1 and not self.model.ticked)]) if every else ""
        )
        self.hint.setText(
            "No run matches."
            if every
            else "Your runs will be listed here, also those from a terminal or a notebook.\n"
            "Open a model or a script, or try an example." * (self._list.runs is not None)
        )
        self.hint.setVisible(not runs)
        self._splitter.setVisible(bool(runs))
        for action in (self.open, self.rename):
            action.setEnabled(len(chosen) == 1)
        self.delete.setEnabled(bool(chosen))
        self.compare.setEnabled(len(self.model.ticked) == 2)

    def _show_ticked(self) -> None:
        ticked = self.model.ticked
        if ticked and self.overlay is None:
            from gradviz.ui.panels.start.overlay import RunsOverlay

            self.overlay = RunsOverlay(self.context, self.model.untick_all)
            self._splitter.addWidget(self.overlay)
            self._splitter.setSizes([10_000, 9_000])
        if self.overlay:
            self.overlay.show_runs(ticked)
            self.overlay.setVisible(bool(ticked))
        self._show_state()

    def _open_row(self, index: QModelIndex) -> None:
        self._open_path(self.model.runs[index.row()].path)

    def _open_chosen(self) -> None:
        self._open_path(self._chosen[0].path)

    def _compare_ticked(self) -> None:
        earlier, later = self.model.ticked
        self._compare(earlier.path, later.path)

    def _rename_chosen(self) -> None:
        if len(chosen := self._chosen) == 1:
            self.table.edit(self.model.index(self.model.runs.index(chosen[0]), columns.NAME))

    def _keep_name(self, run: ListedRun, name: str) -> None:
        try:
            if not run.digest.started:
                raise InputError(run.digest.detail)
            rename(run.digest.started, run.path, name)
        except InputError as error:
            show_message(self.window(), str(error))
        self._next_reading = 0.0

    def _ask_to_delete(self) -> None:
        if not (runs := self._chosen):
            return
        is_live = (not run.digest.complete and run.modified > time.time() - _LIVE_SECONDS for run in runs)
        if any(is_live):
            show_message(
                self.window(), "A run that is still being recorded cannot be deleted. Stop it first."
            )
            return
        size = format_size(sum(run.size for run in runs))
        question = f"Move {format_names([run.name for run in runs])} to the trash? That is {size}."
        show_message(self.window(), question, {"Move to Trash": lambda: self._delete(runs)}, "Delete Runs")

    def _delete(self, runs: list[ListedRun]) -> None:
        for run in runs:
            file = QFile(str(run.path))
            if not file.moveToTrash():
                why = file.errorString().rstrip(".")
                show_message(
                    self.window(), f"{run.path} stays, since it cannot be moved to the trash: {why}."
                )
                break
        self._next_reading = 0.0
