import json
import os
import signal

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import GRAD_NORM, STATUS, Status
from gradviz.core.variables import Variable
from gradviz.recording.writer import Writer
from gradviz.ui.app import application
from gradviz.ui.exporting import ExportDialog
from gradviz.ui.state.filtering import apply_filter
from gradviz.ui.state.runner import Phase
from gradviz.ui.window import Window

ENGINE_MS = 90_000


@pytest.fixture
def window(qtbot):
    application()
    window = Window()
    window.resize(1366, 740)
    window.show()
    yield window
    window.close()
    window.runner.shut_down()


def test_filter_train_pause_export_and_survive_a_crash(window, qtbot, tmp_path):
    window.open(TrainOptions(example="healthy", steps=10**6))
    qtbot.waitUntil(lambda: window.runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    bench, workspace = window.workbench, window.workspace
    qtbot.waitUntil(lambda: window.context.redrawer.idle)
    kernels = [name for name in workspace.catalog.names if "kernel" in name]
    qtbot.keyClicks(bench.variables.pattern, "kernel")
    qtbot.waitUntil(bench.variables.only_these.isVisible)
    qtbot.mouseClick(bench.variables.only_these, Qt.MouseButton.LeftButton)
    window.commands.start.trigger()
    norms = bench.plots.norms
    qtbot.waitUntil(lambda: len(norms.curves) == len(kernels), timeout=ENGINE_MS)
    seen = norms.curves[0].x[-1]
    qtbot.waitUntil(lambda: bool(norms.curves[0].x[-1] > seen), timeout=ENGINE_MS)
    assert [one.name for one in workspace.stream.variables] == kernels
    window.commands.pause.trigger()
    assert window.runner.phase is Phase.PAUSED
    paused_at = None
    while paused_at != workspace.recording.steps:  # The steps on their way still arrive.
        paused_at = workspace.recording.steps
        qtbot.wait(1500)
    window.commands.step.trigger()
    qtbot.waitUntil(lambda: workspace.recording.steps == paused_at + 1, timeout=ENGINE_MS)

    window.commands.export.trigger()
    dialog = window.findChild(ExportDialog)
    dialog.format.setCurrentIndex(dialog.format.findData(".json"))
    dialog.save.click()
    out = tmp_path / "run.json"
    dialog.findChild(QFileDialog).fileSelected.emit(str(out))
    qtbot.waitUntil(lambda: window.findChild(ExportDialog) is None, timeout=ENGINE_MS)
    steps = json.loads(out.read_text())["steps"]
    assert steps == paused_at + 1

    os.kill(window.runner.engine.pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    qtbot.waitUntil(lambda: window.findChild(QMessageBox) is not None, timeout=ENGINE_MS)
    assert "steps so far are kept" in window.findChild(QMessageBox).text()
    assert workspace.recording.steps >= steps
    assert window.runner.exit_status == 4


def test_a_finding_leads_every_panel_to_its_cause(window, qtbot, tmp_path):
    writer = Writer(tmp_path / "run.gradviz")
    for name in ("first", "second"):
        stream = writer.add_stream(name)
        columns = writer.columns(stream, [Variable(f"{name}/{one}", (2,), "float32") for one in "ab"])
        writer.put(stream, STATUS, np.arange(50), np.tile([Status.NONE, Status.OK], (50, 1)), columns)
        writer.put(stream, GRAD_NORM, np.arange(50), np.tile([np.nan, 0.5], (50, 1)), columns)
    nodes = Node("a", "a", "Dense", variables=("second/a",)), Node("round", "round", "Round")
    writer.set_graph(stream, Graph(nodes, (("a", "round"),)))
    place = {"node": "round", "file": "t.py", "line": 3, "source": ((3, "y = tf.round(x)"),)}
    finding = Finding("no_gradient", "error", "Cut.", "Mend.", None, ("second/a",), "second", 7, **place)
    writer.set_finding("cut", finding)
    writer.close()
    window.open_path(writer.path)
    bench, workspace = window.workbench, window.workspace
    bench.plots.show_plot("All")
    qtbot.waitUntil(lambda: bench.findings.list.count() == 1 and window.context.redrawer.idle)
    bench.findings.list.setCurrentRow(0)
    assert (workspace.selection, workspace.step) == ({(1, "second/a")}, 7)
    qtbot.waitUntil(lambda: "tf.round" in bench.source.view.toPlainText())
    assert len(bench.plots.norms.marked(Status.NONE))
    bench.show_view(bench.graph)
    qtbot.waitUntil(lambda: "round" in bench.graph.boxes)
    assert bench.graph.boxes["round"].marked
    assert bench.graph.picture.cut_edges == {("a", "round")}


def test_a_script_that_dies_shows_its_output_and_status(window, qtbot, tmp_path):
    script = tmp_path / "dies.py"
    script.write_text("import sys\nprint(sys.argv[1:])\nsys.exit(5)\n")
    window.open_path(script)
    window.workbench.training.script.fields["arguments"].widget.setText("'a b' c")
    window.commands.start.trigger()
    qtbot.waitUntil(lambda: "['a b', 'c']" in window.workbench.output.view.toPlainText(), timeout=ENGINE_MS)
    assert window.runner.exit_status == 5


def test_a_missing_file_is_a_dialog(window, tmp_path):
    window.open_path(tmp_path / "gone.keras")
    assert "does not exist" in window.findChild(QMessageBox).text()


def test_the_filter_reads_patterns_as_re_does_and_gives_up_on_slow_ones():
    assert list(apply_filter(["a1", "d]"], "[[:digit:]]", "regex").spans) == ["d]"]
    assert "too long" in apply_filter(["a" * 60 + "!"], "(a|aa)+$", "regex").error
    assert apply_filter(["hidden1/kernel"], "[12]", "scope").no_match.suggestions[0].pattern == "hidden[12]"
