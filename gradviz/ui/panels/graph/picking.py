"""Picks the objective, and what it is differentiated by, among the graph's boxes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Literal

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from gradviz.core.model import ModelSummary, TensorChoice
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Workspace
from gradviz.ui.widgets import literal

Use = Literal["objective", "wrt", "saliency"]
KEYS: dict[Use, str] = {"objective": "O", "wrt": "W", "saliency": "S"}
_TEXTS: dict[Use, str] = {
    "objective": "Differentiate {}",
    "wrt": "With Respect to {}",
    "saliency": "Show the Saliency of {}",
}


def node_of(summary: ModelSummary | None, name: str | None) -> str | None:
    """The node of a tensor or of one of its channels."""
    if summary is None or not name:
        return None
    nodes = {tensor.name: tensor.node for tensor in summary.tensors}
    plain = name.rpartition("[")[0] if name.endswith("]") else name
    return nodes.get(name) or nodes.get(plain) or nodes.get(plain.removesuffix(":0"))


class Picker:
    def __init__(self, workspace: Workspace) -> None:
        self.picked: Signal[tuple[Use, str]] = Signal()
        self.objective: str | None = None  # What the next run will use.
        self.sources: Sequence[str] = ()
        self._workspace = workspace

    def tags(self) -> list[tuple[str | None, str]]:
        """Nodes, and what to write on them."""
        summary = self._workspace.summary
        named = [(self.objective, "objective"), *((name, "with respect to") for name in self.sources)]
        return [(node_of(summary, name), text) for name, text in named]

    def pick(self, use: Use, chain: list[str]) -> None:
        """`chain` is a node with its ancestors."""
        if (choice := self._choice(chain)) and _allows(use, choice):
            self.picked.emit((use, choice.name))

    def show_menu(self, parent: QWidget, chain: list[str], place: QPoint) -> None:
        if self._workspace.summary is None:
            return
        menu = QMenu(parent)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if choice := self._choice(chain):
            for use, text in _TEXTS.items():
                action = menu.addAction(text.format(literal(choice.name)))
                action.setShortcut(QKeySequence(KEYS[use]))
                action.setShortcutVisibleInContextMenu(True)
                action.setEnabled(_allows(use, choice))
                action.setCheckable(use != "saliency")
                action.setChecked(choice.name in ([self.objective] if use == "objective" else self.sources))
                action.triggered.connect(partial(self._pick_from_menu, use, chain))
        else:
            menu.addAction("This box has no result of floats to differentiate").setEnabled(False)
        menu.popup(place)

    def _pick_from_menu(self, use: Use, chain: list[str], checked: bool = False) -> None:
        self.pick(use, chain)

    def _choice(self, chain: list[str]) -> TensorChoice | None:
        """An op of a Keras layer has no name of its own, and goes by the layer's."""
        summary = self._workspace.summary
        if summary is None or not chain:
            return None
        details = {node.id for node in summary.graph.nodes if node.is_detail}
        for node in chain if chain[0] in details else chain[:1]:
            if found := [tensor for tensor in summary.tensors if tensor.node == node]:
                return min(found, key=lambda variable: variable.name != node.removesuffix("/"))
        return None


def _allows(use: Use, choice: TensorChoice) -> bool:
    return choice.role != ("loss" if use == "wrt" else "input")
