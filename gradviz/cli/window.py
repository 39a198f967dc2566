"""Opens the window, or says why that cannot work. Qt aborts the process if it finds out itself."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.system_libraries import install_command, missing_libraries


def why_no_window() -> str | None:
    """Return a sentence if there is no display to open a window on."""
    if sys.platform in ("win32", "darwin") or _platform_plugin() != "xcb" or os.environ.get("DISPLAY"):
        return None
    return "There is no display for the window."


def missing_qt_libraries() -> str | None:
    """Return a sentence with the install command, if system libraries that Qt needs are missing."""
    if sys.platform != "linux":
        return None
    missing = missing_libraries(x11=_platform_plugin() == "xcb")
    if not missing:
        return None
    return (
        f"The window needs system libraries that are missing: {', '.join(missing)}. "
        f"On Debian or Ubuntu, install them with:\n  {install_command(list(missing.values()))}"
    )


def open_window(subject: TrainOptions | ScriptOptions | Path | None, python: str | None) -> int:
    if problem := missing_qt_libraries():
        raise InputError(f"{problem}\nWith --headless, demo, run and train do not need them.")
    try:
        from gradviz.ui.app import launch
    except ImportError as error:
        raise InputError(f"The window cannot start: {error}. Pass --headless to do without it.") from None
    return launch(subject, python)


def _platform_plugin() -> str:
    by_default = "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    return os.environ.get("QT_QPA_PLATFORM") or by_default
