"""Lists the user's runs. A recording is read once, and again only when its file changes."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gradviz import __version__
from gradviz.core.formatting import format_count
from gradviz.history.code import code_diff, diff_kinds
from gradviz.history.digest import RunDigest, digest_of
from gradviz.history.store import RunEntry, code_of, entries, history_folder, write_whole
from gradviz.recording.checks import checked
from gradviz.recording.schema import SUFFIX

_BATCH = 50
_Stamp = tuple[int, int]  # A file's time of change and size.


@dataclass(frozen=True)
class ListedRun:
    path: Path
    name: str
    size: int
    modified: float
    digest: RunDigest
    change: str = ""  # From the run before it of the same script or model.

    @property
    def when(self) -> float:
        return self.digest.started or self.modified


class RunLister:
    def __init__(self, folder: Path) -> None:
        """`folder` holds the runs that were given no name, also those of releases that kept no entries."""
        self._folder = folder
        self._digests: dict[str, tuple[_Stamp, RunDigest]] | None = None
        self._code_changes: dict[tuple[object, ...], str] = {}

    def lists(self) -> Iterator[list[ListedRun]]:
        """Yield the runs, newest first: again and again while unknown ones are read, and at last all."""
        known = {entry.started: entry for entry in entries()}
        stamps = self._stamps([*(entry.path for entry in known.values()), *self._folder.glob(f"*{SUFFIX}")])
        cached = _read_cache() if self._digests is None else self._digests
        self._digests = {path: entry for path, entry in cached.items() if entry[0] == stamps.get(path)}
        unread = sorted(stamps.keys() - self._digests.keys(), key=stamps.__getitem__, reverse=True)
        for count, path in enumerate(unread, 1):
            self._digests[path] = stamps[path], digest_of(Path(path))
            if count % _BATCH == 0:
                yield self._listed(known)
        if self._digests != cached:
            _write_cache(self._digests)
        yield self._listed(known)

    @staticmethod
    def _stamps(paths: list[str | Path]) -> dict[str, _Stamp]:
        stamps = {}
        for path in dict.fromkeys(map(str, paths)):
            with contextlib.suppress(OSError, ValueError):
                status = os.stat(path)  # noqa: PTH116 - a thousand Path objects cost more than the calls
                stamps[path] = status.st_mtime_ns, status.st_size
        return stamps

    def _listed(self, known: dict[float, RunEntry]) -> list[ListedRun]:
        found = (
            ListedRun(Path(path), "", size, modified / 1e9, digest)
            for path, ((modified, size), digest) in (self._digests or {}).items()
        )
        runs, latest = [], dict[str, tuple[RunDigest, RunEntry]]()
        for run in sorted(found, key=lambda run: run.when):
            digest = run.digest
            entry = known.get(digest.started) or RunEntry(digest.started)
            before = latest.get(digest.source) if digest.source else None
            change = digest.branch or (self._change(*before, digest, entry) if before else "")
            runs.append(replace(run, name=entry.name or run.path.stem, change=change))
            if not digest.branch:
                latest[digest.source] = digest, entry
        return runs[::-1]

    def _change(self, old: RunDigest, old_entry: RunEntry, new: RunDigest, new_entry: RunEntry) -> str:
        parts = [
            f"{label.lower()} {old.settings.get(label, '–')} → {new.settings.get(label, '–')}"
            for label in old.settings | new.settings
            if old.settings.get(label) != new.settings.get(label)
        ]
        if old_entry.code != new_entry.code:
            key = *old_entry.code.items(), None, *new_entry.code.items()
            if key not in self._code_changes:
                self._code_changes[key] = _code_change(old_entry, new_entry)
            parts += filter(None, [self._code_changes[key]])
        if parts:
            return "; ".join(parts)
        is_code_known = bool(old_entry.code and new_entry.code) or not new.source.endswith(".py")
        return "nothing" if is_code_known else "no setting"


def _code_change(old: RunEntry, new: RunEntry) -> str:
    diff = code_diff(code_of(old), code_of(new), context=0)
    kinds = diff_kinds(diff)
    count = max(kinds.count("added"), kinds.count("removed"))
    if count == 1 and "added" in kinds:
        return diff[kinds.index("added")][1:].strip() or "a blank line"
    return f"{format_count(count, 'line')} of code" if count else ""


def _cache_path() -> Path:
    return history_folder() / "digests.json"


def _read_cache() -> dict[str, tuple[_Stamp, RunDigest]]:
    """Another release may judge otherwise, so it starts anew."""
    try:
        stored = json.loads(_cache_path().read_bytes())[__version__]
        return {path: ((time, size), checked(RunDigest(**fields))) for path, time, size, fields in stored}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _write_cache(digests: dict[str, tuple[_Stamp, RunDigest]]) -> None:
    rows = [(path, *stamp, vars(digest)) for path, (stamp, digest) in digests.items()]
    with contextlib.suppress(OSError):
        write_whole(_cache_path(), json.dumps({__version__: rows}))
