"""One branch never reaches the loss, so its gradients are None.

The model has two outputs, but it is compiled with a loss for only one of them.
"""

import keras
import numpy as np


def make_rings(count):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=count)
    angle = random.uniform(0, 2 * np.pi, count)
    radius = 1 + labels + random.normal(0, 0.2, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype("float32"), labels


def stack(name, units, activation):
    hidden = keras.layers.Dense(32, "tanh", name="hidden")
    return keras.Sequential([hidden, keras.layers.Dense(units, activation, name="out")], name=name)


def build():
    point = keras.Input((2,), name="point")
    code = stack("encoder", 16, "tanh")(point)
    outputs = {"ring": stack("classifier", 3, "softmax")(code), "rebuilt": stack("decoder", 2, None)(code)}
    model = keras.Model(point, outputs, name="disconnected")
    model.compile(keras.optimizers.Adam(0.003), loss={"ring": "sparse_categorical_crossentropy"})
    return model, *make_rings(4096)
