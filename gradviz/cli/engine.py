"""Asks a short-lived engine one question."""

from __future__ import annotations

from typing import TypeVar

from gradviz.control.process import EngineProcess, describe_death
from gradviz.core.errors import InputError
from gradviz.messages.replies import (
    Exited,
    Failed,
    Reply,
)
from gradviz.messages.requests import (
    Request,
)

POLL_SECONDS = 0.2  # Waiting with a timeout lets Ctrl-C through on Windows too.
_Wanted = TypeVar("_Wanted", bound=Reply)


class EngineDied(Exception):
    """The engine ended without being asked to. The text is the whole message."""


def ask_engine(python: str | None, request: Request, answer: type[_Wanted]) -> _Wanted:
    engine = EngineProcess(python)
    try:
        engine.send(request)
        while True:
            match engine.receive(POLL_SECONDS):
                case Failed(text, code):
                    raise InputError(text, code)
                case Exited(status):
                    raise EngineDied(describe_death(status, engine.output_tail))
                case reply if isinstance(reply, answer):
                    return reply
    finally:
        engine.close()
