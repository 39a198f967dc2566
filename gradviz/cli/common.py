"""The options that `demo`, `run` and `train` share, and the choice between window and terminal."""

from __future__ import annotations

import argparse
from typing import Any, TypeAlias

from gradviz.cli.terminal import say
from gradviz.cli.window import open_window, why_no_window
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.selection import MODES

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"
Options: TypeAlias = "argparse._ActionsContainer"
_SEVERITIES = ("warning", "error")


def add_python_option(parser: Options) -> None:
    parser.add_argument(
        "--python", metavar="PATH", help="run the engine with this interpreter, which needs only TensorFlow"
    )


def add_selection_options(parser: Options, verb: str) -> None:
    parser.add_argument("--select", metavar="P", help=f"{verb} only the variables that match this pattern")
    parser.add_argument(
        "--match",
        choices=MODES,
        default="regex",
        help="text: a substring in any letter case; regex (default): anywhere; scope: a regex from the start",
    )


def add_record_options(parser: argparse.ArgumentParser, verb: str) -> None:
    """Add the shared options. `verb` is what happens to the selected variables: "train" or "record"."""
    group = parser.add_argument_group("recording")
    add = group.add_argument
    add("--headless", action="store_true", help="no window: progress and findings go to stderr")
    add("--out", metavar="RUN", help="the recording, NAME.gradviz (default: a new file in your data folder)")
    add(
        "--overwrite",
        action="store_true",
        help="replace an earlier recording or saved model, but never an input",
    )
    add_selection_options(group, verb)
    add("--fail-on", choices=_SEVERITIES, help="exit 3 if there is a finding of this severity or worse")
    add("--stop-on", choices=_SEVERITIES, help="the same, and end the training there")
    add(
        "--capture", metavar="DIR", help="on the first NaN or Inf, save that step, its batch and weights here"
    )
    add(
        "--capture-step",
        dest="capture_steps",
        metavar="N",
        type=int,
        action="append",
        default=[],
        help="with --capture, save step N as a .gradstep file; may be repeated",
    )
    add(
        "--examine",
        metavar="off|auto|N",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="auto",
        help="when to look inside a step: never, within a budget of time (the default), or every N steps",
    )
    add(
        "--trials",
        choices=("off", "auto"),
        default="auto",
        help="whether fixes are tested on a copy once a run that did not learn has ended (default: auto)",
    )
    add("--deep", action="store_true", help="trace numerics op by op to name the op behind a NaN (slower)")
    add_python_option(group)


def record_fields(args: argparse.Namespace) -> dict[str, Any]:
    """Return the `RecordOptions` fields that the shared options set."""
    names = ("overwrite", "select", "match", "fail_on", "stop_on", "capture", "capture_steps", "deep")
    return {"out": args.out or ""} | {name: getattr(args, name) for name in (*names, "examine", "trials")}


def start(options: TrainOptions | ScriptOptions, args: argparse.Namespace) -> int:
    """Run in the window, or in the terminal if that was asked for or there is no display."""
    from gradviz.control.outputs import check_outputs  # It imports NumPy, which --help can do without.

    options.check()
    check_outputs(options)
    if not args.headless:
        reason = why_no_window()
        if reason is None:
            return open_window(options, args.python)
        say(f"{reason} Going on headless.")

    from gradviz.cli.headless import run_headless

    return run_headless(options, args.python)
