"""Replaces functions with hooks, without the program noticing, and puts them back."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from gradviz.core.locations import is_ours
from gradviz.engine.private.hook_places import HookPlace

Hook = Callable[..., Any]  # Called with the original function, then its arguments.
_INHERITED = object()
_installed_for_good: set[HookPlace] = set()


def without_our_frames(error: BaseException) -> BaseException:
    """Leave the traceback as it would be unwatched."""
    if os.environ.get("GRADVIZ_STRICT") == "frames":
        return error
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries += [] if is_ours(entry.tb_frame.f_code.co_filename) else [entry]
        entry = entry.tb_next
    error.__traceback__ = None
    for entry in reversed(entries):
        entry.tb_next, error.__traceback__ = error.__traceback__, entry
    return error


def left_alone(function: Any) -> Any:
    """AutoGraph takes a function with this mark for its own, and so does not rewrite it."""
    function.autograph_info__ = None
    return function


class Patches:
    def __init__(self, on_gap: Callable[[HookPlace, str], None] = lambda place, why: None) -> None:
        """`on_gap` hears of each hook that does not fit this version of its package, and why."""
        self.active = True
        self.on_gap = on_gap
        self._undo: list[Callable[[], None]] = []
        if hasattr(os, "register_at_fork"):  # A forked worker has no recorder.
            os.register_at_fork(after_in_child=self.remove)

    def install(self, place: HookPlace, hook: Hook) -> Any | None:
        """Return the hooked function, or None if there is none at that place."""
        if self.find(place) is None:
            return None
        why = f"this version's {place.path} takes other arguments"
        return self.hook(place.owner(), place.name, hook, lambda: self.on_gap(place, why))

    def install_on_setter(self, place: HookPlace, hook: Hook) -> None:
        """For a property."""
        if isinstance(found := self.find(place), property):
            holder = SimpleNamespace(setter=found.fset)
            self.replace(place.owner(), place.name, found.setter(self.hook(holder, "setter", hook)))

    def install_for_good(self, place: HookPlace, hook: Hook) -> None:
        """For what must also hold after the watch, since graphs keep their probes."""
        if place not in _installed_for_good and self.find(place) is not None:
            _installed_for_good.add(place)
            Patches().install(place, hook)

    def find(self, place: HookPlace) -> Any | None:
        try:
            return getattr(place.owner(), place.name)
        except (KeyError, AttributeError):
            self.on_gap(place, f"this version has no {place.path}")
            return None

    def hook(self, owner: Any, name: str, hook: Hook, on_misfit: Callable[[], None] = lambda: None) -> Any:
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            try:
                if not self.active:
                    return original(*args, **kwargs)
                try:
                    return hook(original, *args, **kwargs)
                except TypeError as error:
                    if error.__traceback__ and error.__traceback__.tb_next:  # The hook did begin to run.
                        raise
                result = original(*args, **kwargs)
                on_misfit()
                return result
            except BaseException as error:
                without_our_frames(error)
                raise

        # Keras reads its constructors' parameters with `getfullargspec`, which ignores `__wrapped__`.
        with contextlib.suppress(ValueError):
            vars(hooked)["__signature__"] = inspect.signature(original)
        self.replace(owner, name, left_alone(hooked))
        return hooked

    def replace(self, owner: Any, name: str, value: Any) -> None:
        before = vars(owner).get(name, _INHERITED) if isinstance(owner, type) else getattr(owner, name)

        def undo() -> None:
            if getattr(owner, name) is not value:  # Someone wrapped our hook; inactive, it only passes on.
                return
            delattr(owner, name) if before is _INHERITED else setattr(owner, name, before)

        setattr(owner, name, value)
        self.on_removal(undo)

    def on_removal(self, undo: Callable[[], None]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        self.active = False
        with contextlib.ExitStack() as stack:  # Last first, and all of them even if one fails.
            for undo in self._undo:
                stack.callback(undo)
            self._undo.clear()
