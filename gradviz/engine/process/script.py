"""Runs a script as Python itself would, with the hooks in place.

Until the script imports TensorFlow, nothing here imports it or NumPy, so that the environment variables
which the script sets first still take effect.
"""

from __future__ import annotations

import _thread
import atexit
import builtins
import contextlib
import functools
import os
import runpy
import signal
import sys
import threading
import zipfile
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from gradviz.core.options import ScriptOptions
from gradviz.engine.process import listeners, tf1
from gradviz.engine.process.pipe import EnginePipe
from gradviz.engine.recorder.reserved_thread import ReservedThread
from gradviz.engine.recorder.run_control import Stopped
from gradviz.engine.watch.patches import without_our_frames
from gradviz.engine.watch.watcher import Watcher

if TYPE_CHECKING:
    from gradviz.engine.recorder.recorder import Recorder

# How long a stopped script may take to reach its next step, before it is interrupted instead.
_STOP_PATIENCE_SECONDS = 2


def run_script(pipe: EnginePipe, options: ScriptOptions) -> None:
    run = _Run(pipe, options)
    try:
        run.execute()
    except SystemExit as ending:
        run.reason = "stopped" if isinstance(ending, Stopped) else "failed" if ending.code else "done"
        raise
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        run.error, run.reason = error, "stopped" if interrupted else "failed"
        if interrupted and pipe.control.stopped:
            return
        sys.excepthook(type(error), without_our_frames(error), error.__traceback__)
        sys.excepthook = lambda *_: None  # It is shown. Python still chooses the exit status.
        raise


class _Run:
    def __init__(self, pipe: EnginePipe, options: ScriptOptions) -> None:
        self.error: BaseException | None = None
        self.reason = "done"
        self._pipe = pipe
        self._options = options
        self._process = os.getpid()
        self._ended = False
        self._ending = threading.RLock()
        # The script may change its folder.
        self._out = str(Path(options.out).absolute())
        self._capture = options.capture and str(Path(options.capture).absolute())
        self._source = options.script if options.is_module else str(Path(options.script).absolute())
        self._reserved = ReservedThread()
        self._folder = str(Path.cwd())
        self._recorder = functools.cache(self._make_recorder)
        self._watcher = Watcher(self._recorder, listeners.for_users_code, users_code=True)

    def execute(self) -> None:
        atexit.register(self._end)  # Runs after the script's threads and exit handlers, which may train too.
        self._pipe.before_forced_exit = functools.partial(self._end, "stopped")
        self._pipe.control.on_stop = self._interrupt_unless_it_stops
        self._end_on_signals()
        self._watcher.__enter__()
        if self._options.tf1:
            tf1.enable(self._pipe.send)
        _run_as_main(self._options)

    def _make_recorder(self) -> Recorder:
        from gradviz.engine.recorder.recorder import Recorder

        options = replace(self._options, out=self._out, capture=self._capture)
        title = options.script if options.is_module else Path(options.script).name
        settings = {"Command": " ".join([*["-m"] * options.is_module, options.script, *options.arguments])}
        meta = {"title": title, "source": self._source, "mode": "run", "settings": settings}
        return Recorder(
            options, self._pipe.send, self._pipe.control, self._reserved, working_folder=self._folder, **meta
        )

    def _end(self, reason: str | None = None) -> None:
        with self._ending:
            if self._ended or os.getpid() != self._process:
                return
            self._ended = True
            recorder = self._recorder()
            if self.error is not None:
                with recorder.attempt("The script's variables could not be searched for secrets"):
                    recorder.mask.learn_error(self.error)
            self._watcher.__exit__(None, self.error, None)
            if self.error is not None and self.reason == "failed":
                with recorder.attempt("The script's error could not be recorded"):
                    text = recorder.mask.text(f"{type(self.error).__name__}: {self.error}"[:100_000])
                    recorder.writer.add_event("error", text[:4000])
            recorder.close(reason or self.reason)

    def _interrupt_unless_it_stops(self) -> None:
        def interrupt() -> None:
            if self.reason == "done" and not self._ended and not self._pipe.control.obeyed:
                _interrupt_main_thread()

        timer = threading.Timer(_STOP_PATIENCE_SECONDS, interrupt)
        timer.daemon = True
        with contextlib.suppress(RuntimeError):  # Python is shutting down.
            timer.start()

    def _end_on_signals(self) -> None:
        """Complete the recording, then die of the signal as the script would have."""

        def end(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            self._end("stopped")
            signal.raise_signal(number)

        def forget() -> None:
            for number in numbers:
                if signal.getsignal(number) is end:
                    signal.signal(number, signal.SIG_DFL)

        known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
        numbers = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
        for number in numbers:
            signal.signal(number, end)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=forget)


def _interrupt_main_thread() -> None:
    main = threading.main_thread().ident
    if hasattr(signal, "pthread_kill") and main is not None:
        signal.pthread_kill(main, signal.SIGINT)  # Unlike `interrupt_main`, this ends a sleep or a read.
    else:
        _thread.interrupt_main()


def _run_as_main(options: ScriptOptions) -> None:
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.modules["gradviz.engine.process.boot"], sys.modules["__main__"] = sys.modules["__main__"], main
    path = Path(options.script)
    is_package = not options.is_module and (path.is_dir() or zipfile.is_zipfile(path))
    sys.argv[:] = ["-m" if options.is_module else options.script, *options.arguments]
    sys.orig_argv[1:] = [*["-m"] * options.is_module, options.script, *options.arguments]
    if is_package or not getattr(sys.flags, "safe_path", False):
        first = Path.cwd() if options.is_module else path.absolute() if is_package else path.resolve().parent
        sys.path.insert(0, str(first))
    if options.is_module or is_package:
        # What the interpreter itself calls for `python -m`.
        runpy._run_module_as_main(options.script if options.is_module else "__main__", options.is_module)  # type: ignore[attr-defined]
        return
    file = os.path.join(Path.cwd(), options.script)  # noqa: PTH118 - Path would drop a "./" that Python keeps
    vars(main).update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
    exec(compile(path.read_bytes(), file, "exec", dont_inherit=True), vars(main))
