"""Turns a table's bytes into text, whichever program saved them."""

from __future__ import annotations

import codecs
import contextlib
import re

from gradviz.core.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Starts as UTF-16's does.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_WESTERN = "cp1252"
_CODE_PAGES = (_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257")
_CODE_PAGES_OF_ASIA = ("cp932", "gb18030", "cp949", "cp950")
_OTHER_FILES = {
    b"PK\x03\x04": "an Excel workbook or another zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
}
_SAMPLE_BYTES = 2**16
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")


def decode(data: bytes, expected: str = "") -> tuple[str, str]:
    """Return the text and its encoding. `expected`, a word in the file, helps to tell code pages apart."""
    for start, kind in _OTHER_FILES.items():
        if data.startswith(start):
            raise InputError(f"it is {kind}, not text. Save the table as CSV.")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None) or _guess(data, expected)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        row = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"row {row} is not valid {encoding.upper()}. Save the table as UTF-8.") from None
    text = text.replace("\ufeff", "").removesuffix("\x1a")  # DOS ends a file with Ctrl-Z.
    if control := _CONTROL.search(text):
        row = text.count("\n", 0, control.start()) + 1
        raise InputError(f"row {row} holds binary data, not text.")
    return text, encoding


def _guess(data: bytes, expected: str) -> str:
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    if _decoded(data, "utf-8") is not None:
        return "utf-8"
    foreign = b"\n".join([line for line in data.splitlines() if not line.isascii()][:200])
    texts = {page: _decoded(foreign, page) for page in (*_CODE_PAGES, *_CODE_PAGES_OF_ASIA)}
    pages = [page for page, text in texts.items() if text is not None]
    pages = [page for page in pages if expected.casefold() in (texts[page] or "").casefold()] or pages
    # On a few accents, statistics guess worse than the most common code page does.
    if _WESTERN in pages and not re.search(rb"[\x80-\xff]{3}", foreign):
        return _WESTERN
    from charset_normalizer import from_bytes

    best = from_bytes(foreign, cp_isolation=pages).best() if pages else None
    return best.encoding if best else next(iter(pages), "latin-1")


def _decoded(data: bytes, encoding: str) -> str | None:
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode(encoding)
    return None
