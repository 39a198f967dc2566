"""`gradviz doctor`: versions, devices, and what stands in the way of a GPU or the window."""

from __future__ import annotations

import argparse
import platform
import sys

from gradviz import __version__
from gradviz.cli.common import Subparsers, add_python_option
from gradviz.cli.engine import ask_engine
from gradviz.cli.terminal import table
from gradviz.cli.window import missing_qt_libraries, why_no_window
from gradviz.core.errors import ExitStatus
from gradviz.messages.replies import (
    EnvironmentDescribed,
    SelfTested,
    StyleTested,
)
from gradviz.messages.requests import (
    DescribeEnvironment,
    RunSelfTest,
)

_EXAMPLES = """examples:
  gradviz doctor
  gradviz doctor --self-test
  gradviz doctor --python ~/envs/project/bin/python
"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="show versions, devices and what is missing",
        description="Show versions and devices, why no GPU is used, and what the window lacks.",
        epilog=_EXAMPLES,
    )
    parser.add_argument(
        "--self-test",
        action="store_true",
        help="also train a small model bare and watched, to check the numbers and the cost on this device",
    )
    add_python_option(parser)


def run(args: argparse.Namespace) -> int:
    # Printed first, so that it is there even if TensorFlow is what is broken.
    _print_section(
        "App",
        ("gradviz", __version__),
        ("Python", f"{platform.python_version()} ({sys.executable})"),
        ("System", platform.platform()),
        *((package, _installed(package)) for package in ("PySide6-Essentials", "pyqtgraph")),
        ("Display", why_no_window() or "available"),
        ("Qt libraries", missing_qt_libraries() or "all present"),
    )
    environment = ask_engine(args.python, DescribeEnvironment(), EnvironmentDescribed)
    device = environment.device
    _print_section(
        "Engine",
        ("Interpreter", args.python or sys.executable),
        *environment.versions.items(),
        ("Devices", ", ".join(environment.devices)),
        ("Trains on", f"{device.name}. {device.detail}"),
    )
    if not args.self_test:
        return ExitStatus.DONE
    print(f"Self-test on {device.name}, which takes under a minute", flush=True)
    styles = ask_engine(args.python, RunSelfTest(), SelfTested).styles
    print(table([("", tested.style, _verdict(tested)) for tested in styles]))
    return ExitStatus.FINDING if any(tested.faults for tested in styles) else ExitStatus.DONE


def _verdict(tested: StyleTested) -> str:
    numbers = f"WRONG: {'; '.join(tested.faults)}." if tested.faults else "The numbers are right."
    if not (tested.bare_seconds and tested.watched_seconds):
        return numbers
    bare, watched = 1000 * tested.bare_seconds, 1000 * tested.watched_seconds
    return f"{numbers} A step takes {bare:.2f} ms bare and {watched:.2f} ms watched: {watched / bare:.2f}x."


def _print_section(title: str, *rows: tuple[str, str]) -> None:
    print(title, table([("", *row) for row in rows]), sep="\n", flush=True)


def _installed(package: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
