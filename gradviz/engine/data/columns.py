"""Reads a table, and deals its columns out to a model's inputs and targets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gradviz.core.data_preview import PREVIEW_ROWS
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count
from gradviz.core.statistics import Array
from gradviz.engine.data import limits
from gradviz.engine.data.reading import Reading
from gradviz.engine.data.table import Table
from gradviz.engine.model.ports import Input


def read_table(path: Path, target: str | None, ports: Sequence[Input]) -> Reading:
    # In an ASCII locale, Python hands over a command line's other bytes undecoded.
    target = (target or "").encode(errors="surrogateescape").decode(errors="replace")
    try:
        limits.check(path.stat().st_size, limits.TABLE_BYTES, "it has", "bytes", "Save it as .npy.")
        return _deal(Table(path.read_bytes(), target), target, ports)
    except InputError as error:
        raise InputError(f"Cannot read the table {path}: {error}") from None


def _deal(table: Table, target: str, ports: Sequence[Input]) -> Reading:
    widths = [_width(port) for port in ports]
    targets = _find_targets(table, target) if target else []
    named = [table.named(port.name.removesuffix(":0")) for port in ports]
    if all(place is not None and place not in targets for place in named) and set(widths) <= {1, None}:
        groups = [[place] for place in named if place is not None]
        free = [place for place in table.places if place not in named]
        targets = targets or free[-1:]
        if unused := [place for place in free if place not in targets]:
            table.notes.append(f"Not used from the table: {table.list_names(unused)}.")
    else:
        if not targets and (None in widths or len(table.places) != sum(filter(None, widths))):
            targets = table.places[-1:]
        groups = _in_order(table, targets, ports, widths, bool(target))
    if targets and not target:
        table.notes.append(
            f"The target is the last column, {table.list_names(targets)}. --target sets another."
        )

    arrays = {
        f"columns for {port.name}": _input(table, group, port)
        for port, group in zip(ports, groups, strict=True)
    }
    inputs = list(arrays)
    columns = {
        name: [table.name(place) for place in group] for name, group in zip(inputs, groups, strict=True)
    }
    is_double = any(port.dtype == "float64" for port in ports)
    for place in targets:
        labels = table.labels(place)
        if table.name(place) in arrays:
            raise InputError(f"two targets share the name '{table.name(place)}'. Rename one.")
        with np.errstate(over="ignore"):
            arrays[table.name(place)] = (
                labels if is_double or labels.dtype.kind == "U" else labels.astype("f4")
            )
    return Reading(
        "table",
        arrays,
        inputs=inputs,
        targets=list(arrays)[len(inputs) :],
        no_targets=f"The model's inputs take all {len(table.places)} of its columns. Add one for the target.",
        columns=columns,
        row_numbers=table.row_numbers,
        head=table.head(PREVIEW_ROWS),
        details=table.details,
        notes=table.notes,
    )


def _width(port: Input) -> int | None:
    return None if port.shape is None or None in port.shape else math.prod(filter(None, port.shape))


def _find_targets(table: Table, target: str) -> list[int]:
    names = [target] if table.named(target) is not None else target.split(",")
    return list(dict.fromkeys(map(table.find, names)))


def _in_order(
    table: Table,
    targets: Sequence[int],
    ports: Sequence[Input],
    widths: Sequence[int | None],
    is_target_given: bool,
) -> list[list[int]]:
    features = [place for place in table.places if place not in targets]
    if widths == [None] and features:
        return [features]
    if None in widths and features:
        raise InputError(
            "the model's inputs leave sizes open, so its columns cannot be shared out. Use .npz."
        )
    needed = sum(width or 1 for width in widths)
    if needed < len(features) and all(port.dtype != "string" for port in ports):
        words = [place for place in features if table.is_text(place)]
        if needed == len(features) - len(words) and is_target_given:
            table.notes.append(f"Text, and not used: {table.list_names(words)}.")
            features = [place for place in features if place not in words]
    if needed == len(features) - 1 and (key := table.named("id")) is not None and key in features:
        table.notes.append(f"The column {table.list_names([key])} only names the rows: it is not used.")
        features.remove(key)
    if needed != len(features):
        listed = f": {table.list_names(features)}" if features else ""
        raise InputError(
            f"the model takes {format_count(needed, 'value')} for each example, but besides the target "
            f"{table.list_names(targets)} there are {format_count(len(features), 'column')}{listed}."
            + " Name the label column with --target."
            * (not is_target_given)
        )
    rest = iter(features)
    groups = [[next(rest) for _ in range(width or 1)] for width in widths]
    table.notes += [
        f"The input '{port.name}' takes, in this order, {table.list_names(group)}."
        for port, group in zip(ports, groups, strict=True)
    ]
    return groups


def _input(table: Table, places: Sequence[int], port: Input) -> Array:
    read = table.text if port.dtype == "string" else table.numbers
    array = np.stack([read(place) for place in places], axis=1)
    if "int" in port.dtype and (odd := np.argwhere(array != np.floor(array))).size:
        row, column = odd[0]
        raise InputError(
            f"row {table.row_numbers[row]}, column {table.list_names([places[column]])} holds "
            f"{array[row, column]:g}, but the input '{port.name}' takes whole numbers."
        )
    if port.shape is None or port.shape.count(None) > 1:
        return array
    if len(places) % (math.prod(filter(None, port.shape)) or 1):
        return array  # The mismatch is reported with both shapes.
    return array.reshape(len(array), *(-1 if size is None else size for size in port.shape))
