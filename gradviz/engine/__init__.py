"""The process that holds TensorFlow. It needs nothing of ours installed beside it."""
