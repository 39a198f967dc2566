"""Finds secrets in text and source code, and replaces them. `mask.py` is the way in."""
