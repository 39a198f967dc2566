"""Programs that look faulty and are not, each beside a twin that is."""

import pytest

from tests.engine.programs import watched

SEARCH = """
def evaluate(point):
    with tf.GradientTape() as tape:
        tape.watch(point)
        cost = tf.reduce_sum(tf.exp(point) - 200.0 * point)  # here
    return cost, tape.gradient(cost, point)
evaluate = {wrap}(evaluate)
held = tf.Variable(tf.zeros(3))
def probe(point):
    held.assign(point)
    return evaluate({argument})
best, stride = tf.zeros(3), 1.0
cost, slope = probe(best)
for _ in range(40):
    trial = best - stride * slope
    trial_cost, trial_slope = probe(trial)
    if trial_cost < cost or {accepts_all}:
        best, cost, slope = trial, trial_cost, trial_slope
    else:
        stride /= 2
"""


@pytest.mark.parametrize("wrap", ["", "tf.function"])
@pytest.mark.parametrize("argument", ["point", "held"])
@pytest.mark.parametrize("accepts_all", [False, True])
def test_an_overflow_is_a_fault_only_if_the_program_goes_on_from_it(tmp_path, wrap, argument, accepts_all):
    outcome = watched(tmp_path, SEARCH.format(**locals()))
    if accepts_all:
        assert (outcome.alarms[0].op, outcome.alarms[0].line) == ("Exp", outcome.marked_line)
    else:
        assert [(one.severity, one.cause) for one in outcome.run.findings] == [("info", "rejected_trial")]


HEADS = """
import {package} as keras
given = keras.Input((4,))
model = keras.Model(given, [keras.layers.Dense(1, name=name)(given) for name in ("kept", "off")])
model.compile("sgd", ["mse", "mse"], loss_weights={weights}, run_eagerly={eagerly})
model.fit(x, [x[:, :1], x[:, 1:2]], batch_size=1, verbose=0)
"""


@pytest.mark.parametrize(("package", "eagerly"), [("keras", False), ("keras", True), ("tf_keras", False)])
def test_a_head_with_a_loss_weight_of_zero(tmp_path, package, eagerly):
    weights = [1.0, 0.0]
    (finding,) = watched(tmp_path, HEADS.format(**locals())).run.findings
    assert (finding.severity, finding.cause) == ("info", "switched_off")
    assert finding.variables == ("off/kernel", "off/bias")


def test_a_loss_weight_of_zero_on_every_head_is_a_fault(tmp_path):
    outcome = watched(tmp_path, HEADS.format(package="keras", eagerly=False, weights=[0.0, 0.0]))
    assert [one.kind for one in outcome.alarms] == ["zero_gradient"]


@pytest.mark.parametrize("wrap", ["", "tf.function", "tf.function(jit_compile=True)"])
@pytest.mark.parametrize("start", [1, 0])
def test_a_complex_variable(tmp_path, wrap, start):
    program = f"""
    w = tf.Variable([{start} * (3 + 4j)], dtype=tf.complex64, name="w")
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.math.log(tf.abs(w)))
        w.assign_sub(0.1 * tape.gradient(loss, w))
    step = {wrap}(step)
    step()
    """
    outcome = watched(tmp_path, program)
    assert (outcome.run.notes, [one.op for one in outcome.alarms]) == ([], [] if start else ["Log"])
