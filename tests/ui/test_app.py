"""The app as a process of its own, from the command line."""

import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtGui import QAction

from gradviz.ui.app import failure_reporter
from tests.ui.driving import ENGINE_MS


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.skipif(sys.platform == "win32", reason="needs ps")
def test_killing_the_app_leaves_no_engine_and_it_never_loaded_tensorflow(qtbot, tmp_path):
    script, told = tmp_path / "waits.py", tmp_path / "pid"
    script.write_text(f"import os, time\nopen({str(told)!r}, 'w').write(str(os.getpid()))\ntime.sleep(600)\n")
    with subprocess.Popen([sys.executable, "-m", "gradviz", "run", script]) as app:
        try:
            qtbot.waitUntil(lambda: told.exists() and bool(told.read_text()), timeout=ENGINE_MS)
            engine = int(told.read_text())
            assert is_alive(engine)
            if (maps := Path(f"/proc/{app.pid}/maps")).exists():
                assert "libQt6Widgets" in maps.read_text()
                assert "tensorflow" not in maps.read_text().replace(str(tmp_path), "")
        finally:
            app.kill()
    qtbot.waitUntil(lambda: not is_alive(engine), timeout=ENGINE_MS)


def test_an_exception_in_a_slot_is_logged_once_and_shown(window, qtbot, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", failure_reporter(window))
    action = QAction()
    action.triggered.connect(lambda: 1 / 0)
    action.trigger()
    action.trigger()
    (note,) = window.workspace.notes
    assert Path(note.partition(" is in ")[2]).read_text().count("ZeroDivisionError") == 1
