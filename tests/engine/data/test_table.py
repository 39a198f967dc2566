import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradviz.core import limits
from gradviz.core.data_preview import Connection
from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.data.table_values import TableValues
from gradviz.engine.model.ports import Output
from gradviz.messages.encoding import decode, encode
from gradviz.tables.opening import read_table
from tests.engine.data.kit import CLASSIFIER, REGRESSOR, fed, port, written

BODY = "1.5,-2,dog\n1234.25,0.125,café\n3,4000,dog\n0.5,7,ant\n"
CLEAN = "width,Größe,kind\n" + BODY
X, Y = [[1.5, -2], [1234.25, 0.125], [3, 4000], [0.5, 7]], [2, 1, 2, 0]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "decimal commas without a header": GERMAN.partition("\n")[2],
    "German thousands": GERMAN.replace("1234", "1.234").replace("4000", "4.000"),
    "French thousands": GERMAN.replace("1234", "1\u202f234"),
    "English thousands": CLEAN.replace("1234.25", '"1,234.25"').replace("4000", '"4,000"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",", "   "),
    "Excel's hint": "sep=;\n" + GERMAN,
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "code page": CLEAN.encode("cp1252"),
    "two files joined": CLEAN.replace("\n3,", "\n\ufeffwidth,Größe,kind\n3,"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "titles": "Pets, by size\nCounted,2024\n\n" + CLEAN,
    "padded title": "Pets,,\n" + CLEAN,
    "title as wide as the table": "Pets, big, small\n\n" + CLEAN,
    "title without a header": "Pets\n" + BODY,
    "no header": BODY,
    "numbered header": "0,1,2\n" + BODY,
    "header again": CLEAN.replace("\n3,", "\nwidth,Größe,kind\n3,"),
    "spaces": CLEAN.replace(",", " , ").replace("dog", '"dog" '),
    "separators at the edges": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "an id": "".join(f"{n or 'Id'},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "pandas' index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "empty column": CLEAN.replace("kind", "kind,remarks"),
    "typeset minus": CLEAN.replace("-", "−"),
    "accountant's minus": CLEAN.replace("-2", "(2)"),
    "full-width digits": CLEAN.replace("7", "\uff17"),
    "label in another case, in half of its rows": CLEAN.replace("-2,dog", "-2,DOG"),
    "label in another case": CLEAN.replace("4000,dog", "4000,DOG"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_gives_the_clean_numbers(tmp_path, content):
    inputs, targets = fed(written(tmp_path, content), [port(2)])[1].batch(0)
    assert (inputs[0].tolist(), targets[0].tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("content", "mentions"),
    [
        (CLEAN.replace("4000", ""), r"row 4, column 2 \('Größe'\) is empty"),
        (CLEAN.replace("4000", "NaN"), "row 4, column 2 .* missing"),
        (CLEAN.replace("4000", "4_000"), "row 4, column 2 .* not a number"),
        (CLEAN.replace("4000", "1e999"), "row 4, column 2 .* not a number"),
        (CLEAN.replace("1.5,-2,dog", "n/a,n/a,n/a"), "row 2, column 1"),
        (BODY.replace("1.5", "big"), "row 1, column 1 holds 'big'"),
        (BODY.replace("1.5,-2,dog", "1.5"), "row 1, column 2 is empty"),
        (CLEAN.replace(",ant", ""), r"row 5, column 3 \('kind'\) is empty"),
        (CLEAN.replace("0.5", "0,5"), "row 5 has a cell in column 4"),
        (CLEAN.replace("3,4", '"3,4'), "row 4 has a stray quote"),
        (CLEAN + "1,2,dgo\n1,2,ant\n1,2,café\n", "4 classes.* 'dgo', in row 6"),
        (CLEAN + "Total,9,9\n", "row 6 holds totals"),
        ("a;b;y\n1.234;2;0\n5;6;1\n", "row 2, column 1 .* 1.234 or 1234"),
        ('a,b,y\n"1,234",2,0\n5,6,1\n', "row 2, column 1 .* 1.234 or 1234"),
        ("a,b,y\n1,2,0\n3,4,one\n5,6,2\n", "row 3, column 3 .* not a number"),
        ("a,b,y\n1,2,0\n3,4,3\n", "Row 3, column 'y' holds 3.* 0 to 2"),
        ("0,1,2\n7,5,1\n9,3,0\n", "row 1 .* header or data"),
        ("y,a,b\ncat,1,2\n", "row 2, column 1 .* --target"),
        ("a,b,c,y\n1,5,3,0\n", "takes 2 values .* 3 columns: 'a', 'b' and 'c'"),
        ("a,b\n1,5\n", "no target"),
        ("a,b,y\n", "no rows"),
        ("\n", "empty"),
        (b"PK\x03\x04", "no whole workbook"),
        (b"\x1f\x8b\x08\x00\x00", "binary data"),
        (
            "id,sold,a,b,y\n7,1/3/2026,1,2,0\n",
            r"Leave out 2 with --drop COLUMN. There are no numbers in 'sold'.$",
        ),
        ("a,b,y\n1,Yes,0\n2,maybe,1\n", "row 2, column 2 .* not a number"),
        ("a,b,y\n1,Yes,0\n2,,1\n", "row 3, column 2 .* --skip-missing"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(tmp_path, content, mentions):
    with pytest.raises(InputError, match=mentions):
        fed(written(tmp_path, content), [port(2)])


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("2019,2020,2021,2022", True),
        ("900.5,850,700.25,kind", True),
        ("-0.1,0,0.1,1", False),
        ("50,900,70,1", False),
    ],
)
def test_a_header_of_years_or_wavelengths_is_no_example(tmp_path, first, is_header):
    body = "".join(
        f"{a:.3f},{b:.3f},{c:.3f},{int(a > b)}\n" for a, b, c in np.random.default_rng(0).random((20, 3))
    )
    assert fed(written(tmp_path, f"{first}\n{body}"), [port(3)])[0].examples == 21 - is_header


@pytest.mark.parametrize("target", [" unit_PRICE", "2", "Unit\udcc2\udca0Price"])
def test_the_target_is_found_by_name_or_number(tmp_path, target):
    path = written(tmp_path, "id,Unit Price,a,b\nk1,9.5,1,2\nk2,8,3,4\n")
    feed, source = fed(path, [port(2)], [REGRESSOR], "values", target=target)
    assert [one[0].tolist() for one in source.batch(0)] == [[[1, 2], [3, 4]], [[9.5], [8]]]
    assert "Text, and not used: 'id'." in feed.notes
    with pytest.raises(InputError, match="Did you mean 'Unit Price'"):
        fed(path, [port(2)], target="Unit Prize")


@pytest.mark.parametrize(
    ("encoding", "name", "classes"),
    [
        ("cp1250", "Třída", ("bílá", "žluť")),
        ("cp1251", "Вид", ("кошка", "собака")),
        ("cp1252", "Größe", ("groß", "klein")),
        ("cp1252", "espèce", ("café", "thé")),
    ],
)
def test_a_code_page_is_guessed_and_named(tmp_path, encoding, name, classes):
    path = written(tmp_path, "a,{}\n1,{}\n5,{}\n".format(name, *classes).encode(encoding))
    preview = fed(path, [port(1)], target=name.lower())[0].preview()
    assert preview.connections[1].classes == classes
    assert f"reading it as {preview.details['Encoding']}. --encoding" in preview.notes[0]


def test_a_given_encoding_replaces_the_guess(tmp_path):
    path = written(tmp_path, "a,Größe\n1,ü\n5,b\n".encode("cp850"))
    preview = fed(path, [port(1)], target="Größe", encoding="cp850")[0].preview()
    assert preview.connections[1].classes == ("b", "ü") and "Unicode" not in " ".join(preview.notes)
    with pytest.raises(InputError, match=r"no column 'Größe'.* guessed as .* --encoding"):
        fed(path, [port(1)], target="Größe")
    with pytest.raises(InputError, match="not valid UTF-8"):
        fed(path, [port(1)], encoding="utf-8")
    for name in ("latin-99", "hex", "a\0"):
        with pytest.raises(InputError, match="There is no encoding"):
            TrainOptions(encoding=name).check()


SPECTRA = "0.1,0.2,0.3,oak\n0.2,0.3,0.4,ash\n0.5,0.1,0.2,oak\n0.3,0.4,0.1,ash\n"
COUNTS = "380,700,420,oak\n610,390,640,ash\n" * 6


@pytest.mark.parametrize(
    ("first", "body", "is_header"),
    [
        ("400,450,500,species", SPECTRA, True),
        ("412.5,455,530,species", SPECTRA, True),
        ("400,450,500,species", COUNTS, True),
        ("400,450,500,price", SPECTRA.replace("oak", "1").replace("ash", "0"), True),
        ("400,450,500,oak", SPECTRA, False),
        ("0.4,0.1,0.3,elm", SPECTRA, False),
        ("412,455,530,species", COUNTS, None),
        ("500,400,450,species", COUNTS, None),
        ("500.5,400,450,elm", COUNTS, False),
        ("500,400,450,species", SPECTRA, None),
        ("2019,2020,2021,2022", SPECTRA.replace("oak", "1").replace("ash", "0"), None),
    ],
)
def test_a_first_row_of_numbers_is_settled_with_a_note_or_by_the_user(tmp_path, first, body, is_header):
    path, rows = written(tmp_path, f"{first}\n{body}"), body.count("\n")

    def read(header):
        table = read_table(TrainOptions(data=str(path), header=header))
        return len(table.row_numbers), " ".join(table.notes)

    assert (read("yes"), read("no")) == ((rows, ""), (rows + 1, ""))
    if is_header is None:
        with pytest.raises(InputError, match=r"row 1 .* header or data. Pass --header yes or --header no"):
            read("auto")
    else:
        count, notes = read("auto")
        assert count == rows + (not is_header)
        assert ("is taken as the header" if is_header else "no header, so row 1 is an example") in notes


HOMES = "ref,sold,area,garden,price\n91,1/3/2026,0.5,Yes,2\n92,,7,no,3\n"


@pytest.mark.parametrize(
    ("width", "options", "expected"),
    [
        (2, {"drop": ["REF", "sold"]}, [[0.5, 1], [7, 0]]),
        (2, {"drop": ["1,2"]}, [[0.5, 1], [7, 0]]),
        (2, {"drop": ["ref"], "target": "price"}, [[0.5, 1], [7, 0]]),
        (1, {"drop": ["ref"], "target": "price"}, [[0.5], [7]]),
        (2, {"drop": ["ref", "sold"], "skip_missing": True}, [[0.5, 1], [7, 0]]),
    ],
)
def test_columns_are_dropped_and_yes_is_1_unless_the_model_fits_without(tmp_path, width, options, expected):
    feed, source = fed(written(tmp_path, HOMES), [port(width)], [REGRESSOR], "values", **options)
    assert [one[0].tolist() for one in source.batch(0)] == [expected, [[2], [3]]]
    assert ("Reading yes as 1 and no as 0 in 'garden'." in feed.notes) == (width == 2)


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"drop": ["solt"]}, "no column 'solt'. Did you mean 'sold'"),
        ({"drop": ["price"], "target": "price"}, "both --target and --drop"),
        ({"drop": ["1,2,3,4,5"]}, "leaves none"),
    ],
)
def test_a_wrong_drop_is_refused(tmp_path, options, mentions):
    with pytest.raises(InputError, match=mentions):
        fed(written(tmp_path, HOMES), [port(2)], **options)


def test_rows_that_lack_a_value_are_skipped_on_request_and_counted(tmp_path):
    gaps = CLEAN.replace("\n3,", "\n#DIV/0!,1,dog\n1,,dog\n1,2,?\n3,")
    feed, source = fed(written(tmp_path, gaps), [port(2)], skip_missing=True)
    assert [one[0].tolist() for one in source.batch(0)] == [X, Y]
    assert "Skipped 3 of 7 rows for a missing value: rows 4, 5 and 6." in feed.notes
    with pytest.raises(InputError, match=r"row 7, column 2 .* '4x', which is not a number"):
        fed(written(tmp_path, gaps.replace("4000", "4x")), [port(2)], skip_missing=True)
    with pytest.raises(InputError, match=r"every row lacks a value. Leave out 'a'"):
        fed(written(tmp_path, "a,b,y\nNA,1,0\nNA,2,1\n3,,1\n"), [port(2)], skip_missing=True)


def test_options_for_tables_get_a_note_with_other_data(tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=Y)
    feed, _ = fed(tmp_path / "d.npz", [port(2)], drop=["a"], pixel_range=(0, 1))
    assert "Of no use with this data: --drop and --pixel-range." in feed.notes


def test_columns_feed_several_inputs_and_outputs(tmp_path):
    path = written(tmp_path, 'cost,review,stars,age\n2,"good, very",5,30\n7,bad,1,40\n')
    ports = [port(1, name="age"), port(name="review", dtype="string")]
    outputs = [Output("stars", (1,)), Output("cost", (1,))]
    inputs, targets = fed(path, ports, outputs, "values", target="cost,stars")[1].batch(0)
    assert [one.tolist() for one in inputs] == [[[30], [40]], [b"good, very", b"bad"]]
    assert [one.tolist() for one in targets] == [[[5], [1]], [[2], [7]]]


@pytest.mark.parametrize(
    ("content", "target", "output", "need", "expected"),
    [
        ("a,y\n1,yes\n5,no\n", None, Output("out", (1,), "sigmoid"), "binary", [[1], [0]]),
        ("a,y\n1,TRUE\n5,False\n", None, Output("out", (1,), "sigmoid"), "binary", [[1], [0]]),
        ("a,y\n1,2\n5,0\n", None, CLASSIFIER, "one_hot", [[0, 0, 1], [1, 0, 0]]),
        ("a,y\n1,b\n5,a\n", None, Output("out", (2,)), "values", [[0, 1], [1, 0]]),
        ("a,p,q,r\n1,0,0,1\n5,0,1,0\n", "p,q,r", CLASSIFIER, "labels", [2, 1]),
    ],
)
def test_targets_take_the_form_of_the_loss(tmp_path, content, target, output, need, expected):
    source = fed(written(tmp_path, content), [port(1)], [output], need, target=target)[1]
    assert source.batch(0).targets[0].tolist() == expected


def test_the_preview_tells_what_feeds_what(tmp_path):
    preview = fed(written(tmp_path, GERMAN), [port(2)])[0].preview()
    assert decode(encode(preview)) == preview
    assert (preview.kind, preview.examples, preview.rows[0]) == ("table", 4, ("1,5", "-2", "dog"))
    assert preview.connections == (
        Connection("input", "in", ("width", "Größe"), (2,), "float32"),
        Connection("target", "out", ("kind",), (), "int32", ("ant", "café", "dog")),
    )
    assert {"Separator": "semicolon", "Decimal mark": "comma"}.items() <= preview.details.items()


@pytest.mark.parametrize("limit", ["TABLE_BYTES", "TABLE_CELLS", "TABLE_COLUMNS", "TEXT_BYTES"])
def test_limits_are_stated(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        fed(written(tmp_path, CLEAN), [port(2)])


@settings(max_examples=80)
@given(
    rows=st.integers(2, 5).flatmap(
        lambda width: st.lists(
            st.lists(st.floats(-1e20, 1e20), min_size=width, max_size=width), min_size=1, max_size=6
        )
    ),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    cell=st.sampled_from(["{}", '"{}"', " {} "]),
    above=st.sampled_from(["", "header", "title"]),
)
def test_numbers_come_back_exactly_or_are_called_ambiguous(
    tmp_path_factory, rows, style, encoding, ending, cell, above
):
    separator, mark = style
    lines = [[repr(value).replace(".", mark) for value in row] for row in rows]
    lines = [[f"é{place}" for place in range(len(rows[0]))]] * bool(above) + lines
    text = ending.join(
        ["Résumé"] * (above == "title") + [separator.join(map(cell.format, one)) for one in lines]
    )
    path = written(tmp_path_factory.mktemp("table"), text.encode(encoding))
    try:
        table = read_table(TrainOptions(data=str(path)))
        values = TableValues(table)
        np.testing.assert_array_equal(np.transpose([values.numbers(one) for one in table.columns]), rows)
    except InputError as error:
        assert "may mean" in str(error)


@settings(max_examples=100)
@given(st.text('01,;.\t "\n\r-e(²a#', max_size=40).map(str.encode) | st.binary(max_size=40))
def test_any_bytes_give_whole_columns_or_a_message(tmp_path_factory, data):
    try:
        table = read_table(TrainOptions(data=str(written(tmp_path_factory.mktemp("table"), data))))
        assert {len(TableValues(table).labels(one)) for one in table.columns} == {len(table.row_numbers)}
    except InputError as error:
        assert error.__cause__ is None  # Our own refusal, not a crash in other words.
