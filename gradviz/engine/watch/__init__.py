"""Hooks that find the training steps of any program, and tell listeners of them."""
