import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF

from gradviz.core import histograms
from gradviz.core.statistics import Status
from gradviz.ui.state.bands import column_ranges, topmost
from gradviz.ui.state.curves import Bundle, smoothed
from gradviz.ui.state.heat import STATE_CODES
from tests.ui.driving import NONE, add_stream, click, double_click, drag, extend, hover, press, wheel


def at(plot, x, share=0.5):
    """The pixel at a position on the axis, and at a share of the plot's height."""
    return plot.canvas.mapFromScene(plot.box.mapViewToScene(QPointF(x, plot.pixels[1] * share)))


def labels(axis):
    return [text for _, text in sorted(axis.ticks)]


def test_none_zero_and_nan_each_have_their_own_mark(window, writer, show, settle):
    norms = np.ones(40)
    norms[[5, 15, 25]] = NONE, 0, np.nan
    add_stream(writer, "model", {"w": norms})
    plots = show().plots
    press(window, "Alt+2")
    settle()
    for status, step in ((Status.NONE, 5), (Status.ZERO, 15), (Status.NON_FINITE, 25)):
        assert plots.norms.marked(status).tolist() == [step]
        pixels = np.flatnonzero((plots.heatmap.image.image == STATE_CODES[status]).any(axis=0))
        assert pixels.mean() / plots.heatmap.image.image.shape[1] * 39 == pytest.approx(step, abs=0.5)
    assert np.flatnonzero(np.isnan(plots.norms.curves[0].y)).tolist() == [5, 15, 25]


def test_a_spike_of_one_step_shows_in_a_long_run(writer, show):
    norms = np.ones(30_000)
    norms[[12_345, 23_456]] = 1e9, np.inf
    add_stream(writer, "model", {"w": norms})
    plot = show().plots.norms
    assert np.nanmax(plot.curves[0].y) == pytest.approx(1e9, rel=1e-3)
    assert plot.marked(Status.NON_FINITE).tolist() == [pytest.approx(23_456, abs=64)]


def test_a_spike_of_one_step_is_painted_behind_smoothed_curves(writer, show):
    norms = {f"w{number}": np.full(30_000, 2.0**number) for number in range(6)}
    norms["w0"][12_345] = 1e9
    add_stream(writer, "model", norms)
    plot = show().plots.norms
    picture, spike = plot.canvas.grab().toImage(), at(plot, 12_345, 0.9)
    pale = plot.theme.pale(plot.theme.curves(6)[0], 0.22)
    painted = [x for x in range(picture.width()) if picture.pixelColor(x, spike.y()) == pale]
    assert "smoothed" in plot.summary
    assert painted == pytest.approx([spike.x()] * max(1, len(painted)), abs=3)


def test_bands_hold_each_columns_extremes_and_keep_gaps():
    x = np.array([0.5, 1.5, 1.5, 3.5, 4.5, 5.5])
    low, high = column_ranges(x, np.array([[2, 0, 8, 4, np.nan, 3], [1, 1, 1, 1, 1, 1]]), 7)
    np.testing.assert_array_equal(low[0], [1, 0, 5, 4, np.nan, 3, np.nan])
    np.testing.assert_array_equal(high[0], [2, 8, 7, 5, np.nan, 3, np.nan])
    assert topmost(low, high, 4).tolist() == [
        [0, 1, 0, 0, 0, 0, 0],
        [2, 2, 2, 2, 2, 2, 0],
        [1, 1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 1, 0],
    ]
    crowded = column_ranges(np.linspace(1.1, 1.9, 7), np.array([[5, 5, 5, 5, 5, 9, 2]]), 2)
    np.testing.assert_array_equal(crowded, [[[np.nan, 2]], [[np.nan, 9]]])
    assert not topmost(*column_ranges(x + 50, np.ones((1, 6)), 7), 4).any()


