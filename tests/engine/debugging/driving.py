"""Drives the engine's server on a thread of this process, as the window does over the pipe."""

import json
import queue
import threading
from dataclasses import asdict

import numpy as np

from gradviz.core.inspection import Answer, Query
from gradviz.core.options import TrainOptions
from gradviz.core.tuning import History, Pause
from gradviz.engine.process.server import Server
from gradviz.engine.recorder.run_control import RunControl
from gradviz.recording.reader import Recording


class Debugged:
    def __init__(self, folder, *breakpoints, paused=False, **fields):
        self.folder, self.control, self.latest, self.paths = folder, RunControl(), {}, []
        self._messages, self._requests = queue.SimpleQueue(), queue.SimpleQueue()
        self._server = Server(
            lambda type, **content: self._messages.put((type, json.dumps(content))), self.control
        )
        self.control.reset(paused)
        self.control.breakpoints = breakpoints
        fields = {"out": str(folder / "run.gradviz"), "shuffle": False, "debug": True} | fields
        self._requests.put({"type": "train", "options": asdict(TrainOptions(**fields))})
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
            type, text = self._messages.get(timeout=120)
            self.latest[type] = content = json.loads(text)
            if type == "started":
                self.paths.append(content["path"])
            if type == wanted:
                return content
            assert type not in ("error", "refused", "finished") or (type, wanted) == (
                "finished",
                "started",
            ), text

    def ask(self, type, **fields):
        self.control.ask({"type": type, **fields})
        self._requests.put({"type": "attend"})

    def pause(self):
        return Pause(**self.until("paused")["pause"])

    def go_on(self, *breakpoints):
        self.control.breakpoints = breakpoints
        self.control.resume()

    def look(self, quantity, name=None, **fields):
        self.ask("inspect", query=asdict(Query(quantity, name, **{"view": "table"} | fields)))
        return Answer.from_json(self.until("inspected")["answer"])

    def array(self, quantity, name):
        answer = self.look(quantity, name)
        assert (answer.name, answer.problem) == (name, "")
        return answer.cells.reshape(answer.shape)

    def change(self, **settings):
        self.ask("change", settings=settings)
        return self.until("tuned")["tuning"]

    @property
    def history(self):
        return History.from_json(self.latest["history"]["history"])

    def rewind(self, number):
        self.control.reset(paused=True)
        self.ask("rewind", number=number, out=str(self.folder / f"branch{len(self.paths)}.gradviz"))
        self.until("started")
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
