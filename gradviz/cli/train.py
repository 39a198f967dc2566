"""`gradviz train`: load a model file and train it."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
from typing import Any, get_args

from gradviz.cli.common import Options, Subparsers, add_record_options, record_fields, start
from gradviz.core.errors import InputError
from gradviz.core.options import TABLE_FIELDS, HeaderChoice, TrainOptions, split_function
from gradviz.core.pixels import parse_pixel_range
from gradviz.core.statistics import ClipKind

_EXAMPLES = """\
examples:
  gradviz train model.keras --data digits.npz --steps 500
  gradviz train model.h5 --select 'block[12]' --clip-norm 1 --headless --out run.gradviz
"""
_TUNING_FIELDS = (
    *("loss", "optimizer", "learning_rate", "decay_rate", "decay_steps", "staircase", "steps", "batch_size"),
    *("seed", "shuffle", "no_clip", "none_as_zero", "device", "xla", "save", "objective", "wrt"),
)


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "train",
        help="load a model file and train it",
        description="Load a model file and train it. The file itself is never changed.",
        epilog=_EXAMPLES,
    )
    add_model_options(parser)
    add = parser.add_argument
    add(
        "--data",
        metavar="FILE",
        help="arrays, a table, images, a saved dataset or FILE.py:function (default: synthetic)",
    )
    _add_reading_options(parser)
    add("--train-op", metavar="NAME", help="take the loss and the optimizer from this op of a TF1 graph")
    add(
        "--feed",
        action="append",
        default=[],
        metavar="NAME=X",
        help="set a scalar placeholder; may be repeated",
    )
    add_tuning_options(parser)
    add_record_options(parser, "train")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tables and images").add_argument
    add("--target", metavar="COLUMN", help="the label column (default: the last)")
    add("--drop", action="append", default=[], metavar="COLUMN", help="leave a column out; may be repeated")
    add("--header", choices=get_args(HeaderChoice), default="auto", help="whether the first row holds names")
    add("--encoding", metavar="NAME", help="of a table in text, such as cp1252 (default: a guess)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    add("--skip-missing", action="store_true", help="leave out the rows that lack a value")
    add(
        "--pixel-range",
        type=parse_pixel_range,
        metavar="LOW:HIGH",
        help="what an image's black and white are fed as (default: 0:255)",
    )
    # Before Python 3.13, argparse takes the range -1:1 for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def run(args: argparse.Namespace) -> int:
    fields = model_fields(args) | tuning_fields(args) | record_fields(args)
    fields |= {
        name: getattr(args, name) for name in ("data", "target", *TABLE_FIELDS, "pixel_range", "train_op")
    }
    return start(TrainOptions(feeds=dict(map(_parse_feed, args.feed)), **fields), args)


def _parse_feed(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if name:
            return name, float({"true": "1", "false": "0"}.get(value.lower(), value))
    raise InputError(f"--feed takes NAME=NUMBER, NAME=true or NAME=false, not '{text}'.")


def add_model_options(parser: Options) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a Keras file, SavedModel, TF1 checkpoint, frozen graph or FILE.py:function",
    )
    parser.add_argument("--signature", metavar="NAME", help="of a SavedModel (default: serving_default)")
    parser.add_argument("--trust", action="store_true", help="allow code stored in the model file to run")
    parser.add_argument("--code", metavar="FILE.py", help="import custom layers and losses from this file")


def model_fields(args: argparse.Namespace) -> dict[str, Any]:
    path, _ = split_function(args.model)  # Checked here, so that no window opens for a slip of the keyboard.
    if not os.path.lexists(path) and not os.path.lexists(
        f"{path}.index"
    ):  # A checkpoint's prefix is no file.
        raise InputError(f"Cannot open {path}: there is no such file.")
    return {"model": args.model, "trust": args.trust, "code": args.code, "signature": args.signature}


def add_tuning_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "training", "Loss, optimizer, rate and clipping default to the model's own."
    )
    add = group.add_argument
    add("--objective", metavar="TENSOR", help="differentiate this, not the loss: NAME or NAME[CHANNEL]")
    add(
        "--wrt",
        action="append",
        default=[],
        metavar="TENSOR",
        help="differentiate by this tensor or variable; may be repeated",
    )
    add("--loss", metavar="NAME", help="a Keras loss for every output, or OUTPUT=NAME,OUTPUT=NAME")
    add("--optimizer", metavar="NAME", help="a Keras optimizer, such as sgd or adam")
    add("--learning-rate", type=float, metavar="X", help="the rate at step 0")
    add("--decay-rate", type=float, metavar="X", help="multiply the rate by X every --decay-steps steps")
    add("--decay-steps", type=int, metavar="N", help="default: the length of the run")
    add("--staircase", action="store_true", help="decay in jumps")
    add("--steps", type=int, default=TrainOptions.steps, metavar="N", help="default: %(default)s")
    add("--batch-size", type=int, default=TrainOptions.batch_size, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=TrainOptions.seed, metavar="N", help="default: %(default)s")
    add("--no-shuffle", action="store_false", dest="shuffle", help="take the examples in their order")
    clip = group.add_mutually_exclusive_group().add_argument
    clip("--clip-value", type=float, metavar="X", help="clip each gradient element to [-X, X]")
    clip("--clip-norm", type=float, metavar="X", help="clip each variable's gradient to the norm X")
    clip("--clip-global-norm", type=float, metavar="X", help="clip all gradients together to the norm X")
    clip("--no-clip", action="store_true", help="drop the clipping that the model was compiled with")
    add(
        "--none-as-zero",
        action="store_true",
        help="apply a None gradient as zeros; it is still shown as None",
    )
    add("--device", default=TrainOptions.device, help="auto (a GPU if there is one), cpu, gpu:N or mirrored")
    add("--xla", action="store_true", help="compile the step with XLA")
    add(
        "--save",
        metavar="PATH",
        help="write the trained model: a .keras or .h5 file, or a new folder for a graph",
    )


def tuning_fields(args: argparse.Namespace) -> dict[str, Any]:
    fields = {name: getattr(args, name) for name in _TUNING_FIELDS}
    for kind in get_args(ClipKind):
        if (bound := getattr(args, f"clip_{kind}")) is not None:
            fields |= {"clip_kind": kind, "clip_bound": bound}
    return fields
