"""Text for a terminal. Standard output is kept for results and for a watched script."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TextIO

from gradviz.core.plain_text import printable

_LAYOUT = "\n\t"


def is_interactive() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def say(text: str) -> None:
    write_to_stderr(printable(text, keep=_LAYOUT) + "\n")


def write_to_stderr(text: str) -> None:
    """A run must finish even if stderr is closed, or its terminal has hung up."""
    if sys.stderr is None:
        return
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send a broken stream nowhere. Python would flush it again at exit, and fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)
    return printable("\n".join(line.rstrip() for line in lines), keep=_LAYOUT)
