"""Answers the app's requests about model files, one at a time, on a worker thread."""

from __future__ import annotations

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gradviz.core.errors import InputError
from gradviz.core.failure_log import report_failure
from gradviz.core.options import TrainOptions, split_function
from gradviz.engine.loaders.formats import identify
from gradviz.engine.loaders.trust import NeedsTrust
from gradviz.engine.process.pipe import EnginePipe, QueuedRequest
from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.replies import (
    Ascended,
    Busy,
    EnvironmentDescribed,
    Failed,
    FrameComputed,
    Loaded,
    PictureSaved,
    Previewed,
    RequestRefused,
    Send,
    TableWanted,
)
from gradviz.messages.requests import (
    Ascend,
    ComputeSaliency,
    DescribeEnvironment,
    GoOn,
    LoadModel,
    PreviewData,
    Quit,
    Rewind,
    RunScript,
    RunSelfTest,
    SavePicture,
    ServeDebugger,
    ServerRequest,
    TakeTable,
    Train,
)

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
        self._tables: queue.SimpleQueue[TakeTable] = queue.SimpleQueue()
        self.recording = threading.Lock()  # Held while a recording is open.
        self.close_recording: Callable[[], None] = lambda: None

    def answer(self, request: ServerRequest) -> None:
        try:
            self._serve(request)
        except NeedsTrust as error:
            self._send(Failed(str(error), error.code, tuple(error.hazards)))
        except InputError as error:
            self._send(Failed(str(error), error.code))
        except Exception as error:
            self._send(Failed(report_failure(f"Unexpected {type(error).__name__}", error), "internal"))

    def _serve(self, request: ServerRequest) -> None:
        match request:
            case LoadModel(options):
                self._load(options)
            case PreviewData(options):
                self._preview(options)
            case Train(options):
                self._train(options)
            case ServeDebugger():
                self._serve_debugger()
            case ComputeSaliency():
                self._send(FrameComputed(self._look_at(request).frame()))
            case Ascend():
                self._ascend(request)
            case SavePicture(path):
                self._save_picture(path)
            case TakeTable():
                self._tables.put(request)
            case RunSelfTest():
                from gradviz.engine.process.self_test import self_test

                self._send(self_test())
            case _:
                self._describe_environment(request)

    def _load(self, options: TrainOptions) -> None:
        self._trainer = None
        self._begin(options)
        self._look = None  # The files may have changed.
        from gradviz.engine.training.summary import summarise

        self._send(Loaded(summarise(options)))

    def _preview(self, options: TrainOptions) -> None:
        self._begin(options)
        options = self._with_table(options)
        from gradviz.engine.training.planning import make_plan

        feed = make_plan(options).task.feed
        self._send(Previewed(feed.preview() if feed else None))

    def _ascend(self, request: Ascend) -> None:
        for frame in self._look_at(request.start).ascend(request.steps, request.rate, self._control):
            self._send(FrameComputed(frame))
        self._send(Ascended())

    def _save_picture(self, path: str) -> None:
        if self._look is None:
            raise InputError("There is no picture to save yet.")
        self._look.save(Path(path))
        self._send(PictureSaved(path))

    def _look_at(self, request: ComputeSaliency) -> InputGradient:
        options = request.options
        self._begin(options)
        from gradviz.engine.training.input_gradient import InputGradient

        if self._look is None or not self._look.serves(options):
            self._look = None  # Frees one model before the next is loaded.
            self._look = InputGradient(self._with_table(options))
        self._look.choose_example(request.example, options.pixel_range)
        return self._look

    def _train(self, options: TrainOptions) -> None:
        self._begin(options)
        options = self._with_table(options)
        from gradviz.engine.process.trainer import Trainer

        self._trainer = None  # Frees one model before the next is loaded.
        trainer = Trainer(options, self._send, self._control)
        self._trainer = trainer if options.debug else None
        self._record(trainer, trainer.run)

    def _serve_debugger(self) -> None:
        """Serve the debugger's requests that no step was left for."""
        while self._control.requests:
            request = self._control.requests.popleft()
            if self._trainer is None:
                self._send(RequestRefused(request, "That run's model is no longer loaded."))
            elif isinstance(request, Rewind | GoOn):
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

    def _describe_environment(self, _: DescribeEnvironment) -> None:
        from gradviz.engine.ops.devices import describe_device, list_devices, versions

        self._send(EnvironmentDescribed(versions(), list_devices(), describe_device()))

    def _begin(self, options: TrainOptions) -> None:
        options.check()
        if options.model is not None and split_function(options.model)[1] is None:
            identify(Path(options.model))
        if "tensorflow" not in sys.modules:
            self._send(Busy("Starting TensorFlow…"))

    def _with_table(self, options: TrainOptions) -> TrainOptions:
        if not options.has_table:
            return options
        self._send(TableWanted(options))
        table = self._tables.get().table
        if isinstance(table, str):
            raise InputError(table)
        return replace(options, table=table)


def serve(pipe: EnginePipe, first_request: ServerRequest) -> NoReturn:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The user's keras.json may name JAX or PyTorch.
    server = Server(pipe.send, pipe.control)
    pipe.before_forced_exit = lambda: server.close_recording()
    requests: queue.SimpleQueue[ServerRequest] = queue.SimpleQueue()

    def work() -> None:
        while True:
            server.answer(requests.get())

    def stop_training(number: int, _: object) -> None:
        pipe.control.stop()
        if not server.recording.locked():
            os._exit(128 + number)

    # A terminal or a job scheduler signals the whole process group. The app then asks for `Quit`.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), stop_training)
    threading.Thread(target=work, name="gradviz-trainer", daemon=True).start()
    request: QueuedRequest = first_request
    while not isinstance(request, Quit):
        # Here, since the worker may be in the middle of an ascent, or waiting for the table.
        if isinstance(request, SavePicture | TakeTable):
            server.answer(request)
        elif isinstance(request, RunScript):
            pipe.send(Failed("A script needs an engine of its own.", "internal"))
        else:
            requests.put(request)
        request = pipe.next_request()
    with server.recording:
        os._exit(0)  # A load cannot be interrupted, and TensorFlow's own teardown is slow.
