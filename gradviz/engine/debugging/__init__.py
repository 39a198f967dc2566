"""Breakpoints, looking inside, live changes and rewinding. Used only when a window is attached."""
