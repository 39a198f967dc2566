"""The filter, and the tree under it."""

from __future__ import annotations

from collections import deque
from functools import partial

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QRect, QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QIcon, QResizeEvent
from PySide6.QtWidgets import QCheckBox, QHeaderView, QLineEdit, QTreeView

from gradviz.core.formatting import format_count
from gradviz.core.selection import MODES, NoMatch
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.variables.model import NAME, NORM, SHAPE, TREND, VariableModel
from gradviz.ui.panels.variables.rows import RowPainter
from gradviz.ui.state.filtering import why_no_match
from gradviz.ui.state.tree import Branch
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, clear, column, combo, hint, label, row, set_role, tooltip

# Scopes open by themselves while the tree stays this short: every open row costs the view time.
_MOST_OPEN_ROWS = 200
_MOST_REVEALED = 30
_DIGITS = {SHAPE: 11, TREND: 7, NORM: 10}
_LEAST_SHAPE_DIGITS = 7
_MEASURED_ROWS = 60
_SORT_MILLISECONDS = 600
_EXPLAIN_MILLISECONDS = 350
_MOST_EXPLAINED_AT_ONCE = 1000
_MODES_TIP = (
    "text: anywhere in the name, in any case\n"
    "regex: re.search\n"
    "scope: re.match, from the start of the name, as tf.get_collection does\n"
    "A name may start with its model's: generator/dense"
)


