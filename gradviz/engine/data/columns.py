"""Deals a table's columns out to a model's inputs and targets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradviz.core.cells import quote
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.core.table import Column, Table, list_titles
from gradviz.engine.data.reading import Reading
from gradviz.engine.data.table_values import TableValues, is_text, is_yes_or_no
from gradviz.engine.model.ports import Input


def match_columns(table: Table, options: TrainOptions, ports: Sequence[Input]) -> Reading:
    notes = list(table.notes)
    try:
        targets, remaining = _take_named(table, options, notes)
        groups, targets = _deal(remaining, targets, ports, notes)
        reading = _read(table, groups, targets, ports, options.skip_missing, notes)
    except InputError as error:
        raise InputError(
            f"Cannot read the table {options.data}: {error} {table.sheet_note}".strip()
        ) from None
    count = len(remaining.columns)
    reading.no_targets = f"The model's inputs take all {count} of its columns. Add one for the target."
    return reading


def _take_named(table: Table, options: TrainOptions, notes: list[str]) -> tuple[list[Column], Table]:
    """Return the targets that the user named, and the table without what they dropped."""

    def find(names: str) -> list[Column]:
        # In an ASCII locale, Python hands over a command line's other bytes undecoded.
        return table.find(names.encode(errors="surrogateescape").decode(errors="replace"))

    dropped = dict.fromkeys(column for names in options.drop for column in find(names))
    targets = find(options.target) if options.target else []
    for column in targets:
        if column in dropped:
            raise InputError(f"the column {quote(column.title)} is named by both --target and --drop.")
        if column in table.unused:
            raise InputError(f"the column {quote(column.title)} is empty, or only numbers the rows.")
    if not (kept := tuple(column for column in table.columns if column not in dropped)):
        raise InputError("--drop leaves none of its columns.")
    if dropped:
        notes.append(f"Left out, as asked: {list_titles(dropped)}.")
    return targets, replace(table, columns=kept)


def _deal(
    table: Table, targets: list[Column], ports: Sequence[Input], notes: list[str]
) -> tuple[list[list[Column]], list[Column]]:
    """Return each input's columns, and the targets."""
    is_target_given, widths = bool(targets), [_width(port) for port in ports]
    named = [table.named(port.name.removesuffix(":0")) for port in ports]
    if all(column and column not in targets for column in named) and set(widths) <= {1, None}:
        groups = [[column] for column in named if column]
        free = [column for column in table.columns if column not in named]
        targets = targets or free[-1:]
        if unused := [column for column in free if column not in targets]:
            notes.append(f"Not used from the table: {list_titles(unused)}.")
    else:
        if not targets and (None in widths or len(table.columns) != sum(filter(None, widths))):
            targets = [table.columns[-1]]
        groups = _in_order(table, targets, ports, is_target_given, notes)
    if targets and not is_target_given:
        notes.append(f"The target is the last column, {list_titles(targets)}. --target sets another.")
    return groups, targets


def _width(port: Input) -> int | None:
    return None if port.shape is None or None in port.shape else math.prod(filter(None, port.shape))


