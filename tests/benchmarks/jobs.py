"""Training jobs for `overhead.py`. Each takes one turn for every line on stdin, then prints its CPU time.

Usage: jobs.py JOB WATCHER FOLDER
"""

import sys
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers

job, watcher, folder = sys.argv[1:]
if watcher == "debugger-v2":
    tf.debugging.experimental.enable_dump_debug_info(folder, "FULL_HEALTH")
summaries = tf.summary.create_file_writer(folder) if watcher == "tensorboard" else None
keras.utils.set_random_seed(0)


class Summarising:
    """Logs each gradient's norm by hand, if TensorBoard is the watcher."""

    def apply(self, grads, trainable_variables=None):
        if summaries:
            with summaries.as_default(step=self.iterations.value):
                for number, gradient in enumerate(grads):
                    tf.summary.scalar(f"norm/{number}", tf.norm(gradient))
        super().apply(grads, trainable_variables)


class Adam(Summarising, keras.optimizers.Adam):
    pass


class SGD(Summarising, keras.optimizers.SGD):
    pass


def stack(depth, width, features, batch):
    start = values = keras.Input((features,))
    for _ in range(depth):
        values = layers.Dense(width, activation="tanh")(values)
    data = np.random.rand(batch, features).astype("float32"), np.random.rand(batch, 1).astype("float32")
    return keras.Model(start, layers.Dense(1)(values)), data


def fit(depth, width, features, batch, steps, **options):
    model, data = stack(depth, width, features, batch)
    model.compile(Adam(1e-4), "mse", **options)
    batches = tf.data.Dataset.from_tensors(data).repeat(steps)
    return lambda: model.fit(batches, verbose=0, shuffle=False)


def text(steps):
    parts = [layers.Embedding(20_000, 32), layers.GlobalAveragePooling1D(), layers.Dense(1)]
    model = keras.Sequential([keras.Input((500,), dtype="int32"), *parts])
    model.compile(Adam(1e-4), "mse", jit_compile=True)
    data = np.random.randint(0, 8000, (64, 500)), np.random.rand(64, 1).astype("float32")
    batches = tf.data.Dataset.from_tensors(data).repeat(steps)
    return lambda: model.fit(batches, verbose=0, shuffle=False)


def eager_loop(steps):
    (model, (x, y)), optimizer = stack(4, 32, 20, 32), Adam(1e-4)

    def turn():
        for _ in range(steps):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(x) - y))
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    return turn


def many_variables(count, steps):
    variables = [tf.Variable(tf.random.normal([16]), name=f"part{number}") for number in range(count)]
    optimizer, x = SGD(1e-4), tf.random.normal([16])
    optimizer.build(variables)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.add_n([tf.tanh(one * x) for one in variables])))
        optimizer.apply(tape.gradient(loss, variables), variables)

    return lambda: [step() for _ in range(steps)]


turn = {
    "small": lambda: fit(4, 32, 20, 32, 300),
    "wide": lambda: fit(4, 512, 784, 128, 40),
    "wide-xla": lambda: fit(4, 512, 784, 128, 40, jit_compile=True),
    "text-xla": lambda: text(40),
    "eager": lambda: eager_loop(15),
    "1000-variables": lambda: many_variables(1000, 20),
}[job]()
for _ in sys.stdin:
    turn()
    print(time.process_time(), flush=True)
