"""Writes a comparison: one writer for each format."""
