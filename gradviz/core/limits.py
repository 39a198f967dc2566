"""Limits on data, far above real use. Each is checked before the memory is spent."""

from __future__ import annotations

from gradviz.core.errors import InputError

ARCHIVE_BYTES = 8 * 2**30  # Unpacked.
ARCHIVE_ARRAYS = 10_000
EXPANSION = 200  # Deflate reaches 1,000 on zeros, and about 5 on images.
FREELY_EXPANDED_BYTES = 512 * 2**20
ARRAY_ELEMENTS = 2**36
ARRAY_HEADER_BYTES = 10_000  # NumPy's own limit, which it checks only after reading.
BATCH_ELEMENTS = 2**30
TABLE_BYTES = 256 * 2**20
UNPACKED_TABLE_BYTES = 2**30  # Of a workbook or a Parquet file.
TABLE_CELLS = 64_000_000
TABLE_COLUMNS = 200_000
TEXT_BYTES = 2**30  # Of a text column, in which each cell takes the room of the longest.
IMAGE_BYTES = 256 * 2**20
IMAGE_PIXELS = 100_000_000
FOLDER_ENTRIES = 5_000_000
NESTING = 16  # Of folders, and of a dataset's elements.
DATASET_DESCRIPTION_BYTES = 2**20


def check(amount: int, limit: int, subject: str, unit: str, advice: str = "") -> None:
    if amount > limit:
        raise InputError(f"{subject} {amount:,} {unit}, and the limit is {limit:,}. {advice}".strip())


def check_cells(count: int) -> None:
    check(count, TABLE_CELLS, "it has", "cells", "Save it as .npy.")


def check_columns(count: int) -> None:
    check(count, TABLE_COLUMNS, "it has", "columns")


def check_unpacked_table(size: int) -> None:
    check(size, UNPACKED_TABLE_BYTES, "it would unpack to at least", "bytes", "Save it as .npy.")


def check_batch(batch_size: int, elements: int) -> None:
    subject = f"A batch of {batch_size:,} would hold"
    check(batch_size * elements, BATCH_ELEMENTS, subject, "numbers", "Pass a smaller --batch-size.")
