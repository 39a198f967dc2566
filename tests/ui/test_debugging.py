"""Debugging in the window, on real engines."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF
from PySide6.QtGui import QGuiApplication

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.statistics import GRAD_NORM, LEARNING_RATE, LOSS
from gradviz.core.tuning import History, SnapshotInfo
from gradviz.messages.replies import HistoryChanged
from gradviz.recording.lineage import Parent, parent_of
from gradviz.ui.panels.debug.panel import DebugPanel
from gradviz.ui.panels.inspect.panel import InspectPanel
from gradviz.ui.state.runner import Phase
from tests.ui.driving import (
    ENGINE_MS,
    add_stream,
    answer,
    answer_after,
    choose,
    choose_path,
    click,
    drag,
    message_box,
    press,
    type_in,
    wheel,
)

LOOP = """\
import tensorflow as tf

w = tf.Variable([[4.0, 9.0]], name="w")

@tf.function
def five_steps():
    for _ in tf.range(5):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sqrt(w))
        tape.gradient(loss, [w])
        w.assign_sub([[2.0, 1.0]])

for _ in range(2):
    five_steps()
"""
SESSION = """\
import tensorflow as tf

graph = tf.Graph()
with graph.as_default(), tf.compat.v1.Session() as session:
    old = tf.compat.v1.Variable(3.0, name="old")
    update = tf.compat.v1.train.GradientDescentOptimizer(0.25).minimize(old * old)
    session.run(old.initializer)
    for _ in range(9):
        session.run(update)
