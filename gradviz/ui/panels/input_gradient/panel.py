"""Saliency for one example, and gradient ascent on it. An engine of its own computes both."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QGridLayout, QSpinBox, QWidget

from gradviz.control.outputs import check_spares_inputs
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number
from gradviz.core.input_gradient import InputFrame
from gradviz.core.options import TrainOptions
from gradviz.messages.replies import (
    Failed,
    FrameComputed,
    PictureSaved,
    Reply,
)
from gradviz.messages.requests import (
    Ascend,
    ComputeSaliency,
    InputRequest,
    SavePicture,
)
from gradviz.ui.consent import ask_consent
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.input_gradient.canvas import Canvas
from gradviz.ui.panels.training.fields import Choice, File, Number
from gradviz.ui.panels.training.reading_fields import PixelChoice
from gradviz.ui.panels.training.tensor_field import TensorField
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, column, hint, label, row, set_role, show_message

_STEPS, _RATE = 100, 0.01


class InputGradientPanel(Panel):
    watches = Change.RUN

    def __init__(self, context: Context, training_options: Callable[[], TrainOptions]) -> None:
        super().__init__(context)
        self.saved: Signal[str] = Signal()
        self._training_options, self._side = training_options, context.side
        self._is_new = True
        self._again: Callable[[], None] = self.look
        self.objective = TensorField(
            "objective", "Objective", "What is differentiated, and what ascent raises."
        )
        self.input = Choice("wrt", "Input", "The input that it is differentiated by.", {})
        self.data = File(
            "data", "Image or data", "An image file, a table or any other data.", "as in Training"
        )
        self.example = QSpinBox(maximum=2**31 - 1)
        self.example.setKeyboardTracking(False)
        self.example.setAccessibleName("Example")
        self.example.lineEdit().setAccessibleName("Example")
        self.example.setToolTip("Which example of the data, counted from 0")
        self.pixels = PixelChoice("as in Training")
        self.steps = Number("steps", "Steps", "How many steps the ascent takes.", int)
        self.rate = Number(
            "rate", "Rate", "How far a step moves the average element, as a share of the range."
        )
        self.ascend_button = button("Ascend", self._toggle_ascent, "primary")
        self.ascend_button.setToolTip("Change the input, step by step, so that the objective rises")
        self.reset_button = button("Start Over", self.look)
        self.save_input = button("Save Input…", self._save_input)
        self.save_view = button("Save View…", self._save_view)
        self.reading, self.synthetic = ShortLabel("strong"), label("Synthetic input", "caution")
        self.canvas, self.hint, self.notes = Canvas(self.theme), hint(), label("", "muted", wrap=True)
        self.notes.setMinimumWidth(100)
        self._controls, self._result = self._arrange_controls(), QWidget()
        heading = row(self.reading, self.synthetic, margins=(12, 0, 8, 0))
        self._result.setLayout(column(heading, self.canvas, row(self.notes, margins=(12, 0, 8, 6))))
        self.setLayout(column(self._controls, self._result, self.hint))
        self.objective.picked.connect(lambda _: self.look())
        self.objective.edit.returnPressed.connect(self.look)
        self.pixels.typed.connect(lambda _: self.look())
        self.data.edit.returnPressed.connect(self._take_data)
        self.data.browsed.connect(lambda _: self._take_data())
        for changed in (self.input.box.activated, self.pixels.box.activated, self.example.valueChanged):
            changed.connect(self.look)
        self.runner.opened.connect(lambda _: self._start_afresh())
        self._start_afresh()

    def redraw(self, change: Change) -> None:
        if Change.THEME in change:
            self.objective.restyle(self.theme)
            self.data.restyle(self.theme)
            self.canvas.update()
        if self._is_new and self.input.box.count():
            self.look()

    def look(self) -> None:
        self._again = self.look
        self._ask(lambda saliency: saliency)

    def ascend(self) -> None:
        self._again = self.ascend
        self._ask(lambda start: Ascend(start, int(self.steps.read() or 0), self.rate.read() or 0))

    def _arrange_controls(self) -> QWidget:
        grid = QGridLayout()
        grid.setSpacing(6)
        self._pixels_title = label("Pixels", "muted")
        lines = (
            (label("Objective", "muted"), self.objective.edit, label("Input", "muted"), self.input.box),
            (label("Data", "muted"), self.data.edit, label("Example", "muted"), self.example),
        )
        for line, widgets in enumerate(lines):
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, line, place)
        grid.addWidget(self._pixels_title, 1, 4)
        grid.addWidget(self.pixels.box, 1, 5)
        grid.addWidget(self.reset_button, 0, 4, 1, 2)
        grid.setColumnStretch(1, 1)
        digit = self.fontMetrics().horizontalAdvance("0")
        for sized, digits in (
            (self.input.box, 12),
            (self.example, 12),
            (self.pixels.box, 17),
            (self.steps.edit, 7),
            (self.rate.edit, 7),
        ):
            sized.setFixedWidth(digits * digit)
        ascent = label("Steps", "muted"), self.steps.edit, label("Rate", "muted"), self.rate.edit
        actions = row(self.ascend_button, *ascent, None, self.save_input, self.save_view)
        controls = QWidget()
        controls.setLayout(column(grid, actions, spacing=6, margins=(12, 8, 8, 8)))
        return controls

    def _start_afresh(self) -> None:
        summary = self.objective.summary = self.workspace.summary
        ports = (
            [
                placeholder.name
                for placeholder in summary.placeholders
                if "float" in placeholder.dtype and placeholder.value is None
            ]
            if summary
            else []
        )
        ports = list(summary.defaults.wrt or ports) if summary else []  # For bytes, it names their cast.
        self.input.offer({name: name for name in ports})
        outputs = [tensor.name for tensor in summary.tensors if tensor.role == "output"] if summary else []
        self.objective.edit.setPlaceholderText(f"{outputs[0]} (default)" if outputs else "")
        self.objective.show(None)
        self.data.show(None)
        self.steps.show(_STEPS)
        self.rate.show(_RATE)
        self._go_to_first_example()
        self._controls.setVisible(bool(ports))
        self._say(
            "The model has no input of floats, and only those have a gradient. To see the one by an "
            "embedding's output, choose that under With respect to, in Training."
            if summary and not ports
            else "Open a model file to see the gradient by its input. Scripts and recordings hold none."
        )
        self._is_new = True
        self.invalidate(Change.RUN)

    def _go_to_first_example(self) -> None:
        self.example.blockSignals(True)
        self.example.setValue(0)
        self.example.blockSignals(False)

    def _take_data(self) -> None:
        self._go_to_first_example()
        self.look()

    def _saliency_request(self) -> ComputeSaliency:
        options = self._training_options()
        if data := self.data.read():
            options = options.with_data(data)
        options = replace(options, objective=next(iter(self.objective.names), None), wrt=[self.input.read()])
        options = replace(options, pixel_range=self.pixels.read() or options.pixel_range)
        return ComputeSaliency(options, self.example.value())

    def _ask(self, make_request: Callable[[ComputeSaliency], InputRequest]) -> None:
        if not self.input.box.count():
            return
        self._is_new = False
        try:
            request = make_request(self._saliency_request())
        except InputError as error:
            self._say(str(error), "error")
            return
        if self.canvas.frame is None:
            self._say("Loading the model in an engine of its own…")
        self._side.ask(self._hear, request)
        self._show_state()

    def _toggle_ascent(self) -> None:
        if self._side.is_busy_with(Ascend):
            self._side.stop_ascent()
            self._show_state()
        else:
            self.ascend()

    def _hear(self, reply: Reply) -> None:
        match reply:
            case FrameComputed(frame):
                self._show(frame)
            case Failed(text, code, hazards):
                self._say(text, "error")
                if code == "needs_trust":
                    ask_consent(self, self.runner.title, hazards, self._trust)
        self._show_state()

    def _trust(self) -> None:
        self.context.trust_model()
        self._again()

    def _show(self, frame: InputFrame) -> None:
        self.canvas.show_frame(frame)
        step = f"  ·  step {frame.step:,} of the ascent" if frame.step else ""
        self.reading.setText(f"{self._name_value(frame)} = {format_number(frame.value)}{step}")
        self.canvas.setAccessibleDescription(self.reading.text())
        self.synthetic.setVisible(frame.is_synthetic)
        self.example.setMaximum((frame.examples or 2**31) - 1)
        untrained = (
            ["These are the weights as opened, not those of the run."] if self.workspace.recording else []
        )
        self.notes.setText(" ".join((*frame.notes, *untrained)))
        self.hint.hide()
        self._result.show()

    def _name_value(self, frame: InputFrame) -> str:
        """The objective is a sum over the tensor's elements, or a softmax's top logit."""
        tensors = self.workspace.summary.tensors if self.workspace.summary else ()
        name, channel, _ = frame.objective.partition("[")
        shape = next((tensor.shape for tensor in tensors if tensor.name == name), None)
        is_single = shape is not None and set(shape[1 : -1 if channel or frame.is_top_logit else None]) <= {1}
        text = f"top logit of {frame.objective}" if frame.is_top_logit else frame.objective
        return text if is_single else f"sum of {text}"

    def _say(self, text: str, role: str = "muted") -> None:
        self.canvas.show_frame(None)
        self.hint.setText(in_window_words(text))
        set_role(self.hint, role)
        self.hint.show()
        self._result.hide()
        self._show_state()

    def _show_state(self) -> None:
        frame, text = self.canvas.frame, "Stop" if self._side.is_busy_with(Ascend) else "Ascend"
        self.ascend_button.setText(text)
        self.ascend_button.setAccessibleName(text)
        for saver in (self.save_input, self.save_view):
            saver.setEnabled(frame is not None)
        for part in (self._pixels_title, self.pixels.box):
            part.setEnabled(bool(frame and frame.is_from_file))

    def _choose_file(self, title: str, suffixes: tuple[str, ...], chosen: Callable[[Path], None]) -> None:
        self._side.stop_ascent()  # So that what is saved is what is shown.
        chooser = QFileDialog(
            self, title, "", ";;".join(f"{suffix[1:].upper()} (*{suffix})" for suffix in suffixes)
        )
        chooser.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        chooser.setDefaultSuffix(suffixes[0])
        chooser.filterSelected.connect(lambda name: chooser.setDefaultSuffix(name[:3].lower()))
        chooser.fileSelected.connect(lambda name: self._unless_input(Path(name), chosen))
        chooser.finished.connect(chooser.deleteLater)
        chooser.open()

    def _unless_input(self, path: Path, save: Callable[[Path], None]) -> None:
        try:
            options = self._training_options()
            for data in (options.data, self.data.read()):
                check_spares_inputs(path, replace(options, data=data))
        except InputError as error:
            show_message(self, str(error))
        else:
            save(path)

    def _save_input(self) -> None:
        is_image = self.canvas.frame and self.canvas.frame.kind == "image"
        self._choose_file(
            "Save the Input at Its Full Size",
            (".png", ".npy") if is_image else (".npy",),
            lambda path: self._side.ask(self._hear_of_saving, SavePicture(str(path))),
        )

    def _hear_of_saving(self, reply: Reply) -> None:
        if isinstance(reply, PictureSaved):
            self.saved.emit(reply.path)
        elif isinstance(reply, Failed):
            show_message(self, reply.message)

    def _save_view(self) -> None:
        def save(path: Path) -> None:
            if path.suffix.lower() != ".png":
                show_message(self, f"{path} must end in .png.")
            elif self._result.grab().save(str(path)):
                self.saved.emit(str(path))
            else:
                show_message(self, f"Cannot write {path}.")

        self._choose_file("Save the View", (".png",), save)
