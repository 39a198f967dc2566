"""What is recorded of an examined step, against NumPy."""

import numpy as np
import pytest

from gradviz.core.errors import InputError
from gradviz.diagnosis.summary import unexamined
from gradviz.engine.capture import time_budget
from gradviz.engine.examine import examiner
from gradviz.recording.reader import Recording
from tests.engine.programs import watched

TWO_TERMS = """
first, second = (0.6 * rng.normal(size=shape).astype("float32") for shape in ((4, 5), (5, 1)))
def total(target, output):
    misfit = tf.reduce_mean(tf.square(output - target))  # here
    pull = 0.3 * tf.reduce_mean(tf.square(output - 2))
    return misfit + pull
"""
KERAS = """
dense = keras.layers.Dense
layers = dense(5, "tanh", False, name="hidden"), dense(1, None, False, name="out")
model = keras.Sequential([keras.Input((4,)), *layers])
model.set_weights([first, second])
"""
LOOP = """
optimizer = {optimizer}
def step(given, target):
    with tf.GradientTape() as tape:
        loss = optimizer.scale_loss(total(target, model(given)))
    optimizer.apply(tape.gradient(loss, model.weights), model.weights)
step = {wrap}(step)
for _ in range(3):
    step(tf.constant(x), tf.constant(y))
"""
SGD = "keras.optimizers.SGD(0.05)"
STYLES = {
    "fit under XLA": KERAS
    + f"model.compile({SGD}, total, jit_compile=True)\nmodel.fit(x, y, 16, 3, verbose=0)",
    "eager": KERAS + LOOP.format(optimizer=SGD, wrap=""),
    "eager over a function": KERAS
    + "model.call = tf.function(model.call)"
    + LOOP.format(optimizer=SGD, wrap=""),
    "loss scaling": KERAS
    + LOOP.format(optimizer=f"keras.optimizers.LossScaleOptimizer({SGD})", wrap="tf.function"),
    "session": """
with tf.Graph().as_default(), v1.Session() as session:
    given, target = v1.placeholder("float32", (None, 4)), v1.placeholder("float32", (None, 1))
    with v1.variable_scope("hidden"):
        hidden = tf.tanh(given @ v1.get_variable("kernel", initializer=first, use_resource=False))
    with v1.variable_scope("out"):
        output = hidden @ v1.get_variable("kernel", initializer=second)
    update = v1.train.GradientDescentOptimizer(0.05).minimize(total(target, output))
    session.run(v1.global_variables_initializer())
    for _ in range(3):
        session.run(update, {given: x, target: y})
""",
}


@pytest.mark.parametrize("style", STYLES)
def test_terms_and_activations_are_true_on_every_step(tmp_path, style):
    outcome = watched(tmp_path, TWO_TERMS, STYLES[style], examine=1)
    run, (x, y, first, second) = (
        outcome.run,
        (outcome.names[one].astype(float) for one in ("x", "y", "first", "second")),
    )
    assert [(term.name, term.line - outcome.marked_line) for term in run.terms()] == [
        ("misfit", 0),
        ("pull", 1),
    ]
    for step in range(3):
        hidden = np.tanh(x @ first)
        errors = {"misfit": (1, hidden @ second - y), "pull": (0.3, hidden @ second - 2)}
        upstream = {name: 2 * weight * error / 16 for name, (weight, error) in errors.items()}
        parts = {
            name: (x.T @ (up @ second.T * (1 - hidden**2)), hidden.T @ up) for name, up in upstream.items()
        }
        flat = [np.concatenate([one.ravel() for one in part]) for part in parts.values()]
        expected = {
            (None, "term_loss", "pull"): 0.3 * np.mean(errors["pull"][1] ** 2),
            ("hidden/kernel", "term_grad_norm", "misfit"): np.linalg.norm(parts["misfit"][0]),
            ("out/kernel", "term_grad_norm", "pull"): np.linalg.norm(parts["pull"][1]),
            (None, "term_cosine", ("pull", "misfit")): flat[0]
            @ flat[1]
            / np.prod(np.linalg.norm(flat, axis=1)),
            ("hidden", "activation_rms", None): np.mean(hidden**2) ** 0.5,
            ("hidden", "activation_mean", None): hidden.mean(),
            ("hidden", "activation_variation", None): (hidden.var(axis=0).mean() / np.mean(hidden**2)) ** 0.5,
            ("hidden", "activation_grad_norm", None): np.linalg.norm(sum(upstream.values()) @ second.T),
            ("input", "activation_rms", None): np.mean(x**2) ** 0.5,
            ("target", "activation_mean", None): y.mean(),
        }
        found = {key: run.series(key[0], key[1], term=key[2])[step] for key in expected}
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-6)
        first, second = (
            old - 0.05 * (a + b) for old, a, b in zip((first, second), *parts.values(), strict=True)
        )
    with pytest.raises(InputError, match="misfit"):
        run.series(None, "term_loss", term="other")


