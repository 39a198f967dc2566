"""Writes and reads `.gradstep` files. `docs/captured-steps.md` describes the format."""

from __future__ import annotations

import json
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.graph import Graph
from gradviz.core.locations import Location, source_fields
from gradviz.core.masking.mask import Mask
from gradviz.core.statistics import Array
from gradviz.core.variables import Variable
from gradviz.engine.capture.captured_step import (
    CapturedClip,
    CapturedStep,
    CustomGradient,
    StateEntry,
    StepGraph,
)
from gradviz.engine.loaders.formats import CAPTURED_STEP_INDEX
from gradviz.engine.private import tf_private

FORMAT = 1
_GRAPH = "graph.pb"


def with_source(step: CapturedStep, mask: Mask) -> CapturedStep:
    """With the lines near those of its ops, for a machine that lacks the script."""
    source: dict[str, dict[int, str]] = {}
    graph = step.graph
    lines = (graph.line, graph.optimizer_line, *graph.lines.values(), *(entry.line for entry in graph.state))
    for place in {Location(*line) for line in lines if line}:
        near = source_fields(place)["source"]
        source.setdefault(place.file, {}).update((at, mask.text(text)) for at, text in near)
    return replace(step, source=source)


def write_step(step: CapturedStep, path: Path) -> Path:
    graph = {field.name: getattr(step.graph, field.name) for field in fields(StepGraph)}
    definition = graph.pop("definition")
    index = {"format": FORMAT, "stream": step.stream, "number": step.number, "graph": graph}
    index |= {"shown_graph": step.shown_graph, "source": step.source}
    with _replacing(path, keeps_content=False) as archive:
        archive.writestr(CAPTURED_STEP_INDEX, json.dumps(index, default=asdict))
        archive.writestr(_GRAPH, definition.SerializeToString())
        _write_arrays(archive, "state", step.state)
        _write_arrays(archive, "constants", step.constants)
        _add(archive, step.batches, step.caveats)
    return path


def add_to_step(path: Path, batches: Sequence[Sequence[Array]], caveats: Sequence[str] = ()) -> None:
    with _replacing(path) as archive:
        _add(archive, batches, caveats)


def read_step(path: Path) -> CapturedStep:
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it has been repacked")  # And so could unpack to any size.
            index = json.loads(archive.read(CAPTURED_STEP_INDEX))
            if index["format"] > FORMAT:
                raise InputError(f"{path} was written by a newer gradviz. Upgrade to open it.")
            return _read(archive, index)
    except InputError:
        raise
    except Exception as error:  # Each of the three parsers has errors of its own.
        raise InputError(f"{path} is a damaged captured step: {str(error)[:200].rstrip('.')}.") from None


@contextmanager
def _replacing(path: Path, keeps_content: bool = True) -> Iterator[zipfile.ZipFile]:
    """A job that is killed meanwhile leaves the file as it was."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")  # Two threads may write at once.
    try:
        if keeps_content:
            shutil.copyfile(path, draft)
        with zipfile.ZipFile(draft, "a") as archive:
            yield archive
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _add(archive: zipfile.ZipFile, batches: Sequence[Sequence[Array]], caveats: Sequence[str]) -> None:
    for number, batch in enumerate(batches, _count(archive, "batches")):
        archive.writestr(f"batches/{number}", "")  # A step may take no input at all.
        _write_arrays(archive, f"batch-{number}", batch)
    for number, caveat in enumerate(caveats, _count(archive, "caveats")):
        archive.writestr(f"caveats/{number}", caveat)


def _count(archive: zipfile.ZipFile, folder: str) -> int:
    return sum(name.startswith(f"{folder}/") for name in archive.namelist())


def _write_arrays(archive: zipfile.ZipFile, folder: str, arrays: Sequence[Array]) -> None:
    """As TensorProtos, since NumPy's own format has no bfloat16, and needs a pickle for text."""
    with tf_private.eager_mode():
        for number, array in enumerate(arrays):
            archive.writestr(f"{folder}/{number}", tf.io.serialize_tensor(tf.constant(array)).numpy())


def parse_array(content: bytes) -> Array:
    proto = tf.make_tensor_proto(0).FromString(content)
    count = tf.TensorShape(proto.tensor_shape).num_elements()
    if count is None or count > len(content):  # One value can stand for any number of them.
        raise ValueError("an array holds fewer values than its shape")
    return np.asarray(tf.make_ndarray(proto))


def _read(archive: zipfile.ZipFile, index: dict[str, Any]) -> CapturedStep:
    def arrays(folder: str, count: int) -> list[Array]:
        return [parse_array(archive.read(f"{folder}/{number}")) for number in range(count)]

    stored = index["graph"]
    state = [
        StateEntry(**entry | {"variable": entry["variable"] and Variable.from_json(entry["variable"])})
        for entry in stored["state"]
    ]
    parts: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
    }
    parts |= {"state": tuple(state), "clips": tuple(CapturedClip(**clip) for clip in stored["clips"])}
    parts["custom_gradients"] = tuple(CustomGradient(**fields) for fields in stored["custom_gradients"])
    graph = StepGraph(tf.compat.v1.GraphDef.FromString(archive.read(_GRAPH)), **parts)
    return CapturedStep(
        str(index["stream"]),
        int(index["number"]),
        graph,
        arrays("state", len(graph.state)),
        arrays("constants", len(graph.constants)),
        [
            arrays(f"batch-{number}", len(graph.inputs))
            for number in range(max(1, _count(archive, "batches")))
        ],
        index["shown_graph"] and Graph.from_json(index["shown_graph"]),
        {file: {int(at): str(text) for at, text in lines.items()} for file, lines in index["source"].items()},
        [archive.read(f"caveats/{number}").decode() for number in range(_count(archive, "caveats"))],
    )
