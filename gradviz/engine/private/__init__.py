"""The private names of TensorFlow and Keras, each with a test."""
