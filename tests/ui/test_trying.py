"""Trials and a script's steps in the window, on real engines and the demos."""

from pathlib import Path

import pytest

from gradviz.core.examples import find_example
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import LOSS
from gradviz.ui.panels.inspect.panel import InspectPanel
from gradviz.ui.panels.trying import TryView
from gradviz.ui.state.subjects import from_example
from tests.ui.driving import ENGINE_MS, answer_after, choose, choose_path, click, press


def test_a_silent_fault_gets_a_tested_fix_and_rates_can_be_tried(window, qtbot, settle):
    window.open(TrainOptions(example="silent-fault", steps=200), start=True)
    runner, trying, seen = window.runner, window.runner.trying, set()
    window.workspace.changed.connect(lambda _: seen.add(trying.progress.partition(":")[0]))
    qtbot.waitUntil(lambda: runner.outcome == "Finished" and runner.is_at_rest, timeout=ENGINE_MS)
    bench = window.workbench
    press(window, "Ctrl+Y")
    settle()
    view, finding = bench.findChild(TryView), window.workspace.findings[0]
    assert "Trying on a copy" in seen and finding.tested.loss_with < finding.tested.loss_without / 2
    assert bench.findings.cards[0].tested and view.conclusion.text().startswith("Best: ")

    click(view.buttons["rates"])
    qtbot.waitUntil(lambda: "rate" in trying.progress, timeout=ENGINE_MS)
    settle()
    assert not view.buttons["clipping"].isEnabled() and bench.run_bar.figures.cancel_trials.isVisible()
    click(view.cancel)
    qtbot.waitUntil(lambda: not trying.progress, timeout=ENGINE_MS)
    settle()
    assert "cancelled" in view.conclusion.text() and view.buttons["clipping"].isEnabled()
    assert [curve.y.tolist() for curve in view.plot.chart.curves] == [
        one.losses for one in trying.results.trials
    ]

    inspect = bench.findChild(InspectPanel)
    answer_after(qtbot, inspect, lambda: press(window, "Ctrl+I"))
    losses = answer_after(qtbot, inspect, lambda: choose(inspect.quantity, "example_loss"))
    values = [value for _, value in inspect.ranking.bars]
    assert values == sorted(values, reverse=True) and len(values) == 32
    last = window.workspace.recording.values(window.workspace.stream, LOSS)[-1, 0]
    assert losses.totals["mean"] == pytest.approx(last, 1e-4)
    worst = inspect.ranking.areas()[0].center().toPoint()
    answer_after(qtbot, inspect, lambda: click(inspect.ranking, worst))
    assert (inspect.quantity.currentData(), inspect.slice.text()) == (
        "batch",
        str(inspect.ranking.bars[0][0][0]),
    )


def test_the_step_that_a_script_left_opens_in_a_second_window(window, qtbot, settle, tmp_path):
    window.open(from_example(find_example("drowned-term")), start=True)
    runner, workspace = window.runner, window.workspace
    qtbot.waitUntil(lambda: runner.outcome == "Finished", timeout=ENGINE_MS)
    assert "price_loss drowns the term style_loss" in workspace.findings[0].message
    assert workspace.examined.term_shares().shares[0, 0] > 0.99
    press(window, "Ctrl+Y")
    settle()
    assert "Debug This Step" in window.workbench.findChild(TryView).state.text()
    unchanged, weighted = runner.trying.results.trials
    assert max(unchanged.losses) < 10 and weighted.score < unchanged.score / 2  # Of the drowned term alone.
    kept = Path(runner.step_files.kept.path)
    press(window, "Ctrl+Shift+S")
    choose_path(window, tmp_path / "mine")
    assert (tmp_path / "mine.gradstep").read_bytes() == kept.read_bytes()

    press(window, "Ctrl+D")
    (second,) = window.step_windows
    qtbot.waitUntil(
        lambda: second.runner.is_at_rest and second.runner.debugger.pause.step == 0, timeout=ENGINE_MS
    )
    inspect = second.workbench.findChild(InspectPanel)
    answer_after(qtbot, inspect, lambda: press(second, "Ctrl+I"))
    losses = answer_after(qtbot, inspect, lambda: choose(inspect.quantity, "example_loss"))
    assert losses.totals["mean"] == pytest.approx(
        workspace.recording.values(workspace.stream, LOSS)[0, 0], 1e-4
    )
    press(second, "Ctrl+Y")
    view = second.workbench.findChild(TryView)
    qtbot.waitUntil(view.buttons["clipping"].isEnabled)
    click(view.buttons["clipping"])
    qtbot.waitUntil(lambda: not second.runner.trying.progress, timeout=ENGINE_MS)
    assert len(second.runner.trying.results.trials) == 4

    window.shut_down()
    settings = Path(window.settings.path).read_text()
    assert not kept.parents[1].exists() and kept.parents[1].name not in settings
