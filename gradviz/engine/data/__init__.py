"""Batches for the built-in trainer. A batch depends only on the seed and the step."""
