"""Nothing breaks, and nothing is learned: the inputs are raw sensor readings in the thousands.

They saturate the first layer, whose output is then the same for every example. No gradient is None or NaN.
"""

import keras
import numpy as np


def make_readings(count):
    random = np.random.default_rng(0)
    states = random.integers(3, size=count)
    signals = random.normal(0, 1.5, (3, 8))[states] + random.normal(size=(count, 8))
    return (5000 + 40 * signals).astype("float32"), states


def build():
    layers = [
        keras.Input((8,), name="reading"),
        keras.layers.Dense(32, "tanh", name="hidden"),
        keras.layers.Dense(3, "softmax", name="state"),
    ]
    model = keras.Sequential(layers, name="silent_fault")
    model.compile(keras.optimizers.Adam(0.001), "sparse_categorical_crossentropy")
    return model, *make_readings(4096)
