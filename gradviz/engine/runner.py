"""Does what the app's first message asks. Nothing here imports TensorFlow: a script must do that itself."""

import importlib.util
import sys

from gradviz.core.errors import ExitStatus
from gradviz.core.options import ScriptOptions
from gradviz.engine.link import Link
from gradviz.engine.script import run_script


def main(incoming: int, outgoing: int) -> None:
    link = Link(incoming, outgoing)
    request = link.next_request()
    if request["type"] == "quit":
        return
    if importlib.util.find_spec("tensorflow") is None:
        link.send("error", message=f"TensorFlow is not installed for {sys.executable}.")
        sys.exit(ExitStatus.BAD_INPUT)

    if request["type"] == "script":
        run_script(link, ScriptOptions(**request["options"]))
        return

    from gradviz.engine.server import serve

    serve(link, request)
