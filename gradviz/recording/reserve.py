"""Stands in for a recording whose file can no longer be written, so that the run is still judged."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from gradviz.recording.schema import SCHEMA

# The rules read the opening steps, the latest ones, and up to 2,048 rows of one zoom level for all between.
_LATEST_BLOCKS = 10
_SPARE_BYTES = 16 * 2**20  # Up to this size, nothing is forgotten.
_NEEDED = f"""block = 0 OR block + {_LATEST_BLOCKS} > (
    SELECT max(block) FROM blocks AS other
    WHERE (other.stream, other.series, other.level) = (blocks.stream, blocks.series, blocks.level)
)"""


# The reserve keeps a description always, numbers once the file is lost, and what is only for views never.
Content = Literal["description", "numbers", "view"]


class Statement(NamedTuple):
    sql: str
    values: tuple[Any, ...]
    content: Content


class Reserve:
    """A database in memory. While the file lasts it holds only the description and the opening steps."""

    def __init__(self) -> None:
        self.connection = sqlite3.connect(":memory:", check_same_thread=False)
        self.connection.executescript(f"PRAGMA temp_store = MEMORY; {SCHEMA}")
        self.is_in_use = False
        self.has_forgotten = False  # Whether it may lack steps between the opening and the latest ones.

    def store(self, statements: Iterable[Statement]) -> None:
        with self.connection:
            for sql, values, content in statements:
                if content == "description" or (content == "numbers" and self.is_in_use):
                    self.connection.execute(sql, values)

    def take_numbers(self, file: sqlite3.Connection) -> None:
        self.has_forgotten = True
        with self.connection:
            rows = file.execute(f"SELECT * FROM blocks WHERE {_NEEDED} ORDER BY id")
            insert = "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            taken = self.connection.executemany(insert, (row[1:] for row in rows)).rowcount
        self.has_forgotten = taken < file.execute("SELECT count(*) FROM blocks").fetchone()[0]

    def forget_old_steps(self) -> None:
        pages, free, size = (
            self.connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if self.is_in_use and (pages - free) * size > _SPARE_BYTES:
            self.has_forgotten = True
            with self.connection:
                self.connection.execute(f"DELETE FROM blocks WHERE NOT ({_NEEDED})")
