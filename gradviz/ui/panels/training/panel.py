"""The next run's options; for a saved recording, the settings that it was made with."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from gradviz.core.errors import InputError
from gradviz.core.masking.names import MASK
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.training.data_preview import DataPreviewDialog
from gradviz.ui.panels.training.fields import File
from gradviz.ui.panels.training.form import form_layout
from gradviz.ui.panels.training.forms import ModelForm, ScriptForm
from gradviz.ui.saving import unless_unsaved
from gradviz.ui.settings import Setup
from gradviz.ui.state.subjects import path_of
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import column, label, tooltip


class TrainingPanel(Panel):
    watches = Change.RUN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.model, self.script, self.recorded = ModelForm(), ScriptForm(), QWidget()
        self._facts = form_layout(self.recorded)
        self.python = File(
            "python", "Python", "The interpreter that runs it. It needs only TensorFlow.", "gradviz's own"
        )
        self.python.edit.editingFinished.connect(self._take_python)
        self.script.rows.insertRow(1, label("Python", "muted"), self.python.widget)
        page = QWidget()
        page.setProperty("role", "panel")
        page.setLayout(column(self.model, self.script, self.recorded, None))
        self.scroller = scroller = QScrollArea(widgetResizable=True)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(page)
        self.setLayout(column(scroller))
        self.setMinimumWidth(260)
        self.runner.opened.connect(lambda _: self._fill())
        self.runner.closing.connect(lambda _: self._leave_model())
        self._filled_for: str | None = None  # The model file that the form shows.
        self.workspace.changed.connect(self._forget_used_file)
        self.runner.debugger.changed_to.connect(self.model.follow_change)
        self.preview = DataPreviewDialog(self, context, self.model_options, self.model)
        self.model.preview.clicked.connect(self.preview.read_data)
        self.model.data.browsed.connect(lambda _: self.preview.read_data())
        self.model.signature.box.activated.connect(lambda: self._open_again("signature"))
        self.model.train_op.box.activated.connect(lambda: self._open_again("train_op"))

    def model_options(self) -> TrainOptions:
        """The open model's options, as the form has them. Raises InputError."""
        if not isinstance(self.runner.options, TrainOptions):
            raise InputError("No model is open.")
        return self.model.read_model(self.runner.options)

    def start(self, paused: bool) -> None:
        """Start a run with what the form and the tree's check boxes say. Raises InputError."""
        options = self.runner.options
        if isinstance(options, ScriptOptions):
            self._take_python()
            options = self.script.read(options)
            self._remember(options)
            self.runner.start(options, paused)
        elif isinstance(options, TrainOptions):
            chosen = self.model.read_model(options)
            # "With respect to" takes the ticks' place, unless the command line gave both.
            has_both = options.wrt and (options.select or options.variables)
            variables = self._ticked() if has_both or not chosen.wrt else None
            self.runner.start(replace(chosen, select=None, variables=variables), paused)
            self.remember_model()

    def remember_model(self) -> None:
        """Keep the form for the next time that this model is opened. A form with a mistake is not kept."""
        options = self.runner.options
        if isinstance(options, TrainOptions) and path_of(options) and options.model == self._filled_for:
            with contextlib.suppress(InputError):
                chosen = self.model.read_model(options)
                variables = None if chosen.wrt else self._ticked()
                self.context.settings.set_model_setup(replace(chosen, variables=variables))

    def _remember(self, options: ScriptOptions) -> None:
        settings = self.context.settings
        last = settings.script_setup(options.script).arguments
        if any(MASK in argument and argument in last for argument in options.arguments):
            raise InputError(f"Secrets are not remembered. In Arguments, type each in place of its {MASK}.")
        settings.set_script_setup(options.script, Setup(options.arguments, options.tf1))

    def take_data(self, path: Path) -> None:
        """Train the open model on this from the next run on."""
        self.model.data.show(str(path.absolute()))
        self.preview.read_data()

    def redraw(self, change: Change) -> None:
        for form in (self.model, self.script):
            form.setEnabled(not self.runner.busy)
        if not self.python.edit.hasFocus():
            self.python.show(self.runner.python)
        if Change.THEME in change:
            for part in (self.python, self.model, self.script):
                part.restyle(self.theme)

    def _leave_model(self) -> None:
        self.remember_model()
        self._filled_for = None

    def _open_again(self, option: str) -> None:
        """Another signature has other tensors, and another train op other defaults."""
        summary, options, chosen = (
            self.workspace.summary,
            self.runner.options,
            self.model.fields[option].read(),
        )
        if summary and isinstance(options, TrainOptions) and chosen != getattr(summary.defaults, option):
            with contextlib.suppress(InputError):
                options = self.model_options()
            again = replace(options, objective=None, wrt=[], feeds={}, **{option: chosen})
            self.model.fields[option].show(getattr(summary.defaults, option))  # In case the user declines.
            unless_unsaved(self.window(), self.runner, "Open Again", lambda: self.runner.open(again))

    def _ticked(self) -> list[str] | None:
        if not self.workspace.unchecked:
            return None
        variables = self.workspace.catalog.variables
        names = [
            variable.name
            for variable in variables
            if variable.trainable and variable.name not in self.workspace.unchecked
        ]
        if not names:
            raise InputError("No variable is ticked. Tick those to train in the Variables panel.")
        return names

    def _fill(self) -> None:
        options, summary = self.runner.options, self.workspace.summary
        self.scroller.verticalScrollBar().setValue(0)
        self._filled_for = options.model if isinstance(options, TrainOptions) and summary else None
        self.model.setVisible(isinstance(options, TrainOptions))
        self.script.setVisible(isinstance(options, ScriptOptions))
        self.recorded.setVisible(options is None)
        self.python.show(self.runner.python)
        if isinstance(options, TrainOptions) and summary:
            self.model.show_model(options, summary)
        elif options:
            self.script.show_options(options)
        elif self.workspace.recording:
            meta = self.workspace.recording.meta
            facts = (
                {"Source": meta.get("source")} | (meta.get("settings") or {}) | (meta.get("versions") or {})
            )
            while self._facts.rowCount():
                self._facts.removeRow(0)
            for name, value in facts.items():
                if value and (name == "Source" or value != facts["Source"]):
                    text = label(str(value), wrap=True)
                    text.setMinimumWidth(80)
                    text.setToolTip(tooltip(str(value)))
                    text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                    self._facts.addRow(
                        label(name if "_" in name else name[:1].upper() + name[1:], "muted"), text
                    )

    def _forget_used_file(self, change: Change) -> None:
        """Once a run has its recording, the next one gets a new file."""
        if Change.RUN in change and self.runner.busy and (options := self.runner.options):
            for form in (self.model, self.script):
                form.fields["out"].show(options.out)
                form.fields["overwrite"].show(options.overwrite)

    def _take_python(self) -> None:
        python = self.python.read()
        if python != self.runner.python:
            self.context.settings.set("python", python or "")
            self.runner.set_python(python)
