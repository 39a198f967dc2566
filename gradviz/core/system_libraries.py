"""The system libraries that Qt's wheels need on Linux. `packaging/dev.py` loads this file by path."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path

# Each library, with the Debian or Ubuntu package that holds it.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libxkbcommon.so.0": "libxkbcommon0",
}
X11_LIBRARIES = {
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libX11-xcb.so.1": "libx11-xcb1",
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
_FONT_FOLDERS = ("/usr/share/fonts", "/usr/local/share/fonts")


def missing_libraries(x11: bool = True) -> dict[str, str]:
    """The libraries that do not load, each with its package. Wayland and offscreen windows need no X11."""
    needed = QT_LIBRARIES | (X11_LIBRARIES if x11 else {})
    return {library: package for library, package in needed.items() if not _loads(library)}


def missing_packages() -> list[str]:
    """The Debian packages that the window lacks here. Windows and macOS need none."""
    if not sys.platform.startswith("linux"):
        return []
    missing = list(missing_libraries().values())
    if not any(any(Path(folder).rglob("*.[ot]t[fc]")) for folder in _FONT_FOLDERS):
        missing.append("fonts-dejavu-core")
    return missing


def install_command(packages: Sequence[str]) -> str:
    return f"sudo apt-get update && sudo apt-get install -y {' '.join(packages)}"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
