"""Changes the learning rate, the clipping and the trained variables of a run in progress."""

from __future__ import annotations

import contextlib

from PySide6.QtGui import QGuiApplication

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.core.tuning import Tuning
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.training.fields import Choice, Number
from gradviz.ui.panels.training.form import form_layout
from gradviz.ui.panels.training.forms import CLIP_KINDS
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
        self.trained, self.remark = label(wrap=True), label(wrap=True)
        self.trained.setToolTip(tooltip("Tick the variables to train in the Variables panel, then apply."))
        self._preview = ClipPreview()
        self._shown: Tuning | None = None
        form = form_layout(self)
        for field in (self.rate, self.clip, self.bound):
            form.addRow(label(field.title, "muted"), field.widget)
        form.addRow(label("Variables", "muted"), self.trained)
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

    def has_unapplied(self) -> bool:
        try:
            # The fields are filled in only while the page is shown.
            return bool(
                self._settings() if self._shown == self.runner.debugger.tuning else self._newly_ticked()
            )
        except InputError:
            return True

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
        for widget in (self.rate.edit, self.apply):
            widget.setEnabled(tuning is not None)
        self.copy.setEnabled(self.runner.can_copy_code)
        ticked = self._newly_ticked()
        coming = "" if ticked is None else f"; Apply trains the {len(ticked):,} ticked"
        self.trained.setText(f"{len(tuning.variables):,} trained{coming}" if tuning else "")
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

    def _newly_ticked(self) -> list[str] | None:
        """The ticked variables, if they are not those that the run trains and the ticks count."""
        tuning, options = self.runner.debugger.tuning, self.runner.options
        if tuning is None or not isinstance(options, TrainOptions) or options.wrt:
            return None
        variables, unchecked = self.workspace.catalog.variables, self.workspace.unchecked
        ticked = [
            variable.name for variable in variables if variable.trainable and variable.name not in unchecked
        ]
        return None if set(ticked) == set(tuning.variables) else ticked

    def _settings(self) -> dict[str, object]:
        """What differs from the run's settings. Raises InputError."""
        if (tuning := self.runner.debugger.tuning) is None:
            return {}
        rate, kind = self.rate.read(), self.clip.read()
        bound = self.bound.read() if kind else None
        if kind and bound is None:
            raise InputError("Clipping needs a bound. Give one, or choose no clipping.")
        settings: dict[str, object] = {} if rate is None else {"learning_rate": rate}
        if (kind, bound) != (tuning.clip_kind, tuning.clip_bound):
            settings |= {"clip_kind": kind, "clip_bound": bound, "no_clip": kind is None}
        if (ticked := self._newly_ticked()) is not None:
            settings["variables"] = ticked
        return settings

    def _apply(self) -> None:
        debugger = self.runner.debugger
        if debugger.tuning is None:
            return
        try:
            settings = self._settings()
        except InputError as error:
            self._say(str(error), "error")
            return
        debugger.try_clipping(None)
        debugger.change(**settings)

    def _say(self, text: str, role: str = "muted") -> None:
        self.remark.setText(text)
        set_role(self.remark, role)
