"""Learning, tested fixes, terms, activations and metrics in the reports, the exports and a comparison."""

import csv
import json

import pytest

import gradviz
from gradviz.cli.main import main
from gradviz.recording.writer import Writer
from tests.examined_runs import LOUD, TESTED, add_examined_stream


def record(path, **changes):
    writer = Writer(path)
    add_examined_stream(writer, **changes)
    writer.set_finding("scale", TESTED)
    writer.close(reason="done")
    return str(path)


@pytest.fixture
def run(tmp_path):
    return record(tmp_path / "a.gradviz")


def written(out, *arguments):
    assert main([*arguments, "--out", str(out)]) == 0
    return out.read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["", ".md", ".html"])
def test_learning_leads_and_the_insides_follow(run, tmp_path, capsys, suffix):
    if suffix:
        text = written(tmp_path / f"report{suffix}", "report", run)
    else:
        main(["report", run])
        text = capsys.readouterr().out
    assert text.index("The loss went from 2 to 2.") < text.index("1 warning found")
    for part in (
        "is 0.011, against 0.25",
        "Loss terms on step 60",
        "83.3%",
        "-0.50",
        "2e-11",
        "val_accuracy",
    ):
        assert part in text
    assert suffix != ".html" or "<blink>" not in text


def test_json_has_learning_the_test_and_the_selected_samples(run, tmp_path):
    report = json.loads(written(tmp_path / "all.json", "report", run, "--select", "head"))
    (stream,) = report["streams"]
    assert stream["learning"] == "stalled" and stream["terms"][0] == {
        "name": LOUD,
        "file": "train.py",
        "line": 2,
    }
    assert report["findings"][0]["tested"] == {
        "change": "weight 0.01",
        "steps": 60,
        "loss_without": 0.25,
        "loss_with": 0.011,
    }
    assert stream["samples"]["term_grad_norm"] == {
        "axes": ["term", "variable"],
        "steps": [0, 60],
        "cells": [
            {"names": [LOUD, "head/kernel"], "values": [4, 8]},
            {"names": ["kind", "head/kernel"], "values": [0, 0]},
        ],
    }


def test_the_csv_and_the_api_derive_the_rms_and_the_update_over_the_weight(run, tmp_path):
    rows = list(csv.DictReader(written(tmp_path / "all.csv", "report", run).splitlines()))
    cells = [(row["grad_rms"], row["update_ratio"]) for row in rows[:3]]
    assert cells == [
        ("4.0", "0.25"),
        ("3.0", ""),
        ("4.0", ""),
    ]  # A weight of 0, and a step that is not sampled.
    opened = gradviz.open(run)
    assert (
        opened.series("head/kernel", "update_ratio")[64] == 0.5
        and opened.series("head/kernel", "grad_rms")[1] == 3
    )


def test_a_comparison_has_both_runs_metrics_and_terms(run, tmp_path):
    other = record(tmp_path / "b.gradviz", accuracy=0.875)
    samples = json.loads(written(tmp_path / "both.json", "compare", run, other))["samples"]
    found = {(one["series"], one["name"]): (one["a"], one["b"]) for one in samples}
    assert found["metric", "val_accuracy"] == ({"step": 99, "value": 0.75}, {"step": 99, "value": 0.875})
    assert found["term_grad_norm", LOUD][0] == {"step": 60, "value": 10}
    for suffix in (".md", ".html"):
        text = written(tmp_path / f"both{suffix}", "compare", run, other)
        assert "0.875 on step 99" in text and "Whether it learns" in text and "<blink>" not in text
