"""Builds a model by calling a function of the user's: `FILE.py:function`."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.frameworks import fresh_keras
from gradviz.engine.loaders.model import Compiled, LoadedModel
from gradviz.engine.model.tensors import nearest
from gradviz.engine.model.user_code import import_file, objects_of
from gradviz.engine.ops.devices import ChosenDevices

_PACKAGES = ("keras", "tf_keras")


def load_function(path: Path, name: str, options: TrainOptions, placement: ChosenDevices) -> LoadedModel:
    """The function returns a Keras model, or `(model, x)`, or `(model, x, y)`."""
    fresh_keras(3, options.seed)
    module = import_file(path)
    if "tf_keras" in sys.modules:
        fresh_keras(2, options.seed)
    functions = [key for key, value in vars(module).items() if callable(value)]
    if name not in functions:
        raise InputError(
            f"{path} has no function '{name}'. {nearest(name, functions) if functions else ''}".strip()
        )
    with placement.scope(), as_input_error(f"Calling {name}() in {path} failed"):
        result = getattr(module, name)()
        model, *data = result if isinstance(result, tuple) and result else (result,)
        keras = _keras_of(model, f"{name}() in {path}")
        arrays = {key: np.asarray(array) for key, array in zip("xy", data, strict=False) if array is not None}
        if not model.built and "x" in arrays:
            model(arrays["x"][:1].astype(np.float32) if arrays["x"].dtype == np.float64 else arrays["x"][:1])
        compiled = Compiled.from_config(model.get_compile_config())
    objects = {}
    with contextlib.suppress(InputError):  # The file may also hold models of the other Keras.
        objects = objects_of(module, keras)
    title = f"{path.name}:{name}"
    return LoadedModel(
        title, f"{path.absolute()}:{name}", "Python function", keras, model, compiled, objects, arrays or None
    )


def _keras_of(model: Any, maker: str) -> Any:
    for package in _PACKAGES:
        if package in sys.modules and isinstance(model, sys.modules[package].Model):
            return sys.modules[package]
    raise InputError(
        f"{maker} must return a Keras model, not a {type(model).__name__}. Save a tf.Module with "
        "tf.saved_model.save and open that, or watch the script that trains it: gradviz run SCRIPT."
    )
