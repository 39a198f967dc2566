"""The tree of variables, and its filter."""
