"""Finds the files of a SavedModel, a checkpoint or a lone graph, given any one of them or their folder."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

_TEXT_GRAPH = re.compile(
    rb"(?:\s|#[^\n]*\n)*(node|library|versions|meta_info_def|graph_def|saved_model_schema_version|meta_graphs)"
    rb"\s*[{:<]"
)
_BINARY_SAVED_MODEL = b"\x08\x01\x12"
_CHECKPOINT_PART = re.compile(r"(.+)\.(index|meta|data-\d+-of-\d+)")
_BESIDE_SAVED_MODEL = ("keras_metadata.pb", "fingerprint.pb", "variables", "assets")


@dataclass(frozen=True)
class GraphFiles:
    definition: Path
    checkpoint: Path | None = None  # The prefix of the files with the variables' values.

    @property
    def title(self) -> str:
        is_nameless = self.definition.stem == "saved_model"
        return self.definition.absolute().parent.name if is_nameless else self.definition.name


def is_text(head: bytes) -> bool:
    return bool(_TEXT_GRAPH.match(head))


def find_graph_files(path: Path) -> GraphFiles | None:
    """Return None if the path leads to no graph."""
    folder = path if path.is_dir() else path.parent
    if found := _saved_model(path, folder):
        return found
    part = _CHECKPOINT_PART.fullmatch(path.name)
    if path.is_dir() or path.name == "checkpoint":
        prefix = _latest(folder)
        metas = _by_number(folder, ".meta")
        if prefix is None and metas:
            return GraphFiles(metas[-1])
    elif part and part[2] == "meta":
        own = folder / part[1]
        return GraphFiles(path, own if _has_values(own) else _latest(folder))
    elif part or _beside(path, ".meta").is_file() or _beside(path, ".index").is_file():
        prefix = folder / part[1] if part else path
    else:
        return _lone_graph(path)
    if prefix is None:
        graphs = [*_by_number(folder, ".pb"), *_by_number(folder, ".pbtxt")] if path.is_dir() else []
        return _lone_graph(graphs[0]) if len(graphs) == 1 else None
    # Many programs write the graph only once, with their first checkpoint.
    definitions = [_beside(prefix, ".meta"), *reversed(_by_number(folder, ".meta")), folder / "graph.pbtxt"]
    return next((GraphFiles(definition, prefix) for definition in definitions if definition.is_file()), None)


def _saved_model(path: Path, folder: Path) -> GraphFiles | None:
    homes = [path] if path.is_dir() or path.name.startswith("saved_model.pb") else []
    homes = [folder] if homes or path.name in _BESIDE_SAVED_MODEL else []
    if folder.absolute().name in _BESIDE_SAVED_MODEL:
        homes.append(folder.absolute().parent)
    if path.is_dir():  # Exports for serving lie in numbered folders.
        homes += [
            *reversed([version for version in _by_number(path, "") if version.name.isdigit()]),
            path / "saved_model",
        ]
    for home in homes:
        for name in ("saved_model.pb", "saved_model.pbtxt"):
            if (home / name).is_file():
                prefix = home / "variables" / "variables"
                return GraphFiles(home / name, prefix if _has_values(prefix) else None)
    return None


def _lone_graph(path: Path) -> GraphFiles | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(4096)
    # A binary graph has no magic bytes, but starts with its first field: a node, whose name comes first.
    is_binary = bool(re.match(rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]", head)) or head.startswith(
        _BINARY_SAVED_MODEL
    )
    if not (is_binary or is_text(head) or (head and path.suffix in (".pb", ".pbtxt"))):
        return None
    return GraphFiles(path, _latest(path.parent) if path.name == "graph.pbtxt" else None)


def _latest(folder: Path) -> Path | None:
    """The state file often holds a path of another machine, so only the name counts."""
    state = folder / "checkpoint"
    if state.is_file():
        with state.open(errors="replace") as file:
            named = re.match(r'model_checkpoint_path: "([^"\0]{1,1000})"', file.read(4096))
        if named and _has_values(prefix := folder / PureWindowsPath(named[1]).name):
            return prefix
    prefixes = [file.with_suffix("") for suffix in (".meta", ".index") for file in _by_number(folder, suffix)]
    return next((prefix for prefix in reversed(prefixes) if _has_values(prefix)), None)


def _has_values(prefix: Path) -> bool:
    return _beside(prefix, ".index").is_file() or prefix.is_file()  # One file, before TensorFlow 0.12.


def _beside(prefix: Path, suffix: str) -> Path:
    return Path(f"{prefix}{suffix}")


def _by_number(folder: Path, suffix: str) -> list[Path]:
    found = [file for file in folder.iterdir() if file.name.endswith(suffix)]
    return sorted(found, key=lambda file: ([int(run) for run in re.findall("[0-9]+", file.name)], file.name))
