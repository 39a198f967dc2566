"""A debugger for TensorFlow gradients."""

__version__ = "0.1.0"
