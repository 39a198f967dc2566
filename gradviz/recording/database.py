"""Read-only access to a recording's SQLite file, with its faults turned into plain messages."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote

from gradviz.core.errors import InputError
from gradviz.recording.schema import APPLICATION_ID, FORMAT_VERSION

_SQLITE_MAGIC = b"SQLite format 3\0"
_DAMAGE = (
    sqlite3.DatabaseError,
    zlib.error,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)
# One for all files: on POSIX, closing a file drops the locks that any thread of the process holds on it.
_LOCK = threading.RLock()


def is_recording(path: Path) -> bool:
    try:
        return _has_our_header(_header(path))
    except InputError:
        return False


class Database:
    def __init__(self, path: Path, borrowed: sqlite3.Connection | None = None) -> None:
        """A `borrowed` database is read in place of the file, and left open."""
        self.path = path
        self._recovered: tempfile.TemporaryDirectory[str] | None = None
        self._is_borrowed = borrowed is not None
        self.version = FORMAT_VERSION
        if borrowed is not None:
            self._connection = borrowed
            return
        header = _header(path)
        if not _has_our_header(header):
            raise InputError(f"{path} is {'not a gradviz recording' if header else 'empty'}.")
        version = self.version = int.from_bytes(header[60:64], "big")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this gradviz reads up to {FORMAT_VERSION}. "
                "Upgrade gradviz to open it."
            )
        with self.blaming_the_file():
            self._connection = _connect(path, "ro")
        try:
            self._refuse_queries()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. Keep it short: the writer cannot commit meanwhile."""
        with _LOCK, self.blaming_the_file():
            try:
                self._begin()
            except sqlite3.OperationalError as error:
                if "readonly" not in str(error):
                    raise
                self._recover()
                self._begin()
            try:
                yield self._connection
            finally:
                self._connection.rollback()

    @contextmanager
    def blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            if "locked" in str(error):
                raise InputError(f"{self.path} is locked by another program. Try again.") from None
            raise InputError(
                f"{self.path} is damaged or cut short ({error}). If it is a copy, copy it again."
            ) from None

    def close(self) -> None:
        with _LOCK:
            if not self._is_borrowed:
                self._connection.close()
            if self._recovered:
                self._recovered.cleanup()

    def _refuse_queries(self) -> None:
        """Views, triggers and virtual tables have no page of their own. Reading one would run its SQL."""
        with self.reading() as connection:
            if connection.execute("SELECT 1 FROM sqlite_master WHERE NOT rootpage").fetchone():
                raise InputError(f"{self.path} was altered: it holds SQL, where a recording has only tables.")

    def _begin(self) -> None:
        self._connection.execute("BEGIN")
        try:
            self._connection.execute("PRAGMA schema_version").fetchall()  # Takes the read lock.
        except sqlite3.Error:
            self._connection.rollback()
            raise

    def _recover(self) -> None:
        """The writer was killed inside a commit. Roll that back in a copy: a reader changes no file."""
        self._connection.close()
        self._recovered = tempfile.TemporaryDirectory(prefix="gradviz-")
        copy = Path(self._recovered.name) / "copy"
        try:
            for suffix in ("", "-journal"):
                shutil.copyfile(f"{self.path.resolve()}{suffix}", f"{copy}{suffix}")
        except OSError as error:
            raise InputError(f"Cannot recover {self.path}, whose writer was killed: {error}.") from None
        self._connection = _connect(copy, "rw")


def file_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so a Windows share's goes into the path: file:////host/share/run."""
    name = str(path) if path.drive.startswith("\\\\?") else path.as_posix()  # Such a path allows no slashes.
    return f"file://{'' if name.startswith('/') else '/'}{quote(os.fsencode(name), safe='/:')}"


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{file_uri(path.absolute())}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True, timeout=10, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _header(path: Path) -> bytes:
    try:
        with _LOCK, path.open("rb") as file:
            return file.read(100)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _has_our_header(header: bytes) -> bool:
    return header.startswith(_SQLITE_MAGIC) and int.from_bytes(header[68:72], "big") == APPLICATION_ID
