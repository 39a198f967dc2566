"""A debugger for TensorFlow gradients."""

from typing import Any

__all__ = ["InputError", "Run", "open", "watch"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # On demand: the window must start at once, and a watched script must be first to import NumPy.
    if name in __all__:
        import importlib

        return getattr(importlib.import_module("gradviz.api"), name)
    raise AttributeError(f"module 'gradviz' has no attribute {name!r}")
