"""Traces a fault back to its op and line."""
