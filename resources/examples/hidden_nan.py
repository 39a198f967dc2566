"""Learn a distance between pairs. One pair is identical, and a square root has no slope at zero."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
left, right = np.random.default_rng(0).normal(size=(2, 200, 32, 6)).astype("float32")
right[120, 0] = left[120, 0]
wanted = np.abs(left - right)[..., 0] + 0.1

embed = keras.Sequential(
    [keras.Input((6,)), keras.layers.Dense(4, use_bias=False, name="code")], name="embed"
)
optimizer = keras.optimizers.Adam(0.01)


@tf.function
def train_step(left, right, wanted):
    with tf.GradientTape() as tape:
        distance = tf.sqrt(tf.reduce_sum(tf.square(embed(left) - embed(right)), axis=1))
        distance = tf.where(tf.math.is_finite(distance), distance, 0.0)
        loss = tf.reduce_mean(tf.square(distance - wanted))
    optimizer.apply(tape.gradient(loss, embed.trainable_weights), embed.trainable_weights)
    return loss


for step, batch in enumerate(zip(left, right, wanted, strict=True)):
    loss = train_step(*batch)
    if step % 40 == 0:
        print(f"step {step}: loss {loss:.3f}")
