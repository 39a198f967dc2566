"""Waits for the program to import a package itself, so that whatever it sets before then takes effect."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatch:
    """A finder that finds nothing of its own: it only learns when a module has run."""

    def __init__(self, names: Collection[str], on_imported: Callable[[str], None]) -> None:
        self._waiting = set(names)
        self._on_imported = on_imported

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in sorted(self._waiting & set(sys.modules)):
            self._finish(name)

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and hasattr(spec.loader, "__dict__") and not isinstance(spec.loader, type):
            self._follow(name, spec.loader)
        return spec

    def _follow(self, name: str, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            with _without_collections():
                loader.exec_module(module)
                self._finish(name)

        loader.exec_module = exec_module

    def _finish(self, name: str) -> None:
        self._waiting.discard(name)
        self._on_imported(name)


@contextmanager
def _without_collections() -> Iterator[None]:
    """These imports make a million lasting objects. Not searching them for garbage pays for our own start."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if not gc.get_freeze_count():  # The pair moves all to the oldest generation at no cost.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
