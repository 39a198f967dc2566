"""`gradviz compare`: what changed between two recordings."""

from __future__ import annotations

import argparse
from pathlib import Path

from gradviz.cli.common import Subparsers
from gradviz.cli.report import add_export_options, chosen_part, progress_bar
from gradviz.cli.terminal import say
from gradviz.core.errors import ExitStatus, InputError
from gradviz.report.plot_names import COMPARISON_PLOTS

_EXAMPLES = """examples:
  gradviz compare before.gradviz after.gradviz
  gradviz compare before.gradviz after.gradviz --out changes.html
  gradviz compare cpu.gradviz gpu.gradviz --tolerance 0.01 --select encoder --steps :500
"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "compare",
        help="show what changed between two recordings",
        description="Say whether B is better than A, which findings it fixed, what was changed, and where\n"
        "the runs part. A branch is lined up with its parent. Without --out, print a summary.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("a", metavar="RUN_A", type=Path, help="the recording from before a change")
    parser.add_argument("b", metavar="RUN_B", type=Path, help="the one from after it")
    add_export_options(parser, "compare", COMPARISON_PLOTS)
    parser.add_argument(
        "--tolerance", metavar="X", type=float, help="the relative difference to pass over (default: 1e-5)"
    )


def run(args: argparse.Namespace) -> int:
    from gradviz.comparison.comparer import Comparer
    from gradviz.comparison.tally import TOLERANCE
    from gradviz.diagnosis.rules import open_judged
    from gradviz.report.comparing.text import summary
    from gradviz.report.export import export_comparison

    tolerance = TOLERANCE if args.tolerance is None else args.tolerance
    if not 0 <= tolerance < 1:
        raise InputError(f"--tolerance takes a number from 0 up to 1, such as 0.01, but got {tolerance:g}.")
    if args.plot and args.out is None:
        raise InputError("--plot needs --out, a .png or .svg file.")
    with open_judged(args.a) as a, open_judged(args.b) as b, progress_bar() as progress:
        comparer = Comparer(a, b, chosen_part(args, a, b), tolerance)
        if args.out is None:
            text = summary(comparer.compare(progress))
        else:
            export_comparison(comparer, args.out, progress, args.plot, args.overwrite)
    if args.out is None:
        print(text)
    else:
        say(f"Wrote {args.out}")
    return ExitStatus.DONE
