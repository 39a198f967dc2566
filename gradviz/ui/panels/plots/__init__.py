"""The plots, and the scrubber under them."""
