"""The bundle's rules. Building it takes minutes: `packaging/bundle/check.py` tries a built one."""

import os
import runpy
import sys
from pathlib import Path

from gradviz.control.interpreter import engine_environment
from gradviz.core import locations

contents = runpy.run_path(str(Path(__file__).parents[2] / "packaging" / "bundle" / "contents.py"))


def test_gpl_libraries_are_recognised_on_every_system():
    gpl = [
        "Qt6Charts.dll",
        "_gdbm.cpython-311-x86_64-linux-gnu.so",
        "libreadline.8.dylib",
        "libreadline.so.8",
    ]
    assert contents["gpl_libraries"]([*gpl, "libQt6Core.so.6", "readline.py", "history.py"]) == gpl


def test_only_the_parts_of_qt_that_the_window_uses_are_kept():
    kept = ["PySide6/Qt/lib/libQt6Svg.so.6", "PySide6/Qt/plugins/platforms/libqxcb.so", "PySide6\\Qt6Gui.dll"]
    left = [
        "libQt6VirtualKeyboard.so.6",
        "PySide6/Qt/plugins/platforminputcontexts/libqtvirtualkeyboardplugin.so",
    ]
    assert list(filter(contents["is_wanted"], kept + left)) == kept


def test_another_interpreter_gets_no_path_into_the_bundle(monkeypatch, tmp_path):
    bundle, own = str(tmp_path / "bundle"), str(tmp_path / "cuda")
    monkeypatch.setattr(sys, "_MEIPASS", bundle, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", both := os.pathsep.join([bundle, own]))
    monkeypatch.setenv("QT_PLUGIN_PATH", bundle + "/plugins")
    foreign = engine_environment("python")
    assert (foreign["LD_LIBRARY_PATH"], "QT_PLUGIN_PATH" in foreign) == (own, False)
    assert engine_environment(None)["LD_LIBRARY_PATH"] == both


def test_modules_packed_into_the_bundle_are_never_taken_for_the_users(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    files = (
        "threading.py",
        "tensorflow/python/autograph/operators/control_flow.py",
        str(tmp_path / "train.py"),
    )
    owners = [locations.ownership.__wrapped__(file) for file in files]
    assert owners == [locations.LIBRARY, locations.LIBRARY, locations.USER]
