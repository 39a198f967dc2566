"""From a model file to any gradient, in real engines."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from gradviz.control.retry import RETRY_NOTE
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import GRAD_NORM, Status
from gradviz.messages.replies import (
    Exited,
)
from gradviz.messages.requests import (
    Ascend,
    ComputeSaliency,
    SavePicture,
)
from gradviz.ui.consent import ask_consent
from gradviz.ui.panels.input_gradient.panel import InputGradientPanel
from gradviz.ui.panels.training.tensor_field import TensorPicker
from gradviz.ui.state.runner import Phase
from tests.ui.driving import ENGINE_MS, answer, choose_path, click, message_box, press, type_in

SAMPLES = Path(__file__).parents[1] / "engine" / "loaders" / "samples"
# The square of a picture, which also writes a file.
WRITING_GRAPH = """
node {{ name: "image" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
  attr {{ key: "shape" value {{ shape {{
    dim {{ size: -1 }} dim {{ size: 4 }} dim {{ size: 4 }} dim {{ size: 3 }} }} }} }} }}
node {{ name: "path" op: "Const" attr {{ key: "dtype" value {{ type: DT_STRING }} }}
  attr {{ key: "value" value {{ tensor {{ dtype: DT_STRING string_val: "{marker}" }} }} }} }}