def test_the_pointer_reads_out_the_nearest_curve_and_a_click_goes_to_its_step(window, writer, show, settle):
    steps = np.arange(50)
    add_stream(
        writer,
        "model",
        {"high": 100 + steps, "low": np.full(50, 0.01)},
        loss=steps / 10,
        loss_status=steps * 0 + 1,
    )
    writer.add_event("epoch", "", 0, 24, epoch=1)
    writer.add_event("epoch", "", 0, 49, epoch=2)
    plots = show().plots
    hover(plots.norms.canvas.viewport(), at(plots.norms, 30, 0.9))
    assert plots.norms.readout.text() == "step 30 (epoch 2)  ·  130  ·  high"
    assert plots.norms.highlighted == 0
    assert set(plots.loss.epoch_lines.getData()[0]) == {24, 49}
    click(plots.norms.canvas.viewport(), at(plots.norms, 20))
    settle()
    assert (window.workspace.step, window.workspace.follow) == (20, False)
    assert plots.loss.readout.text() == "step 20 (epoch 1)  ·  loss 2"
    press(window, "Right")
    assert window.workspace.step == 21


def test_wheel_drag_and_keys_move_all_plots_together(window, writer, show, settle):
    add_stream(writer, "model", {"w": np.ones(1000)}, loss=np.ones(1000))
    plots, workspace = show().plots, window.workspace
    viewport = plots.norms.canvas.viewport()
    wheel(viewport, at(plots.norms, 500), 4)
    settle()
    first, last = workspace.span
    assert 100 < first < 500 < last < 900
    assert plots.loss.box.viewRange()[0] == pytest.approx(plots.norms.box.viewRange()[0])
    drag(viewport, at(plots.norms, 550), at(plots.norms, 450))
    settle()
    assert workspace.span == pytest.approx((first + 100, last + 100), abs=5)
    assert workspace.follow  # A drag is no click.
    press(window, "+")
    assert np.ptp(workspace.span) == pytest.approx((last - first) / 2, rel=0.02)
    press(window, "Home")
    assert workspace.zoom is None
    wheel(viewport, at(plots.norms, 500), 4)
    settle()
    double_click(viewport, at(plots.norms, 500))
    assert workspace.zoom is None
    assert workspace.follow  # Nor does a double click choose a step.


def test_scrubbing_holds_a_step_while_the_run_grows_and_follow_returns(window, writer, show, qtbot):
    add_stream(writer, "model", {"w": np.arange(1, 102)})
    bench, workspace = show(), window.workspace
    slider = bench.plots.scrubber.slider
    drag(slider, QPoint(slider.width() - 7, 9), slider.rect().center())
    held = workspace.step
    assert held == pytest.approx(50, abs=1)
    extend(writer, 0, 101, {"w": np.full(20, 7)})
    writer.commit()
    qtbot.waitUntil(lambda: slider.maximum() == 120)
    assert bench.variables.model.index(0, 3).data() == str(held + 1)
    click(bench.plots.scrubber.follow, QPoint(6, 9))
    assert bench.variables.model.index(0, 3).data() == "7"


