"""Chooses the loader."""

from __future__ import annotations

from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.examples import find_example
from gradviz.core.options import TrainOptions
from gradviz.engine.devices import Placement
from gradviz.engine.loaders.formats import identify
from gradviz.engine.loaders.frameworks import fresh_keras
from gradviz.engine.loaders.keras_file import load_keras_file
from gradviz.engine.loaders.model import Compiled, LoadedModel
from gradviz.engine.loaders.user_code import import_file


def load_model(options: TrainOptions, placement: Placement) -> LoadedModel:
    if options.model is not None:
        path = Path(options.model)
        return load_keras_file(path, identify(path), options, placement)
    if options.example is None:
        raise InputError("There is no model to open: name a file or an example.")
    example = find_example(options.example)
    keras = fresh_keras(3, options.seed)
    with placement.scope():
        model, x, y = import_file(example.path).build()
    compiled = Compiled.from_config(model.get_compile_config())
    return LoadedModel(
        example.title, str(example.path), "built-in example", keras, model, compiled, arrays={"x": x, "y": y}
    )
