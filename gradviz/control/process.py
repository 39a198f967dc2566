"""An engine process, seen from the app."""

from __future__ import annotations

import codecs
import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from typing import IO, Any

from gradviz.control.interpreter import engine_command, engine_environment
from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.core.table import Table
from gradviz.messages.channel import Channel
from gradviz.messages.replies import (
    Exited,
    Printed,
    Reply,
    TableOpened,
    TableWanted,
)
from gradviz.messages.requests import (
    Quit,
    Request,
    TakeTable,
)

_KEPT_OUTPUT_CHUNKS = 200


class EngineProcess:
    """Queues the engine's replies, and those that it makes itself. It answers `TableWanted`."""

    def __init__(
        self,
        python: str | None = None,
        share_terminal: bool = False,
        environment: dict[str, str] | None = None,
    ) -> None:
        self._messages: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._output: deque[str] = deque(maxlen=_KEPT_OUTPUT_CHUNKS)
        engine_reads, app_writes = os.pipe()
        app_reads, engine_writes = os.pipe()
        self._channel = Channel[Request, Reply](app_reads, app_writes)
        ends, options = _hand_over(engine_reads, engine_writes)
        variables = engine_environment(python) | (environment or {})
        if not share_terminal:
            options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            variables |= {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
        try:
            command = [*engine_command(python), *map(str, ends)]
            self._process = subprocess.Popen(command, env=variables, **options)
        except OSError as error:
            self._channel.close()
            raise InputError(f"Cannot start the interpreter {python}: {error.strerror}.") from None
        finally:
            os.close(engine_reads)
            os.close(engine_writes)
        self._readers = [_start_thread(self._read_messages)]
        if self._process.stdout:
            self._readers.append(_start_thread(self._read_output, self._process.stdout))
        self._waiter = _start_thread(self._await_exit)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def output_tail(self) -> str:
        return "".join(self._output)

    def send(self, request: Request) -> None:
        self._channel.send(request)

    def receive(self, timeout: float | None = 0) -> Reply | None:
        """Return the next message, or None if none comes in time. A timeout of None waits for ever."""
        try:
            return self._messages.get(timeout=timeout)
        except queue.Empty:
            return None

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self, grace: float = 5) -> None:
        """Let the engine finish its recording, and kill it if that takes over `grace` seconds."""
        self.send(Quit())
        self._waiter.join(grace)
        self._process.kill()
        self._waiter.join()

    def _read_messages(self) -> None:
        for message in self._channel:
            if isinstance(message, TableWanted):
                self.send(TakeTable(self._read_table(message.options)))
            else:
                self._messages.put(message)

    def _read_table(self, options: TrainOptions) -> Table | str:
        from gradviz.tables.opening import read_table  # Most runs need none of its libraries.

        try:
            table = read_table(options)
        except InputError as error:
            return str(error)
        self._messages.put(TableOpened(table))
        return table

    def _read_output(self, pipe: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                text = decoder.decode(chunk)
                self._output.append(text)
                self._messages.put(Printed(text))

    def _await_exit(self) -> None:
        status = self._process.wait()
        for reader in self._readers:
            reader.join(1)  # A script's own children may hold a pipe open for longer.
        self._channel.close()
        self._messages.put(Exited(status))


def describe_death(status: int, output: str = "") -> str:
    """Say why an engine ended that was not asked to."""
    how = f"exited with status {status}"
    if status < 0:
        how = f"was ended by signal {-status}"
        with contextlib.suppress(ValueError):
            name = signal.Signals(-status).name
            how = f"was killed ({name}), often a sign that memory ran out" if name == "SIGKILL" else ""
            how = how or f"was ended by {name} ({signal.strsignal(-status)})"
    last_words = "\n".join(output.strip().splitlines()[-8:])
    return f"The engine {how}." + (f" Its last output:\n{last_words}" if last_words else "")


def _start_thread(target: Any, *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="gradviz-engine-link", daemon=True)
    thread.start()
    return thread


def _hand_over(*descriptors: int) -> tuple[list[int], dict[str, Any]]:
    """Return the pipe ends as the engine will know them, and the `Popen` options that pass them."""
    if sys.platform == "win32":
        import msvcrt

        handles = [msvcrt.get_osfhandle(descriptor) for descriptor in descriptors]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return handles, {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})}
    return list(descriptors), {"pass_fds": descriptors}
