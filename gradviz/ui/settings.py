"""What the window remembers, in an INI file in the user's settings folder."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import platformdirs
from PySide6.QtCore import QByteArray, QSettings

from gradviz.core.masking.mask import Mask
from gradviz.core.options import TrainOptions
from gradviz.ui.state.model_setup import model_key, setup_of, with_setup

FORMAT_VERSION = 1
_MOST_RECENT = 8
_MOST_SCRIPTS = _MOST_MODELS = 50


class Setup(NamedTuple):
    """How a script last ran."""

    arguments: list[str]
    tf1: bool


class Settings:
    """A value of the wrong kind, as after an edit by hand, reads as unset."""

    def __init__(self) -> None:
        self.path = platformdirs.user_config_path("gradviz", appauthor=False) / "window.ini"
        self._store = QSettings(str(self.path), QSettings.Format.IniFormat)
        if not self._store.contains("format_version"):
            self._store.setValue("format_version", FORMAT_VERSION)
        self._scripts: dict[str, Setup] = {}  # This window's, with the secrets that the file never gets.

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
        return [Path(name) for name in stored if isinstance(name, str)] if isinstance(stored, list) else []

    def add_recent_file(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent_files])
        self.set("recent_files", json.dumps([str(path) for path in paths][:_MOST_RECENT]))

    def script_setup(self, script: str) -> Setup:
        return self._scripts.get(script) or self._stored_scripts().get(script, Setup([], False))

    def set_script_setup(self, script: str, setup: Setup) -> None:
        self._scripts[script] = setup
        others = [(name, stored) for name, stored in self._stored_scripts().items() if name != script]
        masked = {
            name: {"arguments": Mask(kept.arguments).arguments(kept.arguments), "tf1": kept.tf1}
            for name, kept in [*others, (script, setup)][-_MOST_SCRIPTS:]
        }
        self.set("scripts", json.dumps(masked))

    def model_setup(self, options: TrainOptions) -> TrainOptions:
        """The options, with the data and settings that their model last had in the window."""
        setup = self._stored_models().get(model_key(options.model or ""))
        return with_setup(options, setup) if isinstance(setup, dict) else options

    def set_model_setup(self, options: TrainOptions) -> None:
        models, key = self._stored_models(), model_key(options.model or "")
        models.pop(key, None)
        self.set("models", json.dumps(dict([*models.items(), (key, setup_of(options))][-_MOST_MODELS:])))

    def _stored_models(self) -> dict[str, object]:
        stored = self._json("models")
        return stored if isinstance(stored, dict) else {}

    def _stored_scripts(self) -> dict[str, Setup]:
        stored, setups = self._json("scripts"), {}
        for name, setup in stored.items() if isinstance(stored, dict) else ():
            match setup:
                case {"arguments": list(arguments), "tf1": bool(tf1)}:
                    setups[name] = Setup([str(argument) for argument in arguments], tf1)
        return setups

    def _json(self, key: str) -> object:
        try:
            return json.loads(self.text(key))
        except ValueError:
            return None
