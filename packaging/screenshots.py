"""Retakes docs/images/ from the real window, training a demo: python packaging/screenshots.py"""

import os
import tempfile
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer

from gradviz.core.options import TrainOptions
from gradviz.ui.app import application
from gradviz.ui.window import MainWindow

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def main(scratch: str) -> None:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["XDG_CONFIG_HOME"] = scratch
    application()
    window = MainWindow()
    window.resize(1366, 768)
    window.show()
    window.open(TrainOptions(example="disconnected", steps=300, out=f"{scratch}/demo.gradviz"), start=True)
    while not window.runner.outcome and not window.runner.status:
        wait(100)
    if not window.runner.status:
        for name, theme, plot in (("window", "light", "Norms"), ("window-dark", "dark", "Heatmap")):
            window.set_theme(theme)
            window.workbench.plots.show_plot(plot)
            wait(800)
            window.grab().save(str(IMAGES / f"{name}.png"))
    window.runner.shut_down()
    raise SystemExit(window.runner.status)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(folder)