node {{ name: "write" op: "WriteFile" input: "path" input: "path" }}
node {{ name: "square" op: "Square" input: "image" input: "^write"
  attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}
"""


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=ENGINE_MS)


def cells(table):
    rows = map(table.topLevelItem, range(table.topLevelItemCount()))
    return [[row.text(place) for place in range(table.columnCount())] for row in rows]


def test_a_stored_graphs_choices_lead_to_gradients_and_to_why_one_is_none(window, wait, settle, tmp_path):
    window.open(TrainOptions(model=str(SAMPLES / "tf1_savedmodel"), steps=2))
    wait(lambda: window.runner.phase is Phase.IDLE)
    bench, workspace = window.workbench, window.workspace
    form, graph = bench.training.model, bench.graph
    assert (form.signature.read(), form.train_op.read()) == ("serving_default", "train/Adam")
    assert form.objective.edit.placeholderText() == "loss/xent"
    type_in(form.fields["feeds"].edits["keep_prob"], "0.5")

    rows = ["Survey", ";".join([*"abcdefgh", "kind"]), *(f"{'1,5;' * 8}{kind}" for kind in "uvwu")]
    (tmp_path / "survey.csv").write_text("\n".join(rows))
    type_in(form.data.edit, str(tmp_path / "survey.csv"))
    click(form.preview)
    preview = bench.training.preview
    wait(preview.rows.isVisible)
    assert cells(preview.connections) == [
        ["a, b, c and 5 more", "input x", "8", "float32", ""],
        ["kind", "target input/y", "scalar", "int32", "u, v and w"],
    ]
    assert "semicolon" in preview.facts.text() and cells(preview.rows)[1] == [*["1,5"] * 8, "v"]
    preview.close()

    click(form.folds["What is differentiated"])
    form.objective.edit.setFocus()
    press(window, "Alt+Down")
    picker = window.findChild(TensorPicker)
    type_in(picker.search, "HIDDEN1 layer")
    picker.channel.setValue(3)
    press(picker, "Return")
    assert form.objective.read() == "net/hidden1[3]"
    wait(lambda: "net/hidden2/" in graph.boxes)
    for name in ("net/hidden2/", "input/x"):
        graph.view.show_closely(graph.boxes[name])
        click(graph.view.viewport(), graph.view.mapFromScene(graph.boxes[name].area.topLeft()) + QPoint(9, 9))
        press(window, "W")
    assert form.wrt.read() == ["net/hidden2", "x"]
    settle()
    assert (graph.boxes["net/hidden1/"].tag, graph.boxes["input/x"].tag) == ("objective", "with respect to")

    press(window, "F5")
    wait(lambda: window.runner.outcome == "Finished")
    settle()
    assert window.runner.options.feeds == {"keep_prob": 0.5}
    assert "keep_prob is not fed: the objective does not depend on it." in workspace.notes
    tensors, variables = bench.variables.model.root.children
    assert (tensors.label, len(tensors.members), len(variables.members)) == ("Tensors", 2, 6)
    assert workspace.frame.states[workspace.catalog.names.index("net/hidden2")] == Status.NONE
    assert "does not depend on it" in workspace.findings[0].message

    panel = bench.findChild(InputGradientPanel)
    panel.objective.show("net/hidden1[3]")
    bench.show_view(panel)
    wait(lambda: panel.canvas.frame)
    frame, stream = panel.canvas.frame, workspace.stream
    assert (frame.labels, list(frame.values)) == (tuple("abcdefgh"), [1.5] * 8)
    of_four_rows = workspace.recording.values(stream, GRAD_NORM, 0, 1)[0, stream.columns["x"]]
    assert 2 * np.linalg.norm(frame.gradient) == pytest.approx(of_four_rows, rel=1e-5) != 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs SIGABRT, and oneDNN on by default")
def test_consent_then_saliency_and_ascent_on_the_users_picture(window, wait, settle, monkeypatch, tmp_path):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    monkeypatch.chdir(tmp_path)  # For the core file, if the system writes one.
    marker, picture = tmp_path / "marker", QImage(4, 4, QImage.Format.Format_RGB888)
    picture.fill(0)
    picture.setPixel(2, 1, 0xFF330000)
    picture.save(str(tmp_path / "dot.png"))
    (tmp_path / "g.pbtxt").write_text(WRITING_GRAPH.format(marker=marker))
    window.open(TrainOptions(model=str(tmp_path / "g.pbtxt"), steps=1), start=True)
    wait(lambda: message_box(window))
    assert "•  the op WriteFile in 'write'" in message_box(window).text() and not marker.exists()
    answer(window, "Trust")
    wait(lambda: window.runner.outcome == "Finished")
    assert marker.exists()

    panel = window.workbench.findChild(InputGradientPanel)
    panel.data.show(str(tmp_path / "dot.png"))
    panel.pixels.show((0, 1))
    window.workbench.show_view(panel)
    wait(lambda: window.side.is_busy_with(ComputeSaliency))
    os.kill(window.side._engine.pid, signal.SIGABRT)
    wait(lambda: panel.canvas.frame)
    assert RETRY_NOTE in window.workspace.notes
    assert panel.reading.text() == "sum of square = 0.04"
    assert panel.canvas.frame.gradient[1, 2] == panel.canvas.frame.gradient.sum() == pytest.approx(0.4)

    type_in(panel.steps.edit, "999999999")
    click(panel.ascend_button)
    wait(lambda: panel.canvas.frame.step > 2)
    assert panel.ascend_button.text() == "Stop"
    click(panel.save_input)
    choose_path(panel, tmp_path / "risen")
    wait(lambda: not window.side.is_busy_with(Ascend, SavePicture))
    risen = QImage(str(tmp_path / "risen.png"))
    assert (risen.pixel(2, 1), risen.pixel(0, 0), panel.ascend_button.text()) == (
        0xFFFF0000,
        0xFF000000,
        "Ascend",
    )

    engine = window.side._engine
    window.close_file()
    wait(lambda: isinstance(engine.receive(), Exited))


def test_consent_lists_everything_and_a_name_cannot_hide_the_list(window):
    trusted = []
    hazards = [f"Lambda bytecode in 'a{number}'" for number in range(12)]
    ask_consent(window, "m.h5", ["the op '<b>\n\n\nx'", *hazards], lambda: trusted.append(True))
    box = message_box(window)
    assert "•  the op '<b>   x'" in box.text() and "and 3 more" in box.text()
    assert all(one in box.detailedText() for one in hazards)
    press(QApplication.activeModalWidget(), "Return")
    assert message_box(window) is None and not trusted
