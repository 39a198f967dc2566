"""Puts a finished report in place of an old file, unless that would lose something."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.inputs import is_inside, is_same, named_inputs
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
    if not out.exists():
        return
    for recording in recordings:
        if is_same(out, recording.path):
            raise InputError(f"Cannot write {out}: it is the recording itself.")
        for path in filter(os.path.exists, _inputs(recording)):
            if is_same(out, path) or (is_inside(out, path) and not is_our_report(out)):
                what = "it is" if is_same(out, path) else f"it exists in the folder {path}, which is"
                raise InputError(f"Cannot write {out}: {what} an input of the run in {recording.path.name}.")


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


def _inputs(recording: Recording) -> set[Path]:
    """Each file or folder that the run may have read."""
    meta, parent = recording.meta, parent_of(recording)
    names = [meta.get("source"), parent and parent.path, parent and parent.name]
    names += [
        *(finding.file for finding in recording.findings),
        *(stream.info.get("file") for stream in recording.streams),
    ]
    paths = [Path(name) for name in names if name and isinstance(name, str)]
    paths += [path for _, path in named_inputs(meta.get("options") or {})]
    # Release 0.1 does not say where a run started, and its files may have moved along with the recording.
    starts = [Path(str(meta.get("working_folder") or ".")), recording.path.parent]
    if "working_folder" not in meta:
        starts.append(Path(str(meta.get("source"))).parent)
    return {start / path for start in starts for path in paths}
