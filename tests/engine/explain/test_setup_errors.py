"""A program that dies before its first step still gets its explanation."""

import textwrap

import pytest

from tests.engine.programs import watched

GRAPH = """
with tf.Graph().as_default():
    with v1.variable_scope("hidden1"):
        w, spare = v1.get_variable("w", [4, 1]), v1.get_variable("spare", [1])
    guess = tf.tanh(x @ w, name="guess")
    loss, optimizer = tf.reduce_mean(guess), v1.train.AdamOptimizer()
"""
MODEL = 'model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, name="out")], name="critic")\n'
STEP = """
optimizer = keras.optimizers.SGD()
def step(model):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x))
"""


def in_graph(lines):
    return GRAPH + textwrap.indent(textwrap.dedent(lines), "    ")


@pytest.mark.filterwarnings("ignore:The model does not have any trainable weights")
@pytest.mark.parametrize(
    ("program", "cause", "words"),
    [
        (
            in_graph("""
            chosen = v1.trainable_variables("[12]")  # here
            optimizer.minimize(loss, var_list=chosen)
            """),
            "empty_var_list",
            ["'[12]'", "hidden1/w", "scope='hidden[12]'"],
        ),
        (
            in_graph("""
            chosen = [one for one in v1.trainable_variables() if one.name.startswith("w")]  # here
            optimizer.minimize(loss, var_list=chosen)
            """),
            "empty_var_list",
            ["keeps none"],
        ),
        (
            """
            import tf_keras
            w = tf.Variable(1.0) * 0.1
            tf_keras.optimizers.legacy.SGD().minimize(lambda: w * w, [w])  # here
            """,
            "not_a_variable",
            ["given w"],
        ),
        (in_graph("optimizer.minimize(loss, var_list=[guess])  # here\n"), "not_a_variable", ["guess"]),
        (in_graph("optimizer.minimize(loss).minimize(loss)  # here\n"), "optimizer_is_op", ["training op"]),
        (
            in_graph("[tf.clip_by_norm(g, 1) for g, _ in optimizer.compute_gradients(loss)]  # here\n"),
            "none_gradient_clipped",
            ["hidden1/spare", "does not depend"],
        ),
        (
            MODEL + STEP + "    optimizer.apply(tape.gradient(loss, [loss]), [loss])  # here\nstep(model)\n",
            "not_a_variable",
            ["loss"],
        ),
        (
            MODEL
            + STEP
            + "    tape.gradient(loss, model.weights)\n    tape.gradient(loss, [])  # here\nstep(model)\n",
            "tape_reused",
            ["persistent=True"],
        ),
        (
            MODEL + STEP + "    optimizer.apply(tape.gradient(loss, model.weights), model.weights)  # here\n"
            "tf.function(step)(model)\ntf.function(step)(keras.models.clone_model(model))\n",
            "other",
            ["one optimizer for each model"],
        ),
        (
            MODEL
            + STEP
            + "    optimizer.apply_gradients(zip(tape.gradient(loss, []), []))  # here\nstep(model)\n",
            "empty_var_list",
            ["empty list"],
        ),
        (
            MODEL + STEP + "    tape.gradient(loss, model.trainable_weights)  # here\n"
            "model.trainable = False\nstep(model)\n",
            "nothing_trainable",
            ["critic", "out/kernel"],
        ),
        (
            MODEL
            + "model.compile('sgd', 'mse')\nmodel.trainable = False\nmodel.train_on_batch(x, y)  # here\n",
            "nothing_trainable",
            ["critic", "out/kernel"],
        ),
        (
            MODEL
            + "chosen = [one for one in model.weights if 'out' in one.name]  # here\n"
            + STEP
            + "    optimizer.apply_gradients(zip(tape.gradient(loss, chosen), chosen))\nstep(model)\n",
            "empty_var_list",
            ["out/kernel", "`path`"],
        ),
        ("keras.optimizers.Adam().minimize(0)  # here\n", "tf1_api", ["apply_gradients"]),
        ("tf.placeholder(tf.float32)  # here\n", "tf1_api", ["tf.compat.v1.placeholder"]),
        ("tf.train.AdamOptimizer()  # here\n", "tf1_api", ["tf.compat.v1.train.AdamOptimizer"]),
        ("from tensorflow import Session  # here\n", "tf1_api", ["tf.compat.v1.Session"]),
        ("v1.placeholder(tf.float32)  # here\n", "tf1_api", ["TensorFlow 1"]),
        ("tf.contrib.rnn.LSTMCell(3)  # here\n", "tf1_api", ["tf.contrib.rnn", "tf.keras.layers.LSTM"]),
        ("import tensorflow.contrib.slim  # here\n", "tf1_api", ["tf_slim"]),
    ],
)
def test_the_error_is_explained_at_its_line(tmp_path, program, cause, words):
    outcome = watched(tmp_path, program, may_fail=True)
    (finding,) = outcome.alarms
    assert (finding.kind, finding.cause, finding.line) == ("setup_error", cause, outcome.marked_line)
    assert [word for word in words if word not in f"{finding.message} {finding.fix}"] == []


@pytest.mark.parametrize("program", ["open('no such file')\n", "tf.no_such_name\n", "None.minimize()\n"])
def test_an_unrelated_error_is_left_alone(tmp_path, program):
    outcome = watched(tmp_path, program, may_fail=True)
    assert outcome.error is not None
    assert outcome.run.findings == []


def test_freezing_after_compile_is_fine_in_keras_2(tmp_path):
    program = "model.compile('sgd', 'mse')\nmodel.trainable = False\nmodel.train_on_batch(x, y)\n"
    outcome = watched(tmp_path, "import tf_keras as keras\n", MODEL, program)
    assert (outcome.run.steps, outcome.alarms) == (1, [])
