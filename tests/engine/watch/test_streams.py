"""Different gradients get different curves, and no number of them stops the judging."""

import numpy as np
import pytest

from gradviz.engine.watch import room
from gradviz.recording.reader import Recording
from tests.engine.programs import watched

WRAPS = pytest.mark.parametrize("wrap", ["", "tf.function", "tf.function(jit_compile=True)"])
GRADIENT = """
def gradient(function, at):
    with tf.GradientTape() as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at)
"""


def curves(outcome):
    run = outcome.run
    with Recording(run.path) as recording:
        assert (recording.dropped_steps, run.notes) == (0, [])
        pairs = [(one.name, stream.name) for stream in recording.streams for one in stream.variables]
    return sorted(np.round(run.series(name, stream=stream), 4).tolist() for name, stream in pairs)


@WRAPS
def test_two_derivatives_from_one_line(tmp_path, wrap):
    program = f"""
    step = {wrap}(lambda point: gradient(lambda at: gradient(lambda inner: inner ** 3, at), point))
    for point in (1.0, 3.0, 4.0):
        step(tf.constant(point))
    """
    assert curves(watched(tmp_path, GRADIENT, program)) == [[3, 27, 48], [6, 18, 24]]


@WRAPS
def test_two_losses_from_one_helper(tmp_path, wrap):
    program = f"""
    w = tf.Variable(1.0)
    def step():
        first = gradient(lambda w: 2 * w, w)
        second = gradient(lambda w: 5 * w, w)
        w.assign_sub(0.1 * (first + second))
    step = {wrap}(step)
    for _ in range(4):
        step()
    """
    assert curves(watched(tmp_path, GRADIENT, program)) == [[2] * 4, [5] * 4]


@WRAPS
def test_updates_and_micro_batches_in_a_row_are_one_curve(tmp_path, wrap):
    program = f"""
    w = tf.Variable(1.0)
    def step():
        w.assign_sub(gradient(lambda w: 2 * w, w))
        w.assign_sub(gradient(lambda w: 3 * w, w))
        w.assign_sub(sum([gradient(lambda w: slope * w, w) for slope in (4, 5)]))
    step = {wrap}(step)
    step(), step()
    """
    assert curves(watched(tmp_path, GRADIENT, program)) == [[2, 3, 4, 5] * 2]


def test_a_loss_for_each_example_in_a_session(tmp_path):
    program = """
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.Variable(1.0)
        train = v1.train.GradientDescentOptimizer(0.1).minimize(w * tf.constant([1.0, 2.0, 6.0]))
        session.run(w.initializer)
        session.run(train)
    """
    assert watched(tmp_path, program).run.series(None, "loss").tolist() == [3]


def test_towers_of_a_session(tmp_path):
    program = """
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.Variable(1.0)
        towers = [tf.gradients(slope * w, w)[0] for slope in (2.0, 7.0)]
        train = v1.train.GradientDescentOptimizer(0.1).apply_gradients([(tf.add_n(towers) / 2, w)])
        session.run(w.initializer)
        session.run(train), session.run(train)
    """
    assert curves(watched(tmp_path, program)) == [[2, 2], [7, 7]]


@WRAPS
@pytest.mark.parametrize("outer", ["", "tf.function"])
def test_variables_that_are_passed_to_one_function(tmp_path, wrap, outer):
    program = f"""
    small, big = tf.Variable(1.0, name="small"), tf.Variable(8.0, name="big")
    step = {wrap}(lambda w: (w.assign_sub(0.25 * gradient(tf.square, w)), None)[1])
    both = {outer}(lambda: (step(small), step(big)))
    for _ in range(3):
        both()
    """
    outcome = watched(tmp_path, GRADIENT, program)
    assert curves(outcome) == [[2, 1, 0.5], [16, 8, 4]]
    assert outcome.run.series("big", "weight_norm").tolist() == [8, 4, 2]
    assert outcome.run.series("big", "update_norm").tolist() == [4, 2, 1]


@pytest.mark.parametrize("inner", ["", "tf.function"])
def test_a_gradient_before_and_after_its_own_loop(tmp_path, inner):
    program = f"""
    halve = {inner}(lambda point: point - 0.25 * gradient(tf.square, point))
    @tf.function
    def descend(point):
        point = halve(point)
        for _ in tf.range(3):
            point = halve(point)
        return halve(point)
    descend(tf.constant(16.0))
    """
    assert curves(watched(tmp_path, GRADIENT, program)) == [[32, 16, 8, 4, 2]]


MANY = """
step = {wrap}(lambda w, sign: (w.assign_sub(0.1 * gradient(lambda w: tf.sqrt(sign * w), w)), None)[1])
kept = []
for example in range(40):
    w = tf.Variable(4.0)
    kept.append({keep})
    for _ in range(2):
        step(w, tf.constant(-1.0 if example == {bad} else 1.0))
"""


@pytest.mark.parametrize("wrap", ["", "tf.function"])
@pytest.mark.parametrize("keep", ["None", "w"])
@pytest.mark.parametrize("bad", [30, None])
def test_streams_past_the_limit_are_still_judged(tmp_path, monkeypatch, wrap, keep, bad):
    for name in ("MOST_STREAMS", "_MOST_PER_LINE", "_MOST_IN_RESERVE"):
        monkeypatch.setattr(room, name, 4)
    outcome = watched(tmp_path, GRADIENT, MANY.format(wrap=wrap, keep=keep, bad=bad))
    assert [one.kind for one in outcome.alarms] == (["non_finite"] if bad else [])
    assert len(outcome.run.streams) == 4 + bool(bad)
    with Recording(outcome.run.path) as recording:
        assert recording.has_unwatched


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_name_keeps_the_scope_that_tells_two_weights_apart(tmp_path, package):
    program = f"""
    import {package} as keras
    class Tables(keras.layers.Layer):
        def build(self, shape):
            self.tables = []
            for scope in ("words", "places"):
                with tf.name_scope(scope):
                    self.tables.append(self.add_weight(name="table", shape=[4]))
            with tf.name_scope("alone"):
                self.gain = self.add_weight(name="gain", shape=[])
        def call(self, x):
            return self.gain * x * self.tables[0] + self.tables[1]
    model = keras.Sequential([keras.Input((4,)), Tables(name="tables")])
    model.compile("sgd", "mse")
    model.fit(x, x, verbose=0)
    """
    names = {one.name for one in watched(tmp_path, program).run.variables}
    assert names == {"tables/words/table", "tables/places/table", "tables/gain"}


@WRAPS
def test_a_loss_for_each_example_is_recorded_as_its_mean(tmp_path, wrap):
    program = f"""
    w = tf.Variable(1.0)
    step = {wrap}(lambda rows: gradient(lambda w: w * rows, w))
    step(tf.constant([1.0, 2.0, 6.0])), step(tf.constant([3.0]))
    """
    outcome = watched(tmp_path, GRADIENT, program)
    assert (outcome.run.series(None, "loss").tolist(), curves(outcome)) == ([3, 3], [[9, 3]])
