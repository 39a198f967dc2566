import pytest

from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from gradviz.report.overview import overview
from gradviz.report.selection import ReportSelection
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
