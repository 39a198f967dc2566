"""Starts the window."""

from __future__ import annotations

import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontDatabase, QIcon
from PySide6.QtWidgets import QApplication

from gradviz.core.failure_log import report_failure
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.resources import resource
from gradviz.ui.window import MainWindow

# Qt's fallback on a bare Linux desktop is DejaVu Sans, which is too wide for tables of names.
_NARROWER_FONTS = ("Inter", "Noto Sans", "Liberation Sans")


def application() -> QApplication:
    # While a graph is laid out on its thread, each of a frame's many NumPy calls waits this long to go on.
    sys.setswitchinterval(0.0002)
    existing = QApplication.instance()
    app = existing if isinstance(existing, QApplication) else QApplication(["gradviz"])
    app.setApplicationName("gradviz")
    app.setDesktopFileName("gradviz")
    app.setStyle("Fusion")
    app.setWindowIcon(QIcon(str(resource("icons", "gradviz.svg"))))
    font = app.font()
    if font.family() in ("Sans Serif", "DejaVu Sans"):
        installed = QFontDatabase.families()
        font.setFamily(next((family for family in _NARROWER_FONTS if family in installed), font.family()))
        font.setPointSizeF(max(font.pointSizeF(), 9.5))
        app.setFont(font)
    return app


def failure_reporter(window: MainWindow) -> Callable[[type[BaseException], BaseException, object], None]:
    """Qt only prints an exception in a slot, and a window that was started from a menu has no terminal."""
    seen: set[str] = set()

    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        place = f"{kind} {traceback.extract_tb(error.__traceback__)[-1:]}"
        if place not in seen:  # A timer's slot may fail many times a second.
            seen.add(place)
            text = report_failure("The window met a fault of its own", error)
            print(f"gradviz: {text}", file=sys.stderr)
            window.runner.workspace.add_note(text)

    return report


def launch(subject: TrainOptions | ScriptOptions | Path | None, python: str | None = None) -> int:
    """Show the window until it is closed, and return the exit status. Options start a run at once."""
    app = application()
    window = MainWindow(python)
    hook_before, sys.excepthook = sys.excepthook, failure_reporter(window)
    if isinstance(subject, Path):
        window.after_first_paint(lambda: window.open_path(subject))
    elif subject:
        window.after_first_paint(lambda: window.open(subject, start=True))
    window.show()
    endings = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # The window's own timer runs Python often enough for the handlers to be called.
    before = {
        ending: signal.signal(ending, lambda *_: QTimer.singleShot(0, lambda: app.exit()))
        for ending in endings
    }
    try:
        app.exec()
    finally:
        window.shut_down()
        sys.excepthook = hook_before
        for number, handler in before.items():
            signal.signal(number, handler)
    return window.runner.exit_status
