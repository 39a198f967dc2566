"""What goes into the desktop bundle, and what must not."""

from __future__ import annotations

import re
from collections.abc import Iterable

# As plain files: another interpreter loads ours by path, and AutoGraph and findings need the others' source.
AS_SOURCE = ["gradviz", "tensorflow", "keras", "tf_keras", "absl", "wrapt", "optree", "numpy"]
# These link to GNU Readline and gdbm, which are under the GPL, or to Berkeley DB.
_COPYLEFT_MODULES = ["readline", "_gdbm", "_dbm", "dbm.gnu", "dbm.ndbm"]
_UNUSED_STANDARD = (
    "_curses _curses_panel _tkinter antigravity curses distutils ensurepip idlelib lib2to3 nis pydoc_data "
    "test this tkinter turtle turtledemo venv"
)
# Optional imports of our dependencies, which a developer's environment happens to hold.
_UNUSED_PACKAGES = (
    "IPython PyInstaller _pytest clang debugpy hypothesis ipykernel jedi jupyter_client mypy pip pytest "
    "tensorboard tornado zmq PySide6.QtNetwork PySide6.QtQml PySide6.QtQuick"
)
LEFT_OUT = [*_COPYLEFT_MODULES, *_UNUSED_STANDARD.split(), *_UNUSED_PACKAGES.split()]

# What Python's own modules link to. All else comes from the user's system, as it does for the wheel.
SYSTEM_LIBRARIES = [
    f"lib{name}.so*" for name in ("bz2", "crypto", "expat", "ffi", "lzma", "sqlite3", "ssl", "uuid", "z")
]
# Qt's other modules are of no use here, and several of them are under the GPL alone.
_QT_MODULES = {
    *("Core", "DBus", "Gui", "OpenGL", "OpenGLWidgets", "Svg", "SvgWidgets", "Test", "Widgets"),
    *("WaylandClient", "WlShellIntegration", "XcbQpa"),
}
_QT_PLUGINS = re.compile(
    r"q(xcb|wayland|offscreen|windows|cocoa|svg|xdgdesktopportal|macstyle|modernwindows)"
    r"|(compose|ibus)platforminputcontext|xdg-shell|adwaita|bradient|qt-plugin-wayland-egl"
)
_GPL_LIBRARY = re.compile(
    r"(lib)?(readline|history|gdbm|db-\d|ltdl|jbig|gs\.|poppler|x26[45]|fftw|gsl"
    r"|(Qt6?|qt)(Charts|Data[Vv]is|Graphs|Lottie|Quick3D|QuickTimeline|[Vv]irtual[Kk]eyboard|WaylandCompositor))"
)


def is_wanted(path: str) -> bool:
    *folders, name = re.split(r"[/\\]", path)
    if module := re.match(r"(?:lib)?Qt6(\w+)\.", name):
        return module[1] in _QT_MODULES
    if folders[:1] == ["PySide6"] and "plugins" in folders:
        return bool(_QT_PLUGINS.match(name.removeprefix("lib")))
    return not (folders[:1] == ["PySide6"] and "translations" in folders)


def gpl_libraries(names: Iterable[str]) -> list[str]:
    """Of these file names, the native libraries that are known to be under the GPL."""
    native = (name for name in names if re.search(r"\.(so|dylib|dll|pyd)(\.|$)", name))
    return sorted(name for name in native if _GPL_LIBRARY.match(name.lstrip("_")))
