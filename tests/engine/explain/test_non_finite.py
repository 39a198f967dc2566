"""The first op that made a NaN or Inf is named in the same run."""

import numpy as np
import pytest

from gradviz.recording.reader import Recording
from tests.engine.programs import watched

# Step 5's batch is short, and holds a row of zeros.
BATCHES = """
batches = [np.abs(x) + 0.1 for _ in range(8)]
batches[5] = np.concatenate([batches[5][:6], np.zeros((1, 4), "float32")])
"""
TAPE = """
w = tf.Variable(tf.ones((4, 3)), name="w")
optimizer = keras.optimizers.SGD(0.001)
optimizer.build([w])
def step(batch):
    with tf.GradientTape() as tape:
        h = batch @ w
        {fault}  # here
        loss = tf.reduce_mean(h)
    optimizer.apply([tape.gradient(loss, w)], [w])
step = {wrap}(step)
for batch in batches:
    step(tf.constant(batch))
"""
SESSION = """
with tf.Graph().as_default():
    w = v1.Variable(tf.ones((4, 3)), name="w", use_resource=False)
    batch = v1.placeholder(tf.float32, [None, 4], name="batch")
    h = batch @ w
    {fault}  # here
    train = v1.train.GradientDescentOptimizer(0.001).minimize(tf.reduce_mean(h))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        for rows in batches:
            session.run(train, {{batch: rows}})
"""
FIT = """
def loss(_, h):
    {fault}  # here
    return tf.reduce_mean(h, axis=1)
dense = keras.layers.Dense(3, kernel_initializer="ones", use_bias=False, name="w")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dropout(0.001), dense])
model.compile(keras.optimizers.SGD(0.001), loss)
for batch in batches:
    model.train_on_batch(batch, batch[:, :3])
"""
STYLES = {
    "eager": TAPE.replace("{wrap}", ""),
    "function": TAPE.replace("{wrap}", "tf.function"),
    "xla": TAPE.replace(
        "{wrap}", "tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None, 4])])"
    ),
    "session": SESSION,
    "fit": FIT,
}


def non_finite(outcome):
    (finding,) = [one for one in outcome.alarms if one.kind == "non_finite"]
    return finding


def check(outcome, op, direction, step=5):
    finding = non_finite(outcome)
    assert (finding.op, finding.pass_, finding.first_step) == (op, direction, step)
    assert finding.line == outcome.marked_line
    return finding


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("fault", "op", "direction"),
    [
        ("h = h * tf.math.log(h)", "Log", "forward"),
        ("h = tf.sqrt(h)", "Sqrt", "backward"),
        ("h = tf.nn.softmax(h + [0, 0, -np.inf]) + h / tf.reduce_sum(h, 1, True)", "RealDiv", "forward"),
    ],
)
def test_the_op_is_named(tmp_path, style, fault, op, direction):
    finding = check(watched(tmp_path, BATCHES, STYLES[style].format(fault=fault)), op, direction)
    assert [name.partition("/")[0] for name in finding.variables] == ["w"]
    assert "of 0 to " in finding.message
    assert ("although the loss is" in finding.message) == (direction == "backward")


@pytest.mark.parametrize(
    ("style", "fault", "op", "direction"),
    [
        ("function", "h = tf.function(lambda h: tf.math.log(h * w[0, 0]))(h)", "Log", "forward"),
        ("function", "h = tf.function(lambda h: tf.sqrt(h))(h)", "Sqrt", "backward"),
        ("eager", "h = tf.function(lambda h: tf.math.log(h * w[0, 0]))(h)", "Log", "forward"),
        ("eager", "h = tf.function(lambda h: tf.sqrt(h))(h)", "Sqrt", "backward"),
        ("function", "h = tf.map_fn(lambda row: tf.math.log(row), h)", "Log", "forward"),
        ("function", "h = tf.map_fn(lambda row: tf.sqrt(row), h)", "Sqrt", "backward"),
        ("function", "h = tf.cond(tf.size(h) > 0, lambda: 1 / h, lambda: h)", "RealDiv", "forward"),
        ("eager", "h = tf.where(h > 0, h**0.5, 0.0)", "Pow", "backward"),
        ("eager", "h = tf.where(h > 0, tf.math.log(h), 0.0)", "Log", "forward"),
        ("function", "h = tf.nn.softmax(h + tf.where(h > 0, 0.0, -np.inf))", "Softmax", "forward"),
    ],
)
def test_inside_calls_and_control_flow_and_behind_masks(tmp_path, style, fault, op, direction):
    check(watched(tmp_path, BATCHES, STYLES[style].format(fault=fault)), op, direction)


