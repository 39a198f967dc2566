"""A report travels, so its paths start at the script's or model's folder, and name no user."""

from __future__ import annotations

import contextlib
import copy
import getpass
import posixpath
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradviz.core.findings import Finding
from gradviz.recording.reader import Recording

_PART = r"""[^\s/\\"'`:,;=()\[\]{}<>|]+"""
_HOME = re.compile(r"(?:[A-Za-z]:)?(?:.*?/(?:home|Users)/([^/]+)|/root)(?=/|$)")
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|_resources)/")


def with_local_paths(recording: Recording) -> Recording:
    """A view of the recording as it stands. Closing the recording closes it too."""
    paths, view = _Paths(_folder(recording)), copy.copy(recording)
    view.meta = paths.within(recording.meta)
    view.findings = [Finding.from_json(paths.within(finding.to_json())) for finding in recording.findings]
    view.events = [
        event if event.kind == "epoch" else replace(event, text=paths.within(event.text))
        for event in view.events
    ]
    view.streams = [
        replace(
            stream,
            info=stream.info
            | paths.within({"file": stream.info.get("file"), "terms": stream.info.get("terms", [])}),
        )
        for stream in recording.streams
    ]
    return view


def without_home(path: Path) -> Path:
    return Path(_Paths(None).within(str(path)))


def _folder(recording: Recording) -> str | None:
    meta = recording.meta
    files = [
        *(stream.info.get("file") for stream in recording.streams),
        *(finding.file for finding in recording.findings),
    ]
    candidates = [
        _parent(meta.get("source")),
        meta.get("folder"),
        meta.get("working_folder"),
        *map(_parent, files),
        _parent((meta.get("options") or {}).get("out")),
        str(recording.path.absolute().parent),
    ]
    folders = (candidate.replace("\\", "/") for candidate in candidates if isinstance(candidate, str))
    return next(
        (
            folder
            for folder in folders
            if re.match(r"/|[A-Za-z]:/", folder) and not _INSTALLED.match(f"{folder}/")
        ),
        None,
    )


def _parent(file: object) -> str | None:
    return posixpath.dirname(file.replace("\\", "/")) if isinstance(file, str) else None


class _Paths:
    """It works on the text alone, since the recording may come from another machine."""

    def __init__(self, folder: str | None) -> None:
        parts = (folder or "").rstrip("/").split("/")
        # The folder, and each one above it but the root.
        self._folders = ["/".join(parts[:count]) for count in range(len(parts), 1, -1)]
        self._homes: list[str] = []
        self._users: set[str] = set()
        with contextlib.suppress(RuntimeError, KeyError, OSError):  # A container's user may have neither.
            self._homes += [home for home in [Path.home().as_posix()] if home != "/"]
            self._users.add(getpass.getuser())
        if found := _HOME.match(folder or ""):
            self._homes.append(found[0])
            self._users.add(found[1])
        # These are spelled out, because they may hold spaces.
        known = sorted({*self._folders, *self._homes}, key=len, reverse=True)
        starts = [re.escape(folder).replace("/", r"[/\\]+") + r"(?![\w-]|\.\w)" for folder in known]
        start = "|".join([*starts, rf"(?:/|[A-Za-z]:[/\\]+){_PART}(?=[/\\])"])
        self._path = re.compile(rf"(?:(?<=file://)|(?<![\w/\\.~*)\]}}…]))(?:{start})(?:[/\\]+{_PART})*")

    def within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._path.sub(self._replacement, value) if "/" in value or "\\" in value else value
        if isinstance(value, dict):
            return {key: item if key == "variables" else self.within(item) for key, item in value.items()}
        return [self.within(item) for item in value] if isinstance(value, list | tuple) else value

    def _replacement(self, found: re.Match[str]) -> str:
        path = found[0].rstrip(".")  # A sentence may end here.
        return (
            self._local(path if path.startswith("/") else re.sub(r"\\+", "/", path)) + found[0][len(path) :]
        )

    def _local(self, path: str) -> str:
        if installed := _INSTALLED.match(path):
            return path[installed.end() :]
        home = next((home for home in self._homes if _is_inside(path, home)), None)
        home = home or (found[0] if (found := _HOME.match(path)) else None)
        shared = next((folder for folder in self._folders if _is_inside(path, folder)), None)
        start, rest = "", path
        if shared and len(shared) >= len(home or ""):
            start, rest = "/".join([".."] * self._folders.index(shared)) or ".", path[len(shared) :]
        elif home:
            start, rest = "~", path[len(home) :]
        if start != ".":  # As in /scratch/NAME/data.
            rest = "/".join("USER" if part in self._users else part for part in rest.split("/"))
        return (start + rest).removeprefix("./")


def _is_inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
