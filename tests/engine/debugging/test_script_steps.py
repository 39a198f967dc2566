"""A paused script shows a step as it was before its update, saves it, and tries changes on it."""

import numpy as np
import pytest

from gradviz.control.process import EngineProcess
from gradviz.core.breakpoints import Breakpoint
from gradviz.core.inspection import Query
from gradviz.core.options import ScriptOptions
from gradviz.messages import replies, requests
from tests.engine.capture.test_repeating import repeat

SCRIPT = """
import numpy as np, tensorflow as tf
w = tf.Variable([[1.0], [2.0]], name="line/kernel")
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x @ w))
    w.assign_sub(0.25 * tape.gradient(loss, w))
step = {wrap}(step)
for number in range(10 ** 6):
    step(tf.constant([[1.0, 0.0], [0.0, np.nan if number == {bad} else 1.0]]))
"""


class Script:
    def __init__(self, folder, wrap, bad, *breakpoints):
        (folder / "script.py").write_text(SCRIPT.format(wrap=wrap, bad=bad))
        options = ScriptOptions(
            str(folder / "run.gradviz"), script=str(folder / "script.py"), debug=True, scratch=str(folder)
        )
        self.engine, self.seen = EngineProcess(None), []
        self.engine.send(requests.RunScript(options, breakpoints=breakpoints))

    def until(self, kind, request=None):
        if request:
            self.engine.send(request)
        while not isinstance(reply := self.engine.receive(120), kind):
            assert reply is not None
            assert not isinstance(reply, replies.Exited | replies.RequestRefused), (
                reply,
                self.engine.output_tail,
            )
            self.seen.append(reply)
        return reply

    def look(self, quantity, name=None):
        answer = self.until(
            replies.Inspected, requests.InspectTensor(Query(quantity, name, view="table"))
        ).answer
        assert not answer.problem
        return answer.cells.ravel().tolist()


@pytest.fixture
def start(tmp_path):
    scripts = []
    yield lambda *settings: scripts.append(Script(tmp_path, *settings)) or scripts[-1]
    for script in scripts:
        script.engine.close()


@pytest.mark.parametrize("wrap", ["", "tf.function"])
def test_a_breakpoint_a_pause_and_a_nan_each_show_their_step(tmp_path, start, wrap):
    script = start(wrap, 6, Breakpoint("step", 2), Breakpoint("non_finite"))
    assert script.until(replies.Paused).pause.step == 2
    weights = np.array([1, 2]) * 0.75**2
    assert script.look("weights") == script.look("gradient") == script.look("activation") == weights.tolist()
    assert script.look("update") == (-weights / 4).tolist()
    assert script.look("example_loss") == (weights**2).tolist()
    script.until(replies.StepSaved, requests.SaveStep(str(tmp_path / "saved.gradstep")))
    assert repeat(tmp_path / "saved.gradstep").series("line/kernel")[0] == pytest.approx(
        np.linalg.norm(weights)
    )
    assert script.until(replies.Paused, requests.StepRun()).pause.step == 3
    assert script.until(replies.Paused, requests.ResumeRun()).pause.step == 6
    assert script.look("weights") == [0.75**6, 2 * 0.75**6]
    assert np.isnan(script.look("batch")).tolist() == [False, False, False, True]
    assert [one.number for one in script.seen if isinstance(one, replies.StepKept)][:1] == [6]


def test_a_pause_captures_the_next_step_and_other_rates_can_be_tried(start):
    script = start("tf.function", -1, Breakpoint("step", 1))
    script.until(replies.Paused)
    script.until(replies.StateChanged, requests.ResumeRun())
    assert script.until(replies.Paused, requests.PauseRun()).pause.step > 1
    results = script.until(replies.TrialsEnded, requests.RunTrials("rates")).results
    unchanged, lower, *_ = results.trials
    assert (unchanged.losses[:2], lower.change) == ([2.5, 2.5 * 0.75**2], "learning rate 10 times lower")
    assert lower.losses[1] == pytest.approx(2.5 * 0.975**2)
