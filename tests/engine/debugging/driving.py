"""Drives the engine's server on a thread of this process, as the window does over the pipe."""

import queue
import threading

import numpy as np

from gradviz.core.inspection import Query
from gradviz.core.options import TrainOptions
from gradviz.engine.process.server import Server
from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.replies import (
    Failed,
    Finished,
    HistoryChanged,
    Inspected,
    Paused,
    RequestRefused,
    Started,
    Tuned,
)
from gradviz.messages.requests import ChangeSettings, InspectTensor, Rewind, ServeDebugger, Train
from gradviz.recording.reader import Recording
from tests.engine.training.kit import piped


class Debugged:
    def __init__(self, folder, *breakpoints, paused=False, **fields):
        self.folder, self.control, self.latest, self.paths = folder, RunControl(), {}, []
        self._messages, self._requests = queue.SimpleQueue(), queue.SimpleQueue()
        self._server = Server(lambda reply: self._messages.put(piped(reply)), self.control)
        self.control.reset(paused)
        self.control.breakpoints = breakpoints
        fields = {"out": str(folder / "run.gradviz"), "shuffle": False, "debug": True} | fields
        self._requests.put(piped(Train(TrainOptions(**fields))))
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.control.stop()
        self._requests.put(None)
        self._thread.join()

    def _work(self):
        while request := self._requests.get():
            self._server.answer(request)

    def until(self, wanted):
        while True:
            reply = self._messages.get(timeout=120)
            self.latest[type(reply)] = reply
            if isinstance(reply, Started):
                self.paths.append(reply.path)
            if isinstance(reply, wanted):
                return reply
            is_parents_end = isinstance(reply, Finished) and wanted is Started
            assert is_parents_end or not isinstance(reply, Failed | RequestRefused | Finished), reply

    def ask(self, request):
        self.control.ask(piped(request))
        self._requests.put(ServeDebugger())

    def pause(self):
        return self.until(Paused).pause

    def go_on(self, *breakpoints):
        self.control.breakpoints = breakpoints
        self.control.resume()

    def look(self, quantity, name=None, **fields):
        self.ask(InspectTensor(Query(quantity, name, **{"view": "table"} | fields)))
        return self.until(Inspected).answer

    def array(self, quantity, name):
        answer = self.look(quantity, name)
        assert (answer.name, answer.problem) == (name, "")
        return answer.cells.reshape(answer.shape)

    def change(self, **settings):
        self.ask(ChangeSettings(settings))
        return self.until(Tuned).tuning

    @property
    def history(self):
        return self.latest[HistoryChanged].history

    def rewind(self, number):
        self.control.reset(paused=True)
        self.ask(Rewind(number, str(self.folder / f"branch{len(self.paths)}.gradviz")))
        self.until(Started)
        self.pause()

    def series(self, name, run=-1):
        """By variable; a series of the whole stream comes as it is."""
        with Recording(self.paths[run]) as recording:
            (stream,) = recording.streams
            values = recording.values(stream, name)
            is_wide = recording.series[name].per_variable
            return dict(zip(stream.columns, values.T, strict=True)) if is_wide else values[:, 0]

    def events(self, kind, run=-1):
        with Recording(self.paths[run]) as recording:
            return [(one.step, one.text) for one in recording.events if one.kind == kind]


def size(array):
    return np.linalg.norm(np.asarray(array, float))
