"""Where recordings go when the user names no file."""

import re
import time
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.variables import unique_name
from gradviz.history.store import data_folder
from gradviz.recording.schema import SUFFIX


def runs_folder() -> Path:
    return data_folder() / "runs"


def new_recording_path(subject: str) -> Path:
    """Return an unused path in the user's data folder, named after a model or script."""
    folder = runs_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Name a recording with --out.") from None
    stem = re.sub(r"[^\w.-]+", "_", Path(subject).stem)[:60] or "run"
    taken = {path.stem for path in folder.iterdir()}
    return folder / (unique_name(f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}", taken) + SUFFIX)


def branch_path(parent: Path) -> Path:
    """Return an unused path beside a recording, for a branch of it."""
    stem = re.sub(r"-branch(_\d+)?$", "", parent.stem)[:200]
    taken = {path.stem for path in parent.parent.glob(f"*{SUFFIX}")}
    return parent.with_name(unique_name(f"{stem}-branch", taken) + SUFFIX)
