import pytest
from PySide6.QtCore import QCoreApplication, QEvent, Qt

from gradviz.recording.writer import Writer
from gradviz.ui.app import application
from gradviz.ui.window import MainWindow

QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)  # Tests cannot type in those.


@pytest.fixture
def new_window(qtbot):
    windows = []

    def make():
        application()
        windows.append(window := MainWindow())
        window.resize(1366, 740)
        with qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        return window

    yield make
    for window in windows:
        window.shut_down()
        for other in window.step_windows:
            other.workspace.reset()
            other.deleteLater()
        window.workspace.reset()
        window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def window(new_window):
    return new_window()


@pytest.fixture
def writer(tmp_path):
    writer = Writer(tmp_path / "run.gradviz")
    yield writer
    writer.abandon()


@pytest.fixture
def settle(window, qtbot):
    """Waits until every panel has drawn the current state."""

    def wait():
        for _ in range(2):  # Drawing can change the layout, which asks for another drawing.
            qtbot.wait(5)
            qtbot.waitUntil(lambda: window.context.redrawer.idle)

    return wait


@pytest.fixture
def show(window, writer, settle):
    """Opens what the writer has so far, and returns the workbench."""

    def open_recording(plot="Norms"):
        writer.commit()
        window.open_path(writer.path)
        window.workbench.plots.show_plot(plot)
        settle()
        return window.workbench

    return open_recording
