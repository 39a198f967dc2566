"""Add clipping to a working script. `optimizer` holds the result of minimize(), which is an op."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
hours = np.linspace(0, 10, 50, dtype="float32")
slope, offset = tf.Variable(0.0, name="slope"), tf.Variable(0.0, name="offset")
loss = tf.losses.mean_squared_error(4 * hours + 7, slope * hours + offset)

optimizer = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
pairs = optimizer.compute_gradients(loss)
train = optimizer.apply_gradients([(tf.clip_by_norm(gradient, 1.0), one) for gradient, one in pairs])

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(300):
        session.run(train)
