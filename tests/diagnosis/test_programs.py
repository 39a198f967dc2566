"""The rules on what real training records."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.optimizers import SGD, Adam

import gradviz
from gradviz.diagnosis import exploding
from gradviz.diagnosis.evidence import Evidence
from gradviz.recording.reader import Recording
from tests.diagnosis import programs
from tests.diagnosis.programs import NORMAL, UNIFORM, fit, loop, one_weight, session, squared, stack, target

Descent = tf.compat.v1.train.GradientDescentOptimizer
OldAdam = tf.compat.v1.train.AdamOptimizer
SIGNS = (NORMAL[:32, :1] > 0).astype("float32") * 2 - 1


def margin(y, out):
    return tf.reduce_mean(tf.nn.relu(1 - y * out))


# The kind and cause, a variable that must be named, and the program.
FAULTY = [
    ("vanishing depth", "h0/kernel", lambda: loop(stack(9, "sigmoid"), 0.05)),
    ("vanishing depth", "h0/kernel", lambda: loop(stack(9, "sigmoid"), 0.05, order=slice(None, None, -1))),
    ("vanishing depth", "l0/w", lambda: session(10, tf.nn.relu, Descent(0.05), spread=0.03)),
    ("vanishing depth", "l0/w", lambda: session(8, tf.tanh, Descent(0.1), spread=0.025, bias=0.1)),
    (
        "vanishing flat",
        "h0/kernel",
        lambda: loop(
            stack(
                7,
                "tanh",
                last="uniform",
                kernel_initializer=keras.initializers.RandomNormal(0, 0.02),
                use_bias=False,
            ),
            0.05,
            loss=lambda y, out: programs.squared(y, out - tf.reduce_mean(out)),
        ),
    ),
    ("exploding divergence", "w", lambda: one_weight(1.2)),
    ("exploding large_weights", "l0/w", lambda: session(8, tf.nn.relu, Descent(1e-12), spread=1.0)),
    ("exploding large_weights", "recurrent_kernel", lambda: programs.recurrent(0.6)),
    ("zero_gradient zero_weights", "l0/w", lambda: session(2, tf.tanh, Descent(0.05), spread=0.0)),
    ("zero_gradient flat_op", "l0/w", lambda: session(1, tf.sign, Descent(0.01))),
    ("dead_units learning_rate", "h0/bias", lambda: fit(stack(2, "relu", 48), Adam(0.4), UNIFORM)),
    ("dead_units initialisation", "l0/b", lambda: session(2, tf.nn.relu, Descent(0.02), bias=-8.0)),
    ("vanishing saturation", "l1/w", lambda: session(2, tf.tanh, OldAdam(3.0), x=UNIFORM * 10)),
    ("zero_gradient saturation", "h1/kernel", lambda: loop(stack(2, "sigmoid"), Adam(3.0), UNIFORM * 10)),
    ("zero_gradient flat_op", "l0/w", lambda: session(2, tf.tanh, Descent(0.02), bias=-30.0)),
    (
        "over_clipping global_norm",
        "h0/kernel",
        lambda: loop(stack(1, "tanh"), SGD(0.05, global_clipnorm=1e-3)),
    ),
    (
        "over_clipping value",
        "l0/w",
        lambda: session(1, tf.tanh, Descent(0.05), clip=lambda one: tf.clip_by_value(one, -1e-4, 1e-4)),
    ),
    ("not_updated not_applied", "out/kernel", lambda: loop(stack(1, "tanh"), Adam(0.01), keep=slice(2))),
    ("not_updated not_applied", "out/kernel", lambda: loop(stack(1, "tanh"), 0.03, keep=slice(2))),
    ("not_updated not_applied", "h0/kernel", lambda: loop(stack(1, "tanh"), None)),
    ("not_updated not_applied", "l0/w", lambda: session(1, tf.tanh, Descent(0.03), keep=slice(2, None))),
    ("not_updated zero_rate", "l0/w", lambda: session(1, tf.tanh, Descent(0.0))),
    ("not_updated tiny_rate", "l0/w", lambda: session(1, tf.tanh, Descent(1e-12))),
]
HEALTHY = {
    "converged": lambda: one_weight(0.5),
    "ascent": lambda: one_weight(-0.2),
    "margin met": lambda: loop(stack(1, "relu"), 0.3, NORMAL[:32], SIGNS, margin, steps=150),
    "huge targets": lambda: loop(stack(2, "relu"), Adam(0.01, clipnorm=1), y=target(NORMAL) * 5e4 + 2e5),
    "routine clipping": lambda: session(1, tf.tanh, Descent(0.1), clip=lambda one: tf.clip_by_norm(one, 0.1)),
    "zero last layer": lambda: loop(stack(2, "relu", last="zeros"), 0.02),
    "single examples": lambda: loop(stack(3, "relu"), 0.003, size=1, steps=150),
    "warm-up": lambda: loop(
        stack(1, "relu"),
        SGD(keras.optimizers.schedules.CosineDecay(0.0, 40, warmup_target=0.05, warmup_steps=10)),
    ),
    "accumulation": lambda: loop(stack(1, "relu"), SGD(0.05, gradient_accumulation_steps=5)),
    "critic": programs.critic_with_penalty,
    "attention": programs.attention,
    "look only": programs.train_then_look,
}


def alarms(program, tmp_path):
    keras.utils.set_random_seed(0)
    with gradviz.watch(tmp_path / "run.gradviz"):
        program()
    with Recording(tmp_path / "run.gradviz") as recording:
        assert recording.steps >= 40
        assert recording.notes == []
        return [finding for finding in recording.findings if finding.reaches("warning")]


@pytest.mark.parametrize(("label", "variable", "program"), FAULTY, ids=[case[0] for case in FAULTY])
def test_a_fault_gets_one_finding(label, variable, program, tmp_path):
    found = alarms(program, tmp_path)
    assert [f"{finding.kind} {finding.cause}" for finding in found] == [label]
    assert any(name.endswith(variable) for name in found[0].variables)
    assert found[0].line in dict(found[0].source)


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_training_gets_no_alarm(name, tmp_path):
    assert alarms(HEALTHY[name], tmp_path) == []


def test_a_dead_layer_is_blamed_with_its_line_and_node(tmp_path):
    def program():
        dead = keras.layers.Dense(16, "relu", bias_initializer=keras.initializers.Constant(-9), name="dead")
        first, last = keras.layers.Dense(8, "tanh", name="first"), keras.layers.Dense(1, name="last")
        loop(keras.Sequential([keras.Input((10,)), first, dead, last]), 0.01)

    (finding,) = alarms(program, tmp_path)
    assert finding.node == "dead"
    assert "Constant(-9)" in dict(finding.source)[finding.line]
    assert "16 of 16 in dead" in finding.message
    assert "biases of size 9" in finding.message
    assert set(finding.variables) == {"dead/kernel", "dead/bias", "first/kernel", "first/bias", "last/kernel"}


def test_a_layer_that_starts_sparse_and_then_dies_is_not_blamed_on_its_biases(tmp_path):
    layers = keras.layers.Dense(32, "relu"), keras.layers.Dropout(0.7), keras.layers.Dense(1)

    def program():
        loop(keras.Sequential([keras.Input((10,)), *layers]), Adam(1.0), UNIFORM + 5, size=1)

    (finding,) = alarms(program, tmp_path)
    assert (finding.kind, finding.cause) == ("dead_units", "learning_rate")
    assert finding.first_step > 0 and "biases" not in finding.message + finding.fix


def test_a_tanh_layer_before_one_that_dies_is_not_called_dead(tmp_path):
    def program():
        first = keras.layers.Dense(8, "tanh", name="first")
        dying = keras.layers.Dense(8, "relu", name="dying")
        model = keras.Sequential([keras.Input((10,)), first, dying, keras.layers.Dense(1)])

        def killing(y, out):
            dying.bias.assign_sub(tf.ones(8))
            return squared(y, out)

        loop(model, 0.001, loss=killing)

    (finding,) = alarms(program, tmp_path)
    assert "in dying" in finding.message and "in first" not in finding.message
    assert "first/kernel" in finding.variables


def diverging_lengths(program, tmp_path):
    """The numbers of steps after which the run, had it ended there, would be said to diverge."""
    keras.utils.set_random_seed(0)
    with gradviz.watch(tmp_path / "run.gradviz"):
        program()
    with Recording(tmp_path / "run.gradviz") as recording, np.errstate(all="ignore"):
        ends = (Evidence(recording, recording.streams[0], steps, True) for steps in range(1, 15))
        return [one.steps for one in ends if exploding.judge(one)]


@pytest.mark.parametrize("optimizer", [Adam, keras.optimizers.RMSprop])
def test_a_short_run_that_ends_in_an_overshoot_does_not_diverge(optimizer, tmp_path):
    assert diverging_lengths(lambda: programs.overshoot(optimizer(), 14), tmp_path) == []


def test_a_short_run_that_keeps_growing_diverges(tmp_path):
    assert diverging_lengths(lambda: one_weight(12.0, 14), tmp_path) == [3, *range(5, 15)]


def test_an_overshoot_of_a_hand_written_adaptive_update_does_not_diverge(tmp_path):
    def program():
        weights = tf.Variable(tf.fill([1000], 1e-6))
        for step in range(14):
            with tf.GradientTape() as tape:
                loss = tf.square(tf.reduce_sum(weights))
            weights.assign_sub(0.1 / (step + 1) * tf.sign(tape.gradient(loss, weights)))

    assert diverging_lengths(program, tmp_path) == []


def test_an_overshoot_under_clipping_does_not_diverge(tmp_path):
    def program():
        weights = tf.Variable(tf.fill([1000], 1e-6))
        optimizer = SGD(keras.optimizers.schedules.InverseTimeDecay(0.1, 1, 1), clipvalue=0.002)
        for _ in range(14):
            with tf.GradientTape() as tape:
                loss = 1e3 * tf.square(tf.reduce_sum(weights) * 10 - 0.0099)
            optimizer.apply([tape.gradient(loss, weights)], [weights])

    assert diverging_lengths(program, tmp_path) == []
