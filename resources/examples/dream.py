"""Gradient ascent on the input draws the pattern that a network looks for.

The filters are computed here, so there is nothing to train and nothing to download. The first layer finds
coloured stripes at three scales. Each channel of `patterns` likes two kinds of stripes where they cross.
"""

import keras
import numpy as np

SIZE = 96
COLOURS = np.array([[1, -0.3, -0.7], [-0.7, 1, -0.3], [-0.3, -0.7, 1], [0.8, 0.6, -1]])


def stripe_filters():
    down, across = np.indices((9, 9)) - 4
    window = np.exp(-(down**2 + across**2) / 14)
    filters = []
    for number, colour in enumerate(COLOURS):
        angle = number * np.pi / len(COLOURS)
        wave = window * np.cos(0.8 * (down * np.cos(angle) + across * np.sin(angle)))
        filters.append((wave - wave.mean())[..., np.newaxis] * colour / 10)
    return np.stack(filters, axis=-1).astype("float32")


class Stripes(keras.layers.Layer):
    def __init__(self, scale, **settings):
        super().__init__(**settings)
        self.scale = scale

    def call(self, image):
        found = keras.ops.conv(keras.ops.average_pool(image, self.scale), stripe_filters(), padding="same")
        return keras.ops.image.resize(keras.ops.square(found), (SIZE, SIZE))


class Patterns(keras.layers.Layer):
    def call(self, stripes):
        crossing = keras.ops.log1p(stripes) + keras.ops.log1p(keras.ops.roll(stripes, 1, axis=-1))
        return keras.ops.mean(crossing, axis=(1, 2))


def build():
    image = keras.Input((SIZE, SIZE, 3), name="image")
    scales = [Stripes(scale, name=name)(image) for name, scale in (("fine", 1), ("medium", 2), ("coarse", 3))]
    model = keras.Model(
        image, Patterns(name="patterns")(keras.layers.Add(name="stripes")(scales)), name="dream"
    )
    return model, np.random.default_rng(0).uniform(0.4, 0.6, (32, SIZE, SIZE, 3)).astype("float32")