def _in_order(
    table: Table, targets: Sequence[Column], ports: Sequence[Input], is_target_given: bool, notes: list[str]
) -> list[list[Column]]:
    widths = [_width(port) for port in ports]
    features = [column for column in table.columns if column not in targets]
    if widths == [None] and features:
        return [features]
    if None in widths and features:
        raise InputError(
            "the model's inputs leave sizes open, so its columns cannot be shared out. Use .npz."
        )
    needed, words = sum(width or 1 for width in widths), []
    if needed < len(features) and all(port.dtype != "string" for port in ports):
        text = [column for column in features if is_text(column)]
        words = [column for column in text if not is_yes_or_no(column)]
        spare = next((some for some in (text, words) if len(features) - len(some) == needed), None)
        if spare and is_target_given:
            notes.append(f"Text, and not used: {list_titles(spare)}.")
            left_out = set(spare)
            features = [column for column in features if column not in left_out]
    if needed == len(features) - 1 and (key := table.named("id")) and key in features:
        notes.append(f"The column {quote(key.title)} only names the rows: it is not used.")
        features.remove(key)
    if needed != len(features):
        listed = f": {list_titles(features)}" if features else ""
        raise InputError(
            f"the model takes {format_count(needed, 'value')} for each example, but besides the target "
            f"{list_titles(targets)} the table has {format_count(len(features), 'column')}{listed}."
            + _advice_on_spare(len(features) - needed, words)
        )
    rest = iter(features)
    groups = [[next(rest) for _ in range(width or 1)] for width in widths]
    notes += [
        f"The input '{port.name}' takes, in this order, {list_titles(group)}."
        for port, group in zip(ports, groups, strict=True)
    ]
    return groups


def _advice_on_spare(count: int, words: Sequence[Column]) -> str:
    if count < 0:
        return ""
    if words:
        return f" Leave out {count:,} with --drop COLUMN. There are no numbers in {list_titles(words)}."
    return f" Leave out {count:,} with --drop COLUMN, or list several targets with commas between them."


def _read(
    table: Table,
    groups: Sequence[Sequence[Column]],
    targets: list[Column],
    ports: Sequence[Input],
    skip_missing: bool,
    notes: list[str],
) -> Reading:
    values, pairs = TableValues(table), list(zip(ports, groups, strict=True))
    as_text = [column for port, group in pairs if port.dtype == "string" for column in group]
    as_numbers = [column for port, group in pairs if port.dtype != "string" for column in group]
    if skip_missing and (skipped := values.skip_missing([*as_text, *as_numbers, *targets], as_text)).size:
        notes.append(
            f"Skipped {skipped.size:,} of {format_count(len(table.row_numbers), 'row')} for a missing value: "
            f"{'rows' if skipped.size > 1 else 'row'} {format_names([*map(str, skipped)])}."
        )
    # A lone target is a column of classes. Side by side, targets can only be numbers.
    if answers := [column for column in (*as_numbers, *targets * (len(targets) > 1)) if is_yes_or_no(column)]:
        notes.append(f"Reading yes as 1 and no as 0 in {list_titles(answers)}.")
    arrays = {f"columns for {port.name}": _input(values, group, port) for port, group in pairs}
    inputs = list(arrays)
    is_double = any(port.dtype == "float64" for port in ports)
    for column in targets:
        labels = values.numbers(column) if column in answers else values.labels(column)
        if column.title in arrays:
            raise InputError(f"two targets share the name '{column.title}'. Rename one.")
        with np.errstate(over="ignore"):
            arrays[column.title] = labels if is_double or labels.dtype.kind == "U" else labels.astype("f4")
    return Reading(
        "table",
        arrays,
        inputs=inputs,
        targets=list(arrays)[len(inputs) :],
        columns={
            name: [column.title for column in group] for name, group in zip(inputs, groups, strict=True)
        },
        row_numbers=values.row_numbers.tolist(),
        head=table.head(),
        details=table.details,
        notes=notes,
    )


def _input(values: TableValues, columns: Sequence[Column], port: Input) -> Array:
    read = values.text if port.dtype == "string" else values.numbers
    array = np.stack([read(column) for column in columns], axis=1)
    if "int" in port.dtype and (odd := np.argwhere(array != np.floor(array))).size:
        row, place = odd[0]
        raise InputError(
            f"row {values.row_numbers[row]}, column {quote(columns[place].title)} holds "
            f"{array[row, place]:g}, but the input '{port.name}' takes whole numbers."
        )
    if port.shape is None or port.shape.count(None) > 1:
        return array
    if len(columns) % (math.prod(filter(None, port.shape)) or 1):
        return array  # The mismatch is reported with both shapes.
    return array.reshape(len(array), *(-1 if size is None else size for size in port.shape))
