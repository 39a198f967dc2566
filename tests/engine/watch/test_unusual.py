"""Programs with unusual parts are watched whole, with no note and no alarm."""

import pytest

from tests.engine.programs import watched

PROGRAMS = {
    "masked LSTM over text": """
        words = keras.layers.TextVectorization(vocabulary=list("abc"))
        layers = [words, keras.layers.Embedding(5, 3, mask_zero=True), keras.layers.LSTM(2, dropout=0.1)]
        model = keras.Sequential([keras.Input((), dtype="string"), *layers])
        model.compile(keras.optimizers.Adam(clipvalue=1.0), "mse")
        model.fit(tf.constant(["a b", "c", "b b a"]), y[:3], batch_size=2, verbose=0)
    """,
    "a model with bare operations, saved and loaded": """
        class Twice(keras.layers.Layer):
            def call(self, h):
                return 2 * h
        start = keras.Input((4,))
        model = keras.Model(start, Twice()(start + keras.layers.Dense(4)(start)))
        model.save(__file__ + ".keras")
        model = keras.models.load_model(__file__ + ".keras", {"Twice": Twice})
        model.compile("sgd", "hinge")
        model.fit(x, np.sign(x), batch_size=8, verbose=0)
    """,
    "embedding under XLA": """
        model = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.Embedding(9, 1)])
        model.compile(keras.optimizers.Adam(global_clipnorm=1.0), "mse", jit_compile=True)
        model.fit(rng.integers(0, 9, (3, 3)), np.ones((3, 3, 1)), batch_size=2, verbose=0)
    """,
    "a strategy with one replica": """
        with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
            model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
            model.compile("sgd", "mse")
        model.fit(x, y, batch_size=8, verbose=0)
    """,
    "bfloat16": """
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, dtype="bfloat16")])
        for eagerly in (True, False):
            model.compile(keras.optimizers.SGD(clipvalue=0.5), "mse", run_eagerly=eagerly)
            model.train_on_batch(x, y)
    """,
    "complex, empty, shapeless and nested sources": """
        sources = {"z": tf.Variable([1 + 2j], dtype="complex64"), "more": [tf.Variable(tf.ones([0, 2]))]}
        sources["more"].append(tf.Variable([1.0], shape=tf.TensorShape(None)))
        def step():
            with tf.GradientTape() as tape:
                loss = sum(tf.reduce_sum(tf.abs(one)) for one in tf.nest.flatten(sources))
            return tape.gradient(loss, sources)["z"]
        step(), tf.function(step)()
    """,
    "tensors of changing size, weighted targets and ragged sources": """
        def slope(point):
            with tf.GradientTape() as tape:
                tape.watch(point)
                value = point * point
            return tape.gradient([value], point, [point])
        tf.function(slope, input_signature=[tf.TensorSpec(None)])(x)
        slope(tf.ragged.constant([[1.0], [2.0, 3.0]]))
    """,
    "tf.gradients and a branch in a function": """
        w = tf.Variable(2.0)
        @tf.function
        def step(train):
            if train:
                w.assign_sub(0.1 * tf.gradients(w * w, w)[0])
        for flag in (True, False, True):
            step(tf.constant(flag))
    """,
    "a variable made in the first call": """
        holder, optimizer = [], keras.optimizers.Adam()
        @tf.function
        def step():
            if not holder:
                holder.append(tf.Variable(tf.random.normal([2])))
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(holder[0] ** 2)
            optimizer.apply_gradients(zip(tape.gradient(loss, holder), holder))
        step(), step()
    """,
    "a Session with a loop, an embedding and towers": """
        with tf.Graph().as_default():
            table, w = v1.Variable(x, use_resource=False), v1.Variable(0.5, use_resource=False)
            optimizer, towers = v1.train.AdagradOptimizer(0.1), []
            for rows in ([1, 1], [2, 3]):
                start = tf.nn.embedding_lookup(table, rows)
                _, end = tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h * w)), (0, start))
                towers.append(optimizer.compute_gradients(tf.reduce_mean(end)))
            dense = tf.convert_to_tensor
            means = [((dense(one) + dense(other)) / 2, v) for (one, v), (other, _) in zip(*towers)]
            train = optimizer.apply_gradients(means)
            with v1.Session() as session:
                session.run(v1.global_variables_initializer())
                session.make_callable(train)()
                session.run(train)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_two_steps_are_recorded(tmp_path, name):
    outcome = watched(tmp_path, PROGRAMS[name])
    assert (outcome.run.steps, outcome.run.notes, outcome.alarms) == (2, [], [])


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (
            """
            w = tf.Variable(1.0)
            def of_one(row):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(row * w)
                return tape.gradient(loss, w)
            tf.vectorized_map(of_one, x)
            """,
            "inside tf.vectorized_map are not watched",
        ),
        (
            """
            w = tf.Variable(1.0)
            with tf.GradientTape() as tape:
                losses = w * x
            tape.jacobian(losses, w)
            """,
            "The Jacobian at program.py",
        ),
        (
            """
            with tf.Graph().as_default():
                v1.train.AdamOptimizer().minimize(v1.Variable(1.0) ** 2)
            """,
            "never ran them",
        ),
    ],
)
def test_an_empty_recording_says_why(tmp_path, program, words):
    (note,) = watched(tmp_path, program).run.notes
    assert words in note


def test_the_gradient_inside_a_py_function_is_no_stream(tmp_path):
    program = """
    w = tf.Variable(1.0, name="w")
    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.py_function(lambda h: h * h, [3 * w], tf.float32)
        return tape.gradient(loss, w)
    step()
    """
    run = watched(tmp_path, program).run
    assert (len(run.streams), run.series("w").tolist()) == (1, [18])
