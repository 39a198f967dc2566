"""Chooses a tensor and a slice of it, asks the engine for the part in view, and shows the answer."""

from __future__ import annotations

from dataclasses import replace

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QStackedWidget

from gradviz.core.formatting import format_number, format_shape
from gradviz.core.inspection import Answer, Plane, Quantity, Query, View, as_images
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.inspect.heatmap import TensorHeatmap
from gradviz.ui.panels.inspect.histogram import TensorHistogram
from gradviz.ui.panels.inspect.images import TensorImages
from gradviz.ui.panels.inspect.ranking import TensorRanking
from gradviz.ui.panels.inspect.table import TensorTable
from gradviz.ui.state.runner import Phase
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, column, combo, hint, label, row, tooltip

_QUANTITIES: dict[object, str] = {
    "gradient": "Gradient",
    "weights": "Weights",
    "update": "Update",
    "activation": "Activation",
    "activation_gradient": "Activation's gradient",
    "batch": "Batch",
    "example_loss": "Each example's loss",
}
_VIEWS: dict[object, str] = {
    "heatmap": "Heatmap",
    "histogram": "Histogram",
    "table": "Table",
    "ranking": "Largest first",
    "images": "Images",
}
_OF_VARIABLES = ("gradient", "weights", "update")
_LEAST_HEIGHT = 290


