"""What the window can open: a model, a script, an example or a recording."""

from __future__ import annotations

import os
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.examples import EXAMPLES, Example
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.recording.database import is_recording
from gradviz.recording.schema import SUFFIX
from gradviz.ui.state.step_files import is_temporary

Options = TrainOptions | ScriptOptions
Subject = Options | Path  # A path is a recording.


def from_path(path: Path) -> Subject:
    # A checkpoint's prefix is no file. Path would raise on a long name.
    if not any(map(os.path.exists, (str(path), f"{path}.index"))) and ".py:" not in path.name:
        raise InputError(f"{path} does not exist.")
    if path.suffix == SUFFIX or is_recording(path):
        return path
    if path.suffix == ".py":
        return ScriptOptions(script=str(path.absolute()))
    return TrainOptions(model=str(path.absolute()))


def from_example(example: Example) -> Options:
    return (
        ScriptOptions(script=str(example.path)) if example.is_script else TrainOptions(example=example.name)
    )


def path_of(subject: Subject) -> Path | None:
    """The user's file, if there is one: an example, a module or a step in a temporary folder has none."""
    if isinstance(subject, Path):
        return subject
    if isinstance(subject, TrainOptions):
        return Path(subject.model) if subject.model and not is_temporary(subject.model) else None
    is_example = any(Path(subject.script) == example.path for example in EXAMPLES)
    return None if subject.is_module or is_example else Path(subject.script)


def name_of(subject: Subject) -> str:
    if isinstance(subject, Path):
        return subject.name
    if isinstance(subject, TrainOptions):
        return Path(subject.model).name if subject.model else subject.example or ""
    return Path(subject.script).name
