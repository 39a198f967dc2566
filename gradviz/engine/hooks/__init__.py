"""Hooks into TensorFlow and Keras that feed the probe, and change nothing else."""
