"""Retakes docs/images/ from the real window, training demos: python packaging/screenshots.py"""

import os
import tempfile
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer

from gradviz.core.examples import find_example
from gradviz.core.options import TrainOptions
from gradviz.ui.app import application
from gradviz.ui.state.subjects import Options, from_example
from gradviz.ui.window import MainWindow

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def train(window: MainWindow, options: Options) -> None:
    window.runner.open(options, start=True)
    while not window.runner.outcome and not window.runner.status:
        wait(100)
    if window.runner.status:
        raise SystemExit(window.runner.status)


def save(window: MainWindow, name: str) -> None:
    wait(1500)
    window.grab().save(str(IMAGES / f"{name}.png"))


def take_pictures(window: MainWindow) -> None:
    train(window, TrainOptions(example="disconnected", steps=300))
    for name, theme, plot in (("window-dark", "dark", "Heatmap"), ("window", "light", "Norms")):
        window.set_theme(theme)
        window.workbench.plots.show_plot(plot)
        save(window, name)
    train(window, from_example(find_example("drowned-term")))
    window.workbench.show_view(window.workbench.finding_views["drowned_term"])
    save(window, "terms")
    train(window, TrainOptions(example="vanishing", steps=300))
    for rate in (0.0001, 0.001, 0.01):
        train(window, TrainOptions(example="healthy", steps=300, learning_rate=rate))
    window.runner.close()
    wait(1500)
    runs = window.start_page.runs.model
    for row in range(3):
        runs.setData(runs.index(row, 0), Qt.CheckState.Checked, Qt.ItemDataRole.CheckStateRole)
    save(window, "runs")


def main(scratch: str) -> None:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = scratch
    application()
    window = MainWindow()
    window.resize(1366, 768)
    window.show()
    try:
        take_pictures(window)
    finally:
        window.runner.shut_down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(folder)
