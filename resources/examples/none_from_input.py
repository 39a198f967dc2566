"""Change a picture so that it excites a filter. The picture is cast to bytes on its way in."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
picture = tf.placeholder(tf.float32, [1, 32, 32, 1], name="picture")
pixels = tf.cast(picture * 255, tf.uint8)
features = tf.nn.conv2d(tf.cast(pixels, tf.float32) / 255, tf.get_variable("filter", [5, 5, 1, 1]), 1, "SAME")
excitement = tf.reduce_mean(tf.nn.relu(features))
(direction,) = tf.gradients(excitement, picture)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    values = np.full((1, 32, 32, 1), 0.5)
    for _ in range(100):
        values += 10 * session.run(direction, {picture: values})
