"""Flows text and plots down A4 pages, or one long sheet. Lengths are in points, from the top left corner."""

from __future__ import annotations

import itertools
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Rectangle
from matplotlib.textpath import TextToPath

from gradviz.core.plain_text import printable
from gradviz.report.authorship import PICTURE_MARK

SANS, MONO = "DejaVu Sans", "DejaVu Sans Mono"
INK, QUIET, RULE, SUNKEN = "#1b2028", "#5d6775", "#dcdfe5", "#f3f4f7"
_PAGE_WIDTH, _PAGE_HEIGHT, _MARGIN = 595.0, 842.0, 42.0
WIDTH, HEIGHT = _PAGE_WIDTH - 2 * _MARGIN, _PAGE_HEIGHT - 2 * _MARGIN
_LEADING = 1.45
_DOTS_PER_INCH, _LONGEST_SIDE = 216, 30_000


class Sheet:
    """As wide as a page, and as long as what is on it."""

    def __init__(self) -> None:
        self._start_page()

    def save(self, path: Path, kind: str) -> None:
        dots = min(_DOTS_PER_INCH, 72 * _LONGEST_SIDE / max(1, self._y))
        mark = {"Description": PICTURE_MARK}
        self._figure.savefig(path, format=kind, dpi=dots, metadata=mark, bbox_inches="tight", pad_inches=0.15)

    def need(self, height: float) -> None:
        """Make room for this much in one piece. A sheet always has it."""

    def skip(self, height: float) -> None:
        self._y += height if self._y else 0

    def heading(self, text: str, size: float = 12, colour: str = INK) -> None:
        self.skip(size)
        self.need(size * 6)
        self.paragraph(text, size, colour, bold=True)

    def paragraph(self, text: str, size: float = 9, colour: str = INK, bold: bool = False) -> None:
        for part in text.splitlines():
            for line in _wrapped(legible(part), WIDTH / size, bold):
                self.need(size * _LEADING)
                self._write(line, size, color=colour, weight="bold" if bold else "normal")
        self._y += 3

    def listing(self, line: str, size: float = 7.5, colour: str = INK, fill: str | None = None) -> None:
        """A line in fixed-width type, continued below if it is too long."""
        line, length = legible(line, MONO), listing_length(size)
        for start in range(0, len(line) or 1, length):
            self.need(size * _LEADING)
            if fill:
                left, bottom, width, height = self._box(0, size * _LEADING)
                self._figure.add_artist(Rectangle((left, bottom), width, height, color=fill, lw=0, zorder=0))
            self._write(line[start : start + length], size, color=colour, family=MONO)

    def axes(self, height: float, indent: float = 0, below: float = 0) -> Axes:
        """Room for a drawing, with `indent` and `below` left free for its labels."""
        self.need(height + below)
        axes = self._figure.add_axes(self._box(indent, height))
        self._y += height + below
        return axes

    def _start_page(self) -> None:
        self._figure = Figure((_PAGE_WIDTH / 72, _PAGE_HEIGHT / 72))
        self._y = 0.0

    def _box(self, indent: float, height: float) -> tuple[float, float, float, float]:
        bottom = 1 - (_MARGIN + self._y + height) / _PAGE_HEIGHT
        return (_MARGIN + indent) / _PAGE_WIDTH, bottom, (WIDTH - indent) / _PAGE_WIDTH, height / _PAGE_HEIGHT

    def _write(self, line: str, size: float, **style: Any) -> None:
        left, baseline, _, _ = self._box(0, size * 1.05)
        self._figure.text(left, baseline, line, size=size, **style)
        self._y += size * _LEADING


class Pages(Sheet):
    """Each page is written as soon as it is full."""

    def __init__(self, file: PdfPages, footer: str) -> None:
        super().__init__()
        self._file = file
        self._footer = footer
        self._numbers = itertools.count(1)

    def finish_page(self) -> None:
        self._y = HEIGHT + 12
        self._write(f"{self._footer} · page {next(self._numbers)}", 7, color=QUIET)
        self._file.savefig(self._figure)  # type: ignore[no-untyped-call]
        self._start_page()

    def need(self, height: float) -> None:
        """Turn the page, unless this much fits on it."""
        if self._y and self._y + height > HEIGHT:
            self.finish_page()


def listing_length(size: float) -> int:
    """How many fixed-width characters fit on a line."""
    return int(WIDTH / (0.603 * size))


def legible(text: str, family: str = SANS) -> str:
    """Spell out the characters that the font lacks. As empty boxes, two names could look the same."""
    known = _characters(family)
    return "".join(char if ord(char) in known else ascii(char)[1:-1] for char in printable(text))


@cache
def _characters(family: str) -> frozenset[int]:
    return frozenset(FT2Font(findfont(FontProperties(family=[family]))).get_charmap())


@lru_cache(maxsize=4096)
def _ems(character: str, bold: bool) -> float:
    font = FontProperties(family=[SANS], weight="bold" if bold else "normal", size=100)
    # Between two bars, so that the space around the character counts as well as its ink.
    framed, frame = (
        TextToPath().get_text_width_height_descent(text, font, False)[0] for text in (f"|{character}|", "||")
    )
    return (framed - frame) / 100


def _wrapped(text: str, ems: float, bold: bool) -> list[str]:
    lines, used = [""], 0.0
    for word in re.findall(r"\S{1,30}\s*", text):
        width = sum(_ems(character, bold) for character in word)
        if used and used + width > ems:
            lines.append("")
            used = 0.0
        lines[-1] += word
        used += width
    return lines
