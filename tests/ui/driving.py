"""Real mouse and key events, and recordings that need no engine."""

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox

from gradviz.core.statistics import GRAD_NORM, STATUS, Status, status_of
from gradviz.core.variables import Variable
from gradviz.ui.state.runner import Phase

ENGINE_MS = 90_000
LEFT = Qt.MouseButton.LeftButton
NONE = -1.0  # In a table of norms, stands for a None gradient.
MARKUP = "=1+1<blink>é"


def add_stream(writer, name, norms, **series):
    stream = writer.add_stream(name)
    extend(writer, stream, 0, norms, **series)
    return stream


def extend(writer, stream, first, norms, **series):
    columns = writer.columns(stream, [Variable(one, (2,), "float32") for one in norms])
    table = np.stack([np.asarray(one, float) for one in norms.values()], axis=1)
    steps = first + np.arange(len(table))
    writer.put(stream, STATUS, steps, np.where(table == NONE, Status.NONE, status_of(table)), columns)
    writer.put(stream, GRAD_NORM, steps, np.where(table == NONE, np.nan, table), columns)
    for name, values in series.items():
        writer.put(stream, name, steps, np.asarray(values), columns if np.ndim(values) == 2 else None)


def click(widget, point=None, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(widget, LEFT, modifier, point or widget.rect().center())


def double_click(widget, point):
    """Through the window, which turns two clicks into the events that a real double click gives."""
    window = widget.window()
    QTest.mouseDClick(window.windowHandle(), LEFT, pos=widget.mapTo(window, point))


def hover(widget, point):
    window = widget.window()
    QTest.mouseMove(window.windowHandle(), widget.mapTo(window, point))


def drag(widget, start, stop):
    handle, start, stop = (
        widget.window().windowHandle(),
        *(widget.mapTo(widget.window(), one) for one in (start, stop)),
    )
    QTest.mouseMove(handle, start)
    QTest.mousePress(handle, LEFT, pos=start)
    for share in (0.25, 0.5, 0.75, 1):
        QTest.qWait(15)  # pyqtgraph drops moves that come faster than 100 a second.
        QTest.mouseMove(handle, start + (stop - start) * share)
    QTest.mouseRelease(handle, LEFT, pos=stop)


def wheel(widget, point, notches):
    places = QPointF(point), QPointF(widget.mapToGlobal(point))
    unheld = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    event = QWheelEvent(
        *places, QPoint(), QPoint(0, 120 * notches), *unheld, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(widget, event)


def press(window, keys):
    """Press keys in the window, whichever widget has the focus."""
    if QApplication.activeWindow() is not window:
        window.activateWindow()
        assert QTest.qWaitForWindowActive(window)
    QTest.keySequence(window.focusWidget() or window, QKeySequence(keys))


def type_in(edit, text):
    edit.setFocus()
    edit.selectAll()
    QTest.keyClick(edit, Qt.Key.Key_Delete)
    QTest.keyClicks(edit, text)


def choose(box, data):
    box.setCurrentIndex(box.findData(data) if box.findData(data) >= 0 else box.findText(data))
    box.activated.emit(box.currentIndex())


def answer_after(qtbot, inspect, act):
    before = inspect.answer
    act()
    qtbot.waitUntil(lambda: inspect.answer is not None and inspect.answer is not before, timeout=ENGINE_MS)
    return inspect.answer


def message_box(window):
    return next((box for box in window.findChildren(QMessageBox) if box.isVisible()), None)


def answer(window, text):
    click(next(one for one in message_box(window).buttons() if text in one.text()))


def choose_path(parent, path):
    """Type a path into the open file dialog, and accept it."""
    chooser = next(one for one in parent.findChildren(QFileDialog) if one.isVisible())
    name = chooser.findChild(QLineEdit, "fileNameEdit")
    name.setText(str(path))
    QTest.keyClick(name, Qt.Key.Key_Return)


def wait_for_pause(qtbot, window):
    """Return the count of steps once the engine says that it rests, and has written them all."""
    qtbot.waitUntil(lambda: window.runner.is_at_rest, timeout=ENGINE_MS)
    assert window.runner.phase is Phase.PAUSED
    return window.workspace.recording.steps
