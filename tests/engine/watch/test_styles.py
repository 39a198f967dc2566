"""Streams, steps, names and numbers in the many ways that people train."""

import numpy as np
import pytest

from gradviz.recording.reader import Recording
from tests.engine.programs import watched

LINE = """
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, name="line")])
model.set_weights([np.zeros((4, 1)), np.zeros(1)])
"""
STEP = """
w, b = tf.Variable(tf.zeros((4, 1))), tf.Variable(0.0)
def gradients():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((x @ w + b - y) ** 2)
    return tape.gradient(loss, [w, b])
"""


def first_norm(outcome, rows=slice(None)):
    """Of the kernel of a line that starts at zero."""
    x, y = outcome.names["x"][rows].astype(float), outcome.names["y"][rows]
    return np.linalg.norm(2 * x.T @ y / len(x))


@pytest.mark.parametrize(
    ("package", "optimizer", "compile_options"),
    [
        ("keras", "SGD(0.1, clipnorm=0.1)", "steps_per_execution=2"),
        ("keras", "SGD(0.1, global_clipnorm=0.1, loss_scale_factor=64.0)", "run_eagerly=True"),
        ("keras", "LossScaleOptimizer(keras.optimizers.SGD(0.1, clipnorm=0.1))", "jit_compile=True"),
        ("tf_keras", "SGD(0.1, clipnorm=0.1)", "steps_per_execution=2"),
        ("tf_keras", "legacy.SGD(0.1, clipnorm=0.1)", ""),
        (
            "tf_keras",
            "SGD(0.1, clipnorm=0.1); optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)",
            "",
        ),
    ],
)
def test_fit(tmp_path, package, optimizer, compile_options):
    fit = f"""
    optimizer = keras.optimizers.{optimizer}
    model.compile(optimizer, "mse", {compile_options})
    model.fit(x, y, batch_size=6, epochs=2, shuffle=False, verbose=0)
    model.evaluate(x, y, verbose=0)
    """
    outcome = watched(tmp_path, f"import {package} as keras\n", LINE, fit)
    run = outcome.run
    assert (run.steps, len(run.streams), run.notes) == (6, 1, [])
    assert run.series("line/kernel")[0] == pytest.approx(first_norm(outcome, slice(6)), rel=1e-5)
    assert run.series(None, "loss")[0] == pytest.approx((outcome.names["y"][:6] ** 2).mean(), rel=1e-5)
    applied = [run.series(name, "applied_norm")[0] for name in ("line/kernel", "line/bias")]
    assert (np.hypot(*applied) if "global" in optimizer else applied[0]) == pytest.approx(0.1, rel=1e-5)
    assert run.series("line/kernel", "update_norm")[0] == pytest.approx(applied[0] * 0.1, rel=1e-4)
    assert run.series("line/kernel", "clipped_fraction").tolist() == [1] * 6
    assert run.series(None, "learning_rate") == pytest.approx([0.1] * 6)
    with Recording(run.path) as recording:
        assert [event.step for event in recording.events if event.kind == "epoch"] == [2, 5]
        assert [node.kind for node in recording.graph(recording.streams[0]).nodes] == ["InputLayer", "Dense"]


@pytest.mark.parametrize("eagerly", [False, True])
def test_accumulation_applies_every_second_step(tmp_path, eagerly):
    fit = f"""
    model.compile(keras.optimizers.SGD(0.1, gradient_accumulation_steps=2), "mse", run_eagerly={eagerly})
    model.fit(x, y, batch_size=4, shuffle=False, verbose=0)
    """
    outcome = watched(tmp_path, LINE, fit)
    applied = outcome.run.series("line/kernel", "applied_norm")
    assert np.isnan(applied).tolist() == [True, False, True, False]
    assert applied[1] == pytest.approx(first_norm(outcome, slice(8)), rel=1e-5)
    assert outcome.run.series(None, "updates")[1:].tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("compute", "apply"), [("tf.function", ""), ("", "tf.function"), ("tf.function",) * 2]
)
def test_gradients_and_update_may_run_apart(tmp_path, compute, apply):
    loop = f"""
    optimizer = keras.optimizers.SGD(0.5)
    optimizer.build([w, b])
    compute = {compute}(gradients)
    apply = {apply}(lambda gs: optimizer.apply([tf.clip_by_norm(g, 0.1) for g in gs], [w, b]))
    for _ in range(3):
        apply(compute())
    """
    run = watched(tmp_path, STEP, loop).run
    assert (run.steps, run.notes) == (3, [])
    assert run.series("w", "applied_norm") == pytest.approx([0.1] * 3)
    assert run.series("w", "update_norm") == pytest.approx([0.05] * 3, rel=1e-4)
    assert run.series("w", "clipped_fraction").tolist() == [1] * 3


