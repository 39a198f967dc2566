"""`gradviz doctor --self-test` passes where the probe is right, and only there."""

import pytest

from gradviz.cli import doctor
from gradviz.cli.main import main
from gradviz.engine.measure.norms import QuickNorms
from gradviz.engine.process import self_test
from gradviz.engine.process.server import Server
from gradviz.engine.recorder.run_control import RunControl
from tests.engine.training.kit import piped


@pytest.fixture
def in_this_process(monkeypatch):
    def ask_engine(python, request, answer):
        replies = []
        Server(replies.append, RunControl()).answer(piped(request))
        return piped(replies[-1])

    monkeypatch.setattr(doctor, "ask_engine", ask_engine)
    for name in ("_EARLY_STEPS", "_TURNS", "_STEPS_IN_A_TURN"):
        monkeypatch.setattr(self_test, name, 1)


def test_every_style_is_right_and_has_its_cost(in_this_process, capsys):
    assert main(["doctor", "--self-test"]) == 0
    lines = capsys.readouterr().out.splitlines()[-3:]
    assert [line.split()[0] for line in lines] == ["eager", "tf.function", "XLA"]
    assert all("numbers are right" in line and "ms watched" in line for line in lines)


def test_a_wrong_norm_is_caught(in_this_process, monkeypatch, capsys):
    quick = QuickNorms.quick
    monkeypatch.setattr(QuickNorms, "quick", lambda norms: 1.01 * quick(norms))
    monkeypatch.setattr(self_test, "STYLES", {"eager": self_test.STYLES["eager"]})
    assert main(["doctor", "--self-test"]) == 3
    assert "WRONG: grad_norm differs from NumPy's" in capsys.readouterr().out
