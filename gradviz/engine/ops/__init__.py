"""TensorFlow's ops: one graph of them, its walks, and where they run."""
