"""A deep stack of sigmoids starves its first layers.

A sigmoid's slope is at most 1/4, so the gradient shrinks on its way back through each layer. The last
layers learn how common each class is. The first ones, which would have to tell them apart, hardly move.
"""

import keras
import numpy as np

DEPTH = 12


def make_clusters(count):
    random = np.random.default_rng(0)
    labels = random.choice(4, count, p=[0.7, 0.15, 0.1, 0.05])
    points = random.normal(0, 2, (4, 16))[labels] + random.normal(size=(count, 16))
    return points.astype("float32"), labels


def build():
    hidden = [keras.layers.Dense(32, "sigmoid", name=f"hidden{number + 1}") for number in range(DEPTH)]
    layers = [keras.Input((16,), name="point"), *hidden, keras.layers.Dense(4, "softmax", name="cluster")]
    model = keras.Sequential(layers, name="vanishing")
    model.compile(keras.optimizers.SGD(0.01), "sparse_categorical_crossentropy")
    return model, *make_clusters(4096)
