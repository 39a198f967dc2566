"""Changes the learning rate, the clipping and the trained variables of a run in progress."""

from __future__ import annotations

import contextlib

from PySide6.QtGui import QGuiApplication

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count
from gradviz.core.options import TrainOptions
from gradviz.core.tuning import Tuning
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.training.fields import Choice, Number
from gradviz.ui.panels.training.forms import CLIP_KINDS, form_layout
from gradviz.ui.state.clip_preview import ClipPreview
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, label, row, set_role, tooltip


class ChangesPage(Panel):
    watches = Change.DEBUG | Change.RUN | Change.CHECKS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.rate = Number(
            "learning_rate", "Learning rate", "Before any decay.", placeholder="", may_be_zero=True
        )
        self.clip = Choice(
            "clip_kind", "Clipping", "How gradients are clipped.", {None: "none", **CLIP_KINDS}
        )
        self.bound = Number(
            "clip_bound", "Clip bound", "Or drag the bound in the Clipping plot.", placeholder=""
        )
        self.apply, self.copy = button("Apply", self._apply), button("Copy as Code", self.copy_code)
        self.train_ticked = button("Train the ticked", self._train_ticked, "link")
        self.train_ticked.setToolTip(tooltip("Train the variables that are ticked in the Variables panel."))
        self.trained, self.remark = label(), label(wrap=True)
        self._preview = ClipPreview()
        self._shown: Tuning | None = None
        form = form_layout(self)
        for field in (self.rate, self.clip, self.bound):
            form.addRow(label(field.title, "muted"), field.widget)
        form.addRow(label("Variables", "muted"), row(self.trained, None, self.train_ticked))
        form.addRow(row(self.apply, self.copy, None))
        form.addRow(self.remark)
        self.clip.box.activated.connect(self._try_typed)
        self.bound.edit.textEdited.connect(self._try_typed)
        for field in (self.rate, self.bound):
            field.edit.returnPressed.connect(self._apply)
        self.setFocusProxy(self.rate.edit)

    def copy_code(self) -> None:
        if tuning := self.runner.debugger.tuning:
            QGuiApplication.clipboard().setText(tuning.code)
            self._say("Copied the lines for the variables, the rate and the clipping in use.")

    def redraw(self, change: Change) -> None:
        debugger, workspace = self.runner.debugger, self.workspace
        tuning, trial = debugger.tuning, debugger.trial
        if tuning != self._shown:
            self._shown = tuning
            self.rate.show(None)
            self.rate.edit.setPlaceholderText(tuning.rate if tuning else "")
            self.clip.show(tuning and tuning.clip_kind)
            self.bound.show(tuning and tuning.clip_bound)
        if trial and trial != self._typed():
            self.clip.show(trial[0])
            self.bound.show(trial[1])
        self.bound.edit.setEnabled(self.clip.read() is not None)
        for widget in (self.rate.edit, self.apply, self.copy):
            widget.setEnabled(tuning is not None)
        self.trained.setText(f"{len(tuning.variables):,} trained" if tuning else "")
        self.train_ticked.setVisible(tuning is not None and set(self._ticked()) != set(tuning.variables))
        self.train_ticked.setAccessibleDescription(format_count(len(self._ticked()), "variable"))
        if trial and workspace.recording and workspace.stream:
            self._say(self._preview.describe(workspace.recording, workspace.stream, *trial))
        else:
            self._say(self._when())

    def _when(self) -> str:
        debugger = self.runner.debugger
        if not isinstance(self.runner.options, TrainOptions):
            return "Only a model that gradviz trains can be changed here. A clip bound can still be tried."
        if debugger.tuning is None:
            return "Once a training has started, it can be changed here without a restart."
        if debugger.pause and debugger.pause.held:
            return f"A change also holds for step {debugger.pause.step:,}, whose update is not applied yet."
        if self.runner.busy:
            return "A change holds from the next step, and is marked on the plots."
        return "The run is over. A change holds for the next branch: see Rewind."

    def _typed(self) -> tuple[str, float] | None:
        with contextlib.suppress(InputError):
            kind, bound = self.clip.read(), self.bound.read()
            return (kind, bound) if kind and bound else None
        return None

    def _try_typed(self) -> None:
        self.bound.edit.setEnabled(self.clip.read() is not None)
        self.runner.debugger.try_clipping((self.clip.read(), typed[1]) if (typed := self._typed()) else None)

    def _ticked(self) -> list[str]:
        variables, unchecked = self.workspace.catalog.variables, self.workspace.unchecked
        return [one.name for one in variables if one.trainable and one.name not in unchecked]

    def _train_ticked(self) -> None:
        self.runner.debugger.change(variables=self._ticked())

    def _apply(self) -> None:
        debugger = self.runner.debugger
        if debugger.tuning is None:
            return
        try:
            rate, kind = self.rate.read(), self.clip.read()
            bound = self.bound.read() if kind else None
            if kind and bound is None:
                raise InputError("Clipping needs a bound. Give one, or choose no clipping.")
        except InputError as error:
            self._say(str(error), "error")
            return
        settings: dict[str, object] = {} if rate is None else {"learning_rate": rate}
        if (kind, bound) != (debugger.tuning.clip_kind, debugger.tuning.clip_bound):
            settings |= {"clip_kind": kind, "clip_bound": bound, "no_clip": kind is None}
        debugger.try_clipping(None)
        debugger.change(**settings)

    def _say(self, text: str, role: str = "muted") -> None:
        self.remark.setText(text)
        set_role(self.remark, role)
