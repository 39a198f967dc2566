"""Breakpoints, live changes and rewinding."""