def test_a_keras_model_has_terms_for_outputs_regularisers_and_added_losses(tmp_path):
    program = """
    class Calm(keras.layers.Layer):
        def call(self, h):
            self.add_loss(0.5 * tf.reduce_mean(h * h))  # here
            return h
    given = keras.Input((4,))
    decay = keras.regularizers.L2(0.1)
    h = Calm(name="calm")(keras.layers.Dense(3, kernel_regularizer=decay, name="trunk")(given))
    size = keras.layers.Dense(1, kernel_regularizer=decay, name="size")(h)
    kind = keras.layers.Dense(2, "softmax", name="kind")(h)
    model = keras.Model(given, [size, kind])
    weights = model.get_weights()
    model.compile("sgd", ["mse", "sparse_categorical_crossentropy"], [2.0, 1.0], metrics=[[], ["accuracy"]])
    targets = [y, (y > 0).astype("int32")]
    history = model.fit(x, targets, 16, 2, verbose=0, validation_data=(x, targets)).history
    """
    outcome = watched(tmp_path, program)
    run, names = outcome.run, outcome.names
    x, (kernel, _, size, _, kind, _) = names["x"], names["weights"]
    shares = np.exp(x @ kernel @ kind) / np.exp(x @ kernel @ kind).sum(axis=1, keepdims=True)
    expected = {
        "size": 2 * np.mean((x @ kernel @ size - names["y"]) ** 2),
        "kind": -np.mean(np.log(shares[np.arange(16), names["targets"][1][:, 0]])),
        "loss of calm": 0.5 * np.mean((x @ kernel) ** 2),
        "regularisers": 0.1 * (np.sum(kernel**2) + np.sum(size**2)),
    }
    assert {
        term.name: run.series(None, "term_loss", term=term.name)[0] for term in run.terms()
    } == pytest.approx(expected, rel=1e-4)
    assert [term.line - outcome.marked_line for term in run.terms()] == [5, 6, 0, 4]
    assert run.series("kind", "activation_rms")[0] == pytest.approx(np.mean(shares**2) ** 0.5, rel=1e-4)
    assert run.series("val_loss", "metric") == pytest.approx(names["history"]["val_loss"])


def test_a_penalty_on_activity_is_a_term_at_its_layer_and_no_activation(tmp_path):
    program = """
    slight = keras.regularizers.L1(1e-9)
    neck = keras.layers.Dense(8, "tanh", activity_regularizer=slight, name="neck")  # here
    model = keras.Sequential([keras.Input((4,)), neck, keras.layers.Dense(1)])
    first, _, second, _ = model.get_weights()
    model.compile("sgd", "mse")
    model.fit(x, y, verbose=0)
    """
    outcome = watched(tmp_path, program)
    x, y, first, second = (outcome.names[name] for name in ("x", "y", "first", "second"))
    by_output = 2 * (np.tanh(x @ first) @ second - y) / 16 @ second.T
    assert outcome.run.series("neck", "activation_grad_norm") == pytest.approx(
        [np.linalg.norm(by_output)], rel=1e-4
    )
    assert {term.name: term.line for term in outcome.run.terms()}["loss of neck"] == outcome.marked_line


