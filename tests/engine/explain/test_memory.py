"""What is kept of a step is bounded, and the op behind a NaN is named all the same."""

import gc
import weakref

import pytest
import tensorflow as tf

import gradviz
from gradviz.engine.explain import value_store
from tests.engine.programs import watched


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(value_store, "_MOST_BYTES", 100_000)


def living(references):
    gc.collect()
    return sum(reference() is not None for reference in references)


@pytest.mark.parametrize("keeps_tapes", [False, True])
def test_tapes_that_are_never_asked_keep_nothing_more(tmp_path, keeps_tapes):
    weight, made, tapes = tf.Variable(1.0), [], []
    with gradviz.watch(tmp_path / "run.gradviz"):
        for _ in range(30):
            with tf.GradientTape() as tape:
                result = tf.ones(5000) + weight
            made.append(weakref.ref(result))
            tapes += [tape] * keeps_tapes
        assert living(made) <= 4
    del result
    assert living(made) == 0


def test_a_step_keeps_only_what_fits(tmp_path):
    weight, made = tf.Variable(1.0), []
    with gradviz.watch(tmp_path / "run.gradviz"), tf.GradientTape():
        result = tf.ones(5000) + weight
        for _ in range(30):
            result = -result
            made.append(weakref.ref(result))
        assert living(made) <= 5


DEEP = """
w = tf.Variable(1.0, name="w")
def block(h):
    for _ in range(4):
        h = tf.tanh(h * w + 1)
    return h
def broken(h):
    return {op}  # here
block, broken = {inner}(block), {inner}(broken)
def step(batch):
    with tf.GradientTape() as tape:
        h = block(tf.nn.dropout(block(batch), 0.1))
        loss = tf.reduce_mean(block(broken(h)) + h)
    return tape.gradient(loss, w)
{outer}(step)(tf.random.normal([100, 100]))
"""


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("", ""),
        ("", "tf.function"),
        ("", "tf.recompute_grad"),
        ("tf.function", ""),
        ("tf.function", "tf.function"),
    ],
)
@pytest.mark.parametrize(
    ("op", "expected"),
    [("tf.math.log(-h)", ("Log", "forward")), ("tf.sqrt(h - tf.stop_gradient(h))", ("Sqrt", "backward"))],
)
def test_the_op_is_named_in_a_step_that_does_not_fit(tmp_path, outer, inner, op, expected):
    outcome = watched(tmp_path, DEEP.format(**locals()))
    (finding,) = outcome.alarms
    assert (finding.op, finding.pass_, finding.line) == (*expected, outcome.marked_line)
    assert "among 10,000 values from input" in finding.message
