"""Refuses, before any work, an output that would replace something that the run reads."""

from __future__ import annotations

import ast
import os
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.inputs import is_inside, is_same, named_inputs
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.recording.database import is_recording
from gradviz.recording.schema import SUFFIX
from gradviz.recording.writer import check_writable

_PYTHON_SUFFIXES = (".py", ".pyw", ".pyi")


def check_outputs(options: TrainOptions | ScriptOptions) -> None:
    save = options.save if isinstance(options, TrainOptions) else None
    if options.out:
        check_spares_inputs(Path(options.out), options, "--out")
        check_recording_may_replace(Path(options.out))
        check_writable(Path(options.out), options.overwrite)
    if save is not None:
        if options.out and is_same(Path(save), Path(options.out)):
            raise InputError(f"--save {save} would replace the recording. Choose another name.")
        check_spares_inputs(Path(save), options, "--save")
        check_writable(Path(save), options.overwrite)
    if options.capture:
        _check_capture(Path(options.capture), {"--out": options.out, "--save": save})


def check_spares_inputs(path: Path, options: TrainOptions | ScriptOptions, flag: str = "") -> None:
    """Whatever it is called, `path` must be no input, nor a file in a folder that is one."""
    for role, other in named_inputs(vars(options)):
        if not os.path.lexists(other):
            continue
        if is_same(path, other):
            victim = role
        elif os.path.isfile(path) and is_inside(path, other) and not is_recording(path):  # noqa: PTH113
            victim = f"a file in {other}, which is {role}"
        elif os.path.lexists(path) and isinstance(options, TrainOptions) and _names(other, path.name):
            victim = f"a file that {other} names, and may read"
        else:
            continue
        raise InputError(f"{flag} {path} would replace {victim}. Choose another name.".lstrip())


def check_recording_may_replace(path: Path) -> None:
    """A program may import or open any file, so a recording takes the place only of its own kind."""
    if not os.path.exists(path) or path.is_dir():  # noqa: PTH110 - Path raises on a name that is too long
        return
    suffix = path.resolve().suffix.lower()
    is_placeholder = path.stat().st_size == 0 and suffix not in _PYTHON_SUFFIXES  # As `mktemp` leaves one.
    if not (path.is_file() and (suffix == SUFFIX or is_placeholder or is_recording(path))):
        raise InputError(f"{path} exists and is no recording, so it is never replaced. Choose another name.")


def _check_capture(folder: Path, outputs: dict[str, str | None]) -> None:
    """A capture replaces nothing, but its folder is made only when it is too late to choose another."""
    for flag, path in outputs.items():
        if path and (is_same(folder, Path(path)) or is_inside(folder, Path(path))):
            raise InputError(f"--capture {folder} needs the name that {flag} has. Choose another name.")
    existing = next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent)), None)
    if existing is not None and not existing.is_dir():
        raise InputError(f"--capture needs a folder, but {existing} is a file. Choose another name.")


def _names(source: Path, name: str) -> bool:
    """Whether Python code holds this file name as a string, as a function that loads a base model does."""
    if source.suffix.lower() not in _PYTHON_SUFFIXES or not source.is_file():
        return False
    try:
        nodes = ast.walk(ast.parse(source.read_bytes()))
    except (OSError, SyntaxError, ValueError):  # Importing it will say what is wrong.
        return False
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return any(Path(text).name == name for text in texts)
