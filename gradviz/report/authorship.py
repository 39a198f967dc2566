"""Tells a report that gradviz wrote, in this release or an earlier one, from any other file."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

PICTURE_MARK = "Written by gradviz"
_HEAD_BYTES = 2**16
_OPENINGS = re.compile(
    rb"""\#\ Gradient\ (report|comparison):\ .*\r?\n\r?\n(-\ A\ is\ |.*\d\ steps?\ \xc2\xb7\ )
    | stream,step,variable,status,grad_norm,applied_norm,clipped_fraction,max_abs,zero_fraction,weight_norm,
    | stream,step,variable,step_a,step_b,status_a,status_b,grad_norm_a,grad_norm_b,applied_norm_a,
    | \{\s+"schema":\ \d+,\s+("a":\ \{\s+"file":\ .*\s+)?"steps":\ \d+,\s+"dropped_steps":
    | (?s:.{20,40}brain\.Event:2.{20,60}findings.{4,20}\#\ Gradient\ report:\ )""",
    re.VERBOSE,
)
# Release 0.1 left no mark in a picture, but each begins with a bold title in this ink, at this resolution.
_INK = "1b2028"
_PNG_RESOLUTION = b"pHYs" + (8504).to_bytes(4, "big") * 2
_PNG_WIDTHS = range(1000, 2400)
_SVG_TITLE = rb'<text style="font[^"]*700[^"]* 11px[^"]*DejaVu Sans[^"]*fill: #' + _INK.encode()


def is_our_report(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"<!DOCTYPE html>"):
        return _holds(path, b"<footer>Written by gradviz ")
    if head.startswith(b"%PDF"):
        return _holds(path, rb"/Creator \(gradviz ")
    if head.startswith((b"\x89PNG", b"<?xml")) and PICTURE_MARK.encode() in head[:2000]:
        return True
    if head.startswith(b"\x89PNG"):
        return b"Matplotlib" in head and _PNG_RESOLUTION in head and _has_our_title(path, head)
    if head.startswith(b"<?xml"):
        return b"Matplotlib" in head and _holds(path, _SVG_TITLE)
    return bool(_OPENINGS.match(head))


def _holds(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.search(pattern, content) is not None


def _has_our_title(path: Path, head: bytes) -> bool:
    from matplotlib.image import imread

    if int.from_bytes(head[16:20], "big") not in _PNG_WIDTHS:
        return False
    try:
        top = imread(path, "png")[:120, :, :3]
    except (OSError, SyntaxError, ValueError):  # Pillow's words for a damaged picture.
        return False
    return bool(((top * 255).round() == list(bytes.fromhex(_INK))).all(axis=2).any())
