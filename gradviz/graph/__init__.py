"""Lays a model's graph out, for the window and for reports."""
