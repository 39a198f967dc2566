"""The graph, coloured by gradient norm. It is laid out on another thread."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QToolButton, QWidget

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph
from gradviz.core.statistics import Status
from gradviz.ui.legend import ColourKey
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.graph.items import BoxItem, edge_item
from gradviz.ui.panels.graph.search import GraphSearch
from gradviz.ui.panels.graph.view import GraphView
from gradviz.ui.state.heat import colour_range
from gradviz.ui.state.picture import Picture, compose, first_box, neighbour, with_ancestors
from gradviz.ui.state.workspace import EVERYTHING, Change
from gradviz.ui.widgets import add_keys, column, hint, row

_SHADES = 48
_DIRECTIONS = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}


class GraphPanel(Panel):
    watches = (
        Change.ROWS
        | Change.DATA
        | Change.STEP
        | Change.STREAM
        | Change.SELECTION
        | Change.FINDINGS
        | Change.CHOSEN_FINDING
        | Change.RUN
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.view, self.hint, self.key = GraphView(self.theme), hint(), ColourKey(self.theme)
        self.search = GraphSearch()
        self.search.found.connect(self._go_to)
        self._going_to_focus = False
        self.boxes: dict[str, BoxItem] = {}
        self.picture: Picture | None = None
        self._graph: Graph | None = None
        self._catalog = self.workspace.catalog
        self._open_scopes: frozenset[str] | None = None
        self._job: Future[Picture] | None = None
        self._focus: str | None = None
        self._finding: Finding | None = None
        self._reveal_finding = False
        self._shades: list[QColor] = []
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._collect)
        zoom_in, zoom_out = partial(self.view.zoom_by, 1.3), partial(self.view.zoom_by, 1 / 1.3)
        self.buttons = {
            "minus": _tool("Zoom out (−)", zoom_out),
            "plus": _tool("Zoom in (+)", zoom_in),
            "fit": _tool("Fit the whole graph (Home)", self.view.fit),
        }
        self.tools = QWidget()
        self.tools.setLayout(row(self.search, self.key, *self.buttons.values(), spacing=0))
        self.setLayout(column(self.view, self.hint))
        self.view.clicked.connect(lambda click: self._choose(*click))
        self.view.double_clicked.connect(self._toggle)
        add_keys(self.view, {"+": zoom_in, "=": zoom_in, "-": zoom_out, "Home": self.view.fit})
        add_keys(self.view, {key: partial(self._move, *way) for key, way in _DIRECTIONS.items()})
        add_keys(
            self.view,
            dict.fromkeys(("Return", "Enter"), lambda: self._toggle(self.boxes.get(self._focus or ""))),
        )

    def redraw(self, change: Change) -> None:
        graph = self.workspace.graph
        graph = graph if graph and graph.nodes else None
        if Change.THEME in change:
            self._shades = [QColor(*colour) for colour in self.theme.ramp(_SHADES).tolist()]
            for name, tool in self.buttons.items():
                tool.setIcon(self.theme.icon(name, "muted"))
        if graph is not self._graph:
            self._graph = graph
            self.search.set_graph(graph)
            self._open_scopes = self.picture = self._job = self._focus = None
            change |= Change.THEME | Change.CHOSEN_FINDING
        if Change.CHOSEN_FINDING in change or self._finding != self.workspace.finding:  # Or it was revised.
            self._finding = self.workspace.finding
            self._reveal_finding |= Change.CHOSEN_FINDING in change
            self._lay_out()
        if change & (Change.THEME | Change.STREAM) or self._catalog is not self.workspace.catalog:
            self._build()
        elif change & (Change.STEP | Change.SELECTION):
            self._colour()
        if Change.SELECTION in change:
            self._show_selection()
        self._show_hint()

    def finish_drawing(self) -> None:
        """Be up to date now, even if hidden."""
        self.redraw(EVERYTHING & ~Change.CHOSEN_FINDING & ~Change.SELECTION)
        if self._job:
            wait([self._job])
            self._collect()

    def _show_hint(self) -> None:
        waiting = self.runner.busy or not self.workspace.recording
        empty = "The graph appears with the first gradient." if waiting else "No graph was recorded."
        self.hint.setText("Laying out the graph…" if self._graph else empty)
        self.hint.setVisible(self.picture is None)
        self.view.setVisible(self.picture is not None)

    def _lay_out(self) -> None:
        if self._graph:
            pool = ThreadPoolExecutor(1, "gradviz-layout")
            wishes = self._open_scopes, self.workspace.finding, self._reveal_finding
            self._job = pool.submit(compose, self._graph, self.picture, *wishes)
            pool.shutdown(wait=False)
            self._timer.start()

    def _collect(self) -> None:
        if self._job and not self._job.done():
            return
        self._timer.stop()
        job, self._job = self._job, None
        if job is None:
            return
        is_new, held = self.picture is None, self.boxes.get(self._focus or "")
        self.picture = picture = job.result()
        self._open_scopes = picture.open_scopes
        self._build()
        self._show_hint()
        if is_new or not self.view.moved_by_user:
            self.view.show_start()
        elif held and (moved := self.boxes.get(held.box.node.id)):  # Keep it where it was on the screen.
            centre = self.view.mapToScene(self.view.viewport().rect().center())
            self.view.centerOn(centre + moved.area.topLeft() - held.area.topLeft())
        if self._reveal_finding and picture.marked:
            self.view.bring_into_view(self.boxes[picture.marked])
        elif self._going_to_focus and (found := self.boxes.get(self._focus or "")):
            self._choose(found)
            self.view.show_closely(found)
        self._reveal_finding = self._going_to_focus = False

    def _build(self) -> None:
        workspace, scene, picture = self.workspace, self.view.scene(), self.picture
        self._catalog, self.boxes = workspace.catalog, {}
        self.view.minimap.show_boxes([])
        scene.clear()
        if picture:
            for box in picture.layout.boxes:
                item = BoxItem(box, self._catalog.rows(workspace.keys_of(box.variables)), self.theme)
                item.marked = box.node.id == picture.marked
                self.boxes[box.node.id] = item
                scene.addItem(item)
            for route in picture.layout.routes:
                scene.addItem(edge_item(route, self.theme, picture.cut_edges.issuperset(route.edges)))
            self.view.set_bounds(picture.layout.width, picture.layout.height)
            self.view.start = self.boxes[first_box(picture.layout).node.id].area.topLeft()
        self._colour()

    def _colour(self) -> None:
        frame, selected = self.workspace.frame, np.zeros(len(self._catalog), bool)
        selected[self.workspace.selected_rows] = True
        closed = [item for item in self.boxes.values() if len(item.rows) and not item.box.is_open]
        readings = frame.readings([item.rows for item in closed])
        low, high = colour_range(np.array([one.norm for one in readings]))
        self.key.show_range(10**low, 10**high)
        for item, reading in zip(closed, readings, strict=True):
            fill = None
            if reading.bits & Status.OK and 0 < reading.norm < math.inf:
                level = (math.log10(reading.norm) - low) / (high - low)
                fill = self._shades[round(min(max(level, 0), 1) * (_SHADES - 1))]
            item.reading, item.fill, item.chosen = reading, fill, bool(selected[item.rows].any())
        for name, item in self.boxes.items():
            item.focused = name == self._focus and (self.view.hasFocus() or self.search.edit.hasFocus())
        self.view.viewport().update()
        self.view.minimap.show_boxes([*self.boxes.values()])

    def _show_selection(self) -> None:
        chosen = [item for item in self.boxes.values() if item.chosen]
        if chosen and not self.view.hasFocus():
            self.view.bring_into_view(chosen[0])

    def _choose(self, item: BoxItem | None, adding: bool = False) -> None:
        self._focus = item.box.node.id if item else None
        keys = {self._catalog.keys[one] for one in item.rows} if item else set()
        self.workspace.select(self.workspace.selection ^ keys if adding else keys)

    def _move(self, across: int, down: int) -> None:
        if not self.picture:
            return
        placed, start = self.picture.layout, self.boxes.get(self._focus or "")
        box = neighbour(placed, start.box, across, down) if start else first_box(placed)
        self._choose(self.boxes[box.node.id])
        self.view.bring_into_view(self.boxes[box.node.id])

    def _go_to(self, node: str) -> None:
        if self.picture and self._open_scopes is not None:
            self._focus, self._going_to_focus = node, True
            self._open_scopes |= frozenset(with_ancestors(self.picture.shown, node)[1:])
            self._lay_out()

    def _toggle(self, item: BoxItem | None) -> None:
        if item and item.box.is_scope and self._open_scopes is not None:
            self._focus = item.box.node.id
            self._open_scopes ^= {self._focus}
            self.view.moved_by_user = True
            self._lay_out()


def _tool(name: str, pressed: Callable[[], None]) -> QToolButton:
    tool = QToolButton()
    tool.setAccessibleName(name)
    tool.setToolTip(name)
    tool.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    tool.clicked.connect(lambda: pressed())
    return tool
