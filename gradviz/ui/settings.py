"""What the window remembers, in an INI file in the user's settings folder."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import platformdirs
from PySide6.QtCore import QByteArray, QSettings

FORMAT_VERSION = 1
_MOST_RECENT = 8
_MOST_SCRIPTS = 50


class Settings:
    """A value of the wrong kind, as after an edit by hand, reads as unset."""

    def __init__(self) -> None:
        self.path = platformdirs.user_config_path("gradviz", appauthor=False) / "window.ini"
        self._store = QSettings(str(self.path), QSettings.Format.IniFormat)
        if not self._store.contains("format_version"):
            self._store.setValue("format_version", FORMAT_VERSION)

    def text(self, key: str, default: str = "") -> str:
        value = self._store.value(key)
        return value if isinstance(value, str) else default

    def layout(self, key: str) -> QByteArray:
        value = self._store.value(f"layout/{key}")
        return value if isinstance(value, QByteArray) else QByteArray()

    def set(self, key: str, value: str | QByteArray) -> None:
        self._store.setValue(key, value)
        self._store.sync()

    @property
    def recent_files(self) -> list[Path]:
        stored = self._json("recent_files")
        return [Path(one) for one in stored if isinstance(one, str)] if isinstance(stored, list) else []

    def add_recent_file(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent_files])
        self.set("recent_files", json.dumps([str(one) for one in paths][:_MOST_RECENT]))

    def script_setup(self, script: str) -> tuple[list[str], bool]:
        """Return the arguments that a script last ran with, and whether it ran as TensorFlow 1."""
        match self._scripts().get(script):
            case {"arguments": list(arguments), "tf1": bool(tf1)}:
                return [str(one) for one in arguments], tf1
        return [], False

    def set_script_setup(self, script: str, arguments: list[str], tf1: bool) -> None:
        others = [(name, setup) for name, setup in self._scripts().items() if name != script]
        newest = (script, {"arguments": arguments, "tf1": tf1})
        self.set("scripts", json.dumps(dict([*others, newest][-_MOST_SCRIPTS:])))

    def _scripts(self) -> dict[str, Any]:
        stored = self._json("scripts")
        return stored if isinstance(stored, dict) else {}

    def _json(self, key: str) -> object:
        try:
            return json.loads(self.text(key))
        except ValueError:
            return None
