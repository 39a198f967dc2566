"""The list of breakpoints, and the form that adds one."""

from __future__ import annotations

import math
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSizePolicy, QWidget

from gradviz.core.breakpoints import KINDS, WITH_VALUE, Breakpoint
from gradviz.core.errors import InputError
from gradviz.core.selection import MODES
from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.filtering import apply_filter, why_no_match
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, clear, column, combo, label, literal, row, set_role, tooltip

_EXAMPLES = {"norm_above": "100", "norm_below": "1e-7", "clipped": "0.5", "step": "200"}


class BreakpointsPage(Panel):
    watches = Change.DEBUG | Change.RUN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.kind = combo("What to break on", dict[object, str](KINDS.items()))
        self.kind.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.match = combo("How the pattern is read", {mode: mode for mode in MODES})
        self.match.setCurrentText("regex")
        self.value, self.pattern = QLineEdit(), QLineEdit(placeholderText="all variables")
        self.value.setAccessibleName("The breakpoint's value")
        self.value.setFixedWidth(76)
        self.pattern.setMinimumWidth(60)
        self.pattern.setAccessibleName("The variables to break on")
        self.add = button("Add", self._add)
        self.remark = label(wrap=True)
        self.boxes: dict[Breakpoint, QCheckBox] = {}
        self._list = column(spacing=3)
        self.kind.currentIndexChanged.connect(self._fit_form)
        for edit in (self.value, self.pattern):
            edit.returnPressed.connect(self._add)
        self.setFocusProxy(self.kind)
        form = row(self.kind, self.value), row(self.pattern, self.match, self.add)
        self.setLayout(column(*form, self.remark, self._list, None, spacing=6, margins=(10, 8, 8, 8)))
        self._fit_form()
        self._say("")

    def redraw(self, change: Change) -> None:
        breakpoints = self.runner.debugger.breakpoints
        self.setEnabled(self.runner.options is not None)
        if list(breakpoints) != list(self.boxes):
            clear(self._list)
            self.boxes = {point: self._list_one(point) for point in breakpoints}
        for point, box in self.boxes.items():
            box.setChecked(breakpoints[point])
        if self.remark.property("role") == "muted" or self.runner.options is None:
            self._say("")

    def _list_one(self, breakpoint: Breakpoint) -> QCheckBox:
        set_it = partial(self.runner.debugger.set_breakpoint, breakpoint)
        box, line = QCheckBox(literal(str(breakpoint))), QWidget()
        box.setAccessibleName(str(breakpoint))
        box.setToolTip(tooltip(f"{breakpoint}" + f" ({breakpoint.match})" * bool(breakpoint.pattern)))
        box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        box.clicked.connect(lambda armed: set_it(armed))
        remove = button("✕", partial(set_it, None), "link")
        remove.setAccessibleName(f"Remove {breakpoint}")
        remove.setToolTip("Remove")
        layout = row()
        layout.addWidget(box, 1)
        layout.addWidget(remove, 0, Qt.AlignmentFlag.AlignRight)
        line.setLayout(layout)
        self._list.addWidget(line)
        return box

    def _fit_form(self) -> None:
        kind = self.kind.currentData()
        self.value.setVisible(kind in WITH_VALUE)
        self.value.setPlaceholderText(f"e.g. {_EXAMPLES.get(kind)}")
        for widget in (self.pattern, self.match):
            widget.setEnabled(kind != "step")

    def _add(self) -> None:
        kind, match = self.kind.currentData(), self.match.currentData()
        pattern = self.pattern.text() if kind != "step" else ""
        try:
            value = float(self.value.text()) if kind in WITH_VALUE else 0
        except ValueError:
            value = math.nan
        names, models = self.workspace.catalog.names, self.workspace.catalog.models
        try:
            breakpoint = Breakpoint(kind, value, pattern, match if pattern else "regex")
            breakpoint.check()
            found = apply_filter(models, pattern, match)
            if pattern and names and not found.has_matches:
                # A script may yet make such variables, but a model has them all.
                if self.workspace.summary or found.spans is None:
                    raise InputError(found.error or str(why_no_match(models, found)))
                self._say("No variable so far matches that pattern.", "error")
            else:
                self._say("")
            self.runner.debugger.set_breakpoint(breakpoint, True)
        except InputError as error:
            self._say(str(error), "error")

    def _say(self, text: str, role: str = "muted") -> None:
        if not text and self.runner.options is None:
            text = "A saved recording does not run. Open a model or a script to set breakpoints."
        elif not text and not self.runner.debugger.breakpoints:
            text = "A breakpoint pauses the run at the step where it is met, so that you can look inside."
        self.remark.setText(text)
        self.remark.setVisible(bool(text))
        set_role(self.remark, role)
