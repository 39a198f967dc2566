"""Reads table files in the app's process, so that the engine needs none of the libraries for them."""
