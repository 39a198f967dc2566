"""Chooses the quantity of the tree, the graph and the plots."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.quantity import ShownQuantity
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import combo, label, row, tooltip


class QuantitySwitch(Panel):
    watches = Change.INSIDES

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.setProperty("role", "")
        self.box = combo("What the tree, the graph and the plots show")
        self.box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.box.setMaximumWidth(240)
        self.box.setMaxVisibleItems(20)
        self._offered: list[ShownQuantity] = []
        self.box.activated.connect(lambda index: self.workspace.set_quantity(self._offered[index]))
        self.setLayout(row(label("Show", "muted"), self.box))

    def redraw(self, change: Change) -> None:
        if (offered := self.workspace.quantities) != self._offered:
            self._offered = offered
            self.box.clear()
            for index, quantity in enumerate(offered):
                self.box.addItem(quantity.title)
                self.box.setItemData(index, tooltip(quantity.meaning), Qt.ItemDataRole.ToolTipRole)
        self.box.setCurrentIndex(offered.index(self.workspace.quantity))
