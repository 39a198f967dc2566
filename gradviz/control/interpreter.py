"""The command and environment that start an engine, from an installation or from the desktop bundle."""

from __future__ import annotations

import os
import sys
from pathlib import Path

# Started by path, so that any interpreter with TensorFlow will do. The bundle's program knows this path too.
BOOT_SCRIPT = Path(__file__).resolve().parents[1] / "engine" / "process" / "boot.py"


def engine_command(python: str | None) -> list[str]:
    return [python or sys.executable, str(BOOT_SCRIPT)]


def engine_environment(python: str | None) -> dict[str, str]:
    return foreign_environment() if python else dict(os.environ)


def foreign_environment() -> dict[str, str]:
    """Another program must load its own libraries, so it gets no path into the bundle."""
    if not (bundle := getattr(sys, "_MEIPASS", None)):
        return dict(os.environ)
    environment = {}
    for name, value in os.environ.items():
        if name.startswith("_PYI_") or name == "MPLCONFIGDIR":  # That folder is gone when the app is.
            continue
        if kept := [part for part in value.split(os.pathsep) if not Path(part).is_relative_to(bundle)]:
            environment[name] = os.pathsep.join(kept)
    return environment