@pytest.mark.parametrize("wrap", ["", "tf.function"])
def test_updates_by_hand_have_a_change_and_a_clip_but_nothing_applied(tmp_path, wrap):
    loop = f"""
    def step():
        for variable, gradient in zip([w, b], gradients()):
            variable.assign_sub(tf.clip_by_norm(gradient, 0.1))
    step = {wrap}(step)
    step(); step()
    """
    run = watched(tmp_path, STEP, loop).run
    assert np.isnan(run.series("w", "applied_norm")).all()
    assert run.series("w", "update_norm") == pytest.approx([0.1, 0.1], rel=1e-4)
    assert run.series("w", "clipped_fraction").tolist() == [1, 1]


def test_one_place_is_one_stream_eagerly_traced_and_on_threads(tmp_path):
    loop = """
    import threading
    traced = tf.function(gradients)
    gradients(); traced(); gradients()
    threads = [threading.Thread(target=lambda f=f: [f() for _ in range(20)]) for f in (gradients, traced)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    outcome = watched(tmp_path, STEP, loop)
    assert outcome.run.streams == ["main"]
    assert outcome.run.series("w") == pytest.approx([first_norm(outcome)] * 43, rel=1e-5)


def test_a_variable_that_is_made_anew_on_each_step_keeps_its_name(tmp_path):
    run = watched(
        tmp_path,
        """
        w = tf.Variable(1.0)
        for _ in range(4):
            with tf.GradientTape() as tape:
                loss = w * w
            g = tape.gradient(loss, w)
            w = tf.Variable(w - 0.1 * g)
        """,
    ).run
    assert run.series("w") == pytest.approx(2 * 0.8 ** np.arange(4))


def test_variables_passed_as_arguments_and_functions_under_a_tape(tmp_path):
    outcome = watched(
        tmp_path,
        """
        w = tf.Variable(3.0, name="w")
        @tf.function
        def slope(weight, point):
            with tf.GradientTape() as tape:
                tape.watch(point)
                value = weight * point ** 2
            return tape.gradient(value, point)
        @tf.function
        def descend(weight):
            with tf.GradientTape() as tape:
                loss = weight ** 2
            weight.assign_sub(0.25 * tape.gradient(loss, weight))
        with tf.GradientTape() as outer:
            loss = slope(w, tf.constant(2.0))
        curvature = float(outer.gradient(loss, w))
        descend(w); descend(w)
        """,
    )
    assert (outcome.names["curvature"], float(outcome.names["w"]), outcome.run.notes) == (4, 0.75, [])
    with Recording(outcome.run.path) as recording:
        assert [recording.values(one, "grad_norm")[:, 0].tolist() for one in recording.streams] == [
            [12],
            [4],
            [6, 3],
        ]


@pytest.mark.parametrize("wrap", ["", "tf.function"])
def test_jacobians_and_gradients_inside_gradients_are_not_steps(tmp_path, wrap):
    run = watched(
        tmp_path,
        f"""
        w = tf.Variable([1.0, 2.0], name="w")
        def step():
            with tf.GradientTape(persistent=True) as tape:
                value = tf.recompute_grad(lambda v: v * w)(tf.constant([3.0, 4.0]))
                square = w * w
            tape.jacobian(square, w)
            return tape.gradient(value, w)
        {wrap}(step)()
        """,
    ).run
    assert (run.streams, run.series("w").tolist()) == (["main"], [5])
    assert all(note.startswith("The Jacobian") for note in run.notes)


def test_names_come_from_the_program_and_only_collisions_get_a_prefix(tmp_path):
    run = watched(
        tmp_path,
        """
        class Block(tf.Module):
            def __init__(self):
                self.w = tf.Variable(1.0)
        class Net(tf.Module):
            def __init__(self):
                super().__init__(name="net")
                self.blocks = [Block(), Block()]
        def make(name):
            out = keras.layers.Dense(1, name="out", use_bias=False)
            return keras.Sequential([keras.Input((4,)), out], name=name)
        maker, critic, net = make("maker"), make("critic"), Net()
        weights = {"h1": tf.Variable(1.0), "named": tf.Variable(1.0, name="scale")}
        for sources in (maker.weights, critic.weights, net.variables, [*weights.values()]):
            with tf.GradientTape() as tape:
                loss = sum(tf.reduce_sum(one) for one in sources)
            tape.gradient(loss, sources)
        """,
    ).run
    assert run.streams == ["maker", "critic", "net", "main"]
    names = ["out/kernel", "critic/out/kernel", "blocks/0/w", "blocks/1/w", "weights/h1", "scale"]
    assert [variable.name for variable in run.variables] == names


def test_unfreezing_keeps_the_stream_and_adds_variables(tmp_path):
    run = watched(
        tmp_path,
        """
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, name="base")])
        model.add(keras.layers.Dense(1))
        for thawed in (False, True):
            model.layers[0].trainable = thawed
            model.compile("sgd", "mse")
            model.fit(x, y, batch_size=8, verbose=0)
        """,
    ).run
    assert run.series("base/kernel", "status").tolist() == ["", "", "ok", "ok"]


def test_a_selection_limits_what_is_recorded_or_says_why_nothing_is(tmp_path):
    run = watched(tmp_path, STEP, "gradients()\n", select="b").run
    assert [variable.name for variable in run.variables] == ["b"]
    assert "letter case" in watched(tmp_path, STEP, "gradients()\n", select="B").run.notes[0]


def test_a_session_records_its_global_step_and_decaying_rate_and_draws_its_ops(tmp_path):
    outcome = watched(
        tmp_path,
        """
        with tf.Graph().as_default() as graph:
            batch = v1.placeholder(tf.float32, [None, 4], name="batch")
            with v1.variable_scope("line"):
                w = v1.get_variable("w", [4, 1], initializer=v1.zeros_initializer(), use_resource=False)
                guess = batch @ w
            loss = tf.reduce_mean(tf.square(guess - y))
            counter = v1.train.get_or_create_global_step()
            rate = v1.train.exponential_decay(0.1, counter, 1, 0.5)
            train = v1.train.GradientDescentOptimizer(rate).minimize(loss, counter)
            with v1.train.MonitoredSession() as session:  # It finalizes the graph.
                for _ in range(3):
                    session.run(loss, {batch: x})
                    session.run(train, {batch: x})
            exported = str(v1.train.export_meta_graph())
        """,
    )
    run = outcome.run
    assert run.notes == []
    assert "gradviz" not in outcome.names["exported"]
    assert run.series("line/w")[0] == pytest.approx(first_norm(outcome), rel=1e-5)
    assert run.series(None, "loss")[0] == pytest.approx((outcome.names["y"] ** 2).mean(), rel=1e-5)
    assert run.series(None, "global_step").tolist() == [1, 2, 3]
    assert run.series(None, "learning_rate") == pytest.approx([0.1, 0.05, 0.025])
    with Recording(run.path) as recording:
        edges = set(recording.graph(recording.streams[0]).edges)
    assert {("batch", "line/matmul"), ("line/w", "line/matmul"), ("Square", "Mean")} <= edges


def test_keras_2_in_a_session(tmp_path):
    outcome = watched(
        tmp_path,
        """
        import tf_keras as keras
        with tf.Graph().as_default():
            line = keras.layers.Dense(1, name="line", kernel_initializer="zeros", input_shape=(4,))
            model = keras.Sequential([line])
            model.compile(keras.optimizers.legacy.SGD(0.1), "mse")
            model.fit(x, y, batch_size=16, epochs=3, verbose=0)
        """,
    )
    assert (outcome.run.steps, outcome.run.notes) == (3, [])
    assert outcome.run.series("line/kernel")[0] == pytest.approx(first_norm(outcome), rel=1e-5)


def test_a_program_without_gradients_is_told_so(tmp_path):
    assert "computed no gradient" in watched(tmp_path, "tf.square(x)\n").run.notes[0]
