"""What the engine tells the app about the data: how it was read, and what feeds what."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

PREVIEW_ROWS = 8
PREVIEW_COLUMNS = 50
IMAGE_KINDS = ("image", "image folder")


@dataclass(frozen=True)
class Connection:
    role: Literal["input", "target"]
    port: str  # The name of the model's input or output.
    sources: tuple[str, ...]  # Columns or arrays.
    shape: tuple[int, ...]  # Of one example.
    dtype: str
    classes: tuple[str, ...] = ()  # Text labels, in the order of their numbers.


@dataclass(frozen=True)
class DataPreview:
    """Its text comes from the user's file: show it as plain text."""

    kind: str  # "table", "npz", "npy", "image folder", "image", "dataset" or "function"
    examples: int | None  # None where a stream does not tell.
    connections: tuple[Connection, ...]
    titles: tuple[str, ...]  # Of the first columns.
    rows: tuple[tuple[str, ...], ...]  # The first ones.
    details: dict[str, str]  # How it was read, such as "Separator": "semicolon".
    notes: tuple[str, ...]
