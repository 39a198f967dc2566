"""Puts a finished report in place of an old file, unless that would lose something."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.options import split_function
from gradviz.recording.lineage import parent_of
from gradviz.recording.reader import Recording
from gradviz.recording.writer import check_writable
from gradviz.report.authorship import is_our_report


@contextlib.contextmanager
def replacing(out: Path, recordings: Sequence[Recording], overwrite: bool) -> Iterator[Path]:
    """Yield a path beside `out` to write to. It takes the place of `out` only if all goes well."""
    check_writable(out, overwrite=True)
    target = Path(os.path.realpath(out))  # A link stays a link.
    draft = target.with_name(f".gradviz-{secrets.token_hex(6)}.part")
    try:
        _check(out, target, recordings, overwrite)
        yield draft
        _check(out, target, recordings, overwrite)  # An export can take minutes.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def refuse_inputs(out: Path, recordings: Sequence[Recording]) -> None:
    target = Path(os.path.realpath(out))
    for recording in recordings:
        if _is_same(target, recording.path):
            raise InputError(f"Cannot write {out}: it is the recording itself.")
        for path, may_be_folder in _inputs(recording):
            is_inside = may_be_folder and any(_is_same(folder, path) for folder in target.parents)
            if _is_same(target, path) or (is_inside and target.exists() and not is_our_report(target)):
                raise InputError(f"Cannot write {out}: it is an input of the run in {recording.path.name}.")


def _check(out: Path, target: Path, recordings: Sequence[Recording], overwrite: bool) -> None:
    if not target.exists():
        return
    if not (target.is_file() and os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {out}: it is read-only, or not a plain file.")
    refuse_inputs(out, recordings)
    if not (overwrite or is_our_report(target)):
        raise InputError(
            f"{out} exists, and is not a gradviz report. "
            "Pass --overwrite to replace it, or choose another name."
        )


def _inputs(recording: Recording) -> Iterator[tuple[Path, bool]]:
    """Each path that the run may have read, and whether it read all that is inside."""
    meta, parent = recording.meta, parent_of(recording)
    options = meta.get("options") or {}
    whole = [meta.get("source"), *map(options.get, ("model", "data", "code", "script"))]
    arguments = [part for one in options.get("arguments", ()) for part in (one, one.partition("=")[2])]
    files = [parent and parent.path, parent and parent.name, *arguments]
    files += [*(one.file for one in recording.findings), *(one.info.get("file") for one in recording.streams)]
    # Release 0.1 does not say where a run started, and its files may have moved along with the recording.
    starts = [Path(str(meta.get("working_folder") or ".")), recording.path.parent]
    if "working_folder" not in meta:
        starts.append(Path(str(meta.get("source"))).parent)
    for names, may_be_folder in ((whole, True), (files, False)):
        for name in names:
            if name and isinstance(name, str):
                yield from ((start / split_function(name)[0], may_be_folder) for start in starts)


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):  # An argument need not be a path at all.
        return False