@pytest.mark.parametrize("style", STYLES)
def test_a_nan_in_the_batch_is_named_and_captured(tmp_path, style):
    spoil = "batches[3][2, 1] = np.nan\n"
    outcome = watched(
        tmp_path, BATCHES, spoil, STYLES[style].format(fault="h = h * h"), capture=tmp_path / "kept"
    )
    finding = non_finite(outcome)
    assert (finding.cause, finding.op, finding.first_step) == ("input_data", None, 3)
    assert "row 2 of column 1 (counting from 0 in the batch" in finding.message
    batch, weights = (np.load(tmp_path / "kept" / f"step-3-{part}.npz") for part in ("batch", "weights"))
    assert any(np.array_equal(one, outcome.names["batches"][3], equal_nan=True) for one in batch.values())
    name = "w/kernel" if style == "fit" else "w"
    assert ((weights[name] > 0.9) & (weights[name] < 1)).all()


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_through_embeddings_batch_norm_and_recurrence_in_mixed_precision(tmp_path, package):
    outcome = watched(
        tmp_path,
        f"""
        import {package} as keras
        layers = [keras.layers.Embedding(9, 4), keras.layers.BatchNormalization(), keras.layers.GRU(2)]
        layers += [keras.layers.Dense(1, bias_initializer=keras.initializers.Constant(20))]
        layers += [keras.layers.Activation("exponential", dtype="mixed_float16")]  # here
        model = keras.Sequential([keras.Input((3,), dtype="int32"), *layers])
        model.compile(keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam()), "mse")
        model.fit(rng.integers(0, 9, (16, 3)), y, verbose=0)
        """,
    )
    check(outcome, "Exp", "forward", step=0)


def test_deep_runs_functions_eagerly_to_reach_what_a_replay_cannot(tmp_path):
    program = STYLES["function"].format(fault="h = tf.function(lambda h: tf.sqrt(h))(h)")
    check(watched(tmp_path, BATCHES, program, deep=True), "Sqrt", "backward")


def test_a_nan_in_batch_norm_statistics_is_found_behind_finite_gradients(tmp_path):
    outcome = watched(
        tmp_path,
        """
        model = keras.Sequential([keras.Input((4,)), keras.layers.BatchNormalization(name="norm")])
        model(x * np.nan, training=True)
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(x, 3 * x, epochs=30, verbose=0)
        """,
    )
    assert non_finite(outcome).variables == ("norm/moving_mean", "norm/moving_variance")
    with Recording(outcome.run.path) as recording:
        info = recording.streams[0].info
    assert info["learning"] == "unknown" and info["learning_reason"].endswith("inference reads a NaN or Inf.")


def test_an_overflow_in_the_optimizers_slots_is_found(tmp_path):
    outcome = watched(
        tmp_path,
        """
        w = tf.Variable(1.0)
        optimizer = keras.optimizers.Adam()  # here
        with tf.GradientTape() as tape:
            loss = w * 1e25
        optimizer.apply([tape.gradient(loss, w)], [w])
        """,
    )
    finding = non_finite(outcome)
    assert (finding.cause, finding.line) == ("optimizer_state", outcome.marked_line)


def test_a_nan_in_a_weight_is_not_blamed_on_the_batch(tmp_path):
    program = """
    w = tf.Variable([[1.0], [np.nan], [1.0], [1.0]], name="w")
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(tf.matmul(x, w)))
    tape.gradient(loss, w)
    """
    (finding,) = watched(tmp_path, program).alarms
    assert finding.kind == "non_finite"
    assert finding.cause != "input_data"
    assert finding.message.startswith("A variable held 1 NaN")


def test_a_label_out_of_range_is_named_under_xla(tmp_path):
    program = """
    w = tf.Variable(tf.ones((4, 3)), name="w")
    @tf.function(jit_compile=True)
    def step(labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x @ w))  # here
        return tape.gradient(loss, w)
    step(tf.range(16) % 4)
    """
    outcome = watched(tmp_path, program)
    finding = non_finite(outcome)
    assert (finding.op, finding.line) == ("SparseSoftmaxCrossEntropyWithLogits", outcome.marked_line)
    assert "label value of 3" in finding.message


@pytest.mark.parametrize("eagerly", [False, True])
def test_of_two_like_ops_in_a_functional_model_the_right_line_is_blamed(tmp_path, eagerly):
    program = f"""
        given = keras.Input((4,))
        h = keras.ops.log(keras.ops.abs(keras.layers.Dense(3)(given)) + 1)
        h = keras.ops.log(h - 9)  # here
        model = keras.Model(given, keras.layers.Dense(1)(h))
        model.compile("sgd", "mse", run_eagerly={eagerly})
        model.train_on_batch(x, y)
    """
    outcome = watched(tmp_path, program)
    assert (non_finite(outcome).op, non_finite(outcome).line) == ("Log", outcome.marked_line)
