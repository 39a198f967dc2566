"""Workbooks and Parquet files, whose cells have types."""

import datetime
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from gradviz.core import limits
from gradviz.core.errors import InputError
from tests.engine.data.kit import fed, port
from tests.engine.data.test_fuzz import assert_read_or_refused

NAMES, ROWS = ["width", "Größe", "kind"], [[1.234, -2, "dog"], [1234.25, 1, "café"], [3, 0, "ant"]]
X, Y = [row[:2] for row in ROWS], [2, 1, 0]
COLUMNS = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))


def workbook(folder, name="data.xlsx", **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(folder / name)
    return folder / name


def parquet_file(folder, columns, metadata=None, **options):
    parquet.write_table(pa.table(columns, metadata=metadata), folder / "data.parquet", **options)
    return folder / "data.parquet"


def numbers(path, **options):
    return tuple(part[0].tolist() for part in fed(path, [port(2)], **options)[1].batch(0))


@pytest.mark.parametrize(
    "rows",
    [
        [NAMES, *ROWS],
        ROWS,
        [[None, "Pets, 2024"], [], *([None, *row] for row in (NAMES, *ROWS))],
        [NAMES, ROWS[0], ["1234,25", True, " café "], [3, False, "ant"]],
        [NAMES, *([str(cell) for cell in row] for row in ROWS)],
    ],
    ids=["clean", "no header", "title and margin", "a German typed one number", "all as text"],
)
def test_a_sheet_as_people_fill_it_gives_the_clean_numbers(tmp_path, rows):
    assert numbers(workbook(tmp_path, pets=rows)) == (X, Y)


def test_the_first_sheet_that_shows_something_is_read_unless_one_is_named(tmp_path):
    other = [NAMES, [5, 6, "dog"]]
    path = workbook(tmp_path, "renamed.csv", hidden=other, pets=[NAMES, *ROWS], later=other)
    assert numbers(path) == (X, Y) and numbers(path, sheet="Later")[0] == [[5, 6]]
    assert "Reading the sheet 'pets'. --sheet takes another: 'later'." in fed(path, [port(2)])[0].notes
    with pytest.raises(InputError, match=r"no sheet 'cats'. It has .*'pets' and 'later'"):
        numbers(path, sheet="cats")
    for cover in ([["Pets"]], [["Pets"], ["by size"]]):
        with pytest.raises(InputError, match="--sheet takes another: 'pets'"):
            numbers(workbook(tmp_path, cover=cover, pets=ROWS))


@pytest.mark.parametrize(
    ("cell", "mentions"),
    [
        ("#DIV/0!", "is empty"),
        (datetime.date(2026, 3, 1), "holds '2026-03-01', which is not a number"),
        ("1,234", "holds '1,234', which may mean 1.234 or 1234"),
    ],
)
def test_a_cell_that_is_no_plain_number_is_refused_with_its_place(tmp_path, cell, mentions):
    with pytest.raises(InputError, match=rf"row 6, column 1 \('width'\) {mentions}"):
        numbers(workbook(tmp_path, pets=[NAMES, *ROWS, [], [cell, 1, "dog"]]))


@pytest.mark.parametrize(
    "changed",
    [
        {},
        {"kind": pa.array(COLUMNS["kind"]).dictionary_encode(), "Größe": pa.array([-2, 1, 0], pa.int8())},
        {"width": [Decimal("1.234"), Decimal("1234.25"), Decimal(3)], "Größe": ["-2", "1", "0"]},
    ],
)
def test_parquet_columns_of_any_type_give_the_clean_numbers(tmp_path, changed):
    assert numbers(parquet_file(tmp_path, COLUMNS | changed)) == (X, Y)


def test_the_index_of_pandas_is_not_taken_for_the_target(tmp_path):
    def indexed(name, values):
        return parquet_file(
            tmp_path, COLUMNS | {name: values}, {"pandas": json.dumps({"index_columns": [name]})}
        )

    assert numbers(indexed("__index_level_0__", [7, 2, 4])) == (X, Y)
    assert numbers(indexed("when", pa.array([1, 2, 3], pa.timestamp("ns"))), drop=["when"]) == (X, Y)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_null_or_nan_in_parquet_is_a_missing_value(tmp_path, gap):
    extra = dict(zip(NAMES, (gap, 1, "dog"), strict=True))
    path = parquet_file(tmp_path, {name: [*values, extra[name]] for name, values in COLUMNS.items()})
    assert numbers(path, skip_missing=True) == (X, Y)
    with pytest.raises(InputError, match=r"row 4, column 1 .* --skip-missing"):
        numbers(path)


@pytest.mark.parametrize("limit", ["TABLE_BYTES", "UNPACKED_TABLE_BYTES", "TABLE_CELLS", "TABLE_COLUMNS"])
def test_limits_are_stated(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    for path in (workbook(tmp_path, pets=ROWS), parquet_file(tmp_path, COLUMNS)):
        with pytest.raises(InputError, match="the limit is 2"):
            numbers(path)


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="limit"):
        numbers(tmp_path / "far.xlsx")


def test_damaged_files_are_read_or_refused(tmp_path):
    for path in (workbook(tmp_path, pets=[NAMES, *ROWS]), parquet_file(tmp_path, COLUMNS)):
        assert_read_or_refused(path, path, [port(2)])
