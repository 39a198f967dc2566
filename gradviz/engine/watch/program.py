"""What the hooks and their listeners share about the program that is watched."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from gradviz.engine.model.origins import Origins
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.watch.op_log import OpLog
from gradviz.engine.watch.streams import Streams


class Inside(threading.local):
    """True while the present thread is inside a `with` block on it."""

    _depth = 0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1

    def __bool__(self) -> bool:
        return self._depth > 0


@dataclass(frozen=True)
class WatchedProgram:
    recorder: Recorder
    streams: Streams
    log: OpLog = field(default_factory=OpLog)
    origins: Origins = field(default_factory=Origins)
    # A gradient inside another, as in a custom gradient, is not a step.
    differentiating: Inside = field(default_factory=Inside)

    @contextmanager
    def attempt(self, consequence: str, unwatched: bool = False) -> Iterator[None]:
        """Guard our own ops and arithmetic in the user's program."""
        with self.recorder.attempt(consequence, unwatched), self.unchecked():
            yield

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """Neither log this thread's ops nor take its gradients for steps."""
        with self.differentiating, self.unchecked():
            yield

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        """The program's checks for NaN and overflow are not meant for us. They reach every thread."""
        with tf_private.only_op_callback(self.log.on_op), self.log.paused(), np.errstate(all="ignore"):
            yield
