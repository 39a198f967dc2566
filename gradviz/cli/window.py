"""Opens the window, or says why that cannot work. Qt aborts the process if it finds out itself."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.options import ScriptOptions, TrainOptions

# Each library that Qt loads on Linux, with its package on Debian and Ubuntu.
_QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_X11_LIBRARIES = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}


def why_no_window() -> str | None:
    """Return a sentence if there is no display to open a window on."""
    if sys.platform in ("win32", "darwin") or _platform_plugin() != "xcb" or os.environ.get("DISPLAY"):
        return None
    return "There is no display for the window."


def missing_qt_libraries() -> str | None:
    """Return a sentence with the install command, if system libraries that Qt needs are missing."""
    if sys.platform != "linux":
        return None
    needed = _QT_LIBRARIES | (_X11_LIBRARIES if _platform_plugin() == "xcb" else {})
    missing = {library: package for library, package in needed.items() if not _loads(library)}
    if not missing:
        return None
    return (
        f"The window needs system libraries that are missing: {', '.join(missing)}. "
        f"On Debian or Ubuntu, install them with:\n  sudo apt-get install {' '.join(missing.values())}"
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


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
