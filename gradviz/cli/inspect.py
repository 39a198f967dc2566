"""`gradviz inspect`: print a model's variable tree."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence

from gradviz.cli.common import Subparsers, add_python_option, add_selection_options
from gradviz.cli.engine import ask_engine
from gradviz.cli.terminal import say, table
from gradviz.cli.train import add_model_options, model_fields
from gradviz.core.errors import ExitStatus
from gradviz.core.formatting import format_count, format_shape
from gradviz.core.model import ModelSummary
from gradviz.core.options import TrainOptions
from gradviz.core.plain_text import printable
from gradviz.core.selection import select
from gradviz.core.variables import Variable
from gradviz.messages.replies import (
    Loaded,
)
from gradviz.messages.requests import (
    LoadModel,
)

_CHOICES = ("placeholders", "signatures", "train_ops", "tensors")


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="print a model's variable tree",
        description="Print a model's variables by scope, in the order of the forward pass.",
        epilog="examples:\n  gradviz inspect model.keras\n  gradviz inspect model.h5 --select bias --json",
    )
    add_model_options(parser)
    add_selection_options(parser, "print")
    parser.add_argument("--tensors", action="store_true", help="also list what --objective and --wrt take")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_python_option(parser)


def run(args: argparse.Namespace) -> int:
    options = TrainOptions(select=args.select, match=args.match, device="cpu", **model_fields(args))
    options.check()
    summary = ask_engine(args.python, LoadModel(options), Loaded).summary
    names = [variable.name for variable in summary.variables]
    chosen = set(select(names, args.select, args.match, summary.model))
    variables = [variable for variable in summary.variables if variable.name in chosen]
    if args.json:
        listed = [variable.to_json() for variable in variables]
        choices = {key: summary.to_json()[key] for key in _CHOICES if key != "tensors" or args.tensors}
        print(
            json.dumps(
                {"name": summary.name, "format": summary.format, "variables": listed} | choices, indent=2
            )
        )
    else:
        print(format_tree(summary, variables))
        if args.tensors:
            print("\nTensors for --objective and --wrt:")
            print(
                table([(tensor.name, format_shape(tensor.shape), tensor.role) for tensor in summary.tensors])
            )
    for note in summary.notes:
        say(note)
    return ExitStatus.DONE


def format_tree(summary: ModelSummary, variables: Sequence[Variable]) -> str:
    trainable = [variable for variable in variables if variable.trainable]
    count = format_count(len(summary.variables), "variable")
    if len(variables) < len(summary.variables):
        count = f"{len(variables):,} of {count}"
    parameters = format_count(sum(variable.size or 0 for variable in trainable), "parameter")
    lines = [
        printable(f"{summary.name} ({summary.format})"),
        table(list(_rows(variables))),
        f"{count}; {len(trainable):,} trainable, with {parameters}",
    ]
    return "\n".join(line for line in lines if line)


def _rows(variables: Sequence[Variable]) -> Iterator[tuple[str, str, str, str]]:
    open_scopes: list[str] = []
    for variable in variables:
        *scopes, name = variable.name.split("/")
        for depth, scope in enumerate(scopes):
            if open_scopes[: depth + 1] != scopes[: depth + 1]:
                yield f"{'  ' * depth}{scope}/", "", "", ""
        open_scopes = scopes
        remark = "" if variable.trainable else "not trainable"
        yield "  " * len(scopes) + name, format_shape(variable.shape), variable.dtype, remark
