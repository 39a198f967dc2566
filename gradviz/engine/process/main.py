"""Does what the app's first message asks. Nothing here imports TensorFlow: a script must do that itself."""

import importlib.util
import sys

from gradviz.core.errors import ExitStatus
from gradviz.engine.process.pipe import EnginePipe
from gradviz.engine.process.script import run_script
from gradviz.messages.replies import (
    Failed,
)
from gradviz.messages.requests import (
    Quit,
    RunScript,
)


def main(incoming: int, outgoing: int) -> None:
    pipe = EnginePipe(incoming, outgoing)
    request = pipe.next_request()
    if isinstance(request, Quit):
        return
    if importlib.util.find_spec("tensorflow") is None:
        pipe.send(Failed(f"TensorFlow is not installed for {sys.executable}."))
        sys.exit(ExitStatus.BAD_INPUT)

    if isinstance(request, RunScript):
        run_script(pipe, request.options)
        return

    from gradviz.engine.process.server import serve

    serve(pipe, request)
