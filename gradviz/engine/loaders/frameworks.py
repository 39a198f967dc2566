"""Imports Keras 3 or tf_keras on demand."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf

import gradviz
from gradviz.core.errors import InputError


def fresh_keras(major_version: int, seed: int) -> Any:
    """Return the module with its automatic names and random state reset, so that every load is alike."""
    if major_version < 3 and importlib.util.find_spec("tf_keras") is None:
        raise InputError(f"A Keras 2 file needs tf_keras, the keras2 extra. Install it with:\n  {_install()}")
    keras = importlib.import_module("keras" if major_version >= 3 else "tf_keras")
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    return keras


def _install() -> str:
    # Never "gradviz[keras2]": on PyPI that name is an unrelated package's.
    checkout = Path(gradviz.__file__).resolve().parents[1]
    if (checkout / "pyproject.toml").is_file() and importlib.util.find_spec("PySide6"):
        return f'{sys.executable} -m pip install -e "{checkout}[keras2]" "tensorflow=={tf.__version__}"'
    # Installed from a URL, or in an interpreter that should get nothing of ours.
    minor_version = ".".join(tf.__version__.split(".")[:2])
    return f'{sys.executable} -m pip install "tf_keras=={minor_version}.*"'
