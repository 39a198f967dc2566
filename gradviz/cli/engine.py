"""Asks a short-lived engine one question."""

from __future__ import annotations

from typing import Any

from gradviz.control.process import EngineProcess, describe_death
from gradviz.core.channel import Message
from gradviz.core.errors import InputError

POLL_SECONDS = 0.2  # Waiting with a timeout lets Ctrl-C through on Windows too.


class EngineDied(Exception):
    """The engine ended without being asked to. The text is the whole message."""


def ask_engine(python: str | None, request: str, answer: str, **fields: Any) -> Message:
    engine = EngineProcess(python)
    try:
        engine.send(request, **fields)
        while True:
            match engine.receive(POLL_SECONDS):
                case {"type": "error", "message": text}:
                    raise InputError(text)
                case {"type": "exited", "status": status}:
                    raise EngineDied(describe_death(status, engine.output_tail))
                case dict(message) if message["type"] == answer:
                    return message
    finally:
        engine.close()
