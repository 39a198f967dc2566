"""The start page's list of runs."""

import json
import os
import sys

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from gradviz.control.paths import runs_folder
from gradviz.core.findings import Finding
from gradviz.history.store import remember
from gradviz.recording.writer import Writer
from gradviz.ui.panels.comparing.view import CompareView
from gradviz.ui.panels.start import model as columns
from tests.ui.driving import MARKUP, add_stream, answer, click, message_box, press, type_in

SCRIPT = "import keras\nrate = {}\nprint(rate)\n"


def record(path, final_loss, rate=None, finding=None, source="/project/train.py", **meta):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = Writer(path, title=os.path.basename(source), source=source, **meta)  # noqa: PTH119
    add_stream(writer, "model", {"w": np.full(40, final_loss)}, loss=np.full(40, final_loss))
    if finding:
        writer.set_finding("one", finding)
    writer.close()
    if rate:
        remember(path, {"train.py": SCRIPT.format(rate)})
    return path


@pytest.fixture
def runs(tmp_path, new_window, qtbot):
    """Two runs of a script, wherever the user put them, and one from before there was a list."""
    record(runs_folder() / "old.gradviz", 1.5, source="/project/net.keras")
    record(
        tmp_path / "first.gradviz",
        1.0,
        "0.3",
        Finding("exploding", "error", "It grows.", "", variables=("w",)),
    )
    record(tmp_path / "second.gradviz", 0.6, "0.003")
    panel = new_window().start_page.runs
    qtbot.waitUntil(lambda: len(panel.model.runs) == 3)
    return panel


def cells(panel, *sections):
    model = panel.model
    return [tuple(model.index(row, one).data() for one in sections) for row in range(model.rowCount())]


def click_on(panel, row, section=columns.SOURCE):
    """In the first column, that is on the tick."""
    area = panel.table.visualRect(panel.model.index(row, section))
    click(panel.table.viewport(), QPoint(area.left() + 12, area.center().y()))


def test_each_run_has_its_change_loss_and_verdict_and_can_be_searched_and_sorted(runs):
    assert cells(runs, columns.NAME, columns.SOURCE, columns.CHANGE, columns.LOSS, columns.VERDICT) == [
        ("second", "train.py", "rate = 0.003", "0.6", "No problem"),
        ("first", "train.py", "", "1", "Exploding gradients"),
        ("old", "net.keras", "", "1.5", "No problem"),
    ]
    assert cells(runs, columns.WHEN)[0][0].startswith(("Today", "Yesterday"))
    assert runs.count.text().startswith("3 runs") and "kB on disk" in runs.count.text()
    header = runs.table.horizontalHeader()
    for _ in range(2):
        click(header.viewport(), QPoint(header.sectionViewportPosition(columns.LOSS) + 20, 8))
    assert cells(runs, columns.NAME) == [("old",), ("first",), ("second",)]
    type_in(runs.search, "TRAIN explod")
    assert (cells(runs, columns.NAME), runs.count.text()[:11]) == ([("first",)], "1 of 3 runs")


def test_a_new_name_stays_text_is_kept_and_leaves_the_file_alone(runs, new_window, qtbot, tmp_path):
    click_on(runs, 0)
    press(runs.window(), "F2")
    runs.window().focusWidget().setText(MARKUP)
    press(runs.window(), "Return")
    qtbot.waitUntil(lambda: cells(runs, columns.NAME)[0] == (MARKUP,))
    assert runs.isVisible() and (tmp_path / "second.gradviz").exists()
    again = new_window().start_page.runs
    qtbot.waitUntil(lambda: cells(again, columns.NAME)[:1] == [(MARKUP,)])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would fill the user's own trash")
def test_deleting_asks_and_moves_the_file_to_the_trash(runs, qtbot, tmp_path):
    content = (tmp_path / "first.gradviz").read_bytes()
    click_on(runs, 1)
    press(runs.window(), "Del")
    assert "Move first to the trash?" in message_box(runs.window()).text()
    answer(runs.window(), "Move to Trash")
    qtbot.waitUntil(lambda: cells(runs, columns.NAME) == [("second",), ("old",)])
    assert (runs_folder().parents[1] / "Trash" / "files" / "first.gradviz").read_bytes() == content


def test_a_run_that_is_still_being_written_is_not_deleted(new_window, writer, qtbot):
    add_stream(writer, "model", {"w": np.ones(3)})
    writer.commit()
    remember(writer.path)
    panel = new_window().start_page.runs
    qtbot.waitUntil(panel.table.isVisible)
    click_on(panel, 0)
    click(panel.delete)
    assert "still being recorded" in message_box(panel.window()).text() and writer.path.exists()


def test_ticked_runs_are_overlaid_and_two_are_compared_with_their_code(runs, qtbot):
    for row in range(3):
        click_on(runs, row, columns.NAME)
    qtbot.waitUntil(lambda: [one.curve.y[-1] for one in runs.overlay.curves] == [1.5, 1, 0.6])
    assert [tag.text for tag in runs.overlay.gutter.tags] == ["old", "first", "second"]
    assert not runs.compare.isEnabled()
    click_on(runs, 2, columns.NAME)
    click(runs.compare)
    body = runs.window().workbench.findChild(CompareView).body
    qtbot.waitUntil(lambda: body.result is not None)
    assert body.headline.text() == "B is better: its loss is 40% lower and 1 finding is fixed"
    assert "Fixed: Exploding gradients in w." in body.detail.text()
    assert body.code.isVisible() and "-rate = 0.3\n+rate = 0.003" in body.code.view.toPlainText()


def test_a_damaged_recording_or_entry_spoils_no_other(tmp_path, new_window, qtbot):
    record(tmp_path / "good.gradviz", 1.0, "0.1")
    runs_folder().mkdir()
    (runs_folder() / "cut.gradviz").write_bytes((tmp_path / "good.gradviz").read_bytes()[:5000])
    history = runs_folder().parent / "history"
    (history / "runs" / "1.json").write_text(json.dumps({"started": "never"}))
    (history / "digests.json").write_text("[")
    panel = new_window().start_page.runs
    qtbot.waitUntil(lambda: len(panel.model.runs) == 2)
    assert sorted(cells(panel, columns.NAME, columns.VERDICT)) == [
        ("cut", "Cannot be read"),
        ("good", "No problem"),
    ]