@pytest.mark.parametrize("wrap", ["", "tf.function"])
def test_terms_follow_custom_gradients_and_second_derivatives(tmp_path, wrap):
    program = f"""
    w = tf.Variable([2.0, 3.0], name="w")
    @tf.custom_gradient
    def reverse(h):
        return tf.identity(h), lambda upstream: -5 * upstream
    def step(points):
        with tf.GradientTape() as tape:
            with tf.GradientTape() as inner:
                inner.watch(points)
                height = w * points ** 3
            slope = tf.reduce_sum(inner.gradient(height, points))
            against = tf.reduce_sum(reverse(w * points))
            loss = slope + against
        return tape.gradient(loss, w)
    {wrap}(step)(tf.constant([1.0, 2.0]))
    """
    run = watched(tmp_path, program).run
    norms = {term.name: run.series("w", "term_grad_norm", term=term.name)[0] for term in run.terms()}
    assert norms == pytest.approx({"slope": np.hypot(3, 12), "against": np.hypot(5, 10)})
    assert run.series(None, "term_cosine", term=("slope", "against"))[0] == pytest.approx(
        -135 / np.hypot(3, 12) / np.hypot(5, 10)
    )


def test_dead_and_saturated_units_and_rows_in_use(tmp_path):
    program = """
    constant = keras.initializers.Constant
    model = keras.Sequential([
        keras.Input((), dtype="int32"),
        keras.layers.Embedding(10, 3, name="table"),
        keras.layers.Dense(4, "relu", bias_initializer=constant([-9, 1, 1, 1]), name="gate"),
        keras.layers.Dense(5, "tanh", True, "zeros", constant([9, -9, 0, 0, 0]), name="top"),
    ])
    model.compile("sgd", "mse")
    model.train_on_batch(np.arange(16) % 3, np.zeros((16, 5)))
    """
    run = watched(tmp_path, program).run
    asked = (
        ("table", "rows_used_fraction"),
        ("gate", "activation_dead_fraction"),
        ("top", "activation_saturated_fraction"),
    )
    assert [run.series(*one)[0] for one in asked] == [0.3, 0.25, 0.4]
    assert run.layers() == ["input", "table", "gate", "top", "target"]


@pytest.mark.parametrize("eagerly", [False, True])
def test_the_gradient_at_each_time_step(tmp_path, eagerly):
    program = f"""
    model = keras.Sequential([keras.Input((4, 1)), keras.layers.SimpleRNN(1, None, False, name="reader")])
    model.set_weights([np.ones((1, 1)), np.full((1, 1), 0.5)])
    model.compile("sgd", lambda target, output: output, run_eagerly={eagerly})
    model.train_on_batch(x[..., None], y)
    """
    run = watched(tmp_path, program).run
    assert run.series("reader", "time_step_grad_norm")[0] == pytest.approx([1 / 32, 1 / 16, 1 / 8, 1 / 4])


FIT = """
model = keras.Sequential([keras.Input((4,)), keras.layers.Dropout(0.5), keras.layers.Dense(1, name="out")])
model.compile("adam", "mse")
model.fit(np.tile(x, (5, 1)), np.tile(y, (5, 1)), 4, 2, verbose=0)
weights = model.get_weights()
"""


def examined(run):
    return np.flatnonzero(~np.isnan(run.series("out", "activation_rms"))).tolist()


def test_how_often_is_chosen_and_changes_no_weight(tmp_path, monkeypatch):
    never = watched(tmp_path, FIT, examine="off")
    assert examined(never.run) == []
    regular = watched(tmp_path, FIT, examine=7)
    assert examined(regular.run) == [0, 7, 14, 21, 28, 35, 39]
    np.testing.assert_array_equal(regular.names["weights"][0], never.names["weights"][0])
    monkeypatch.setattr(time_budget.TimeBudget, "allows", lambda *_, **__: False)
    assert examined(watched(tmp_path, FIT).run) == [0, 39]


def test_a_model_above_the_limit_is_said_to_be_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(examiner, "MOST_ELEMENTS", 4)
    run = watched(tmp_path, FIT).run
    with Recording(run.path) as recording:
        assert unexamined(recording) == [
            "In model, no step was examined: its variables hold 5 numbers, and the limit is 4."
        ]
    assert (examined(run), run.steps) == ([], 40)


def test_the_budget_is_a_share_of_a_long_run(monkeypatch):
    budget = time_budget.TimeBudget()
    budget.spend(2.5, "examining")
    assert (budget.allows(0.4), budget.allows(0.6)) == (True, False)
    monkeypatch.setattr(time_budget.Stopwatch, "seconds", 1000)
    assert (budget.allows(17), budget.allows(18)) == (True, False)
