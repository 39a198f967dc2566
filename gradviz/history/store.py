"""An entry for each run, in the user's data folder. A file each, so that jobs on a cluster need no lock."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import platformdirs

from gradviz.core.errors import InputError
from gradviz.core.masking.mask import Mask
from gradviz.recording.lineage import started_of
from gradviz.recording.reader import Recording

FORMAT_VERSION = 1
_MOST_RECENT = 200
Code = dict[str, str]  # The text of each file, by its name.


@dataclass(frozen=True)
class RunEntry:
    started: float  # Tells a run, wherever its file is by now.
    path: str = ""
    name: str = ""  # The one that the user gave it.
    source: str = ""  # Its script or model.
    code: dict[str, str] = field(default_factory=dict)  # The digest of each file's text, by its name.


def data_folder() -> Path:
    return platformdirs.user_data_path("gradviz", appauthor=False)


def history_folder() -> Path:
    return data_folder() / "history"


def remember(path: Path, code: Code | None = None) -> None:
    """Note where a run is. No run fails for the lack of its entry."""
    with contextlib.suppress(OSError, InputError):
        with Recording(path) as recording:
            before, source = entry_of(started_of(recording)), str(recording.meta.get("source") or "")
        digests = {name: _keep_text(text) for name, text in (code or {}).items()}
        entry = replace(before, path=str(path.absolute()), source=source, code=digests or before.code)
        if entry != before:
            _write_entry(entry)


def rename(started: float, path: Path, name: str) -> None:
    """The file keeps its name, so that its branches still find it. Raises InputError."""
    try:
        _write_entry(replace(entry_of(started), path=str(path), name=Mask().text(name)))
    except OSError as error:
        raise InputError(f"Cannot keep the name in {history_folder()}: {error.strerror}.") from None


def entry_of(started: float) -> RunEntry:
    return _read_entry(_entry_path(started)) or RunEntry(started)


def entries() -> list[RunEntry]:
    return [entry for path in history_folder().glob("runs/*.json") if (entry := _read_entry(path))]


def recent_entries() -> list[RunEntry]:
    """The latest first."""
    files = sorted(history_folder().glob("runs/*.json"), reverse=True)[:_MOST_RECENT]
    return [entry for file in files if (entry := _read_entry(file))]


def run_before(recording: Recording) -> Path | None:
    """The latest earlier run of the same script or model."""
    source, started = recording.meta.get("source"), started_of(recording)
    alike = (
        entry for entry in recent_entries() if source and entry.source == source and entry.started < started
    )
    others = (Path(run.path) for run in alike if Path(run.path) != recording.path.absolute())
    return next(filter(os.path.isfile, others), None)


def code_of(entry: RunEntry) -> Code:
    """Empty unless all of it is there."""
    try:
        return {name: _code_path(digest).read_text(encoding="utf-8") for name, digest in entry.code.items()}
    except (OSError, ValueError):
        return {}


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, and only its owner can read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _entry_path(started: float) -> Path:
    return history_folder() / "runs" / f"{started:.6f}.json"


def _code_path(digest: str) -> Path:
    return history_folder() / "code" / f"{digest}.txt"


def _keep_text(text: str) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()
    if not _code_path(digest).exists():
        write_whole(_code_path(digest), text)
    return digest


def _write_entry(entry: RunEntry) -> None:
    write_whole(_entry_path(entry.started), json.dumps({"format_version": FORMAT_VERSION, **vars(entry)}))


def _read_entry(path: Path) -> RunEntry | None:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    match stored:
        case {
            "started": float(started),
            "path": str(where),
            "name": str(name),
            "source": str(source),
            "code": dict(code),
        }:
            is_sound = all(re.fullmatch("[0-9a-f]{64}", str(digest)) for digest in code.values())
            return RunEntry(started, where, name, source, code if is_sound else {})
    return None
