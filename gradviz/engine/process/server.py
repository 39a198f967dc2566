"""Answers the app's requests about model files, one at a time, on a worker thread."""

from __future__ import annotations

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gradviz.core.channel import Message
from gradviz.core.errors import InputError
from gradviz.core.failure_log import report_failure
from gradviz.core.options import TrainOptions, split_function
from gradviz.engine.loaders.formats import identify
from gradviz.engine.loaders.trust import NeedsTrust
from gradviz.engine.process.pipe import EnginePipe
from gradviz.engine.recorder.recorder import Send
from gradviz.engine.recorder.run_control import RunControl

if TYPE_CHECKING:
    from gradviz.engine.process.trainer import Trainer
    from gradviz.engine.training.input_gradient import InputGradient


class Server:
    """TensorFlow is imported on first need, so that a bad file is refused before that wait."""

    def __init__(self, send: Send, control: RunControl) -> None:
        self._send = send
        self._control = control
        self._look: InputGradient | None = None
        self._trainer: Trainer | None = None  # The last one, while a window may still go back in it.
        self.recording = threading.Lock()  # Held while a recording is open.
        self.close_recording: Callable[[], None] = lambda: None

    def answer(self, request: Message) -> None:
        try:
            {
                "load": self._load,
                "preview": self._preview,
                "train": self._train,
                "attend": self._attend,
                "saliency": self._saliency,
                "ascend": self._ascend,
                "save_picture": self._save_picture,
                "doctor": self._doctor,
            }[request["type"]](request)
        except NeedsTrust as error:
            self._send("error", message=str(error), hazards=error.hazards)
        except InputError as error:
            self._send("error", message=str(error))
        except Exception as error:
            self._send("error", message=report_failure(f"Unexpected {type(error).__name__}", error))

    def _load(self, request: Message) -> None:
        self._trainer = None
        options, self._look = self._begin(request), None  # The files may have changed.
        from gradviz.engine.training.summary import summarise

        self._send("loaded", summary=summarise(options).to_json())

    def _preview(self, request: Message) -> None:
        options = self._begin(request)
        from gradviz.engine.training.planning import make_plan

        feed = make_plan(options).task.feed
        self._send("previewed", preview=feed and feed.preview().to_json())

    def _saliency(self, request: Message) -> None:
        self._send("input_gradient", frame=self._look_at(request).frame().to_json())

    def _ascend(self, request: Message) -> None:
        frames = self._look_at(request).ascend(int(request["steps"]), float(request["rate"]), self._control)
        for frame in frames:
            self._send("input_gradient", frame=frame.to_json())
        self._send("ascended")

    def _save_picture(self, request: Message) -> None:
        if self._look is None:
            raise InputError("There is no picture to save yet.")
        self._look.save(Path(request["path"]))
        self._send("picture_saved", path=request["path"])

    def _look_at(self, request: Message) -> InputGradient:
        options = self._begin(request)
        from gradviz.engine.training.input_gradient import InputGradient

        if self._look is None or not self._look.serves(options):
            self._look = None  # Frees one model before the next is loaded.
            self._look = InputGradient(options)
        self._look.choose_example(int(request.get("example", 0)), request.get("pixels"))
        return self._look

    def _train(self, request: Message) -> None:
        options = self._begin(request)
        from gradviz.engine.process.trainer import Trainer

        self._trainer = None  # Frees one model before the next is loaded.
        trainer = Trainer(options, self._send, self._control)
        self._trainer = trainer if options.debug else None
        self._record(trainer, trainer.run)

    def _attend(self, _: Message) -> None:
        """Serve the debugger's requests that no step was left for."""
        while self._control.requests:
            request = self._control.requests.popleft()
            if self._trainer is None:
                self._send(
                    "refused", request=request["type"], message="That run's model is no longer loaded."
                )
            elif request["type"] in ("rewind", "go_on"):
                self._record(self._trainer, partial(self._trainer.serve, request))
            else:
                self._trainer.serve(request)

    def _record(self, trainer: Trainer, work: Callable[[], None]) -> None:
        with self.recording:
            self.close_recording = trainer.abort
            try:
                work()
            finally:
                self.close_recording = lambda: None  # Lets go of the model's memory.

    def _doctor(self, _: Message) -> None:
        from gradviz.engine.ops.devices import describe_device, list_devices, versions

        self._send(
            "environment", versions=versions(), devices=list_devices(), device=asdict(describe_device())
        )

    def _begin(self, request: Message) -> TrainOptions:
        options = TrainOptions(**request["options"])
        options.check()
        if options.model is not None and split_function(options.model)[1] is None:
            identify(Path(options.model))
        if "tensorflow" not in sys.modules:
            self._send("progress", text="Starting TensorFlow…")
        return options


def serve(pipe: EnginePipe, first_request: Message) -> NoReturn:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The user's keras.json may name JAX or PyTorch.
    server = Server(pipe.send, pipe.control)
    pipe.before_forced_exit = lambda: server.close_recording()
    requests: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def work() -> None:
        while True:
            server.answer(requests.get())

    def stop_training(number: int, _: object) -> None:
        pipe.control.stop()
        if not server.recording.locked():
            os._exit(128 + number)

    # A terminal or a job scheduler signals the whole process group. The app then asks for `quit`.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), stop_training)
    threading.Thread(target=work, name="gradviz-trainer", daemon=True).start()
    request = first_request
    while request["type"] != "quit":
        if request["type"] == "save_picture":  # Here, since the worker may be in the middle of an ascent.
            server.answer(request)
        else:
            requests.put(request)
        request = pipe.next_request()
    with server.recording:
        os._exit(0)  # A load cannot be interrupted, and TensorFlow's own teardown is slow.
