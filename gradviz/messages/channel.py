"""The private pipe between the app and its engine: one message a line."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

from gradviz.messages.encoding import decode, encode

Sent = TypeVar("Sent")
Received = TypeVar("Received")


class Channel(Generic[Sent, Received]):
    """Works on bare descriptors: a buffered file's lock could hang a process that a script forks."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming: int | None = incoming
        self._outgoing: int | None = outgoing
        self._sending = threading.Lock()

    def send(self, message: Sent) -> None:
        """Send a message. If the other side has gone, the reading end reports that."""
        line = memoryview(encode(message) + b"\n")
        with self._sending, contextlib.suppress(OSError):
            while line and self._outgoing is not None:
                line = line[os.write(self._outgoing, line) :]

    def __iter__(self) -> Iterator[Received]:
        """Yield messages until the other side has gone."""
        unfinished: list[bytes] = []
        while self._incoming is not None and (chunk := os.read(self._incoming, 65536)):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield decode(b"".join([*unfinished, end]))
                unfinished.clear()
            unfinished.append(rest)

    def close(self) -> None:
        with self._sending:
            for descriptor in (self._incoming, self._outgoing):
                if descriptor is not None:
                    os.close(descriptor)
            self._incoming = self._outgoing = None

    def close_in_forked_child(self) -> None:
        self._sending = threading.Lock()  # Its holder, if any, did not come along.
        self.close()
