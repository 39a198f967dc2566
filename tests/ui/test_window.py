import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QDockWidget,
    QLabel,
    QLineEdit,
    QPushButton,
)

from gradviz.ui.state.runner import Phase
from tests.ui.driving import LEFT, MARKUP, add_stream, choose_path, double_click, drag, message_box, press


@pytest.fixture
def recording(writer):
    add_stream(writer, "model", {"w": np.ones(5)})
    writer.set_meta(device={"name": "CPU", "detail": "No GPU is used: there is none."})
    writer.close()
    return writer.path


def test_the_open_dialog_and_then_the_list_of_runs(window, recording, settle, qtbot):
    QTimer.singleShot(0, lambda: choose_path(window, recording))
    press(window, "Ctrl+O")
    settle()
    assert window.windowTitle() == "run.gradviz – gradviz"
    assert "No GPU is used" in window.workbench.run_bar.figures.device.toolTip()
    assert not any("No GPU" in one.text() for one in window.findChildren(QLabel))
    assert not isinstance(window.focusWidget(), QAbstractButton)
    press(window, "Ctrl+W")
    settle()
    assert window.runner.phase is Phase.EMPTY
    table = window.start_page.runs.table
    qtbot.waitUntil(table.isVisible)
    double_click(table.viewport(), table.visualRect(table.model().index(0, 1)).center())
    assert window.workspace.recording.steps == 5


def test_a_dropped_file_opens(window, recording, qtbot):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(recording)])
    rest = Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier
    for event in (QDragEnterEvent(QPointF(600, 300), *rest), QDropEvent(QPointF(600, 300), *rest)):
        QApplication.sendEvent(window.windowHandle(), event)
    qtbot.waitUntil(lambda: window.runner.title == "run.gradviz")


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "does not exist"), (b"", "empty"), (b"text" * 99, "not a")]
)
def test_a_bad_file_is_a_dialog_and_what_was_open_stays(window, recording, tmp_path, content, cause):
    window.open_path(recording)
    bad = tmp_path / ("bad.gradviz" if content is not None else f"{MARKUP}.keras")
    if content is not None:
        bad.write_bytes(content)
    window.open_path(bad)
    box = message_box(window)
    assert cause in box.text()
    assert (bad.name in box.text(), box.textFormat()) == (True, Qt.TextFormat.PlainText)
    assert window.workspace.recording.steps == 5


def test_the_layout_and_theme_are_remembered(window, new_window, recording, settle, qtbot):
    window.open_path(recording)
    settle()
    before = window.workbench.variables.width()
    edge = window.workbench.findChild(QDockWidget, "variables").geometry().topRight() + QPoint(3, 200)
    drag(window.workbench, edge, edge + QPoint(60, 0))
    window.workbench.findChild(QDockWidget, "training").toggleViewAction().trigger()
    press(window, "Alt+2")
    window.set_theme("dark")
    settle()
    assert window.workbench.variables.width() == pytest.approx(before + 60, abs=2)
    window.close()
    again = new_window()
    again.open_path(recording)
    qtbot.waitUntil(lambda: abs(again.workbench.variables.width() - before - 60) <= 2)
    assert again.workbench.plots.heatmap.isVisible()
    assert not again.workbench.training.isVisible()
    assert again.theme.name == "dark"


def test_every_control_has_an_accessible_name(window, recording):
    window.open_path(recording)
    boxes = window.findChildren(QComboBox)
    edits = [one for one in window.findChildren(QLineEdit) if one.parent() not in boxes]
    buttons = window.findChildren(QPushButton)
    assert len(edits) > 10
    assert [one for one in (*boxes, *edits, *buttons) if not one.accessibleName()] == []
