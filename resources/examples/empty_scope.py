"""Train only the first two layers, chosen by scope. A scope is matched from the start of the name."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
points = np.random.default_rng(0).normal(size=(256, 2)).astype("float32")
inside = (np.hypot(*points.T) < 1).astype("float32")[:, None]

values, width = tf.constant(points), 2
for scope, units in [("hidden1", 16), ("hidden2", 16), ("hidden3", 16), ("output", 1)]:
    with tf.variable_scope(scope):
        logits = values @ tf.get_variable("kernel", [width, units]) + tf.get_variable("bias", [units])
    values, width = tf.tanh(logits), units
loss = tf.losses.sigmoid_cross_entropy(inside, logits)

first_two = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope="[12]")
train = tf.train.AdamOptimizer(0.01).minimize(loss, var_list=first_two)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(300):
        session.run(train)
