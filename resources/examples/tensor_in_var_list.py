"""Learn a code for each word. The list to optimize names the looked-up rows, not the table."""

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
words = tf.random.uniform([64], maxval=20, dtype=tf.int32)
table = tf.get_variable("table", [20, 4])
readout = tf.get_variable("readout", [4, 20])
codes = tf.nn.embedding_lookup(table, words)
hidden = tf.tanh(codes, name="word_codes")
loss = tf.losses.sparse_softmax_cross_entropy(words, hidden @ readout)

train = tf.train.AdamOptimizer(0.05).minimize(loss, var_list=[hidden, readout])

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(300):
        session.run(train)
