"""The options of a model's training and of a script's run, as forms."""

from __future__ import annotations

from dataclasses import replace

from PySide6.QtWidgets import QWidget

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number
from gradviz.core.model import LOSSES, ModelSummary
from gradviz.core.options import TrainOptions
from gradviz.core.selection import MODES
from gradviz.ui.panels.training.fields import (
    Arguments,
    Choice,
    Feeds,
    Field,
    File,
    Number,
    Schedule,
    Switch,
    Text,
)
from gradviz.ui.panels.training.form import Form
from gradviz.ui.panels.training.reading_fields import ReadingFields
from gradviz.ui.panels.training.tensor_field import TensorField
from gradviz.ui.widgets import button, row

CLIP_KINDS = {"value": "by value", "norm": "by norm", "global_norm": "by global norm"}
# A captured step has its own graph and batches, and is no model that could be saved.
_NOT_FOR_A_CAPTURED_STEP = (
    *("data", "target", "batch_size", "shuffle"),
    *("objective", "wrt", "loss", "save", "xla", "code"),
)
_NO_CLIP = "off"
_SEVERITIES = {None: "never", "error": "an error", "warning": "a warning or an error"}


def _recording_fields() -> list[Field | str]:
    return [
        "Looking inside",
        Schedule(
            "examine",
            "Examine",
            "When to measure a step's terms and activations: auto (within a budget), off, or every N steps.",
            "auto",
        ),
        Choice(
            "trials",
            "Test fixes",
            "Whether fixes are tried on a copy when a run that does not learn ends or pauses.",
            {"auto": "automatically", "off": "only on request"},
        ),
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
        data_links = QWidget()
        data_links.setLayout(row(self.preview, folder, None))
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
            self._rate,
            self._clip,
            self._bound,
            Number("steps", "Steps", "How many steps to train.", int),
            self.data,
            data_links,
            self._loss,
            self._optimizer,
            Number("batch_size", "Batch size", "Examples in each step.", int),
            self._feeds,
            "What is differentiated",
            self.objective,
            self.wrt,
            self.signature,
            self.train_op,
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
        for field in (self.objective, self.wrt):  # The graph fills them in too.
            field.edit.textChanged.connect(
                lambda text, edited=field: self.unfold(edited.option) if text else None
            )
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
        own = "the step's own" if summary.is_captured_step else "the example's own" if options.example else ""
        self.data.edit.setPlaceholderText(own or "synthetic")
        self._offer_graph_choices(summary)
        unnamed = "the graph's own" if defaults.objective and not defaults.wrt else "automatic"
        loss = "none" if defaults.wrt else defaults.loss or unnamed
        self._loss.offer({None: f"{loss} (default)"} | {loss: loss for loss in LOSSES})
        optimizers = {optimizer: optimizer for optimizer in summary.optimizers}
        self._optimizer.offer({None: f"{defaults.optimizer or 'automatic'} (default)"} | optimizers)
        rate = defaults.learning_rate
        self._rate.edit.setPlaceholderText("default" if rate is None else f"{format_number(rate)} (default)")
        stored: dict[str | None, str] = {None: "none"}
        if defaults.clip_kind and defaults.clip_bound is not None:
            text = f"{CLIP_KINDS[defaults.clip_kind]} {format_number(defaults.clip_bound)} (default)"
            stored = {None: text, _NO_CLIP: "none"}
        self._clip.offer({**stored, **CLIP_KINDS})
        self._device.offer({choice: choice for choice in summary.device_choices})
        self.show_options(options)
        self.signature.show(defaults.signature)
        self.train_op.show(defaults.train_op)
        self._bound.edit.setEnabled(self._clips)
        if options.no_clip and _NO_CLIP in stored:
            self._clip.show(_NO_CLIP)

    def _offer_graph_choices(self, summary: ModelSummary) -> None:
        defaults = summary.defaults
        self.objective.summary = self.wrt.summary = summary
        self.objective.edit.setPlaceholderText(defaults.objective or "the loss")
        self.wrt.edit.setPlaceholderText(", ".join(defaults.wrt) or "the ticked variables")
        for field, names in ((self.signature, summary.signatures), (self.train_op, summary.train_ops)):
            field.offer({name: name for name in names} or {None: "none"})
        self._feeds.offer(summary.placeholders)
        offered = {"signature": summary.signatures, "train_op": summary.train_ops, "feeds": self._feeds.edits}
        lacking = [option for option, choices in offered.items() if not choices]
        self.leave_out([*lacking, *_NOT_FOR_A_CAPTURED_STEP * summary.is_captured_step])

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
