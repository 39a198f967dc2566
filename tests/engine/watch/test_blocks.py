"""`gradviz.watch()` around some of a program's steps trains exactly as the bare program does."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import gradviz

X, Y = np.arange(16, dtype="float32").reshape(8, 2) / 8, np.ones((8, 1), "float32")


def noisy_step():
    tf.random.set_seed(0)
    weight = tf.Variable(1.0, name="weight")

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = (weight - tf.random.normal([])) ** 2
        weight.assign_sub(0.1 * tape.gradient(loss, weight))

    return weight, step


def seeded_noise(block):
    weight, step = noisy_step()
    for _ in range(3):
        with block():
            step(), step()
        step()
    return weight.numpy()


def seeded_noise_from_before(block):
    weight, step = noisy_step()
    step()
    with block():
        step(), step()
    return weight.numpy()


def line(package, dropout=0):
    package.utils.set_random_seed(0)
    model = package.Sequential(
        [package.Input((2,)), package.layers.Dropout(dropout), package.layers.Dense(1)]
    )
    model.compile(package.optimizers.Adam(0.1), "mse")
    return model


def fitted_before(block, package=keras, dropout=0.5):
    model = line(package, dropout)
    model.fit(X, Y, batch_size=4, verbose=0, shuffle=False)
    with block():
        model.fit(X, Y, batch_size=4, verbose=0, shuffle=False)
    model.fit(X, Y, batch_size=4, verbose=0, shuffle=False)
    return model.get_weights()[0]


def fitted_before_in_keras_2(block):
    return fitted_before(block, tf_keras, 0)


def fitted_in_each_block(block):
    model = line(tf_keras, 0.5)
    for _ in range(2):
        with block():
            model.fit(X, Y, batch_size=4, verbose=0, shuffle=False)
    return model.get_weights()[0]


def frozen(block, first_block=contextlib.nullcontext):
    model = line(keras)
    with first_block():
        model.train_on_batch(X, Y)
    model.trainable = False
    with block():
        model.train_on_batch(X, Y), model.train_on_batch(X, Y)
    return model.get_weights()[0]


def frozen_after_a_block(block):
    return frozen(block, block)


def python_changed(block):
    weight, rate = tf.Variable(1.0), [0.1]

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = weight * weight
        weight.assign_sub(rate[0] * tape.gradient(loss, weight))

    step()
    rate[0] = 0.3
    with block():
        step(), step()
    return weight.numpy()


def session(block, first_block=None):
    with tf.Graph().as_default(), tf.compat.v1.Session() as running:
        with (first_block or block)():
            weight = tf.compat.v1.Variable(1.0)
            train = tf.compat.v1.train.GradientDescentOptimizer(0.1).minimize(weight * weight)
            running.run(weight.initializer)
            running.run(train)
        with block():
            running.run(train), running.run(train)
        return running.run(weight)


def session_from_before(block):
    return session(block, contextlib.nullcontext)


@pytest.mark.parametrize(
    ("cells", "why_not"),
    [
        (seeded_noise, None),
        (fitted_before, None),
        (fitted_before_in_keras_2, None),
        (fitted_in_each_block, None),
        (frozen_after_a_block, None),
        (session, None),
        (seeded_noise_from_before, "seeded random numbers"),
        (frozen, "would train differently"),
        (python_changed, "would train differently"),
        (session_from_before, "built beforehand"),
    ],
)
def test_the_weights_are_those_of_the_bare_program(tmp_path, cells, why_not):
    path = tmp_path / "run.gradviz"
    np.testing.assert_allclose(cells(lambda: gradviz.watch(path)), cells(contextlib.nullcontext), rtol=1e-6)
    run = gradviz.open(path)
    assert run.findings == []
    if why_not:
        (note,) = run.notes
        assert (run.steps, why_not in note) == (0, True)
    else:
        assert (run.steps, run.notes) == (2, [])


def test_a_later_block_has_its_own_selection_and_findings(tmp_path):
    used, unused = tf.Variable(1.0, name="used"), tf.Variable(1.0, name="unused")

    @tf.function
    def step(factor):
        with tf.GradientTape() as tape:
            loss = tf.math.log(factor * used)
        return tape.gradient(loss, [used, unused])[0]

    for select, names in [("^used", ["used"]), (None, ["used", "unused"]), ("^used", ["used"])]:
        with gradviz.watch(tmp_path / "run.gradviz", select=select) as run:
            step(tf.constant(2.0))
            step(tf.constant(-2.0))
        assert ([one.name for one in run.variables], run.series("used").tolist()) == (names, [1, 1])
        found = {(one.kind, one.op or one.cause) for one in run.findings}
        assert found == {("non_finite", "Log"), *([] if select else [("no_gradient", "unused")])}
