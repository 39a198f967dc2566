"""Light and dark: the colours, the style sheet and the icons."""

from __future__ import annotations

import json
from functools import lru_cache
from string import Template

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QWidget

from gradviz.core.resources import resource
from gradviz.core.statistics import Array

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
        self._scales: dict[str, list[QColor]] = {}
        self._icons: dict[tuple[str, str], QIcon] = {}

    def __getitem__(self, name: str) -> QColor:
        return self._colours[name]

    def apply(self, choice: str, window: QWidget) -> None:
        system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.name = choice if choice in ("light", "dark") else "dark" if system_is_dark else "light"
        values = json.loads(resource("themes", f"{self.name}.json").read_text(encoding="utf-8"))
        self._colours = {name: QColor(one) for name, one in values.items() if isinstance(one, str)}
        self._scales = {name: [*map(QColor, one)] for name, one in values.items() if isinstance(one, list)}
        self._icons.clear()
        # A palette too, because Qt's own colour scheme does nothing on bare X11.
        palette = QPalette(self["raised"], self["window"])
        for role, name in _PALETTE.items():
            palette.setColor(role, self[name])
        for role in (_Role.WindowText, _Role.Text, _Role.ButtonText):
            palette.setColor(QPalette.ColorGroup.Disabled, role, self["disabled"])
        QApplication.setPalette(palette)
        sheet = Template(resource("themes", "window.qss").read_text(encoding="utf-8"))
        window.setStyleSheet(sheet.substitute(values, icons=resource("icons").as_posix()))

    def faded(self, name: str, opacity: float) -> QColor:
        colour = QColor(self[name])
        colour.setAlphaF(opacity)
        return colour

    def pale(self, colour: QColor, strength: float) -> QColor:
        """Mix a colour into the background. An opaque pen draws much faster than a clear one."""
        return _mixed(colour.rgb(), self["panel"].rgb(), strength)

    def severity(self, severity: str) -> str:
        return severity if severity in ("error", "warning", "good") else "muted"

    def ramp(self, count: int, scale: str = "ramp") -> Array:
        """Return `count` colours along a scale, as rows of red, green and blue."""
        stops = np.array([(one.red(), one.green(), one.blue()) for one in self._scales[scale]])
        places = np.linspace(0, len(stops) - 1, count)
        channels = [np.interp(places, np.arange(len(stops)), channel) for channel in stops.T]
        return np.stack(channels, axis=1).astype(np.uint8)

    def curves(self, count: int) -> list[QColor]:
        """Distinct colours for a few curves. Too many to tell apart are coloured by their order."""
        distinct = self._scales["curves"]
        if count <= len(distinct):
            return distinct[:count]
        return [QColor(*colour) for colour in self.ramp(count, "depth").tolist()]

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
