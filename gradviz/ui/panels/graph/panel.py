"""The graph, coloured by gradient norm. It is laid out on another thread."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np
from PySide6.QtCore import QPoint, QTimer
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.graph import Graph
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array, Status
from gradviz.graph.layout import Box
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.graph.items import BoxItem, EdgeItem, Labels, ShapeItem
from gradviz.ui.panels.graph.picking import KEYS, Picker, Use, node_of
from gradviz.ui.panels.graph.search import GraphSearch
from gradviz.ui.panels.graph.view import GraphView
from gradviz.ui.state.background import giving_way
from gradviz.ui.state.catalog import NOT_RECORDED
from gradviz.ui.state.picture import Picture, compose, first_box, neighbour
from gradviz.ui.state.wiring import Paths
from gradviz.ui.state.workspace import EVERYTHING, Change, GraphSource
from gradviz.ui.widgets import add_keys, column, hint, row, tool_button

_SHADES = 48
_ONE_AT_A_TIME = threading.Lock()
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
        self.view, self.hint, self.picker = GraphView(self.theme), hint(), Picker(self.workspace)
        self.search = GraphSearch()
        self.search.found.connect(self._go_to)
        self.runner.opened.connect(lambda _: self.search.edit.clear())
        self._going_to_focus = False
        self.boxes: dict[str, BoxItem] = {}
        self.edges: list[EdgeItem] = []
        self._tensor_nodes: dict[str, str] = {}  # Of the tensors that the run differentiates by.
        self._paths_of: object = None
        self._badged: list[Finding] = []
        self.picture: Picture | None = None
        self._source: GraphSource | None = None
        self._problem = ""  # Why there is no picture, though a graph was recorded.
        self._catalog = self.workspace.catalog
        self._open_scopes: frozenset[str] | None = None
        self._job: Future[Picture | None] | None = None
        self._focus: str | None = None
        self._finding: Finding | None = None
        self._reveal_finding = False
        self._aspect = 4.0
        self._shades: list[QColor] = []
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._collect)
        zoom_in, zoom_out = partial(self.view.zoom_by, 1.3), partial(self.view.zoom_by, 1 / 1.3)
        self.buttons = {
            "minus": tool_button("Zoom out (−)", zoom_out),
            "plus": tool_button("Zoom in (+)", zoom_in),
            "fit": tool_button("Fit the whole graph (Home)", self.view.fit),
        }
        self.tools = QWidget()
        self.tools.setLayout(row(self.search, *self.buttons.values(), spacing=0))
        self.setLayout(column(self.view, self.hint))
        self.view.clicked.connect(lambda click: self._choose(*click))
        self.view.double_clicked.connect(self._toggle)
        self.view.menu_asked.connect(lambda asked: self._show_menu(*asked))
        add_keys(self.view, {key: partial(self._pick, use) for use, key in KEYS.items()})
        add_keys(self.view, {"+": zoom_in, "=": zoom_in, "-": zoom_out, "Home": self.view.fit})
        add_keys(self.view, {key: partial(self._move, *way) for key, way in _DIRECTIONS.items()})
        add_keys(
            self.view,
            dict.fromkeys(("Return", "Enter"), lambda: self._toggle(self.boxes.get(self._focus or ""))),
        )

    def redraw(self, change: Change) -> None:
        source = self.workspace.graph_source
        if Change.THEME in change:
            self._shades = [QColor(*colour) for colour in self.theme.palette.ramp(_SHADES).tolist()]
            for name, tool in self.buttons.items():
                tool.setIcon(self.theme.icon(name, "muted"))
        if source != self._source:
            self._source, self._problem = source, ""
            self.search.set_graph(None)
            self._open_scopes = self.picture = self._job = self._focus = None
            change |= Change.THEME | Change.CHOSEN_FINDING
        if Change.CHOSEN_FINDING in change or self._finding != self.workspace.finding:  # Or it was revised.
            self._finding = self.workspace.finding
            self._reveal_finding |= Change.CHOSEN_FINDING in change
            self._lay_out()
        if change & (Change.THEME | Change.STREAM) or self._catalog is not self.workspace.catalog:
            self._build()
        elif change & (Change.STEP | Change.SELECTION | Change.FINDINGS):
            self._colour(only_numbers=change == Change.DATA | Change.STEP)
        if Change.SELECTION in change:
            self._show_selection()
        self._show_hint()

    def finish_drawing(self) -> None:
        """Be up to date now, even if hidden."""
        self.redraw(EVERYTHING & ~Change.CHOSEN_FINDING & ~Change.SELECTION)
        if self._job:
            wait([self._job])
            self._collect()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Fold the graph to the panel's new shape, unless the user has found their way around in it."""
        shape = min(max(self.width() / max(1, self.height()), 1.0), 8.0)
        aspect = 2 ** (round(2 * math.log2(shape)) / 2)  # In steps, so that dragging an edge is cheap.
        if aspect != self._aspect and not self.view.moved_by_user:
            self._aspect = aspect
            self._lay_out()

    def _show_hint(self) -> None:
        waiting = self.runner.busy or not self.workspace.recording
        empty = "The graph appears with the first gradient." if waiting else "No graph was recorded."
        self.hint.setText(self._problem or ("Laying out the graph…" if self._job else empty))
        self.hint.setVisible(self.picture is None)
        self.view.setVisible(self.picture is not None)

    def _lay_out(self) -> None:
        if self._source:
            pool = ThreadPoolExecutor(1, "gradviz-layout")
            wishes = (
                self.picture,
                self._open_scopes,
                self.workspace.finding,
                self._reveal_finding,
                self._aspect,
            )
            self._job = pool.submit(_read_and_compose, self._source, lambda graph: compose(graph, *wishes))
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
        try:
            picture = job.result()
        except InputError as error:
            picture, self._problem = None, str(error)
        if picture is None:
            self._show_hint()
            return
        self.picture = picture
        if is_new:
            self.search.set_graph(picture.source)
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
        self._catalog, self.boxes, self.edges, self._paths_of = workspace.catalog, {}, [], None
        tensors = (variable.name for variable in self._catalog.variables if variable.is_tensor)
        self._tensor_nodes = {name: node for name in tensors if (node := node_of(workspace.summary, name))}
        self._badged = []
        self.view.minimap.show_boxes([])
        scene.clear()
        if picture:
            labels = Labels([box.node.label for box in picture.layout.boxes])
            for box in picture.layout.boxes:
                item = BoxItem(box, self._rows_of(box, picture), self.theme, labels)
                item.marked = box.node.id == picture.marked
                self.boxes[box.node.id] = item
                scene.addItem(item)
                if not box.is_open and box.node.id in picture.shapes:
                    scene.addItem(ShapeItem(box, picture.shapes[box.node.id], self.theme))
            self.edges = [EdgeItem(route, self.theme) for route in picture.layout.routes]
            for edge in self.edges:
                scene.addItem(edge)
            self.view.set_bounds(picture.layout.width, picture.layout.height)
            self.view.start = self.boxes[first_box(picture.layout).node.id].area.topLeft()
        self._colour()

    def _rows_of(self, box: Box, picture: Picture) -> Array:
        """A box shows its variables' gradients; if none is recorded, that of a tensor that it makes."""
        rows = self._catalog.rows(self.workspace.keys_of(box.variables))
        chain = picture.wiring.with_ancestors
        tensors = [name for name, node in self._tensor_nodes.items() if box.node.id in chain(node)]
        if tensors and (self._catalog.columns[rows] == NOT_RECORDED).all():
            return self._catalog.rows(self.workspace.keys_of(tensors))
        return rows

    def _show_paths(self, picture: Picture) -> None:
        """Pick out the way from the selection to the loss."""
        workspace, rows, options = self.workspace, self.workspace.selected_rows, self.runner.options
        without = rows[workspace.frame.states[rows] == Status.NONE]
        objective = options.objective if isinstance(options, TrainOptions) else None
        if not workspace.recording:
            objective = self.picker.objective
        objective = objective or (workspace.summary.defaults.objective if workspace.summary else None)
        wishes = rows.tobytes(), without.tobytes(), workspace.findings, objective
        if wishes == self._paths_of:
            return
        self._paths_of, names, paths = wishes, self._catalog.names, Paths()
        nodes = picture.wiring.holders | self._tensor_nodes
        if starts := {names[row]: nodes[names[row]] for row in rows if names[row] in nodes}:
            end = node_of(workspace.summary, objective)
            paths = picture.wiring.paths(starts, {names[key] for key in without}, workspace.findings, end)
        for item in self.edges:
            edges = item.route.edges
            is_cut = picture.cut_edges.issuperset(edges) or not paths.cut.isdisjoint(edges)
            item.show_state("open" if not paths.open.isdisjoint(edges) else "cut" if is_cut else "plain")

    def _show_tags(self, picture: Picture) -> None:
        for item in self.boxes.values():
            item.tag = ""
        for node, text in self.picker.tags():
            if shown := next(
                (ancestor for ancestor in picture.wiring.with_ancestors(node) if ancestor in self.boxes), None
            ):
                self.boxes[shown].tag = text

    def _show_badges(self, picture: Picture) -> None:
        """On the box that a finding blames, or else on those that hold its variables."""
        workspace, wiring = self.workspace, picture.wiring
        if self._badged == workspace.findings:
            return
        self._badged, stream = workspace.findings, workspace.stream
        for item in self.boxes.values():
            item.findings = []
        for finding in workspace.findings:
            if stream and finding.stream not in (None, stream.name):
                continue
            nodes = (
                [finding.node] if finding.node in wiring.nodes else map(wiring.holders.get, finding.variables)
            )
            shown = (
                next((ancestor for ancestor in wiring.with_ancestors(node) if ancestor in self.boxes), None)
                for node in nodes
            )
            for name in set(filter(None, shown)):
                self.boxes[name].findings.append(finding)

    def _colour(self, only_numbers: bool = False) -> None:
        """As a run goes on, only the boxes that look different are painted again."""
        frame, selected = self.workspace.frame, np.zeros(len(self._catalog), bool)
        selected[self.workspace.selected_rows] = True
        closed = [item for item in self.boxes.values() if len(item.rows) and not item.box.is_open]
        readings = frame.readings([item.rows for item in closed])
        workspace = self.workspace
        in_stream = self._catalog.streams == (workspace.stream.id if workspace.stream else 0)
        scale = workspace.colour_scale(np.flatnonzero(in_stream))
        self.view.key.show_scale(scale)
        self.view.key.setVisible(any(reading.bits & Status.OK for reading in readings))
        zoom, changed = self.view.zoom, []
        shares = scale.shares(np.array([reading.norm for reading in readings])).tolist()
        for item, reading, share in zip(closed, readings, shares, strict=True):
            before = item.look(zoom)
            item.quantity = workspace.quantity.title
            item.cancels = bool(workspace.why_cancelled) and bool(workspace.cancels[item.rows].all())
            is_number = reading.bits & Status.OK and reading.norm < math.inf and not math.isnan(share)
            item.fill = self._shades[round(share * (_SHADES - 1))] if is_number and not item.cancels else None
            item.reading, item.chosen = reading, bool(selected[item.rows].any())
            changed += [item] * (item.look(zoom) != before)
        for name, item in self.boxes.items():
            item.focused = name == self._focus and (self.view.hasFocus() or self.search.edit.hasFocus())
        if self.picture:
            self._show_paths(self.picture)
            self._show_tags(self.picture)
            self._show_badges(self.picture)
        if only_numbers:
            for item in changed:
                item.update()
        else:
            self.view.viewport().update()
        if changed or not only_numbers:
            self.view.minimap.show_boxes([*self.boxes.values()])

    def _show_selection(self) -> None:
        chosen = [item for item in self.boxes.values() if item.chosen]
        if chosen and not self.view.hasFocus():
            self.view.bring_into_view(chosen[0])

    def _choose(self, item: BoxItem | None, adding: bool = False) -> None:
        self._focus = item.box.node.id if item else None
        keys = {self._catalog.keys[row] for row in item.rows} if item else set()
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
            self._open_scopes |= frozenset(self.picture.wiring.with_ancestors(node)[1:])
            self._lay_out()

    def _pick(self, use: Use) -> None:
        if self.picture:
            self.picker.pick(use, self.picture.wiring.with_ancestors(self._focus))

    def _show_menu(self, item: BoxItem | None, place: QPoint) -> None:
        if item is None and (item := self.boxes.get(self._focus or "")):
            place = self.view.mapToGlobal(self.view.mapFromScene(item.area.bottomLeft()))
        if item and self.picture:
            self.picker.show_menu(self.view, self.picture.wiring.with_ancestors(item.box.node.id), place)

    def _toggle(self, item: BoxItem | None) -> None:
        if item and item.box.is_scope and self._open_scopes is not None:
            self._focus = item.box.node.id
            self._open_scopes ^= {self._focus}
            self.view.moved_by_user = True
            self._lay_out()


def _read_and_compose(source: GraphSource, compose_from: Callable[[Graph], Picture]) -> Picture | None:
    with _ONE_AT_A_TIME, giving_way():  # A later job then finds the graph read.
        graph = source.read()
        return compose_from(graph) if graph and graph.nodes else None
