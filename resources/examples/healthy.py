"""A small residual network learns to tell squares, discs and crosses apart."""

import keras
import numpy as np

SIZE = 12


def draw_shapes(count):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=count)
    radius = random.uniform(2.5, 4, (count, 1, 1))
    centre = random.uniform(4, SIZE - 5, (2, count, 1, 1))
    down, across = np.abs(np.indices((SIZE, SIZE))[:, np.newaxis] - centre)
    box = np.maximum(down, across) < radius
    shapes = [box, np.hypot(down, across) < radius, box & (np.minimum(down, across) < 1)]
    images = np.choose(labels[:, np.newaxis, np.newaxis], shapes) + random.normal(0, 0.2, box.shape)
    return images[..., np.newaxis].astype("float32"), labels


def residual_block(x, name):
    branch = keras.Sequential(
        [
            keras.layers.Conv2D(8, 3, padding="same", activation="relu", name="conv1"),
            keras.layers.Conv2D(8, 3, padding="same", name="conv2"),
        ],
        name=name,
    )
    return keras.layers.Add(name=f"{name}_add")([x, branch(x)])


def build():
    image = keras.Input((SIZE, SIZE, 1), name="image")
    x = keras.layers.Conv2D(8, 3, strides=2, padding="same", activation="relu", name="stem")(image)
    x = residual_block(x, "block1")
    x = residual_block(x, "block2")
    x = keras.layers.GlobalAveragePooling2D(name="pool")(x)
    model = keras.Model(image, keras.layers.Dense(3, activation="softmax", name="shape")(x), name="healthy")
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy")
    return model, *draw_shapes(4096)
