"""Errors that users see, and the exit statuses that go with them."""

from enum import IntEnum


class InputError(Exception):
    """Bad usage or input. Its text is the whole message: it names the cause and needs no traceback."""


class KnownLimit(Exception):
    """Something that gradviz knows it cannot follow. Its text is a clause that says why."""


class ExitStatus(IntEnum):
    DONE = 0
    BAD_INPUT = 2
    FINDING = 3
    ENGINE_DIED = 4
