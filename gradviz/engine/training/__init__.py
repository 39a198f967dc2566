"""The built-in trainer. It runs under the same hooks as a user's script."""
