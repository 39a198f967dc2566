"""The listener that measures every step: the probe."""
