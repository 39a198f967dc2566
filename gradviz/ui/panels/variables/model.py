"""The scope tree as a Qt model. It filters itself: a proxy model takes seconds on a large tree."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from PySide6.QtCore import QAbstractItemModel, QModelIndex, QObject, QPersistentModelIndex, Qt

from gradviz.core.findings import SEVERITIES, Severity
from gradviz.core.formatting import format_count, format_number, format_shape
from gradviz.core.statistics import Status
from gradviz.presentation.cancelled import CANCELS
from gradviz.ui.marks import STATE_WORDS
from gradviz.ui.state.catalog import NOT_RECORDED, Catalog
from gradviz.ui.state.sorting import Sorting, SortKey
from gradviz.ui.state.tree import Branch
from gradviz.ui.state.workspace import Workspace
from gradviz.ui.widgets import tooltip

Index = QModelIndex | QPersistentModelIndex
NAME, SHAPE, TREND, NORM = range(4)
_HEADINGS = ("Name", "Shape", "Trend", "Norm")
_SORT_KEYS: tuple[SortKey, ...] = ("name", "size", "trend", "norm")
_ROOT = QModelIndex()
_Role = Qt.ItemDataRole
_PLAIN = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_CHECKABLE = _PLAIN | Qt.ItemFlag.ItemIsUserCheckable


class VariableModel(QAbstractItemModel):
    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self.workspace = workspace
        self.root = Branch(workspace.catalog, "", [])
        self.sorted_by: tuple[int, bool] | None = None  # A column, and whether it descends.
        self.is_flat = False
        self._catalog: Catalog | None = None
        self.rebuild()

    def rebuild(self) -> None:
        self.beginResetModel()
        workspace = self.workspace
        self.root = Branch(workspace.catalog, "", workspace.matching_rows.tolist())
        self.root.is_flat = self.is_flat
        if self.sorted_by:
            column, descending = self.sorted_by
            self.root.sorting = Sorting(
                _SORT_KEYS[column], descending, workspace.catalog, workspace.frame, workspace.cancels
            )
        self._has_checks = workspace.summary is not None
        if self._catalog is not workspace.catalog:
            self._catalog = workspace.catalog
            self._trainable = np.array([variable.trainable for variable in workspace.catalog.variables], bool)
            self.read_marks()
        self.endResetModel()

    def read_marks(self) -> None:
        """Take the ticks and badges as arrays, so that a scope of any size sums them up at once."""
        names, unchecked, badges = self.root.catalog.names, self.workspace.unchecked, self.workspace.badges
        self._ticked = np.ones(len(names), bool)
        self._badges = np.zeros(len(names), np.int64)
        if unchecked:
            self._ticked[:] = [name not in unchecked for name in names]
        if badges:
            self._badges[:] = [SEVERITIES.index(badges[name]) + 1 if name in badges else 0 for name in names]

    @property
    def is_current(self) -> bool:
        """False between a change of the catalog and the rebuild, when rows mean something else."""
        return self.root.catalog is self.workspace.catalog

    def branch(self, index: Index) -> Branch:
        branch: Branch = index.internalPointer() or self.root
        return branch

    def index_of(self, branch: Branch, column: int = NAME) -> QModelIndex:
        return self.createIndex(branch.place, column, branch) if branch.parent else _ROOT

    def badge(self, branch: Branch) -> Severity | None:
        rank = int(self._badges[branch.rows].max())
        return SEVERITIES[rank - 1] if rank else None

    def cancels(self, branch: Branch) -> bool:
        """Whether all that it holds cancels by design, and shows no trouble besides."""
        workspace = self.workspace
        if not (workspace.why_cancelled and workspace.cancels[branch.rows].all()):
            return False
        return workspace.frame.reading(branch.rows).worst in (Status.OK, Status.ZERO)

    def index(self, row: int, column: int, parent: Index = _ROOT) -> QModelIndex:
        children = self.branch(parent).children
        return self.createIndex(row, column, children[row]) if 0 <= row < len(children) else _ROOT

    @overload
    def parent(self, /) -> QObject | None: ...
    @overload
    def parent(self, child: Index, /) -> QModelIndex: ...
    def parent(self, child: Index | None = None, /) -> QObject | QModelIndex | None:
        if child is None:
            return QObject.parent(self)
        return self.index_of(self.branch(child).parent or self.root)

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.column() > 0 else len(self.branch(parent).children)

    def hasChildren(self, parent: Index = _ROOT) -> bool:
        branch = self.branch(parent)
        return parent.column() <= 0 and not branch.is_variable and bool(branch.members)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.TextAlignmentRole:
            side = Qt.AlignmentFlag.AlignRight if section == NORM else Qt.AlignmentFlag.AlignLeft
            return side | Qt.AlignmentFlag.AlignVCenter
        if role == _Role.ToolTipRole:
            return "Click to sort; a third click restores the model's order"
        arrow = " ↑↓"[1 + self.sorted_by[1]] if self.sorted_by and self.sorted_by[0] == section else ""
        heading = self.workspace.quantity.heading if section == NORM else _HEADINGS[section]
        return f"{heading} {arrow}".strip() if role == _Role.DisplayRole else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        if not index.isValid():
            return Qt.ItemFlag.NoItemFlags
        return _CHECKABLE if self._has_checks and index.column() == NAME else _PLAIN

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role in (_Role.DisplayRole, _Role.AccessibleTextRole):
            return self.text(self.branch(index), index.column())
        if role == _Role.CheckStateRole and index.column() == NAME:
            return self.check_state(self.branch(index))
        if role == _Role.ToolTipRole and self.is_current:
            return tooltip(self._describe(self.branch(index)))
        return None

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        if role != _Role.CheckStateRole or not self.is_current:
            return False
        self.workspace.set_checked(
            self.branch(index).members, Qt.CheckState(value) != Qt.CheckState.Unchecked
        )
        self.read_marks()
        return True

    def check_state(self, branch: Branch) -> Qt.CheckState | None:
        ticks = self._ticked[branch.rows][self._trainable[branch.rows]] if self._has_checks else np.empty(0)
        if not len(ticks):
            return None
        if ticks.all():
            return Qt.CheckState.Checked
        return Qt.CheckState.PartiallyChecked if ticks.any() else Qt.CheckState.Unchecked

    def text(self, branch: Branch, column: int) -> str:
        if column == NAME:
            return branch.label
        if column == TREND or not branch.members or not self.is_current:
            return ""
        variable = branch.catalog.variables[branch.members[0]]
        if column == SHAPE and not branch.is_variable and variable.is_tensor:
            return ""
        if column == SHAPE:
            return (
                format_shape(variable.shape)
                if branch.is_variable
                else format_count(len(branch.members), "var")
            )
        if self.cancels(branch):
            return "cancels"
        frozen = branch.is_variable and not variable.trainable and not variable.is_tensor
        return self.workspace.frame.reading(branch.rows).text or ("frozen" if frozen else "–")

    def _describe(self, branch: Branch) -> str:
        catalog, frame, rows = branch.catalog, self.workspace.frame, branch.rows
        variables = [catalog.variables[member] for member in branch.members]
        if branch.is_variable:
            variable = variables[0]
            kind = (
                "a tensor, not a variable"
                if variable.is_tensor
                else "trainable"
                if variable.trainable
                else "not trainable"
            )
            lines = [variable.name, f"{format_shape(variable.shape)}, {variable.dtype}, {kind}"]
        else:
            size = format_count(sum(variable.size or 0 for variable in variables), "element")
            lines = [branch.label, f"{format_count(len(rows), 'variable')}, {size}"]
        states, quantity = frame.states[rows], self.workspace.quantity
        if (states == Status.OK).any():
            largest = "" if quantity.adds_up or branch.is_variable else " at most"
            lines.append(f"{quantity.title} {format_number(frame.reading(rows).norm)}{largest}")
        subject = "The gradient" if quantity.is_on_every_step else quantity.title
        for status, words in STATE_WORDS.items():
            if count := int((states == status).sum()):
                lines.append(f"{subject} is {words}" if branch.is_variable else f"{count:,} {words}")
        if self.cancels(branch):
            lines.append(f"It {CANCELS}, and that is rounding noise. {self.workspace.why_cancelled[rows[0]]}")
        if self.workspace.streams and (catalog.columns[rows] == NOT_RECORDED).all():
            lines.append("Not differentiated in this run")
        names = {variable.name for variable in variables}
        lines += [
            finding.message for finding in self.workspace.findings if not names.isdisjoint(finding.variables)
        ][:2]
        return "\n".join(lines)