def test_a_stream_that_appears_mid_run_lines_up_by_time_and_by_updates(window, writer, show, qtbot, settle):
    steps = np.arange(50)
    add_stream(writer, "critic", {"c": np.ones(50)}, wall_time=1e9 + steps, updates=steps // 5 + 1)
    plots = show().plots
    assert not plots.stream.isVisible()
    add_stream(writer, "drawer", {"d": np.ones(10)}, wall_time=1e9 + 4 + steps[::5], updates=steps[:10] + 1)
    writer.commit()
    qtbot.waitUntil(lambda: len(plots.norms.curves) == 2 and plots.stream.isVisible())
    ends = []
    for _ in range(3):
        ends.append([float(curve.x[-1]) for curve in plots.norms.curves])
        plots.alignment.setFocus()
        press(window, "Down")
        settle()
    assert ends == [[49, 9], [49, 49], [10, 10]]


def test_the_learning_rate_has_a_scale_of_its_own(writer, show):
    add_stream(
        writer,
        "model",
        {"w": np.ones(50)},
        loss=np.linspace(9, 5, 50),
        learning_rate=np.linspace(0.02, 0, 50),
    )
    zero, peak, *losses = labels(show().plots.loss.left)
    assert (zero, peak) == ("lr 0", "lr 0.02")
    assert losses and all(5 <= float(one) <= 9 for one in losses)


def test_clipping_reads_out_raw_applied_bound_and_fraction(writer, show):
    applied, fractions = np.tile([0.6, 0.8], (20, 1)), np.ones((20, 2))
    series = {"applied_norm": applied, "clipped_fraction": fractions, "clip_bound": np.ones(20)}
    add_stream(writer, "model", {"a": np.full(20, 3), "b": np.full(20, 4)}, **series)
    writer.describe_stream(0, {"clip_kind": "global_norm"})
    plot = show("Clipping").plots.clipping
    hover(plot.canvas.viewport(), at(plot, 10))
    assert plot.readout.text() == "step 10  ·  raw 5  ·  applied 1  ·  bound 1  ·  clipped 100%"


def test_a_click_on_a_bar_a_row_or_a_name_selects_that_variable(window, writer, show, settle):
    add_stream(writer, "model", {name: np.full(20, 10.0**place) for place, name in enumerate("abc")})
    plots, workspace = show().plots, window.workspace
    tag, y = plots.norms.gutter.placed()[0]
    click(plots.norms.gutter, QPoint(20, round(y)))
    assert (tag.text, workspace.selection) == ("c", {(0, "c")})
    press(window, "Alt+3")
    settle()
    click(plots.flow.canvas.viewport(), at(plots.flow, 1))
    assert workspace.selection == {(0, "b")}
    press(window, "Alt+2")
    settle()
    click(plots.heatmap.canvas.viewport(), at(plots.heatmap, 4, 0.9))
    press(window, "Alt+1")
    settle()
    assert (workspace.selection, workspace.step) == ({(0, "a")}, 4)
    assert [curve.y[0] for curve in plots.norms.curves] == [1]


def test_a_dozen_curves_have_a_dozen_colours(writer, show, settle):
    add_stream(writer, "model", {f"w{number}": np.full(9, 2.0**number) for number in range(12)})
    bench = show()
    click(bench.arrangement.buttons["the plots"])
    settle()
    colours = np.array([tag.colour.getRgb() for tag in bench.plots.norms.gutter.tags])
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)
    assert distances[np.triu_indices(12, 1)].min() > 40


def test_smoothing_is_a_geometric_mean_that_keeps_gaps():
    bundle = smoothed(Bundle(np.arange(5), np.array([[1, 100, 1e4, np.nan, 5], [1, 1, 8, 1, 1]])), 3)
    np.testing.assert_allclose(bundle.y, [[10, 100, 1000, np.nan, 5], [1, 2, 2, 2, 1]])
    np.testing.assert_allclose(
        smoothed(Bundle(np.arange(4), np.array([[1, 100, 1e4, 1]])), 3).y, [[10, 100, 100, 100]]
    )


def test_smoothing_drops_points_but_never_a_gap_or_its_neighbours():
    y = np.full((2, 500), 3.0)
    y[1, 251] = np.nan
    bundle = smoothed(Bundle(np.arange(500), y), 61)
    assert len(bundle.x) < 60
    assert {0, 250, 251, 252, 499} <= set(bundle.x)
    np.testing.assert_allclose(bundle.y, y[:, bundle.x])


def test_the_distribution_shows_elements_before_and_after_clipping(writer, show):
    stream = add_stream(writer, "model", {"w": np.ones(40)})
    writer.describe_stream(stream, {"clip_kind": "value"})
    for name, top, places in (
        (histograms.RAW, 4, [histograms.POSITIVE, histograms.NEGATIVE + 6]),
        (histograms.APPLIED, 1, [histograms.POSITIVE, histograms.NEGATIVE + 3]),
    ):
        cells = np.zeros((1, histograms.WIDTH))
        cells[0, [histograms.TOP, *places]] = top, 3, 1
        writer.put_histograms(stream, name, 8, np.array([0]), cells)
    plot = show("Distribution").plots.distribution
    readouts = set()
    for share in np.linspace(0.02, 0.98, 60):
        hover(plot.canvas.viewport(), at(plot, 20, share))
        readouts.add(plot.readout.text().split("  ·  ")[1])
    assert readouts == {"75% from 8 to 16", "25% from 0.125 to 0.25", "75% from 1 to 2", "25% negative"}
    assert np.flatnonzero(plot.image.image.any(axis=0))[0] / plot.pixels[0] == pytest.approx(8 / 39, abs=0.01)
