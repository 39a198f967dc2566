"""The options of a model's training and of a script's run, as forms."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from PySide6.QtWidgets import QFormLayout, QLayout, QWidget

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number
from gradviz.core.model import LOSSES, ModelSummary
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.selection import MODES
from gradviz.ui.panels.training.fields import Arguments, Choice, Feeds, Field, File, Number, Switch, Text
from gradviz.ui.panels.training.reading_fields import ReadingFields
from gradviz.ui.panels.training.tensor_field import TensorField
from gradviz.ui.widgets import button, label, row

AnyOptions = TypeVar("AnyOptions", TrainOptions, ScriptOptions)
CLIP_KINDS = {"value": "by value", "norm": "by norm", "global_norm": "by global norm"}
_NO_CLIP = "off"
_SEVERITIES = {None: "never", "error": "an error", "warning": "a warning or an error"}


def form_layout(owner: QWidget) -> QFormLayout:
    layout = QFormLayout(owner)
    layout.setContentsMargins(10, 8, 8, 10)
    layout.setVerticalSpacing(5)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


class Form(QWidget):
    def __init__(self, *entries: Field | str | QLayout) -> None:
        super().__init__()
        self.fields = {entry.option: entry for entry in entries if isinstance(entry, Field)}
        layout = self.rows = form_layout(self)
        for entry in entries:
            if isinstance(entry, str):
                heading = label(entry, "strong")
                heading.setContentsMargins(0, 10, 0, 2)
                layout.addRow(heading)
            elif isinstance(entry, QLayout):
                layout.addRow("", entry)
            elif isinstance(entry, Switch | Feeds):
                layout.addRow(entry.widget)
            else:
                layout.addRow(label(entry.title, "muted"), entry.widget)

    def show_options(self, options: TrainOptions | ScriptOptions) -> None:
        for name, field in self.fields.items():
            field.show(getattr(options, name))

    def read(self, options: AnyOptions) -> AnyOptions:
        """Return the options as edited. Raises InputError, with the focus on the field at fault."""
        values: dict[str, Any] = {}
        for name, field in self.fields.items():
            try:
                values[name] = field.read()
            except InputError:
                field.widget.setFocus()
                raise
        return replace(options, **values)


def _recording_fields() -> list[Field | str]:
    return [
        "Recording",
        File("out", "Record to", "The recording's file, NAME.gradviz.", "a new file", "new", empty=""),
        Switch(
            "overwrite", "Replace earlier outputs", "An earlier recording or saved model, never an input."
        ),
        Choice("stop_on", "Stop on", "End the training at such a finding.", _SEVERITIES),
        Choice("fail_on", "Fail on", "Exit with status 3 if such a finding was made.", _SEVERITIES),
        File(
            "capture",
            "Capture to",
            "On the first NaN or Inf, save the batch and weights here.",
            "nowhere",
            "folder",
        ),
        Switch("deep", "Trace numerics op by op", "Slower. For a NaN whose op cannot be named otherwise."),
    ]


class ScriptForm(Form):
    def __init__(self) -> None:
        super().__init__(
            Arguments("arguments", "Arguments", "The script's own arguments, quoted as in a shell.", "none"),
            Switch(
                "tf1", "Written for TensorFlow 1", "Run tf.placeholder, tf.layers and the like as they are."
            ),
            Text("select", "Record only", "A pattern for the variables to record.", "all variables"),
            Choice("match", "Matched as", "How that pattern is read.", {mode: mode for mode in MODES}),
            *_recording_fields(),
        )


class ModelForm(Form):
    def __init__(self) -> None:
        self.data = File("data", "Data", "The data to train on. Without any, it is made up.", "")
        self.preview = button("Preview", lambda: None, "link")
        self.preview.setToolTip("Show how the data is read, and what feeds which input")
        folder = button("Folder…", lambda: self.data.choose(folder=True), "link")
        folder.setToolTip("Choose a folder of class folders of images, or a saved dataset")
        self.target = Text(
            "target", "Label column", "The column of a table that holds the labels.", "the last"
        )
        self.objective = TensorField("objective", "Objective", "The tensor that is differentiated.")
        self.wrt = TensorField(
            "wrt",
            "With respect to",
            "Tensors or variables, with commas between them. Only variables are optimized.",
            for_sources=True,
        )
        self.signature = Choice("signature", "Signature", "Choosing another opens the file again.", {})
        self.train_op = Choice("train_op", "Train op", "Its loss and optimizer become the defaults.", {})
        self._feeds = Feeds()
        self._loss = Choice("loss", "Loss", "Any name that Keras knows.", {}, open_ended=True)
        self._optimizer = Choice("optimizer", "Optimizer", "Any name that Keras knows.", {}, open_ended=True)
        self._rate = Number(
            "learning_rate", "Learning rate", "Before any decay.", placeholder="", may_be_zero=True
        )
        self._clip = Choice("clip_kind", "Clipping", "How gradients are clipped before the update.", {})
        self._bound = Number(
            "clip_bound", "Clip bound", "The largest value or norm let through.", placeholder=""
        )
        self._device = Choice("device", "Device", "'auto' takes a GPU if there is one.", {})
        super().__init__(
            self.data,
            row(self.preview, folder, None),
            self.signature,
            self.train_op,
            self.objective,
            self.wrt,
            self._loss,
            self._optimizer,
            self._rate,
            self._clip,
            self._bound,
            Number("steps", "Steps", "How many steps to train.", int),
            Number("batch_size", "Batch size", "Examples in each step.", int),
            self._feeds,
            "Learning-rate decay",
            Number("decay_rate", "Decay rate", "The factor by which the rate falls.", placeholder="no decay"),
            Number("decay_steps", "Decay steps", "The steps in which it falls by that factor.", int, ""),
            Switch("staircase", "Decay in stairs", "Lower the rate all at once, not on every step."),
            "More",
            self.target,
            self._device,
            Number("seed", "Seed", "The same seed gives the same batches.", int, may_be_zero=True),
            Switch("shuffle", "Shuffle the data", "Otherwise batches follow the data's order."),
            Switch("none_as_zero", "Apply a None gradient as zeros", "It is still shown as None."),
            Switch("xla", "Compile with XLA", "Run the step with jit_compile=True."),
            File(
                "save",
                "Save model",
                "Where to write the trained model. The opened file never changes.",
                "nowhere",
                "new",
            ),
            File("code", "Custom layers", "A Python file that defines the model's own layers.", "none"),
            *_recording_fields(),
        )
        self.reading = ReadingFields()
        self.fields |= self.reading.by_option
        self._clip.box.currentIndexChanged.connect(lambda: self._bound.edit.setEnabled(self._clips))
        self.objective.edit.textChanged.connect(lambda: self._loss.box.setEnabled(self._takes_loss))

    @property
    def _takes_loss(self) -> bool:
        return self.objective.read() in (None, "loss")

    def follow_change(self, settings: dict[str, object]) -> None:
        """What was changed during a run holds for the next one too."""
        for name in settings.keys() & {"learning_rate", "clip_kind", "clip_bound"}:
            self.fields[name].show(settings[name])
        if settings.get("no_clip") and self._clip.box.findData(_NO_CLIP) >= 0:
            self._clip.show(_NO_CLIP)

    @property
    def _clips(self) -> bool:
        return self._clip.read() in CLIP_KINDS

    def show_model(self, options: TrainOptions, summary: ModelSummary) -> None:
        defaults = summary.defaults
        self.data.edit.setPlaceholderText("the example's own" if options.example else "synthetic")
        self._offer_graph_choices(summary)
        unnamed = "the graph's own" if defaults.objective and not defaults.wrt else "automatic"
        loss = "none" if defaults.wrt else defaults.loss or unnamed
        self._loss.offer({None: f"{loss} (default)"} | {one: one for one in LOSSES})
        optimizers = {one: one for one in summary.optimizers}
        self._optimizer.offer({None: f"{defaults.optimizer or 'automatic'} (default)"} | optimizers)
        rate = defaults.learning_rate
        self._rate.edit.setPlaceholderText("default" if rate is None else f"{format_number(rate)} (default)")
        stored: dict[str | None, str] = {None: "none"}
        if defaults.clip_kind and defaults.clip_bound is not None:
            text = f"{CLIP_KINDS[defaults.clip_kind]} {format_number(defaults.clip_bound)} (default)"
            stored = {None: text, _NO_CLIP: "none"}
        self._clip.offer({**stored, **CLIP_KINDS})
        self._device.offer({one: one for one in summary.device_choices})
        self.show_options(replace(options, signature=defaults.signature, train_op=defaults.train_op))
        if options.no_clip and _NO_CLIP in stored:
            self._clip.show(_NO_CLIP)

    def _offer_graph_choices(self, summary: ModelSummary) -> None:
        defaults = summary.defaults
        self.objective.summary = self.wrt.summary = summary
        self.objective.edit.setPlaceholderText(defaults.objective or "the loss")
        self.wrt.edit.setPlaceholderText(", ".join(defaults.wrt) or "the ticked variables")
        for field, names in ((self.signature, summary.signatures), (self.train_op, summary.train_ops)):
            field.offer({one: one for one in names} or {None: "none"})
            self.rows.setRowVisible(field.widget, bool(names))
        self._feeds.offer(summary.placeholders)
        self.rows.setRowVisible(self._feeds.widget, bool(self._feeds.edits))

    def read_model(self, options: TrainOptions) -> TrainOptions:
        # A signature is chosen by opening the file with it.
        options = replace(self.read(options), signature=options.signature)
        if not self._takes_loss:
            options = replace(options, loss=None)
        if not self._clips:
            return replace(options, clip_kind=None, clip_bound=None, no_clip=self._clip.read() == _NO_CLIP)
        if options.clip_bound is None:
            self._bound.edit.setFocus()
            raise InputError("Clipping needs a bound. Give one, or choose no clipping.")
        return replace(options, no_clip=False)
