"""Chooses the command, and turns errors into a message and an exit status."""

from __future__ import annotations

import argparse
import difflib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from gradviz import __version__
from gradviz.cli import compare, demo, desktop, doctor, inspect, report, run, train
from gradviz.cli.common import add_python_option
from gradviz.cli.engine import EngineDied
from gradviz.cli.terminal import discard, say
from gradviz.cli.window import open_window, why_no_window
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.failure_log import report_failure

# Each has `add_parser(subparsers)` and `run(args) -> int`, and is named after its command.
_COMMANDS = (
    demo,
    run,
    train,
    inspect,
    report,
    compare,
    doctor,
    desktop,
)
_EXAMPLES = """\
examples:
  gradviz                                     open the window
  gradviz PATH                                open a model, a .py script or a recording in it
  gradviz demo vanishing                      watch a built-in example
  gradviz run train.py --epochs 3             watch your own script, unchanged
  gradviz train model.keras --clip-norm 1     train a model file
  gradviz train model.h5 --headless --out run.gradviz --fail-on error
  gradviz report run.gradviz --out run.html
  gradviz compare before.gradviz after.gradviz

exit status: 0 done, 2 bad usage or input, 3 --fail-on or --stop-on tripped, 4 the engine died
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        options.setdefault("allow_abbrev", False)
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(**options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names can hold what the console cannot show.
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        print(end="", flush=True)  # Here, where a broken pipe is caught.
    except (InputError, EngineDied) as error:
        say(f"gradviz: {error}")
        return ExitStatus.BAD_INPUT if isinstance(error, InputError) else ExitStatus.ENGINE_DIED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # As in `gradviz inspect model.h5 | head`.
        discard(sys.stdout)
        return ExitStatus.DONE
    except Exception as error:
        if os.environ.get("GRADVIZ_STRICT"):
            raise
        say(f"gradviz: {report_failure('The command failed', error)}")
        return 1
    return status


def _dispatch(arguments: list[str]) -> int:
    commands = {module.__name__.rpartition(".")[2]: module for module in _COMMANDS}
    if not arguments or arguments[0] not in (*commands, "-h", "--help", "--version"):
        return _open(arguments, list(commands))
    parser = _Parser(
        prog="gradviz",
        usage="gradviz [--python PATH] [PATH]\n       gradviz COMMAND ...",
        description="A debugger for TensorFlow gradients.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"gradviz {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", prog="gradviz")
    for module in _COMMANDS:
        module.add_parser(subparsers)
    args = parser.parse_args(arguments)
    return int(commands[arguments[0]].run(args))


def _open(arguments: list[str], commands: list[str]) -> int:
    parser = _Parser(prog="gradviz", description="Open the window, empty or on a file.", epilog=_EXAMPLES)
    parser.add_argument("path", nargs="?", metavar="PATH", help="a model, a .py script or a recording")
    add_python_option(parser)
    args, extra = parser.parse_known_args(arguments)
    if args.path is not None and not os.path.lexists(args.path):
        near = difflib.get_close_matches(args.path, commands, 1)
        hint = f"Did you mean 'gradviz {near[0]}'?" if near else "See 'gradviz --help'."
        raise InputError(f"There is no file or command '{args.path}'. {hint}")
    if extra:
        parser.error(f"{' '.join(extra)} needs a command first, as in 'gradviz train MODEL ...'")
    if reason := why_no_window():
        raise InputError(f"{reason} The commands work without one: see 'gradviz --help'.")
    return open_window(None if args.path is None else Path(args.path), args.python)