class VariablesPanel(Panel):
    watches = (
        Change.ROWS
        | Change.INSIDES
        | Change.STEP
        | Change.SELECTION
        | Change.CHECKS
        | Change.FINDINGS
        | Change.RUN
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.pattern = QLineEdit(placeholderText="Filter", clearButtonEnabled=True)
        self.pattern.setAccessibleName("Filter variables")
        self._lens = self.pattern.addAction(QIcon(), QLineEdit.ActionPosition.LeadingPosition)
        self.mode = combo("How the filter is matched", {mode: mode for mode in MODES})
        self.mode.setToolTip(tooltip(_MODES_TIP))
        self.mode.setCurrentText(self.workspace.filter.mode)
        self.count, self.problem, self._hint = ShortLabel(), label(wrap=True), hint()
        self.problem.setMinimumWidth(100)
        self.only_these = button("Train only these", self.workspace.check_only_matching, "link")
        self.flat = QCheckBox("Flat")
        self.flat.setToolTip("One list in place of the scopes, so that a column sorts all variables")
        self.suggestions = column(spacing=2)
        self.model = VariableModel(self.workspace, self)
        self.tree = self._make_tree()
        self._chosen_open: dict[tuple[str, ...], bool] = {}
        self._syncing = False
        self._names_width = self._longest_name = 0
        self.count.setFixedHeight(self.fontMetrics().height() + 5)
        top = (
            row(self.pattern, self.mode),
            row(self.count, self.only_these, self.flat),
            self.problem,
            self.suggestions,
        )
        self.setLayout(column(column(*top, spacing=4, margins=(8, 8, 8, 2)), self.tree, self._hint))
        self.setMinimumWidth(280)
        self.pattern.textChanged.connect(self._filter)
        self.pattern.returnPressed.connect(self.tree.setFocus)
        self.mode.currentIndexChanged.connect(self._filter)
        self.flat.toggled.connect(self._arrange)
        self.tree.header().sectionClicked.connect(self._sort_by)
        self.runner.opened.connect(lambda _: self._start_over())
        # Rows hold still while steps come, and a filter is explained once the typing pauses.
        self._sorting_soon = QTimer(self, singleShot=True, interval=_SORT_MILLISECONDS)
        self._sorting_soon.timeout.connect(self._sort_again)
        self._explaining_soon = QTimer(self, singleShot=True, interval=_EXPLAIN_MILLISECONDS)
        self._explaining_soon.timeout.connect(self._explain_no_match)

    def redraw(self, change: Change) -> None:
        if Change.THEME in change:
            self._lens.setIcon(self.theme.icon("search", "muted"))
        self._syncing = True
        try:
            if Change.ROWS in change:
                self.model.rebuild()
                self._open_scopes()
                self._show_filter()
            if change & (Change.CHECKS | Change.FINDINGS):
                self.model.read_marks()
            # The columns hold still while a filter is typed.
            if change & (Change.ROWS | Change.FINDINGS) and self.workspace.filter.spans is None:
                self._names_width, self._longest_name = self._measure_names()
                self._fit_columns()
            if change & (Change.ROWS | Change.SELECTION):
                self._show_selection()
        finally:
            self._syncing = False
        if Change.STEP in change and self.model.sorted_by and self.model.sorted_by[0] in (TREND, NORM):
            self._sorting_soon.start()
        if Change.INSIDES in change:
            self.model.headerDataChanged.emit(Qt.Orientation.Horizontal, NORM, NORM)
        if change & ~Change.STEP:
            self._show_count()
            self.tree.viewport().update()
        else:  # Only the numbers changed.
            left, viewport = self.tree.columnWidth(NAME) + self.tree.columnWidth(SHAPE), self.tree.viewport()
            viewport.update(QRect(left, 0, viewport.width() - left, viewport.height()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_columns()

    def _start_over(self) -> None:
        self._chosen_open.clear()
        self.tree.scrollToTop()

    def _sort_by(self, section: int) -> None:
        """Names ascend first, and numbers descend."""
        first = section, section != NAME
        second = section, section == NAME
        self.model.sorted_by = (
            second if self.model.sorted_by == first else None if self.model.sorted_by == second else first
        )
        self._arrange()

    def _arrange(self) -> None:
        self.model.is_flat = self.flat.isChecked()
        self.redraw(Change.ROWS)
        self.tree.scrollToTop()

    def _sort_again(self) -> None:
        scrolled = self.tree.verticalScrollBar().value()
        self.redraw(Change.ROWS)
        self.tree.doItemsLayout()
        self.tree.verticalScrollBar().setValue(scrolled)

    def _fit_columns(self) -> None:
        """Names come first: the shapes, which the tooltip also gives, and then the trends make room."""
        digit = self.fontMetrics().horizontalAdvance("0")
        room = self.width() - (_DIGITS[TREND] + _DIGITS[NORM] + 1) * digit - self._names_width
        self.tree.setColumnHidden(SHAPE, room < _LEAST_SHAPE_DIGITS * digit)
        spare = room + self._names_width - self._longest_name
        self.tree.setColumnWidth(SHAPE, max(min(spare, _DIGITS[SHAPE] * digit), _LEAST_SHAPE_DIGITS * digit))
        self.tree.setColumnHidden(TREND, room < -digit)

    def _measure_names(self) -> tuple[int, int]:
        """The width that most of the first rows need, and that all of them do."""
        advance = self.fontMetrics().horizontalAdvance
        widths: list[int] = []
        waiting = deque(self.model.root.children[:_MEASURED_ROWS])
        while waiting and len(widths) < _MEASURED_ROWS:
            branch = waiting.popleft()
            marks = 32 + 17 * bool(self.model.badge(branch))
            widths.append(len(branch.path) * self.tree.indentation() + advance(branch.label) + marks)
            if self.tree.isExpanded(self.model.index_of(branch)):
                waiting.extendleft(reversed(branch.children[:_MEASURED_ROWS]))
        return (sorted(widths)[len(widths) * 9 // 10], max(widths)) if widths else (0, 0)

    def _make_tree(self) -> QTreeView:
        tree = QTreeView(uniformRowHeights=True, indentation=14, allColumnsShowFocus=True)
        tree.setAccessibleName("Variables")
        tree.setModel(self.model)
        tree.setItemDelegate(RowPainter(tree, self.model, self.theme))
        tree.setSelectionMode(QTreeView.SelectionMode.ExtendedSelection)
        tree.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        header, digit = tree.header(), self.fontMetrics().horizontalAdvance("0")
        header.setStretchLastSection(False)
        header.setSectionsClickable(True)
        header.setSectionsMovable(False)
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for section, digits in _DIGITS.items():
            header.resizeSection(section, digits * digit)
        tree.selectionModel().selectionChanged.connect(self._select)
        tree.expanded.connect(partial(self._remember_open, True))
        tree.collapsed.connect(partial(self._remember_open, False))
        return tree

    def _filter(self) -> None:
        self.workspace.set_filter(self.pattern.text(), self.mode.currentData())

    def _select(self) -> None:
        if not self._syncing and self.model.is_current:
            self.workspace.select_rows(self._rows_selected_here())

    def _rows_selected_here(self) -> set[int]:
        rows: set[int] = set()
        for span in self.tree.selectionModel().selection().toList():
            for branch in self.model.branch(span.parent()).children[span.top() : span.bottom() + 1]:
                rows.update(branch.members)
        return rows

    def _remember_open(self, is_open: bool, index: QModelIndex) -> None:
        if not self._syncing:
            self._chosen_open[self.model.branch(index).path] = is_open

    def _open_scopes(self) -> None:
        queue = deque(self.model.root.children)
        shown = len(queue)
        chosen = {} if self.workspace.filter.has_matches else self._chosen_open
        while queue:
            branch = queue.popleft()
            if branch.is_variable:
                continue
            fits = shown < _MOST_OPEN_ROWS and shown + len(branch.children) <= _MOST_OPEN_ROWS
            if not fits:
                shown = _MOST_OPEN_ROWS  # Trying every later scope for size would visit all names.
            if chosen.get(branch.path, fits):
                self.tree.expand(self.model.index_of(branch))
                shown += len(branch.children)
                queue.extend(branch.children)

    def _show_selection(self) -> None:
        rows = set(self.workspace.selected_rows.tolist())
        if rows == self._rows_selected_here():
            return
        branches, selection = self.model.root.cover(rows), QItemSelection()
        for branch in branches:
            selection.select(self.model.index_of(branch), self.model.index_of(branch, NORM))
        for branch in branches[:_MOST_REVEALED]:
            self._reveal(branch.parent)
        self.tree.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        if branches:
            first = self.model.index_of(branches[0])
            self.tree.selectionModel().setCurrentIndex(first, QItemSelectionModel.SelectionFlag.NoUpdate)
            self.tree.scrollTo(first)

    def _reveal(self, scope: Branch | None) -> None:
        while scope and scope.parent:
            self.tree.expand(self.model.index_of(scope))
            scope = scope.parent

    def _show_filter(self) -> None:
        found = self.workspace.filter
        with QSignalBlocker(self.mode):
            self.mode.setCurrentText(found.mode)
        if self.pattern.text() != found.pattern:
            self.pattern.setText(found.pattern)
        self._show_problem(None)
        self._explaining_soon.stop()
        if found.spans is not None and not found.has_matches and len(self.workspace.catalog):
            if len(self.workspace.catalog) > _MOST_EXPLAINED_AT_ONCE:
                self._explaining_soon.start()
            else:
                self._explain_no_match()

    def _explain_no_match(self) -> None:
        self._show_problem(why_no_match(self.workspace.catalog.models, self.workspace.filter))

    def _show_problem(self, why: NoMatch | None) -> None:
        found = self.workspace.filter
        self.problem.setText(found.error or (why.reason if why else ""))
        self.problem.setVisible(bool(self.problem.text()))
        set_role(self.problem, "error" if found.error else "")
        set_role(self.pattern, "invalid" if found.error else "")
        clear(self.suggestions)
        for offer in why.suggestions if why else ():
            pattern = self.fontMetrics().elidedText(offer.pattern, Qt.TextElideMode.ElideMiddle, 130)
            text = f"Try the {offer.mode} {pattern} (matches {offer.count:,})"
            self.suggestions.addWidget(
                button(text, partial(self.workspace.set_filter, offer.pattern, offer.mode), "link")
            )

    def _show_count(self) -> None:
        workspace = self.workspace
        total, filtered = len(workspace.catalog), workspace.filter.spans is not None
        tensors = len(workspace.catalog.tensors)
        parts = [
            format_count(total - tensors, "variable"),
            *[format_count(tensors, "tensor")] * bool(tensors),
        ]
        if filtered:
            parts = [f"{len(workspace.matching_rows):,} of {total:,} match"]
        if workspace.unchecked:
            ticked = sum(
                variable.trainable and variable.name not in workspace.unchecked
                for variable in workspace.catalog.variables
            )
            parts.append(f"{ticked:,} ticked{' for the next run' if self.runner.busy else ''}")
        self.count.setText("  ·  ".join(parts))
        self.only_these.setVisible(bool(workspace.summary and workspace.filter.has_matches))
        waiting = self.runner.busy or not workspace.recording
        self._hint.setText(
            "Variables appear with the first gradient." if waiting else "No variable was recorded."
        )
        self._hint.setVisible(not total)
        self.tree.setVisible(bool(total))
