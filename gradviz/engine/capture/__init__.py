"""A training step as data: taking it from any program, and its file."""
