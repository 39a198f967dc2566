"""A captured step in the window, on a real engine."""

from pathlib import Path

import pytest

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.statistics import GRAD_NORM
from gradviz.ui.panels.debug.panel import DebugPanel
from gradviz.ui.panels.inspect.panel import InspectPanel
from gradviz.ui.state.runner import Phase
from tests.ui.driving import ENGINE_MS, click, message_box, press, type_in
from tests.ui.test_debugging import answer_after, choose

SAMPLE = Path(__file__).parents[1] / "engine" / "capture" / "samples" / "format-1.gradstep"


def test_break_look_change_and_rewind(window, qtbot, settle):
    window.open_path(SAMPLE)
    runner, workspace = window.runner, window.workspace
    qtbot.waitUntil(lambda: runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    settle()
    debug, inspect = window.workbench.findChild(DebugPanel), window.workbench.findChild(InspectPanel)
    form = window.workbench.training.model
    for heading in [one for one in form.folds.values() if one.isVisible()]:
        click(heading)
    shown = {option for option, field in form.fields.items() if field.widget.isVisible()}
    assert shown >= {"learning_rate", "optimizer", "steps"}
    assert shown.isdisjoint({"data", "objective", "wrt", "loss", "batch_size", "save", "xla"})
    assert "synthetic" not in form.data.edit.placeholderText()
    runner.debugger.set_breakpoint(Breakpoint("norm_above", 3.0), True)
    gradient = answer_after(qtbot, inspect, lambda: press(window, "F5"))
    settle()
    assert (runner.debugger.pause.step, gradient.cells.ravel().tolist()) == (1, [0, 4])
    for quantity, norm in (("batch", 1), ("update", 0.5), ("activation", 2), ("activation_gradient", 4)):
        found = answer_after(qtbot, inspect, lambda: choose(inspect.quantity, quantity))  # noqa: B023
        assert found.totals["norm"] == pytest.approx(norm), (quantity, found.name)

    press(window, "F9")
    type_in(debug.changes.rate.edit, "0.25")
    answer_after(qtbot, inspect, lambda: press(window, "Return"))
    press(window, "Ctrl+T")
    settle()
    assert debug.changes.apply.isEnabled()
    assert not debug.changes.copy.isEnabled() and not window.commands.save.isEnabled()
    press(window, "Ctrl+R")
    settle()
    click(debug.rewind.go)
    assert message_box(window) is None  # Nothing could be saved.
    qtbot.waitUntil(lambda: runner.is_at_rest, timeout=ENGINE_MS)
    runner.debugger.set_breakpoint(Breakpoint("norm_above", 3.0), None)
    runner.debugger.set_breakpoint(Breakpoint("step", 3), True)
    answer_after(qtbot, inspect, lambda: press(window, "F5"))
    settle()
    assert workspace.recording.values(workspace.stream, GRAD_NORM)[:, 0].tolist() == [2, 4, 1, 2]
