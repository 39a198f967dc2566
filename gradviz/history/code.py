"""Reads the user's code as a run starts, and tells how it differs from another run's."""

from __future__ import annotations

import ast
import difflib
import os
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path, PureWindowsPath

from gradviz.core.masking.mask import Mask
from gradviz.core.options import ScriptOptions, TrainOptions, split_function
from gradviz.history.store import Code, code_of, entry_of

_MOST_FILES = 40
_LARGEST_FILE = 300_000


def code_of_run(options: TrainOptions | ScriptOptions) -> Code:
    if isinstance(options, TrainOptions):
        named = (split_function(spec)[0] for spec in (options.model, options.code, options.data) if spec)
        return read_code([Path(name) for name in named if name.endswith(".py")])
    if options.is_module:
        module = Path(*options.script.split("."))
        return read_code([*_files_of(module), module / "__main__.py"], options.arguments, Path())
    return read_code([Path(options.script)], options.arguments)


def read_code(files: Sequence[Path], arguments: Sequence[str] = (), root: Path | None = None) -> Code:
    """These files and the modules beside them that they import, with their secrets masked."""
    texts: Code = {}
    waiting = deque((file, root or file.parent) for file in files)
    while waiting and len(texts) < _MOST_FILES:
        file, folder = waiting.popleft()
        name = Path(os.path.relpath(file, folder)).as_posix()
        if name not in texts and (text := _read(file)) is not None:
            texts[name] = text
            waiting += [(module, folder) for module in _imported(text, file.parent, folder)]
    mask = Mask(arguments)
    mask.learn_process()
    for text in texts.values():
        mask.learn_code(text)
    return {name: mask.code(text) for name, text in texts.items()}


def code_diff(a: Code, b: Code, context: int = 2) -> list[str]:
    """A unified diff. It is empty if nothing differs, or if either run's code is not known."""
    if not a or not b:
        return []
    # The first file is the script, and is compared whatever it is called: train.py with train_fixed.py.
    (script_a, *others_a), (script_b, *others_b) = a, b
    pairs = [(script_a, script_b), *((name, name) for name in dict.fromkeys([*others_a, *others_b]))]
    return [
        line
        for old, new in pairs
        for line in difflib.unified_diff(
            a.get(old, "").splitlines(),
            b.get(new, "").splitlines(),
            f"A/{old}",
            f"B/{new}",
            n=context,
            lineterm="",
        )
    ]


def diff_kinds(diff: Sequence[str]) -> list[str]:
    """For each line: "place", "added", "removed" or "same"."""
    kinds = {"+": "added", "-": "removed", " ": "same"}
    return [
        "place" if line.startswith(("--- A/", "+++ B/")) else kinds.get(line[:1], "place") for line in diff
    ]


def _read(file: Path) -> str | None:
    try:
        is_code = file.is_file() and file.stat().st_size <= _LARGEST_FILE
        return decode_source(file.read_bytes()) if is_code else None
    except (OSError, SyntaxError, ValueError):
        return None


def _imported(text: str, own_folder: Path, root: Path) -> Iterator[Path]:
    """Where its imports would be, if they are the user's own."""
    try:
        nodes = ast.walk(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            modules = [root.joinpath(*name.name.split(".")) for name in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = own_folder.joinpath(*[".."] * (node.level - 1)) if node.level else root
            package = start.joinpath(*(node.module or "").split("."))
            modules = [package, *(package / name.name for name in node.names)]
        else:
            continue
        yield from (file for module in modules for file in _files_of(module))


def _files_of(module: Path) -> tuple[Path, Path]:
    return Path(f"{module}.py"), module / "__init__.py"


def line_as_run(started: float, file: str, line: int) -> str:
    """Empty unless this machine has kept that run's code."""
    wanted = PureWindowsPath(file).name  # Windows' rules split a path from any system.
    texts = [
        text for name, text in code_of(entry_of(started)).items() if PureWindowsPath(name).name == wanted
    ]
    return "".join(texts[0].split("\n")[line - 1 : line]) if len(texts) == 1 else ""
