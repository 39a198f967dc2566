"""`gradviz desktop`: a menu entry, an icon and the `.gradviz` file type, for this user on Linux."""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from gradviz.cli.common import Subparsers
from gradviz.cli.terminal import say
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.resources import resource

_EXAMPLES = """examples:
  gradviz desktop
  gradviz desktop --remove
"""
_ENTRY = "applications/gradviz.desktop"
_COPIED = {
    "mime/packages/gradviz.xml": ("desktop", "gradviz.xml"),
    "icons/hicolor/scalable/apps/gradviz.svg": ("icons", "gradviz.svg"),
}
_CACHES = {"update-mime-database": "mime", "update-desktop-database": "applications"}
_ELSEWHERE = {
    "win32": "On Windows, right-click a recording, choose Open with, and pick gradviz.exe.",
    "darwin": "On macOS, make an application in Shortcuts or Automator that runs gradviz on its input.",
}


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "desktop",
        help="add gradviz to the Linux desktop's menu, and open recordings with it",
        description="Install a menu entry, an icon and the .gradviz file type, for this user.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--remove", action="store_true", help="take them away again")


def run(args: argparse.Namespace) -> int:
    import platformdirs

    if advice := _ELSEWHERE.get(sys.platform):
        raise InputError(f"Desktop entries are for Linux. {advice}")
    share = platformdirs.user_data_path()
    entry = Template(resource("desktop", "gradviz.desktop").read_text(encoding="utf-8"))
    files = {name: resource(*source).read_bytes() for name, source in _COPIED.items()}
    files[_ENTRY] = entry.substitute(command=_command()).encode("utf-8", "surrogateescape")
    try:
        for name, content in files.items():
            if args.remove:
                (share / name).unlink(missing_ok=True)
            else:
                (share / name).parent.mkdir(parents=True, exist_ok=True)
                (share / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot change {error.filename or share}: {error.strerror}.") from None
    say(f"{'Removed' if args.remove else 'Installed'} the menu entry, icon and file type in {share}")
    for program, folder in _CACHES.items():
        if (share / folder).is_dir() and not _refreshed(program, share / folder):
            say(f"{program} is missing or failed, so the file manager may not know of the change yet.")
    return ExitStatus.DONE


def _refreshed(program: str, folder: Path) -> bool:
    from gradviz.control.interpreter import foreign_environment

    if (found := shutil.which(program)) is None:
        return False
    done = subprocess.run([found, folder], env=foreign_environment(), capture_output=True, check=False)
    return done.returncode == 0


def _command() -> str:
    """This installation, which a desktop's PATH may lack. -P keeps out a user's `gradviz` folder."""
    program = re.sub(r'["`$\\]', r"\\\g<0>", sys.executable)  # Once for the quotes...
    program = (
        program.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n")
    )  # ...and once for the file.
    return f'"{program}"' + ("" if getattr(sys, "frozen", False) else " -P -m gradviz")
