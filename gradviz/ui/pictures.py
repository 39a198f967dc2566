"""Saves a plot or the graph as a PNG or SVG file, at a size that does not depend on the window's."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer, QIODevice, QPoint, QPointF, QRect, QSaveFile, QSize, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QCheckBox, QWidget

from gradviz.core.errors import InputError
from gradviz.report.export import PICTURE_FORMATS
from gradviz.ui.panel import Context
from gradviz.ui.panels.graph.panel import GraphPanel
from gradviz.ui.panels.plots.clipping import ClippingPlot
from gradviz.ui.panels.plots.distribution import DistributionPlot
from gradviz.ui.panels.plots.flow import FlowPlot
from gradviz.ui.panels.plots.heatmap import Heatmap
from gradviz.ui.panels.plots.loss import LossPlot
from gradviz.ui.panels.plots.norms import NormsPlot
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import EVERYTHING
from gradviz.ui.widgets import label

_PLOTS: dict[str, Callable[[Context], Plot]] = {
    "Norms": lambda context: NormsPlot(context, Signal()),
    "Heatmap": lambda context: Heatmap(context, Signal()),
    "Flow": FlowPlot,
    "Clipping": lambda context: ClippingPlot(context, Signal()),
    "Distribution": lambda context: DistributionPlot(context, Signal()),
    "Loss": lambda context: LossPlot(context, Signal()),
}
PICTURES = (*_PLOTS, "Graph")
_PLOT_SIZE, _GUTTER_WIDTH = QSize(1280, 560), 240
_GRAPH_SHARPNESS = 2  # Not for plots, whose lines are one pixel wide at any scale.
_SYNTHETIC = "Synthetic data"
_MOST_PIXELS, _LONGEST_SIDE = 40e6, 30_000


def save_graph(graph: GraphPanel, out: Path) -> None:
    """Save all of the graph, with its scopes open as in the window."""
    graph.finish_drawing()
    if not graph.picture:
        raise InputError("There is no graph to export: none was recorded.")
    synthetic = graph.workspace.is_synthetic
    bounds = graph.view.bounds.adjusted(0, 0, 0, graph.fontMetrics().height() + 4 if synthetic else 0)

    def paint(painter: QPainter) -> None:
        painter.fillRect(bounds.adjusted(0, 0, 1, 1), graph.theme["panel"])
        painter.setFont(graph.view.font())
        graph.view.scene().render(painter, bounds, bounds)
        if synthetic:
            painter.setPen(graph.theme["warning"])
            painter.drawText(bounds.bottomLeft() + QPointF(12, -8), _SYNTHETIC)

    _save(out, bounds.size().toSize(), paint, _GRAPH_SHARPNESS)


def save_plot(context: Context, name: str, out: Path, parent: QWidget) -> None:
    """Save a plot of the window's selection and steps. `parent` lends it the style."""
    plot = _PLOTS[name](context)
    plot.setParent(parent, Qt.WindowType.Window)
    plot.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    plot.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
    plot.gutter.setFixedWidth(_GUTTER_WIDTH)
    if context.workspace.is_synthetic:
        plot.heading.addWidget(label(_SYNTHETIC, "caution"))
    plot.resize(_PLOT_SIZE)
    try:
        plot.show()
        for _ in range(2):  # The first drawing settles the layout, whose pixels the second one uses.
            plot.redraw(EVERYTHING)
            for control in plot.findChildren(QCheckBox):
                control.hide()
            plot.grab()
        if why := plot.hint.text():
            raise InputError(f"There is no plot to export. {why}")
        _save(out, _PLOT_SIZE, lambda painter: plot.render(painter, QPoint()))
    finally:
        plot.discard()


def _save(out: Path, size: QSize, paint: Callable[[QPainter], None], sharpness: float = 1) -> None:
    if (suffix := out.suffix.lower()) not in PICTURE_FORMATS:
        raise InputError(f"Cannot tell the format of {out}: its name must end in .png or .svg.")
    content = QBuffer()
    content.open(QIODevice.OpenModeFlag.WriteOnly)
    if suffix == ".svg":
        _draw_svg(content, size, paint)
    else:
        _draw_png(content, size, paint, sharpness)
    file = QSaveFile(str(out))  # It replaces an old file only once the new one is whole.
    if not (file.open(QIODevice.OpenModeFlag.WriteOnly) and file.write(content.data()) > 0 and file.commit()):
        raise InputError(f"Cannot write {out}: {file.errorString()}.")


def _draw_svg(content: QBuffer, size: QSize, paint: Callable[[QPainter], None]) -> None:
    drawing = QSvgGenerator()
    drawing.setOutputDevice(content)
    drawing.setSize(size)
    drawing.setViewBox(QRect(QPoint(), size))
    drawing.setResolution(QImage(1, 1, QImage.Format.Format_RGB32).logicalDpiY())  # Text keeps its size.
    with QPainter(drawing) as painter:
        paint(painter)


def _draw_png(content: QBuffer, size: QSize, paint: Callable[[QPainter], None], sharpness: float) -> None:
    width, height = size.width(), size.height()
    scale = min(sharpness, (_MOST_PIXELS / width / height) ** 0.5, _LONGEST_SIDE / max(width, height))
    image = QImage(size * scale, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(scale)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        paint(painter)
    image.save(content, "PNG")  # type: ignore[call-overload]  # The stubs ask for bytes, which Qt refuses.
