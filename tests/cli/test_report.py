import pytest

from gradviz.cli.main import main
from tests.report import samples


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    samples.troubled(tmp_path / "run.gradviz")
    return lambda *arguments: (main(["report", *arguments]), *capsys.readouterr())


def test_without_out_it_prints_a_summary(report):
    status, out, _ = report("run.gradviz")
    assert status == 0
    assert (
        out.index("1 error and 1 warning found") < out.index("> 23 | x = tf.round(x)") < out.index("critic/w")
    )
    assert "The data was synthetic" in out
    assert "\x1b" not in out and "\\x1b[2J" in out


def test_a_pattern_and_a_range_limit_the_export(report, tmp_path):
    status, out, err = report("run.gradviz", "--out=a.csv", "--select=BIAS", "--match=text", "--steps=1:3")
    assert (status, out, err) == (0, "", "Wrote a.csv\n")
    rows = [line.split(",")[1:3] for line in (tmp_path / "a.csv").read_text().splitlines()[1:]]
    assert rows == [["1", "dense/bias"], ["2", "dense/bias"]]


def test_tensorboard_events_go_into_a_folder(report, tmp_path):
    assert report("run.gradviz", "--format", "tensorboard", "--out", "logs")[0] == 0
    assert len(list((tmp_path / "logs").glob("events.out.tfevents.*"))) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.gradviz"], "absent.gradviz"),
        (["run.gradviz", "--steps", "10"], "START:STOP"),
        (["run.gradviz", "--steps", "10:"], "has 4 steps"),
        (["run.gradviz", "--select", "bias", "--match", "scope"], "matched from the start"),
        (["run.gradviz", "--format", "tensorboard"], "needs --out"),
        (["run.gradviz", "--format", "tensorboard", "--out", "run.gradviz"], "Cannot make the folder"),
    ],
)
def test_bad_input_gets_one_message(report, arguments, cause):
    status, out, err = report(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
