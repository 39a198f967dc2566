"""Replaces functions with hooks, without the program noticing, and puts them back."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

from gradviz.engine.describe.locations import is_ours

Hook = Callable[..., Any]  # Called with the original function, then its arguments.
_INHERITED = object()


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
    def __init__(self) -> None:
        self.active = True
        self._undo: list[Callable[[], None]] = []
        if hasattr(os, "register_at_fork"):  # A forked worker has no recorder.
            os.register_at_fork(after_in_child=self.remove)

    def hook(self, owner: Any, name: str, hook: Hook) -> Any:
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            try:
                return hook(original, *args, **kwargs) if self.active else original(*args, **kwargs)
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