"""


def test_break_look_change_and_rewind(window, qtbot, settle, tmp_path):
    window.open(TrainOptions(example="exploding", steps=400, no_clip=True, out=str(tmp_path / "run.gradviz")))
    runner, workspace, debugger = window.runner, window.workspace, window.runner.debugger
    qtbot.waitUntil(lambda: runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    settle()
    bench = window.workbench
    debug, inspect = bench.findChild(DebugPanel), bench.findChild(InspectPanel)
    press(window, "F9")
    page = debug.breakpoints
    choose(page.kind, "norm_above")
    for value, pattern, problem in (
        ("x", "", "above 0"),
        ("300", "hiden", "matches no"),
        ("300", "hidden", ""),
    ):
        type_in(page.value, value)
        type_in(page.pattern, pattern)
        press(window, "Return")
        assert problem in page.remark.text() and len(debugger.breakpoints) == (not problem)

    gradient = answer_after(qtbot, inspect, lambda: press(window, "F5"))
    settle()
    step, recording = debugger.pause.step, workspace.recording
    norms = recording.values(workspace.stream, GRAD_NORM)
    assert step == np.argmax((norms[:, :-1] > 300).any(axis=1)) == workspace.step == recording.steps - 1
    assert "before its update" in bench.run_bar.figures.numbers.text() and inspect.isVisible()
    assert gradient.totals["norm"] == pytest.approx(
        norms[step, workspace.stream.columns[gradient.name]], 1e-5
    )
    whole, heatmap = gradient.cells, inspect.heatmap
    wheel(heatmap, heatmap.area.bottomRight(), 3)
    qtbot.waitUntil(lambda: inspect.answer.cells.shape != whole.shape, timeout=ENGINE_MS)
    assert np.array_equal(
        inspect.answer.cells, whole[slice(*inspect.answer.rows), slice(*inspect.answer.columns)]
    )
    assert inspect.answer.columns[0] > 8 or inspect.answer.rows[0] > 8

    bench.plots.show_plot("Clipping")
    settle()
    plot = bench.plots.clipping
    start = plot.canvas.mapFromScene(plot.box.mapViewToScene(QPointF(step / 2, plot.handle.value())))
    drag(plot.canvas.viewport(), start, start + QPoint(0, 25))
    settle()
    kind, bound = debugger.trial
    share = np.mean(np.linalg.norm(norms, axis=1) > bound)
    assert (
        kind == "global_norm" and 0 < share < 1 and f" {100 * share:.3g}% of {step + 1} steps" in plot.summary
    )
    assert debug.changes.isVisible() and debug.changes.bound.read() == bound

    choose(debug.changes.clip.box, "value")
    type_in(debug.changes.bound.edit, "20")
    type_in(debug.changes.rate.edit, "0.0005")
    clipped = answer_after(qtbot, inspect, lambda: press(window, "Return"))
    assert clipped.totals["clipped"] == (abs(whole) > 20).sum() > 0
    settle()
    assert plot.change_lines.getData()[0].tolist() == [step, step]
    assert recording.values(workspace.stream, LEARNING_RATE)[step - 1 :, 0] == pytest.approx([0.001, 0.0005])
    press(window, "Ctrl+Shift+C")
    assert "SGD(learning_rate=learning_rate, clipvalue=20.0)" in QGuiApplication.clipboard().text()
    assert answer_after(qtbot, inspect, lambda: choose(inspect.view, "histogram")).cells[1].sum() == 256
    choose(inspect.view, "table")
    type_in(inspect.slice, "3, 2:")
    answer_after(qtbot, inspect, lambda: press(window, "Return"))
    assert inspect.table.model().index(0, 1).data().endswith(f"{whole[3, 3]:.7g}")

    losses = recording.values(workspace.stream, LOSS)
    workspace.go_to(3)
    press(window, "Ctrl+R")
    settle()
    assert debug.rewind.snapshot.currentText() == "step 0" and "value 20" in debug.rewind.outlook.text()
    click(debug.rewind.go)
    answer(window, "Discard and Rewind")
    qtbot.waitUntil(lambda: runner.is_at_rest, timeout=ENGINE_MS)
    assert parent_of(workspace.recording) == Parent(str(tmp_path / "run.gradviz"), 0)
    press(window, "F9")
    settle()
    click(next(iter(page.boxes.values())), QPoint(6, 8))
    press(window, "F5")
    qtbot.waitUntil(lambda: runner.outcome == "Finished", timeout=ENGINE_MS)
    cured = workspace.recording.values(workspace.stream, LOSS)
    assert len(cured) == 400 and np.isfinite(cured).all() and cured[0] == losses[0]
    choose(inspect.view, "heatmap")
    assert answer_after(qtbot, inspect, lambda: choose(inspect.quantity, "batch")).shape == [32, 16]
    again = bench.training.model_options()
    assert (again.learning_rate, again.clip_kind, again.clip_bound) == (0.0005, "value", 20)

    workspace.set_filter("price", "text")
    workspace.check_only_matching()
    press(window, "Ctrl+R")
    settle()
    assert "not applied yet" in debug.rewind.outlook.text()
    press(window, "Ctrl+T")
    settle()
    click(debug.changes.apply)
    qtbot.waitUntil(lambda: debugger.tuning.variables == ["price/kernel"], timeout=ENGINE_MS)

    np.savez(tmp_path / "more.npz", x=np.ones((8, 16)), y=np.ones(8))
    window.open_path(tmp_path / "more.npz")
    assert bench.training.model_options().data == str(tmp_path / "more.npz") and runner.is_at_rest


def test_a_break_at_a_none_has_its_reason_and_inspect_shows_all_of_a_new_tensor(window, qtbot, settle):
    window.open(TrainOptions(example="disconnected"))
    runner = window.runner
    qtbot.waitUntil(lambda: runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    inspect = window.workbench.findChild(InspectPanel)
    runner.debugger.set_breakpoint(Breakpoint("none"), True)
    press(window, "F5")
    qtbot.waitUntil(lambda: runner.is_at_rest, timeout=ENGINE_MS)
    settle()
    assert [finding.cause for finding in window.workspace.findings] == ["unused"]
    answer_after(qtbot, inspect, lambda: choose(inspect.quantity, "weights"))
    sizes = {one.name: one.size for one in window.workspace.catalog.variables if one.size < 2000}
    answer_after(qtbot, inspect, lambda: choose(inspect.name, min(sizes, key=sizes.get)))
    inspect._wanted = max(sizes, key=sizes.get)  # As when another file's first variable takes its place.
    answer = answer_after(qtbot, inspect, lambda: choose(inspect.view, "heatmap"))
    assert (answer.rows[1] - answer.rows[0]) * (answer.columns[1] - answer.columns[0]) == max(sizes.values())


def test_the_window_says_first_that_random_state_is_lost(window, writer, show, settle):
    add_stream(writer, "model", {"w": np.ones(30)})
    page = show().findChild(DebugPanel).rewind
    snapshots = tuple(SnapshotInfo(step, str(writer.path), step, "") for step in (0, 10, 20))
    window.runner.options = TrainOptions()
    history = History(snapshots, 10**6, 10**7, ("Dropout is not restored.",))
    window.runner.debugger.handle(HistoryChanged(history))
    window.workspace.go_to(19)
    press(window, "Ctrl+R")
    settle()
    assert (page.snapshot.currentText(), page.usage.text()) == ("step 10", "3 snapshots of 1 MB: 3 of 10 MB.")
    click(page.go)
    assert message_box(window).text() == page.outlook.text() == "Dropout is not restored."
    assert window.runner.phase is Phase.IDLE


def test_a_script_stops_at_its_next_safe_point(window, qtbot, settle, tmp_path):
    (script := tmp_path / "loop.py").write_text(LOOP)
    window.open(ScriptOptions(script=str(script)))
    debugger, inspect = window.runner.debugger, window.workbench.findChild(InspectPanel)
    debugger.set_breakpoint(Breakpoint("non_finite"), True)
    choose(inspect.quantity, "weights")
    weights = answer_after(qtbot, inspect, lambda: press(window, "F5"))
    assert (debugger.pause.hit_step, window.workspace.step, weights.cells.tolist()) == (2, 2, [[0, 7]])
    settle()
    assert "Step 2, paused 2 steps later" in window.workbench.run_bar.figures.numbers.text()


def test_a_paused_scripts_step_is_inspected_saved_and_debugged(window, qtbot, settle, tmp_path):
    (script := tmp_path / "session.py").write_text(SESSION)
    window.open(ScriptOptions(script=str(script)))
    debugger, inspect = window.runner.debugger, window.workbench.findChild(InspectPanel)
    debugger.set_breakpoint(Breakpoint("norm_below", 2, "old"), True)
    gradient = answer_after(qtbot, inspect, lambda: press(window, "F5"))
    assert (debugger.pause.hit_step, debugger.pause.steps_later, gradient.cells.item()) == (2, 0, 1.5)
    assert answer_after(qtbot, inspect, lambda: choose(inspect.quantity, "weights")).cells.item() == 0.75

    press(window, "Ctrl+Shift+S")
    choose_path(window, tmp_path / "mine")
    qtbot.waitUntil(lambda: "Saved" in window.workbench.status.file.text(), timeout=ENGINE_MS)
    assert (tmp_path / "mine.gradstep").is_file()
    press(window, "Ctrl+D")
    qtbot.waitUntil(lambda: bool(window.step_windows), timeout=ENGINE_MS)
    second, screen = window.step_windows[0], window.screen().availableGeometry()
    assert second.geometry().right() <= max(screen.right(), second.x() + second.minimumWidth())
    assert (
        window.step_windows[0].runner.title == "session-step-2.gradstep"
        and window.runner.phase is Phase.PAUSED
    )
