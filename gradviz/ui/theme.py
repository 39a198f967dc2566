"""Light and dark: the colours, the style sheet and the icons."""

from __future__ import annotations

from functools import lru_cache
from string import Template

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QWidget

from gradviz.core.resources import resource
from gradviz.presentation.palette import palette

THEMES = ("system", "light", "dark")
_ICON_PIXELS = 64
_Role = QPalette.ColorRole
_PALETTE = {
    _Role.Window: "window",
    _Role.WindowText: "text",
    _Role.Base: "panel",
    _Role.AlternateBase: "raised",
    _Role.Text: "text",
    _Role.Button: "raised",
    _Role.ButtonText: "text",
    _Role.Highlight: "selected",
    _Role.HighlightedText: "text",
    _Role.PlaceholderText: "muted",
    _Role.ToolTipBase: "raised",
    _Role.ToolTipText: "text",
    _Role.Link: "accent",
    _Role.Accent: "accent",
}


class Theme:
    def __init__(self) -> None:
        self.name = "light"
        self._colours: dict[str, QColor] = {}
        self.palette = palette(self.name)
        self._icons: dict[tuple[str, str], QIcon] = {}

    def __getitem__(self, name: str) -> QColor:
        return self._colours[name]

    def apply(self, choice: str, window: QWidget) -> None:
        system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.name = choice if choice in ("light", "dark") else "dark" if system_is_dark else "light"
        self.palette = palette(self.name)
        self._colours = {role: QColor(colour) for role, colour in self.palette.colours.items()}
        self._icons.clear()
        # A palette too, because Qt's own colour scheme does nothing on bare X11.
        qt_palette = QPalette(self["raised"], self["window"])
        for role, name in _PALETTE.items():
            qt_palette.setColor(role, self[name])
        for role in (_Role.WindowText, _Role.Text, _Role.ButtonText):
            qt_palette.setColor(QPalette.ColorGroup.Disabled, role, self["disabled"])
        QApplication.setPalette(qt_palette)
        sheet = Template(resource("themes", "window.qss").read_text(encoding="utf-8"))
        window.setStyleSheet(sheet.substitute(self.palette.colours, icons=resource("icons").as_posix()))

    def faded(self, name: str, opacity: float) -> QColor:
        colour = QColor(self[name])
        colour.setAlphaF(opacity)
        return colour

    def pale(self, colour: QColor, strength: float) -> QColor:
        """Mix a colour into the background. An opaque pen draws much faster than a clear one."""
        return _mixed(colour.rgb(), self["panel"].rgb(), strength)

    def severity(self, severity: str) -> str:
        return severity if severity in ("error", "warning", "good") else "muted"

    def curves(self, count: int) -> list[QColor]:
        return [*map(QColor, self.palette.curves(count))]

    def icon(self, name: str, colour: str = "text") -> QIcon:
        if (name, colour) not in self._icons:
            icon = self._icons[name, colour] = QIcon(_render(name, self[colour]))
            icon.addPixmap(_render(name, self["disabled"]), QIcon.Mode.Disabled)
        return self._icons[name, colour]


def _render(name: str, colour: QColor) -> QPixmap:
    drawing = resource("icons", f"{name}.svg").read_bytes().replace(b"currentColor", colour.name().encode())
    pixmap = QPixmap(_ICON_PIXELS, _ICON_PIXELS)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(drawing).render(painter)
    return pixmap


@lru_cache(256)
def _mixed(front: int, back: int, strength: float) -> QColor:
    mixed = strength * np.array(QColor(front).getRgb()) + (1 - strength) * np.array(QColor(back).getRgb())
    return QColor(*mixed.round().astype(int).tolist())
