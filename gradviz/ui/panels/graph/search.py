"""Finds nodes by name or kind, in closed scopes too. Enter goes to the next."""

from __future__ import annotations

from PySide6.QtWidgets import QLineEdit, QWidget

from gradviz.core.graph import Graph
from gradviz.ui.state.signal import Signal
from gradviz.ui.widgets import label, row, set_role


class GraphSearch(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.found: Signal[str] = Signal()  # A node's id.
        self._graph = Graph()
        self._matches: list[str] = []
        self._place = -1
        self.edit, self.count = QLineEdit(placeholderText="Find"), label(role="muted")
        self.edit.setAccessibleName("Find in the graph")
        self.edit.setToolTip("Find a layer or op by its name or kind; Enter goes to the next (Ctrl+G)")
        digit = self.fontMetrics().horizontalAdvance("0")
        self.edit.setMinimumWidth(digit * 7)
        self.edit.setMaximumWidth(digit * 15)
        self.edit.textChanged.connect(self._match)
        self.edit.returnPressed.connect(self._go_on)
        self.setLayout(row(self.count, self.edit, margins=(0, 2, 0, 2)))

    def set_graph(self, graph: Graph | None) -> None:
        self._graph = graph or Graph()
        self._match()

    def _match(self) -> None:
        text = self.edit.text().casefold()
        nodes = self._graph.nodes if text else ()
        # The id of an op inside a layer holds the layer's name, which should find only the layer.
        named = [
            node
            for node in nodes
            if any(
                text in part.casefold() for part in (node.label, node.kind, "" if node.is_detail else node.id)
            )
        ]
        named.sort(
            key=lambda node: (node.is_detail, node.label.casefold() != text)
        )  # The very name comes first.
        self._matches, self._place = [node.id for node in named], -1
        self.count.setText(f"{len(named):,} found" if text else "")
        set_role(self.edit, "invalid" if text and not named else "")

    def _go_on(self) -> None:
        if self._matches:
            self._place = (self._place + 1) % len(self._matches)
            self.count.setText(f"{self._place + 1:,} of {len(self._matches):,}")
            self.found.emit(self._matches[self._place])
