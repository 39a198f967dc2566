import numpy as np
import pytest

from gradviz.cli.main import main
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from gradviz.report.export import export
from tests.examined_runs import LOUD, add_examined_stream
from tests.report.browser import Browser, find_chromium
from tests.report.samples import NAN, ODD, record

pytestmark = pytest.mark.skipif(
    not find_chromium(), reason="needs Chromium or Chrome on PATH, on Linux or macOS"
)

FIRST = '[data-stream="0"]'
NAMES = f"{FIRST} tbody code"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def page(quiet_browser, troubled, tmp_path):
    export(troubled, tmp_path / "report.html")
    quiet_browser.open(tmp_path / "report.html")
    return quiet_browser


@pytest.fixture
def quiet_browser(browser):
    yield browser
    assert browser.seen("Runtime.exceptionThrown") == []
    assert [one for one in browser.seen("Log.entryAdded") if one["entry"]["level"] == "error"] == []
    assert len(browser.seen("Network.requestWillBeSent")) == 1  # The page itself.


def read_out(page, selector, across, down=0.5):
    page.mouse("Moved", selector, across, down)
    return page.texts("#readout b")


def test_read_outs_give_the_recorded_values_and_states(page):
    plot = f"{FIRST} .norms canvas"
    assert read_out(page, plot, 0.3) == ["step 0", "3", "4", "None"]
    assert read_out(page, plot, 0.5) == ["step 1", "0.3", "exactly 0", "None"]
    assert read_out(page, plot, 0.7) == ["step 2", "NaN/Inf", "1e-25", "None"]
    assert page.texts("#readout span") == ["dense/kernel", "dense/bias", ODD]
    other = '[data-stream="1"] .heatmap canvas'
    assert [read_out(page, other, at)[1] for at in (0.2, 0.5, 0.9)] == ["1e-200", "not recorded", "1e200"]
    assert page.run("document.querySelectorAll('blink').length") == 0


def test_every_chart_is_drawn_in_colour_in_both_themes(page):
    coloured = """[...document.querySelectorAll('canvas')].map(c => c.getContext('2d')
        .getImageData(0, 0, c.width, c.height).data
        .some((red, i, all) => i % 4 == 0 && all[i + 3] > 200 && Math.abs(red - all[i + 2]) > 100))"""
    backgrounds = set()
    for _ in range(2):
        assert page.run(coloured) == [True] * 8
        backgrounds.add(page.run("getComputedStyle(document.body).backgroundColor"))
        page.click("#theme")
    assert len(backgrounds) == 2


def test_dragging_zooms_a_streams_charts_together(page):
    heatmap, plot = f"{FIRST} .heatmap canvas", f"{FIRST} .norms canvas"
    page.mouse("Moved", heatmap, 0.7)
    page.mouse("Pressed", heatmap, 0.7)
    page.mouse("Moved", heatmap, 0.95)
    page.mouse("Released", heatmap, 0.95)
    assert read_out(page, plot, 0.3)[0] == "step 2"
    page.click(f"{FIRST} .unzoom")
    assert read_out(page, plot, 0.3)[0] == "step 0"


def test_the_table_sorts_by_value_filters_and_chooses_the_lines(page):
    highest = f"{FIRST} th:nth-child(7) button"
    page.click(highest)
    assert page.texts(NAMES) == ["dense/kernel", "dense/bias", ODD]
    page.click(highest)
    assert page.texts(NAMES) == ["dense/bias", "dense/kernel", ODD]
    page.click(f"{FIRST} .variables .filter")
    page.call("Input.insertText", text="KERN")
    assert page.texts(NAMES) == ["dense/kernel"]
    assert read_out(page, f"{FIRST} .heatmap canvas", 0.3, 0.4) == ["step 0", "3"]
    page.click(f"{FIRST} .heatmap canvas", 0.3, 0.4)
    assert page.texts(f"{FIRST} .norms .legend > span") == ["dense/bias", ODD]


def test_a_comparison_overlays_a_branch_on_its_parents_steps(quiet_browser, tmp_path):
    page, out = quiet_browser, tmp_path / "comparison.html"
    parent = record(tmp_path / "a", {"w": [1, 2, 3, NAN], ODD: [5, 6, 7, 8]})
    branch = record(tmp_path / "b", {"w": [3, 4], ODD: [7, 9]}, parent=(parent, 2))
    assert main(["compare", str(parent), str(branch), "--out", str(out)]) == 0
    page.open(out)
    assert page.texts(NAMES) == ["w", ODD]
    assert read_out(page, ".chosen canvas", 0.9) == ["step 3", "NaN/Inf", "4"]
    page.click("tbody tr:nth-child(2) input")
    assert page.texts(".chosen h4") == [f"Gradient norm of {ODD}"]
    assert read_out(page, ".chosen canvas", 0.9) == ["step 3", "8", "9"]


def test_one_steps_spike_and_nan_show_in_a_long_run(quiet_browser, tmp_path):
    norms = np.ones(40_000)
    norms[[10_000, 30_000]] = 1e9, NAN
    assert (
        main(["report", str(record(tmp_path / "run", {"w": norms})), "--out", str(tmp_path / "run.html")])
        == 0
    )
    quiet_browser.open(tmp_path / "run.html")
    # Where, across the plotted area, its upper half has strong colour: blue for the line, red for NaN.
    places = """(({plot: {ctx, bbox}}, channel) =>
        [...ctx.getImageData(bbox.left, bbox.top, bbox.width, bbox.height / 2).data]
        .flatMap((value, i, all) => i % 4 == 0 && all[i + 3] > 90 && all[i + channel] - all[i + 1] > 70
        ? [Math.round(20 * ((i / 4) % bbox.width) / bbox.width) / 20] : []))(Chart.all[0], CHANNEL)"""
    assert [set(quiet_browser.run(places.replace("CHANNEL", one))) for one in "20"] == [{0.25}, {0.75}]
    assert "Copyright (c)" in quiet_browser.run("document.scripts[1].textContent")


def test_the_terms_are_drawn_and_read_out(quiet_browser, tmp_path):
    add_examined_stream(writer := Writer(tmp_path / "run.gradviz"))
    writer.close()
    with Recording(writer.path) as recording:
        export(recording, tmp_path / "report.html")
    quiet_browser.open(tmp_path / "report.html")
    assert read_out(quiet_browser, "[data-chart] canvas", 0.9) == ["step 60", "50", "1"]
    assert quiet_browser.texts("#readout span") == [LOUD, "kind"]


def test_a_comparison_overlays_the_metrics(quiet_browser, tmp_path):
    for name, accuracy in (("a", 0.75), ("b", 0.875)):
        add_examined_stream(writer := Writer(tmp_path / f"{name}.gradviz"), accuracy)
        writer.close()
    out = tmp_path / "both.html"
    assert main(["compare", str(tmp_path / "a.gradviz"), str(writer.path), "--out", str(out)]) == 0
    quiet_browser.open(out)
    place = quiet_browser.texts("[data-chart] h4").index("val_accuracy") + 1
    assert read_out(quiet_browser, f"[data-chart]:nth-child({place}) canvas", 0.9) == [
        "step 99",
        "0.75",
        "0.875",
    ]
