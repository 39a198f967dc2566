"""`gradviz report`: export a recording, or print its summary."""

from __future__ import annotations

import argparse
import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gradviz.cli.common import Subparsers, add_selection_options
from gradviz.cli.terminal import is_interactive, say
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.progress import Progress
from gradviz.core.selection import select_in_models
from gradviz.report.plot_names import PLOTS

if TYPE_CHECKING:
    from gradviz.recording.reader import Recording
    from gradviz.recording.selection import ReportSelection

_EXAMPLES = """examples:
  gradviz report run.gradviz
  gradviz report run.gradviz --out report.html
  gradviz report run.gradviz --out encoder.csv --select encoder --steps 100:200
  gradviz report run.gradviz --out heatmap.png --plot heatmap
  gradviz report run.gradviz --format tensorboard --out logs
"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "report",
        help="export a recording, or print its summary",
        description="Export a recording. Without --out, print a summary.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("recording", metavar="RUN", type=Path, help="a .gradviz recording")
    add_export_options(parser, "report", PLOTS)
    parser.add_argument("--format", choices=["tensorboard"], help="write event files into the folder --out")


def add_export_options(parser: argparse.ArgumentParser, verb: str, plots: Sequence[str]) -> None:
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="write this .html, .pdf, .md, .json, .csv, .png or .svg"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace --out even if it is no gradviz report"
    )
    parser.add_argument("--plot", choices=plots, help=f"what a .png or .svg shows (default: {plots[0]})")
    add_selection_options(parser, verb)
    parser.add_argument(
        "--steps", metavar="START:STOP", default=":", help=f"{verb} from START up to, not including, STOP"
    )


def run(args: argparse.Namespace) -> int:
    from gradviz.diagnosis.rules import open_judged
    from gradviz.report.export import export, export_tensorboard
    from gradviz.report.text import summary

    if args.format and args.out is None:
        raise InputError(f"--format {args.format} needs --out, the folder to write to.")
    if args.plot and (args.format or args.out is None):
        raise InputError("--plot needs --out, a .png or .svg file.")
    with open_judged(args.recording) as recording, progress_bar() as progress:
        selection = chosen_part(args, recording)
        if args.out is None:
            text = summary(recording, selection, progress)
        elif args.format:
            export_tensorboard(recording, args.out, selection, progress, args.overwrite)
        else:
            export(recording, args.out, selection, progress, args.plot, args.overwrite)
    if args.out is None:
        print(text)
    else:
        say(f"Wrote {args.out}")
    return ExitStatus.DONE


def chosen_part(args: argparse.Namespace, *recordings: Recording) -> ReportSelection:
    from gradviz.recording.selection import ReportSelection

    groups = [("", run.variables) for run in recordings]
    groups += [(stream.name, list(stream.variables)) for run in recordings for stream in run.streams]
    models = [(model, [variable.name for variable in variables]) for model, variables in groups]
    chosen = None if args.select is None else select_in_models(models, args.select, args.match)
    return ReportSelection(chosen, *_step_range(args.steps))


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """It appears only in a terminal, and only if the work takes over a second."""
    from gradviz.cli.bar import Bar

    shape = "{l_bar}{bar}| {remaining}"
    with Bar(
        total=100, miniters=1, delay=1, leave=False, disable=not is_interactive(), bar_format=shape
    ) as bar:

        def progress(done: float) -> None:
            bar.update(int(100 * done) - bar.n)

        yield progress


def _step_range(text: str) -> tuple[int, int | None]:
    found = re.fullmatch(r"(\d{0,18}):(\d{0,18})", text)
    if not found:
        raise InputError(f"--steps takes START:STOP, such as 100:200, 100: or :200, but got '{text}'.")
    return int(found[1] or 0), int(found[2]) if found[2] else None
