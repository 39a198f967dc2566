# What `__init__.py` loads on demand. An import there, even for type checking, would put `api` below all else.
from gradviz.api import InputError, Run, open, watch

__all__ = ["InputError", "Run", "open", "watch"]
__version__: str
