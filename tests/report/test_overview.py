import json

import numpy as np
import pytest

from gradviz.cli.progress import findings_table
from gradviz.comparison.comparer import Comparer
from gradviz.core.statistics import APPLIED
from gradviz.diagnosis.outcome import gaps
from gradviz.diagnosis.overview import overview
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.recording.writer import Writer
from gradviz.report.comparing.text import summary
from gradviz.report.export import export
from tests.report import samples


@pytest.mark.parametrize(
    ("norms", "none", "reason", "level", "words"),
    [
        ([1, 2], (), "done", "clear", "In 2 recorded steps"),
        ([1, samples.NAN], (), "done", "unclear", "NaN or Inf gradients"),
        ([1, 2], ("w",), "done", "unclear", "gradients that are None"),
        ([0, 0], (), "done", "unclear", "nothing but zero gradients"),
        ([1, 2], (), "failed", "unclear", "The run failed"),
        ([1, 2], (), None, "unclear", "so far"),
        ([], (), "done", "unclear", "No gradients were recorded"),
    ],
)
def test_without_findings_the_verdict_claims_only_what_was_recorded(
    tmp_path, norms, none, reason, level, words
):
    writer = Writer(tmp_path / "run.gradviz")
    samples.add_norms(writer, "train", {"w": norms}, none)
    writer.commit()
    writer.close(reason=reason) if reason else writer.abandon()
    with Recording(writer.path) as recording:
        about = overview(recording, ReportSelection())
    assert about.verdict.level == level
    assert words in f"{about.verdict.headline} {about.verdict.detail}"
    assert any("incomplete" in caveat for caveat in about.caveats) == (reason is None)


def test_the_verdict_names_the_root_cause_and_the_limits(troubled):
    about = overview(troubled, ReportSelection(["dense/bias"], 1, 3))
    assert about.verdict.headline == "1 error and 1 warning found"
    assert about.verdict.detail == f"Start with: No gradient in {samples.ODD}, at train.py:23."
    synthetic, dropped, limited = about.caveats
    assert "synthetic" in synthetic and dropped.startswith("1 step ran")
    assert "1 of 5 variables and steps 1 to 2" in limited


@pytest.mark.parametrize(
    ("note", "mark", "dropped", "words"),
    [
        ("It was missed.", {"unwatched": True}, 0, "some gradients went unwatched"),
        ("A gradient is not watched: why.", {}, 0, "some gradients went unwatched"),  # From release 0.1.
        ("Saved.", {"unwatched": False}, 2, "2 steps ran without being recorded"),
    ],
)
def test_no_verdict_is_clean_with_a_gap(tmp_path, note, mark, dropped, words):
    writer = Writer(tmp_path / "run.gradviz")
    writer.count_dropped(samples.add_norms(writer, "train", {"w": [1, 2]}), dropped)
    writer.add_event("note", note, **mark)
    writer.close(reason="done")
    with Recording(writer.path) as recording:
        verdict = overview(recording, ReportSelection()).verdict
        assert verdict.level == "unclear" and words in verdict.detail
        assert words in findings_table([], gaps(recording))
        export(recording, tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_text())["unwatched"] == (not dropped)


def test_the_headline_counts_the_stream_that_an_optimizer_took(tmp_path):
    writer = Writer(tmp_path / "run.gradviz")
    samples.add_norms(writer, "attack", {"noise": [1] * 9})
    stream = samples.add_norms(writer, "train", {"w": [2, 1]})
    writer.put(stream, APPLIED, np.arange(2), np.ones(2), np.arange(1))
    writer.close(reason="done")
    with Recording(writer.path) as recording:
        assert overview(recording, ReportSelection()).extent.startswith("2 steps") and recording.steps == 9
        assert "agree on their 2 shared steps" in summary(Comparer(recording, recording).compare())
