"""The recorder's thread, the streams that it drains, the findings, and pause and stop."""
