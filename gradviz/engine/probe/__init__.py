"""Measures gradients where they are, and moves the results into the recording."""
