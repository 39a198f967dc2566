"""Errors that users see, and the exit statuses that go with them."""

from enum import IntEnum
from typing import Literal

# What would help, so that the window can offer it without reading a message's words.
ErrorCode = Literal[
    "bad_input",  # Only other input.
    "needs_trust",  # --trust: the file would run code or touch other files.
    "needs_code",  # --code: the file uses custom layers or functions.
    "needs_code_or_trust",  # Either: they come from modules that the file could import.
    "internal",  # Nothing: the fault is ours, or the engine died.
]


class InputError(Exception):
    """Bad usage or input. Its text is the whole message: it names the cause and needs no traceback."""

    def __init__(self, message: str, code: ErrorCode = "bad_input") -> None:
        super().__init__(message)
        self.code = code


class KnownLimit(Exception):
    """Something that gradviz knows it cannot follow. Its text is a clause that says why."""


class ExitStatus(IntEnum):
    DONE = 0
    BAD_INPUT = 2
    FINDING = 3
    ENGINE_DIED = 4
