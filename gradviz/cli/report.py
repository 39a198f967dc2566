"""`gradviz report`: export a recording, or print its summary."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from gradviz.cli.common import Subparsers, add_selection_options
from gradviz.cli.terminal import say
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.selection import select

_EXAMPLES = """examples:
  gradviz report run.gradviz
  gradviz report run.gradviz --out report.html
  gradviz report run.gradviz --out encoder.csv --select encoder --steps 100:200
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
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="write or replace this .html, .pdf, .md, .json or .csv file"
    )
    parser.add_argument("--format", choices=["tensorboard"], help="write event files into the folder --out")
    add_selection_options(parser, "report")
    parser.add_argument(
        "--steps", metavar="START:STOP", default=":", help="report from START up to, not including, STOP"
    )


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from gradviz.diagnosis.rules import open_judged
    from gradviz.report.export import export, export_tensorboard
    from gradviz.report.selection import ReportSelection
    from gradviz.report.text import summary

    start, stop = _step_range(args.steps)
    if args.format and args.out is None:
        raise InputError(f"--format {args.format} needs --out, the folder to write to.")
    with open_judged(Path(args.recording)) as recording:
        names = [variable.name for variable in recording.variables]
        chosen = None if args.select is None else select(names, args.select, args.match)
        selection = ReportSelection(chosen, start, stop)
        with tqdm(
            total=100, delay=1, leave=False, disable=None, bar_format="{l_bar}{bar}| {remaining}"
        ) as bar:

            def progress(done: float) -> None:
                bar.update(int(100 * done) - bar.n)

            if args.out is None:
                text = summary(recording, selection, progress)
            else:
                (export_tensorboard if args.format else export)(recording, args.out, selection, progress)
    if args.out is None:
        print(text)
    else:
        say(f"Wrote {args.out}")
    return ExitStatus.DONE


def _step_range(text: str) -> tuple[int, int | None]:
    found = re.fullmatch(r"(\d{0,18}):(\d{0,18})", text)
    if not found:
        raise InputError(f"--steps takes START:STOP, such as 100:200, 100: or :200, but got '{text}'.")
    return int(found[1] or 0), int(found[2]) if found[2] else None
