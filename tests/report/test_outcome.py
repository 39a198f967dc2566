"""Whether a change helped."""

import numpy as np
import pytest

from gradviz.comparison.comparer import Comparer
from gradviz.comparison.words import summarise
from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from tests.report.samples import NAN, add_norms, with_cancelled_bias

CUT = Finding("no_gradient", "error", "It is cut off.", "", variables=("w",))
NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 100))


def record(path, loss, findings=(), streams=None, **meta):
    writer, loss = Writer(path, **meta), np.broadcast_to(loss, 100).astype(float)
    for name, variables in (streams or {"model": ["w"]}).items():
        stream = add_norms(writer, name, dict.fromkeys(variables, np.abs(np.nan_to_num(loss)) + 1))
        writer.put(stream, series.APPLIED, np.arange(100), np.ones((100, 1)), np.array([0]))
        writer.put(stream, series.LOSS, np.arange(100), loss)
        writer.put(stream, series.LOSS_STATUS, np.arange(100), series.status_of(loss))
    for number, finding in enumerate(findings):
        writer.set_finding(str(number), finding)
    writer.close()
    return path


def compare(a, b):
    with Recording(a) as first, Recording(b) as second:
        comparison = Comparer(first, second).compare()
        return comparison, summarise(comparison)


@pytest.mark.parametrize(
    ("a", "b", "headline", "level"),
    [
        ((1,), (0.58,), "B is better: its loss is 42% lower", "clear"),
        ((0.1,), (3,), "B is worse: its loss is 30 times higher", "warning"),
        ((-1,), (-1.5,), "B is better: its loss is 0.5 lower", "clear"),
        (
            (1 + NOISE[0],),
            (1 + NOISE[1],),
            "B is neither better nor worse: its loss is about the same",
            "unclear",
        ),
        ((1,), ([1] * 99 + [NAN],), "B is worse: its loss turns NaN or Inf", "warning"),
        ((1, [CUT]), (1.5,), "B is better in part: its loss is 50% higher and 1 finding is fixed", "unclear"),
        ((1,), (1, [CUT]), "B is worse: its loss is about the same and 1 finding is new", "error"),
    ],
)
def test_the_headline_is_the_outcome(tmp_path, a, b, headline, level):
    verdict = compare(record(tmp_path / "a", *a), record(tmp_path / "b", *b))[1].verdict
    assert (verdict.headline, verdict.level) == (headline, level)


@pytest.mark.parametrize(
    ("second", "why"),
    [
        ({"settings": {"Loss": "huber"}}, "differ in loss"),
        ({"streams": {"g": ["w"], "d": ["v"]}}, "as in a GAN"),
    ],
)
def test_losses_that_mean_different_things_are_not_ranked(tmp_path, second, why):
    about = compare(record(tmp_path / "a", 1), record(tmp_path / "b", 0.1, **second))[1]
    assert about.result.judgement == "unknown" and why in about.verdict.detail


def test_a_run_from_before_models_had_the_scripts_names_still_compares(tmp_path):
    old = {"model": ["hidden/w"], "model_2": ["model/hidden/w"], "model_3": ["model/hidden/w_2"]}
    new = {"actor": ["hidden/w"], "critic": ["critic/hidden/w"], "target": ["target/hidden/w"]}
    before, after = (
        Finding("exploding", "error", "", "", variables=(one,))
        for one in ("model/hidden/w", "critic/hidden/w")
    )
    comparison, _ = compare(record(tmp_path / "a", 1, [before], old), record(tmp_path / "b", 1, [after], new))
    assert [(one.pair.name, one.pair.names) for one in comparison.streams] == [
        ("model / actor", ["hidden/w"]),
        ("model_2 / critic", ["critic/hidden/w"]),
        ("model_3 / target", ["target/hidden/w"]),
    ]
    assert [one.fate for one in comparison.findings] == ["kept"] and comparison.only_in(0) == []


def test_noise_does_not_lead_the_ranking(tmp_path):
    a, b = (
        with_cancelled_bias(tmp_path / name, scales=one)
        for name, one in zip("ab", ([1] * 4, [1.1, 50, 1.2, 1.3]), strict=True)
    )
    assert [one.name for one in compare(a, b)[0].streams[0].ranking][::3] == ["norm/beta", "conv/bias"]