class InspectPanel(Panel):
    watches = Change.DEBUG | Change.RUN | Change.SELECTION

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.quantity, self.name = combo("What to look at", _QUANTITIES), combo("Whose")
        self.quantity.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.name.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.name.setMaxVisibleItems(20)
        self.slice = QLineEdit(placeholderText="Slice: 0, :, 2:8")
        self.slice.setAccessibleName("Slice")
        self.slice.setToolTip(tooltip("As in NumPy. The last axis left runs across; the others are stacked."))
        self.slice.setFixedWidth(120)
        self.view = combo("How to show it", _VIEWS)
        self.summary, self.readout, self.hint = label(wrap=True), ShortLabel(), hint()
        self.note = label(role="muted", wrap=True)
        self.heatmap = TensorHeatmap(self.theme, self._ask, self._read_out)
        self.histogram = TensorHistogram(self.theme, self._read_out)
        self.table = TensorTable(self.theme, self._ask)
        self.ranking, self.images = TensorRanking(self.theme, self._show_example), TensorImages(self.theme)
        self.answer: Answer | None = None
        self._is_view_chosen = False  # For this tensor, by the user.
        self._views: dict[
            View, TensorHeatmap | TensorHistogram | TensorTable | TensorRanking | TensorImages
        ] = {
            "heatmap": self.heatmap,
            "histogram": self.histogram,
            "table": self.table,
            "ranking": self.ranking,
            "images": self.images,
        }
        self._stack = QStackedWidget()
        for view in (self.hint, *self._views.values()):
            self._stack.addWidget(view)
        self._wanted: str | None = None  # Kept when a quantity lacks it, for one that has it.
        self._listed: tuple[Quantity, int] | None = None
        self._planes: dict[View, Plane] = {}  # What each view's pan and zoom are of.
        self._version = -1
        self._selection = self.workspace.selection
        controls = row(self.quantity, self.name, self.slice, self.view, margins=(10, 6, 8, 4))
        controls.setStretchFactor(self.name, 1)
        self.summary.setContentsMargins(10, 0, 8, 2)
        self.note.setContentsMargins(10, 0, 8, 2)
        self.readout.setContentsMargins(10, 0, 8, 3)
        layout = column(controls, self.summary, self.note, self._stack, self.readout)
        layout.setStretchFactor(self._stack, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.quantity)
        self.quantity.activated.connect(lambda: self._choose(self._wanted))
        self.name.activated.connect(lambda: self._choose(self.name.currentText()))
        self.view.activated.connect(lambda: self._take_view())
        self.slice.editingFinished.connect(self._take_slice)
        self._slice = ""
        self.runner.debugger.answered.connect(lambda pair: self._show(*pair))

    def redraw(self, change: Change) -> None:
        runner, debugger = self.runner, self.runner.debugger
        for widget in (self.quantity, self.name, self.slice, self.view):
            widget.setEnabled(runner.is_at_rest)
        if not runner.is_at_rest:
            self._version = -1
            if runner.phase is not Phase.PAUSED or self.answer is None:  # A single step need not flicker.
                self._say(self._why_nothing())
            return
        is_stale, self._version = self._version != debugger.version, debugger.version
        if self.workspace.selection != self._selection and len(rows := self.workspace.selected_rows):
            self._selection = self.workspace.selection
            name = self.workspace.catalog.names[rows[0]]
            self._choose(name if self.quantity.currentData() in _OF_VARIABLES else name.rpartition("/")[0])
        elif is_stale or Change.THEME in change:
            self._ask()

    def prefer(self, name: str | None) -> None:
        """Of the selected variables, show this one."""
        self._selection = self.workspace.selection
        if name is not None and name != self._wanted and self.quantity.currentData() in _OF_VARIABLES:
            self._choose(name)

    def showEvent(self, event: QShowEvent) -> None:
        self.setMinimumHeight(_LEAST_HEIGHT)
        super().showEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self.setMinimumHeight(0)

    def _why_nothing(self) -> str:
        if self.runner.options is None:
            return "A recording keeps statistics, not tensors. Open a model or a script to look inside."
        if self.runner.phase is Phase.PAUSED:
            return "Waiting for the run to pause…"
        if self.runner.script_step is not None:
            return (
                "The script has ended. Debug This Step (Ctrl+D) opens the step that it left, to look inside."
            )
        return "Pause (F6), step (F10) or set a breakpoint (F9) to look inside any tensor."

    def _choose(self, name: str | None, part: str = "") -> None:
        self._wanted, self._is_view_chosen = name, False
        if self.quantity.currentData() == "example_loss":
            self._set_view("ranking")
        elif self.view.currentData() in ("ranking", "images"):
            self._set_view("heatmap")
        self.slice.setText(part)
        self._take_slice(force=True)

    def _set_view(self, view: View) -> None:
        self.view.setCurrentIndex(self.view.findData(view))

    def _take_view(self) -> None:
        self._is_view_chosen = True
        self._ask()

    def _show_example(self, index: tuple[int, ...]) -> None:
        if self.quantity.currentData() == "example_loss":
            self.quantity.setCurrentIndex(self.quantity.findData("batch"))
            self._choose(None, str(index[0]))

    def _wants_images(self, query: Query, answer: Answer) -> bool:
        """Three axes may as well be sequences."""
        is_default = query.quantity == "batch" and query.view == "heatmap" and not self._is_view_chosen
        return is_default and len(answer.shape) == 4 and as_images(answer.shape) is not None

    def _take_slice(self, force: bool = False) -> None:
        if force or self.slice.text() != self._slice:
            self._slice = self.slice.text()
            self.heatmap.forget()
            self.table.forget()
            self._planes.clear()
            self._ask()

    def _query(self) -> Query:
        quantity, view = self.quantity.currentData(), self.view.currentData()
        return Query(quantity, self._wanted, view, self._slice)

    def _ask(self) -> None:
        if self.runner.is_at_rest:
            query = self._query()
            query = self._views[query.view].narrow(query)
            wants_names = self._listed != (query.quantity, self.runner.debugger.version)
            self.runner.debugger.ask(replace(query, wants_names=wants_names))

    def _show(self, query: Query, answer: Answer) -> None:
        now = self._query()
        if (query.quantity, query.name, query.view, query.slice) != (
            now.quantity,
            now.name,
            now.view,
            now.slice,
        ):
            return
        if query.wants_names:
            self._listed = query.quantity, self._version
            self.name.clear()
            self.name.addItems(answer.names or [])
        self.name.setCurrentIndex(self.name.findText(answer.name))
        if answer.problem:
            self._say(answer.problem)
            return
        if self._wants_images(query, answer):
            self._set_view("images")
            self._ask()
            return
        view, plane = self._views[query.view], Plane.of(tuple(answer.shape), query.slice)
        if self._planes.setdefault(query.view, plane) != plane:  # It asked for a part of another tensor.
            self._take_slice(force=True)
            return
        self.answer = answer
        self.summary.setText(self._summarise(answer))
        self.note.setText(answer.note)
        self.note.setVisible(bool(answer.note))
        self._stack.setCurrentWidget(view)
        view.show_answer(answer, plane)
        is_ranked = query.quantity == "example_loss" and view is self.ranking
        self._read_out("Click an example to see it in the batch." if is_ranked else "")

    def _summarise(self, answer: Answer) -> str:
        pause, totals = self.runner.debugger.pause, answer.totals
        parts = [f"Step {pause.step:,}"] if pause and pause.step is not None else []
        parts += ["Last step"] * (self.runner.phase is Phase.IDLE)
        parts.append(f"{format_shape(answer.shape)} {answer.dtype}")
        if "low" in totals:
            low, high, mean, norm = (format_number(totals[key]) for key in ("low", "high", "mean", "norm"))
            finite = "finite ones: " * bool(totals["non_finite"])
            parts.append(f"{finite}{low} to {high}, mean {mean}, norm {norm}")
        counted = {"zero": "zero", "clipped": "clipped", "non_finite": "NaN or Inf"}
        parts += [
            f"{totals[key]:,} of {totals['count']:,} {text}"
            for key, text in counted.items()
            if totals.get(key)
        ]
        return "  ·  ".join(parts)

    def _read_out(self, text: str) -> None:
        self.readout.setText(text)

    def _say(self, text: str) -> None:
        self.answer = None
        self.summary.clear()
        self.note.hide()
        self.readout.clear()
        self.hint.setText(text)
        self._stack.setCurrentWidget(self.hint)
