"""A model's settings, and a finding's way into the editor."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QFont, QTextCursor
from PySide6.QtWidgets import QInputDialog

from gradviz.core.findings import Finding
from gradviz.core.options import TrainOptions
from gradviz.ui.settings import Settings
from gradviz.ui.state.model_setup import with_setup
from gradviz.ui.state.runner import Phase
from tests.ui.driving import ENGINE_MS, add_stream, click, double_click, message_box, press, type_in

SAMPLES = Path(__file__).parent / "samples"
LINE = "loss = tf.math.log(p) + tf.math.log(1 - p)"


def test_a_model_opens_again_with_its_data_settings_and_ticks(window, new_window, qtbot, settle, tmp_path):
    window.open_path(SAMPLES / "k3_sequential.keras")
    qtbot.waitUntil(lambda: window.runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    settle()
    form, data = window.workbench.training.model, str(tmp_path / "table.csv")
    for option, text in (("data", data), ("learning_rate", "0.05"), ("steps", "70"), ("out", "once.gradviz")):
        type_in(form.fields[option].edit, text)
    type_in(window.workbench.variables.pattern, "kernel")
    settle()
    click(window.workbench.variables.only_these)
    unticked = window.workspace.unchecked
    window.close()

    again = new_window()
    again.open_path(SAMPLES / "k3_sequential.keras")
    qtbot.waitUntil(lambda: again.runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    options = again.workbench.training.model_options()
    assert (options.data, options.learning_rate, options.steps, options.out) == (data, 0.05, 70, "")
    assert again.workspace.unchecked == unticked != set()


def test_trust_and_secrets_are_never_remembered_and_nonsense_is_passed_over():
    settings, plain = Settings(), TrainOptions(model="/m.keras")
    secret = "/data/set.py:load?api_key=hunter2hunter2"
    settings.set_model_setup(TrainOptions(model="/m.keras", trust=True, data=secret, seed=4))
    assert Settings().model_setup(plain) == TrainOptions(model="/m.keras", seed=4)
    assert "hunter2" not in settings.path.read_text()
    for setup in ({"steps": "many"}, {"steps": -1}, {"trust": True}, {"clip_kind": "up", "clip_bound": 1}):
        assert with_setup(plain, setup) == plain
    reading = TrainOptions(
        model="/m.keras", drop=["id"], header="no", pixel_range=(-1.0, 1.0), feeds={"p": 0.5}
    )
    settings.set_model_setup(reading)
    assert Settings().model_setup(plain) == reading


@pytest.fixture
def script(writer, tmp_path):
    script = tmp_path / "my {line} $(x); it's.py"
    script.write_text(f"import tensorflow as tf\n{LINE}\n")
    add_stream(writer, "model", {"w": np.ones(3)})
    place = {"file": str(script), "line": 2, "source": ((2, LINE),), "expression": "tf.math.log(1 - p)"}
    writer.set_finding("nan", Finding("non_finite", "error", "A NaN.", "", op="Log", **place))
    return script


def test_source_marks_the_expression(window, script, show, settle):
    view = show().source.view
    press(window, "F8")
    settle()
    cursor, marked = QTextCursor(view.document()), ""
    while cursor.movePosition(QTextCursor.MoveOperation.NextCharacter):
        if cursor.charFormat().fontWeight() == QFont.Weight.Bold:
            marked += view.toPlainText()[cursor.position() - 1]
    assert marked == "tf.math.log(1 - p)"


def test_a_finding_opens_in_the_editor_and_its_file_stays_one_word(
    window, script, show, qtbot, monkeypatch, tmp_path
):
    editor, told = tmp_path / "editor.py", tmp_path / "told.json"
    editor.write_text(f"import json, sys\nopen({str(told)!r}, 'w').write(json.dumps(sys.argv[1:]))\n")
    monkeypatch.setenv("PATH", str(tmp_path))  # No editor is installed.
    findings = show().findings.list
    double_click(findings.viewport(), findings.visualRect(findings.model().index(0)).center())
    question = window.findChild(QInputDialog)
    question.setTextValue(f'"{sys.executable}" "{editor}" --goto {{file}}:{{line}}:{{column}}')
    question.accept()
    qtbot.waitUntil(lambda: told.exists() and told.read_text().endswith("]"), timeout=ENGINE_MS)
    assert json.loads(told.read_text()) == ["--goto", f"{script}:2:{LINE.rindex('tf.') + 1}"]
    script.unlink()
    press(window, "F4")
    assert "is not on this machine" in message_box(window).text()


def test_settings_of_format_1_open_whole(new_window, writer, qtbot):
    path = Path(os.environ["XDG_CONFIG_HOME"], "gradviz", "window.ini")
    path.parent.mkdir(parents=True)
    shutil.copy(SAMPLES / "settings-format-1.ini", path)  # Dark, without Training, and with the plot "All".
    add_stream(writer, "model", {"w": np.ones(3)})
    writer.close()
    window = new_window()
    assert (window.theme.name, window.settings.recent_files) == ("dark", [Path("/project/net.keras")])
    window.open_path(writer.path)
    qtbot.waitUntil(window.workbench.plots.norms.isVisible)
    assert window.workbench.findings.isVisible() and not window.workbench.training.isVisible()
