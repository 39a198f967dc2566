import csv
import json
import math
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.export import export, export_tensorboard
from gradviz.report.html import render
from tests.report import samples
from tests.report.samples import ODD


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def csv_rows(recording, folder, selection=None):
    export(recording, folder / "out.csv", selection)
    with (folder / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_csv_tells_none_zero_nan_and_empty_apart(troubled, tmp_path):
    expected = """\
stream,step,variable,status,grad_norm,applied_norm,clipped_fraction,max_abs,\
zero_fraction,weight_norm,update_norm,grad_rms,update_ratio
generator,0,dense/kernel,ok,3.0,0.6,1.0,0.5,0.5,0.5,0.5,1.2247449,1.0
generator,0,dense/bias,ok,4.0,0.8,1.0,0.25,0.25,0.25,0.25,1.6329932,1.0
generator,0,'ODD,none,,,0,,,,,,
generator,1,dense/kernel,ok,0.3,,0,,,,,0.12247449,
generator,1,dense/bias,zero,0,,0,,,,,0,
generator,1,'ODD,none,,,0,,,,,,
generator,2,dense/kernel,non_finite,nan,nan,0,,,,,nan,
generator,2,dense/bias,ok,1e-25,nan,0,,,,,4.082483e-26,
generator,2,'ODD,none,,,0,,,,,,
generator,3,dense/kernel,non_finite,inf,,0,,,,,inf,
generator,3,dense/bias,ok,1e+21,,0,,,,,4.082483e+20,
generator,3,'ODD,none,,,0,,,,,,
'@critic,0,critic/w,ok,1e-200,,0,,,,,1e-200,
'@critic,2,critic/w,ok,1e+200,,0,,,,,1e+200,"""
    assert csv_rows(troubled, tmp_path) == [
        row.split(",") for row in expected.replace("ODD", ODD).split("\n")
    ]


def test_csv_holds_exactly_the_selection_across_blocks(tmp_path):
    norms = {f"v{index}": np.arange(1, 701) * (index + 1) for index in range(300)}
    with Recording(samples.plain(tmp_path / "run.gradviz", norms)) as recording:
        rows = csv_rows(recording, tmp_path, ReportSelection(list(norms)[1:], 250, 520))[1:]
    expected = [(step, f"v{i}", (step + 1) * (i + 1)) for step in range(250, 520) for i in range(1, 300)]
    assert [(int(row[1]), row[2], float(row[4])) for row in rows] == expected


def test_json_has_the_promised_fields_and_keeps_findings_outside_the_selection(troubled, tmp_path):
    export(troubled, tmp_path / "out.json", ReportSelection(["norm/mean"]))
    report = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert [report[key] for key in ("schema", "steps", "dropped_steps", "complete")] == [1, 4, 1, True]
    [variable] = report["variables"]
    assert variable.items() >= {"shape": [3], "dtype": "float32", "trainable": False}.items()
    first, second = report["findings"]
    assert first.items() >= {"kind": "no_gradient", "variables": [ODD], "line": 23, "pass": None}.items()
    assert second["first_step"] == 2


def test_json_is_strict_whatever_the_settings_hold(tmp_path):
    with Recording(
        samples.plain(tmp_path / "run.gradviz", {"w": [1]}, settings={"a": math.inf})
    ) as recording:
        export(recording, tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["settings"] == {"a": None}


def test_html_keeps_names_as_text_and_refers_to_nothing_outside(troubled):
    markup = render(troubled)
    page = Page(markup)
    assert "blink" not in page.tags and page.tags.count("script") == 2
    assert f"{ODD} is cut off." in page.text and f"# ``` {ODD}" in page.text
    assert (
        page.text.index("1 error and 1 warning") < page.text.index("is cut off") < page.text.index("Graph\n")
    )
    assert not re.search(r"https?:|\b(src|href)=|@import", markup)


def test_html_stays_under_five_megabytes_on_noise(tmp_path):
    """This run fills every bin that 500 variables get, so a longer one would take no more room."""
    noise = 10 ** np.random.default_rng(0).uniform(-30, 30, (500, 2070))
    norms = {f"encoder/block_{index}/attention/kernel": row for index, row in enumerate(noise)}
    with Recording(samples.plain(tmp_path / "run.gradviz", norms)) as recording:
        assert len(render(recording).encode()) < 4_500_000


def test_markdown_keeps_names_as_text_when_rendered(troubled, tmp_path):
    export(troubled, tmp_path / "out.md")
    page = Page(MarkdownIt().enable("table").render((tmp_path / "out.md").read_text(encoding="utf-8")))
    assert "blink" not in page.tags
    assert f"{ODD} is cut off." in page.text and f"> 23 | x = tf.round(x)  # ``` {ODD}\n" in page.text
    assert f"\n{ODD}\n2×3\nNone\n" in page.text
    assert "\ndense/bias\n2×3\nzero on 1 step\n4\n1e21\n0\n1e21\n1\n" in page.text


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_pdf_has_searchable_text_and_only_its_heatmaps_are_pictures(troubled, tmp_path):
    export(troubled, tmp_path / "out.pdf")
    assert (tmp_path / "out.pdf").read_bytes().count(b"/Subtype /Image") == 4  # Two heatmaps and their keys.
    if not shutil.which("pdftotext"):
        pytest.skip("reading the PDF back needs pdftotext, from poppler-utils")
    text = subprocess.check_output(["pdftotext", "-enc", "UTF-8", tmp_path / "out.pdf", "-"]).decode()
    for words in (
        f"{ODD} is cut off.",
        "1 error and 1 warning",
        "synthetic",
        "NaN/Inf",
        "TensorFlow: 2.22.0",
    ):
        assert words in text


def test_tensorboard_reads_the_events(troubled, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for _ in range(2):
        export_tensorboard(troubled, tmp_path / "logs" / "run")
    assert len(list((tmp_path / "logs" / "run").iterdir())) == 1
    events = EventAccumulator(str(tmp_path / "logs" / "run")).Reload()

    def scalars(tag):
        return [(event.step, event.value) for event in events.Scalars(tag)]

    expected = [(0, 3), (1, 0.3), (2, np.nan), (3, np.inf)]
    np.testing.assert_allclose(scalars("grad_norm/generator/dense/kernel"), expected, rtol=1e-6)
    np.testing.assert_allclose(
        scalars("applied_norm/generator/dense/bias"), [(0, 0.8), (2, np.nan)], rtol=1e-6
    )
    np.testing.assert_allclose(scalars("loss/generator"), [(0, 2), (1, -1), (2, np.nan), (3, 0)])
    assert not any(ODD in tag for tag in events.Tags()["scalars"])  # None is not a number.
    assert b"1 error and 1 warning" in events.Tensors("findings")[0].tensor_proto.string_val[0]
    assert events.SummaryMetadata("findings").plugin_data.plugin_name == "text"


def test_no_format_needs_tensorflow_or_qt():
    program = (
        "import sys, gradviz.report.pdf, gradviz.report.html, gradviz.report.tensorboard, gradviz.report.csv;"
        "print({'tensorflow', 'PySide6', 'tensorboard'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
