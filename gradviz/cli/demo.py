"""`gradviz demo`: run a built-in example."""

from __future__ import annotations

import argparse

from gradviz.cli.common import Subparsers, add_record_options, record_fields, start
from gradviz.cli.terminal import table
from gradviz.cli.train import add_tuning_options, tuning_fields
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.examples import EXAMPLES, find_example
from gradviz.core.options import ScriptOptions, TrainOptions


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="run a built-in example",
        description="Run a built-in example. It needs no download and no data.",
        epilog="examples:\n  gradviz demo vanishing\n  gradviz demo exploding --no-clip --headless",
    )
    parser.add_argument(
        "name", nargs="?", default=EXAMPLES[0].name, metavar="NAME", help="default: %(default)s"
    )
    parser.add_argument("--list", action="store_true", help="name the examples")
    add_tuning_options(parser)
    add_record_options(parser, "train")


def run(args: argparse.Namespace) -> int:
    if args.list:
        print(table([(example.name, example.description) for example in EXAMPLES]))
        return ExitStatus.DONE
    example = find_example(args.name)
    if example.is_script:
        if TrainOptions(**tuning_fields(args)) != TrainOptions():
            raise InputError(
                f"The example '{example.name}' is a script with settings of its own, so it takes no "
                "training options such as --steps."
            )
        return start(ScriptOptions(script=str(example.path), **record_fields(args)), args)
    return start(TrainOptions(example=example.name, **tuning_fields(args), **record_fields(args)), args)
