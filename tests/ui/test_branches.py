"""A branch is shown after its parent's steps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.findings import Finding
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import GRAD_NORM, STATUS, Status
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from gradviz.ui.panels.debug.panel import DebugPanel
from gradviz.ui.panels.inspect.panel import InspectPanel
from gradviz.ui.state.continued import as_shown
from gradviz.ui.state.runner import Phase
from tests.ui.driving import ENGINE_MS, add_stream, answer, click, press

# Each is its own step's number as the window counts them, and NaN where a branch has left its parent.
GENERATIONS = (
    (None, {"w": [*range(1, 334), *[np.nan] * 400], "frozen": [7] * 733}),
    (333, {"w": [*range(334, 611), *[np.nan] * 50]}),
    (277, {"new": [9] * 390, "w": range(611, 1001)}),
)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("family"), []
    for number, (step, norms) in enumerate(GENERATIONS):
        lineage = {"parent": {"path": str(paths[-1]), "step": step}} if step else {}
        paths.append(folder / f"{number}.gradviz")
        writer = Writer(paths[-1], **lineage)
        add_stream(writer, "model", norms)
        writer.set_finding("one", Finding("exploding", "error", "", "", variables=("w",), first_step=5))
        writer.close()
    return paths


@given(st.integers(0, 999), st.integers(1, 1000), st.integers(1, 300))
def test_any_span_has_the_ancestors_steps_and_none_from_after_a_branch_left(family, start, length, bins):
    with as_shown(Recording(family[2])) as shown:
        (stream,), stop = shown.streams, min(start + length, 1000)
        column = [stream.columns["w"]]
        assert shown.values(stream, GRAD_NORM, start, stop, column).ravel().tolist() == [
            *range(start + 1, stop + 1)
        ]
        norms, states = (
            shown.envelope(stream, one, start, stop, column, bins) for one in (GRAD_NORM, STATUS)
        )
    assert np.nanmin(norms.low) <= start + 1 and np.nanmax(norms.high) >= stop
    assert not (np.abs(norms.high[:, 0] - norms.steps) > 2 * norms.bin_steps).any()
    assert np.bitwise_or.reduce(states.low, axis=None) == Status.OK


def test_the_window_counts_on_from_the_parent(window, family, settle):
    window.open_path(family[2])
    settle()
    bench = window.workbench
    curves = {window.workspace.catalog.names[one.row]: one for one in bench.plots.norms.curves}
    assert np.nanmin(curves["w"].y) == 1 and bench.plots.scrubber.step.text() == "Step 999"
    assert curves["frozen"].x[np.isfinite(curves["frozen"].y)].max() == pytest.approx(332, abs=2)
    assert curves["new"].x[np.isfinite(curves["new"].y)].min() == pytest.approx(610, abs=2)
    press(window, "F8")
    settle()
    assert window.workspace.step == 615 and bench.findings.cards[0].place.startswith("step 615")


def test_a_branch_whose_parent_is_gone_keeps_its_numbers(window, tmp_path, settle):
    writer = Writer(tmp_path / "branch.gradviz", parent={"path": "/gone.gradviz", "step": 50})
    add_stream(writer, "model", {"w": [1, 2, 3]})
    writer.close()
    window.open_path(writer.path)
    settle()
    (curve,) = window.workbench.plots.norms.curves
    assert curve.x[np.isfinite(curve.y)].tolist() == [50, 51, 52]


def test_rewinding_keeps_the_plots_and_a_breakpoint_its_step(window, qtbot, settle):
    window.open(TrainOptions(example="vanishing", steps=40, clip_kind="global_norm", clip_bound=0.01))
    runner, workspace = window.runner, window.workspace
    qtbot.waitUntil(lambda: runner.phase is Phase.IDLE, timeout=ENGINE_MS)
    runner.debugger.set_breakpoint(Breakpoint("step", 25), True)
    press(window, "F5")
    qtbot.waitUntil(lambda: runner.is_at_rest, timeout=ENGINE_MS)
    before, rewind = (
        workspace.recording.values(workspace.stream, GRAD_NORM),
        window.findChild(DebugPanel).rewind,
    )
    note = window.findChild(InspectPanel).note
    qtbot.waitUntil(lambda: note.text().startswith("Clipping scales"), timeout=ENGINE_MS)
    settle()
    assert note.visibleRegion().boundingRect().height() >= note.heightForWidth(note.width())
    workspace.go_to(12)
    press(window, "Ctrl+R")
    settle()
    assert rewind.snapshot.currentText() == "step 10"
    click(rewind.go)
    answer(window, "Discard and Rewind")
    qtbot.waitUntil(lambda: workspace.first_step == 10 and runner.is_at_rest, timeout=ENGINE_MS)
    settle()
    assert window.workbench.plots.norms.curves[0].y.tolist() == before[:10, 0].tolist()
    press(window, "F5")
    qtbot.waitUntil(lambda: runner.is_at_rest and runner.debugger.pause.reason != "", timeout=ENGINE_MS)
    assert (runner.debugger.pause.hit_step, workspace.step, workspace.own_recording.steps) == (25, 25, 16)
    np.testing.assert_allclose(workspace.recording.values(workspace.stream, GRAD_NORM), before, rtol=1e-6)
