"""Gradients grow until clipping holds them at its bound.

Each layer's gradient is a product of the other layers' weights. The targets are large, so all the weights
must grow, and the gradients grow much faster. With --no-clip the same run ends in NaN.
"""

import keras
import numpy as np

DEPTH = 6
WIDTH = 16


def make_prices(count):
    random = np.random.default_rng(0)
    features = random.normal(size=(count, WIDTH))
    prices = 25 * features @ random.normal(size=(WIDTH, 1)) + random.normal(0, 5, (count, 1))
    return features.astype("float32"), prices.astype("float32")


def build():
    def dense(units, name):
        start = keras.initializers.Orthogonal(gain=0.35)
        return keras.layers.Dense(units, use_bias=False, kernel_initializer=start, name=name)

    hidden = [dense(WIDTH, f"hidden{number + 1}") for number in range(DEPTH)]
    model = keras.Sequential(
        [keras.Input((WIDTH,), name="features"), *hidden, dense(1, "price")], name="exploding"
    )
    model.compile(keras.optimizers.SGD(0.001, global_clipnorm=20), "mean_squared_error")
    return model, *make_prices(4096)
