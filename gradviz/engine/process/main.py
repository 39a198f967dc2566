"""Does what the app's first message asks. Nothing here imports TensorFlow: a script must do that itself."""

import importlib.util
import sys

from gradviz.core.errors import ExitStatus
from gradviz.core.options import ScriptOptions
from gradviz.engine.process.pipe import EnginePipe
from gradviz.engine.process.script import run_script


def main(incoming: int, outgoing: int) -> None:
    pipe = EnginePipe(incoming, outgoing)
    request = pipe.next_request()
    if request["type"] == "quit":
        return
    if importlib.util.find_spec("tensorflow") is None:
        pipe.send("error", message=f"TensorFlow is not installed for {sys.executable}.")
        sys.exit(ExitStatus.BAD_INPUT)

    if request["type"] == "script":
        run_script(pipe, ScriptOptions(**request["options"]))
        return

    from gradviz.engine.process.server import serve

    serve(pipe, request)
