"""The command that opens a file at a line in the user's editor. It never passes through a shell."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.ui.state.command_line import split_words

# Editors with a window of their own, in the order in which they are looked for.
_KNOWN = {
    **dict.fromkeys(("code", "cursor", "codium"), "--goto {file}:{line}:{column}"),
    **dict.fromkeys(("pycharm", "charm", "kate"), "--line {line} {file}"),
    **dict.fromkeys(("subl", "zed"), "{file}:{line}:{column}"),
    **dict.fromkeys(("gedit", "gnome-text-editor", "gvim", "emacs"), "+{line} {file}"),
}
_PLACEHOLDER = re.compile(r"\{(file|line|column)\}")


def usual_command() -> str:
    """For the editor in VISUAL or EDITOR, if it is a known one, or else the first that is installed."""
    named = (Path(os.environ.get(name, "").partition(" ")[0]).stem for name in ("VISUAL", "EDITOR"))
    found = (name for name in (*named, *_KNOWN) if name in _KNOWN and shutil.which(name))
    return next((f"{name} {_KNOWN[name]}" for name in found), "")


def editor_arguments(command: str, file: Path, line: int, column: int) -> list[str]:
    """Raises InputError."""
    name, *words = split_words(command, "The editor command") or [""]
    if (program := shutil.which(os.path.expanduser(name))) is None:  # noqa: PTH111
        raise InputError(f"There is no program '{name}'. Choose another under File › Editor Command.")
    if not any("{file}" in word for word in words):
        words += _KNOWN.get(Path(name).stem, "{file}").split()
    # Absolute, so that no name reads as an option.
    values = {"file": str(file.absolute()), "line": str(line), "column": str(column)}
    if program.lower().endswith((".bat", ".cmd")) and re.search(r'[&|<>^%!"]', values["file"]):
        raise InputError(f"{file} cannot be opened: Windows would run a part of its name as a command.")
    return [program, *(_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in words)]
