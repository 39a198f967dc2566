"""Small training programs in several styles, to be made faulty or left healthy by their arguments."""

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
_random = np.random.default_rng(0)
NORMAL = _random.normal(size=(256, 10)).astype("float32")
UNIFORM = _random.uniform(size=(256, 10)).astype("float32")


def target(x):
    return np.sin(3 * x[:, :1]) + x[:, 1:2] * x[:, 2:3] + x[:, 3:4]


def squared(y, out):
    return tf.reduce_mean(tf.square(out - y))


def batches(x, y, steps, size=32):
    for rows in np.random.default_rng(1).integers(len(x), size=(steps, size)):
        yield x[rows], y[rows]


def stack(depth, activation, width=24, last="glorot_uniform", **options):
    hidden = [keras.layers.Dense(width, activation, name=f"h{i}", **options) for i in range(depth)]
    out = keras.layers.Dense(1, kernel_initializer=last, name="out")
    return keras.Sequential([keras.Input((10,)), *hidden, out])


def fit(model, optimizer, x=NORMAL, epochs=8):
    model.compile(optimizer, "mse")
    model.fit(x, target(x), batch_size=32, epochs=epochs, verbose=0)


def loop(
    model, update, x=NORMAL, y=None, loss=squared, steps=60, size=32, keep=slice(None), order=slice(None)
):
    """`update` is an optimizer, a rate for a hand-written update, or None for no update."""

    @tf.function(autograph=False)
    def step(x, y):
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True))
        variables = model.trainable_variables[order]
        pairs = list(zip(tape.gradient(value, variables), variables, strict=True))[keep]
        if isinstance(update, float):
            for gradient, variable in pairs:
                variable.assign_sub(update * gradient)
        elif update:
            update.apply_gradients(pairs)

    for batch in batches(x, target(x) if y is None else y, steps, size):
        step(*batch)


def session(depth, activation, optimizer, spread=0.3, bias=0.0, clip=None, keep=slice(None), x=NORMAL):
    with tf.Graph().as_default():
        v1.set_random_seed(1)
        given, wanted = v1.placeholder("float32", [None, 10]), v1.placeholder("float32", [None, 1])
        out = given
        for index, width in enumerate([24] * depth + [1]):
            with v1.variable_scope(f"l{index}"):
                kernel = tf.Variable(tf.random.normal([out.shape[1], width], 0, spread), name="w")
                out = out @ kernel + tf.Variable(tf.fill([width], bias * (index < depth)), name="b")
            out = activation(out) if index < depth else out
        pairs = optimizer.compute_gradients(squared(wanted, out))[keep]
        train = optimizer.apply_gradients([(clip(one) if clip else one, of) for one, of in pairs])
        with v1.Session() as running:
            running.run(v1.global_variables_initializer())
            for batch in batches(x, target(x), 60):
                running.run(train, dict(zip((given, wanted), batch, strict=True)))


def one_weight(rate, steps=40):
    """The gradient is 2 w, so each step multiplies w by 1 - 2 * rate."""
    weight = tf.Variable(1.0, name="w")
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.square(weight)
        weight.assign_sub(rate * tape.gradient(loss, weight))


def overshoot(optimizer, steps):
    """The first update throws the loss up some hundred times. It is below its start by step 13."""
    hidden = [keras.layers.Dense(1024, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input((512,)), *hidden, keras.layers.Dense(1)])
    x = np.random.default_rng(0).random((64, 512), "float32")
    loop(model, optimizer, x, model(x).numpy() + 0.1, steps=steps)


def critic_with_penalty():
    critic, optimizer = stack(1, "tanh"), keras.optimizers.Adam(0.01)
    points = tf.Variable(NORMAL[:32], name="points")

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                score = tf.reduce_sum(critic(points))
            penalty = tf.reduce_mean(tf.square(tf.norm(inner.gradient(score, points), axis=1) - 1))
            loss = tf.reduce_mean(critic(NORMAL)) - tf.reduce_mean(critic(UNIFORM)) + penalty
        optimizer.apply(outer.gradient(loss, critic.trainable_variables), critic.trainable_variables)

    for _ in range(60):
        step()


def attention():
    tokens = keras.Input((8,), dtype="int32")
    embedded = keras.layers.Embedding(2000, 16)(tokens)
    mixed = keras.layers.MultiHeadAttention(2, 8)(embedded, embedded)
    out = keras.layers.Dense(1)(keras.layers.GlobalAveragePooling1D()(mixed))
    x = np.random.default_rng(2).integers(50, size=(256, 8))
    loop(keras.Model(tokens, out), keras.optimizers.SGD(0.05), x, (x[:, :1] % 2).astype("float32"))


def recurrent(spread):
    cell = keras.layers.SimpleRNN(48, recurrent_initializer=keras.initializers.RandomNormal(0, spread))
    model = keras.Sequential([keras.Input((30, 3)), cell, keras.layers.Dense(1)])
    x = np.random.default_rng(3).normal(size=(256, 30, 3)).astype("float32")
    loop(model, keras.optimizers.Adam(1e-3), x, x[:, -1, :1], steps=40)


def train_then_look():
    model = stack(1, "relu")
    loop(model, 0.03)
    loop(model, None)
