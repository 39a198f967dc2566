"""One network learns a house's price and its style. The price's error is so large that it takes all the say.

The total loss falls, so the run looks healthy. The Terms view shows whose gradient trains the shared layers.
"""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
features = np.random.default_rng(0).normal(size=(600, 32, 12)).astype("float32")
prices = 400 + 150 * features[..., 0] - 90 * features[..., 1]
styles = (features[..., 4] * features[..., 5] > 0).astype("int32")

house = keras.Input((12,), name="house")
shared = keras.layers.Dense(32, "relu", name="shared1")(house)
shared = keras.layers.Dense(16, "relu", name="shared2")(shared)
heads = [keras.layers.Dense(1, name="price")(shared), keras.layers.Dense(2, name="style")(shared)]
model = keras.Model(house, heads, name="houses")
optimizer = keras.optimizers.Adam(0.005)


@tf.function
def train_step(features, prices, styles):
    with tf.GradientTape() as tape:
        price, style = model(features)
        price_loss = tf.reduce_mean(tf.square(price[:, 0] - prices))
        style_loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(styles, style))
        loss = price_loss + style_loss
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return price_loss, style_loss


for step, batch in enumerate(zip(features, prices, styles, strict=True)):
    price_loss, style_loss = train_step(*batch)
    if step % 100 == 0:
        print(f"step {step}: price {price_loss:.0f}, style {style_loss:.3f}")
