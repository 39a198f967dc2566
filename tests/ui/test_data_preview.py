"""A table that does not fit is mended in the preview, with real engines."""

import keras
import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gradviz.core.options import TrainOptions
from gradviz.core.statistics import GRAD_NORM
from gradviz.ui.state.runner import Phase
from tests.engine.data.test_typed_tables import workbook
from tests.engine.training.kit import KERNEL, linear_files
from tests.ui.driving import ENGINE_MS, MARKUP, click, press, type_in

ROWS = [
    ["ref", f"a{MARKUP}", "age", "garden", "price"],
    [91, 0.5, 2, "Yes", 3],
    [92, None, 1, "No", 4],
    [93, 1.5, -1, "No", 5],
]


def test_columns_rows_and_the_sheet_are_chosen_in_the_preview(window, qtbot, tmp_path):
    def wait(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=ENGINE_MS)

    def untick_or_tick(place):
        ticks = preview.reading.columns.tree
        area = ticks.visualItemRect(ticks.topLevelItem(place))
        click(ticks.viewport(), QPoint(area.left() + 8, area.center().y()))

    model = linear_files(keras, tmp_path)["model"]
    window.open(TrainOptions(model=model, steps=1, drop=["of another table"]))
    wait(lambda: window.runner.phase is Phase.IDLE)
    window.open_path(workbook(tmp_path, cover=[["Homes"]], homes=ROWS))
    preview = window.workbench.training.preview
    wait(lambda: "no rows of data" in preview.hint.text())
    type_in(preview.reading.sheet.edit, "homes")
    QTest.keyClick(preview.reading.sheet.edit, Qt.Key.Key_Return)
    wait(lambda: "no column 'of another table'" in preview.hint.text())
    untick_or_tick(0)
    wait(lambda: "Leave out 1" in preview.hint.text())
    untick_or_tick(0)
    wait(lambda: "row 3, column 2" in preview.hint.text())
    click(preview.reading.skip_missing.box, QPoint(8, preview.reading.skip_missing.box.height() // 2))
    wait(preview.rows.isVisible)
    assert "Skipped 1 of 3 rows" in preview.notes.text()
    assert preview.rows.headerItem().text(1) == f"a{MARKUP}\ninput in"
    preview.close()

    press(window, "F5")
    wait(lambda: window.runner.outcome == "Finished")
    recording, x = window.workspace.recording, np.array([[0.5, 2, 1], [1.5, -1, 0]])
    expected = np.linalg.norm(x.T @ (x @ KERNEL - [[3], [5]]))
    assert recording.values(recording.streams[0], GRAD_NORM)[0, 0] == pytest.approx(expected, rel=1e-5)
    assert (recording.meta["options"]["drop"], recording.meta["options"]["table"]) == (["ref"], None)
