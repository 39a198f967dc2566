"""`gradviz run`: watch an unmodified script."""

from __future__ import annotations

import argparse
from pathlib import Path

from gradviz.cli.common import Subparsers, add_record_options, record_fields, start
from gradviz.core.cluster import task_path
from gradviz.core.errors import InputError
from gradviz.core.options import ScriptOptions

_EXAMPLES = """\
examples:
  gradviz run train.py --epochs 3                 what follows the script is the script's
  gradviz run --headless --fail-on error train.py
  gradviz run --python ~/envs/tf/bin/python -m package.train
  gradviz run --tf1 tutorial.py"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "run",
        help="watch an unmodified script",
        usage="gradviz run [OPTIONS] SCRIPT [ARG ...]\n       gradviz run [OPTIONS] -m MODULE [ARG ...]",
        description="Run a training script as Python would, and record every gradient that it computes.",
        epilog=_EXAMPLES,
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as 'python -m' does")
    parser.add_argument("--tf1", action="store_true", help="run a script that was written for TensorFlow 1")
    add_record_options(parser, "record")


def run(args: argparse.Namespace) -> int:
    command = args.command[args.command[:1] == ["--"] :]
    if not command:
        raise InputError(
            f"Name the {'module' if args.is_module else 'script'} to run. See 'gradviz run --help'."
        )
    script, *arguments = command
    if not args.is_module and not Path(script).exists():
        raise InputError(f"There is no script {script}.")
    if not args.is_module and script.endswith(".ipynb"):
        raise InputError(
            f"{script} is a notebook. Put `with gradviz.watch(...):` around its training instead."
        )
    options = ScriptOptions(
        **record_fields(args), script=script, is_module=args.is_module, arguments=arguments, tf1=args.tf1
    )
    options.out = options.out and str(task_path(Path(options.out)))
    return start(options, args)
