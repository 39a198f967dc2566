"""Models in a real engine."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt

from gradviz.control.retry import RETRY_NOTE
from gradviz.core.options import TrainOptions
from gradviz.messages.replies import (
    Exited,
)
from gradviz.ui.exporting import ExportDialog
from gradviz.ui.state.runner import Phase
from tests.ui.driving import (
    ENGINE_MS,
    answer,
    choose_path,
    click,
    message_box,
    press,
    type_in,
    wait_for_pause,
)

SAMPLES = Path(__file__).parent / "samples"


def test_open_filter_train_pause_export_and_survive_a_crash(window, qtbot, settle, tmp_path):
    window.open_path(SAMPLES / "k3_sequential.keras")
    qtbot.waitUntil(lambda: window.runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    settle()
    bench, workspace = window.workbench, window.workspace
    kernels = [name for name in workspace.catalog.names if "kernel" in name]
    assert 0 < len(kernels) < len(workspace.catalog)
    type_in(bench.variables.pattern, "kernel")
    qtbot.waitUntil(bench.variables.only_these.isVisible)
    click(bench.variables.only_these)
    fields, train = bench.training.model.fields, bench.run_bar.widgetForAction(window.commands.start)
    for field, bad, cause, good in (
        ("steps", "many", "whole number", "9999999"),
        ("data", "no.npz", "no.npz", ""),
    ):
        type_in(fields[field].edit, bad)
        click(train)
        qtbot.waitUntil(lambda: message_box(window) is not None, timeout=ENGINE_MS)
        assert cause in message_box(window).text()
        answer(window, "OK")
        settle()
        type_in(fields[field].edit, good)

    click(train)
    norms = bench.plots.norms
    qtbot.waitUntil(lambda: len(norms.curves) == len(kernels), timeout=ENGINE_MS)
    seen = norms.curves[0].x[-1]
    qtbot.waitUntil(lambda: bool(norms.curves[0].x[-1] > seen), timeout=ENGINE_MS)
    assert [one.name for one in workspace.stream.variables] == kernels
    assert bench.run_bar.figures.synthetic.isVisible()
    press(window, "F6")
    paused_at = wait_for_pause(qtbot, window)
    press(window, "F10")
    qtbot.waitUntil(lambda: workspace.recording.steps == paused_at + 1, timeout=ENGINE_MS)

    press(window, "Ctrl+E")
    dialog = window.findChild(ExportDialog)
    dialog.format.setCurrentIndex(dialog.format.findData(".json"))
    click(dialog.save)
    choose_path(dialog, out := tmp_path / "run.json")
    qtbot.waitUntil(lambda: window.findChild(ExportDialog) is None, timeout=ENGINE_MS)
    assert json.loads(out.read_text())["steps"] == paused_at + 1

    os.kill(window.runner.engine.pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    qtbot.waitUntil(lambda: message_box(window) is not None, timeout=ENGINE_MS)
    assert "steps so far are kept" in message_box(window).text()
    assert workspace.recording.steps == paused_at + 1
    assert window.runner.exit_status == 4


def test_a_load_can_be_cancelled(window, qtbot, settle):
    window.open_path(SAMPLES / "k3_sequential.keras")
    settle()
    engine = window.runner.engine
    click(window.loading_page.cancel)
    assert window.start_page.isVisible()
    qtbot.waitUntil(lambda: isinstance(engine.receive(), Exited), timeout=ENGINE_MS)
    assert message_box(window) is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs SIGABRT, and oneDNN on by default")
def test_stored_code_needs_trust_and_a_native_crash_is_tried_again(window, qtbot, monkeypatch, tmp_path):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    monkeypatch.chdir(tmp_path)  # For the core file, if the system writes one.
    out = tmp_path / "run.gradviz"
    window.open(TrainOptions(model=str(SAMPLES / "k3_lambda.keras"), steps=10**7, out=str(out)), start=True)
    qtbot.waitUntil(lambda: message_box(window) is not None, timeout=ENGINE_MS)
    assert "Lambda" in message_box(window).text()
    assert message_box(window).defaultButton().text().endswith("Cancel")
    assert message_box(window).textFormat() is Qt.TextFormat.PlainText
    answer(window, "Trust")
    workspace, runner = window.workspace, window.runner
    qtbot.waitUntil(lambda: bool(workspace.recording and workspace.recording.steps), timeout=ENGINE_MS)
    os.kill(runner.engine.pid, signal.SIGABRT)
    qtbot.waitUntil(lambda: any(RETRY_NOTE in note for note in workspace.notes), timeout=ENGINE_MS)
    qtbot.waitUntil(lambda: bool(workspace.recording and workspace.recording.steps), timeout=ENGINE_MS)
    press(window, "Shift+F5")
    qtbot.waitUntil(lambda: runner.outcome == "Stopped", timeout=ENGINE_MS)
    assert (workspace.recording.path, workspace.recording.complete, runner.exit_status) == (out, True, 0)
    assert (tmp_path / "run-crashed.gradviz").exists()
