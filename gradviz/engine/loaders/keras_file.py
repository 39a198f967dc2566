"""Loads a `.keras` or `.h5` file with the Keras that wrote it."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.devices import Placement
from gradviz.engine.failures import as_input_error
from gradviz.engine.loaders import keras2_zip
from gradviz.engine.loaders.containers import read_contents
from gradviz.engine.loaders.formats import Container
from gradviz.engine.loaders.frameworks import fresh_keras
from gradviz.engine.loaders.model import Compiled, LoadedModel
from gradviz.engine.loaders.screen import Screen
from gradviz.engine.loaders.user_code import custom_objects


def load_keras_file(
    path: Path, container: Container, options: TrainOptions, placement: Placement
) -> LoadedModel:
    contents = read_contents(path, container)
    version = contents.major_version
    keras = fresh_keras(version, options.seed)
    objects = custom_objects(Path(options.code), keras) if options.code else {}

    def screen(config: Any, trust: bool = options.trust) -> Screen:
        return Screen(keras, objects, trust).check(config)

    if refusal := screen(contents.architecture).refusal:
        raise InputError(f"{path} {refusal}")
    # Custom metrics do no harm, since none is ever rebuilt, but hidden code is a reason to refuse the file.
    if not options.trust and (training := screen(contents.compile_config)).hazards:
        raise InputError(f"{path} {training.refusal}")
    compiled = Compiled.from_config(contents.compile_config)
    compiled = replace(
        compiled,
        loss_problem=screen(compiled.loss).refusal,
        optimizer_problem=screen(compiled.optimizer).refusal,
    )
    advice = "If it uses custom layers or functions, pass --code FILE.py."
    with (
        tempfile.TemporaryDirectory() as scratch,
        as_input_error(f"Keras {version} cannot load {path}", advice),
    ):
        readable = _readable(path, container, version, Path(scratch))
        with placement.scope():
            # Not compiled: an optimizer that is restored from an .h5 file rejects the model's variables.
            model = keras.models.load_model(
                str(readable), custom_objects=objects, compile=False, safe_mode=not options.trust
            )
    if not isinstance(model, keras.layers.Layer):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model.")
    return LoadedModel(
        path.name, str(path.absolute()), f"Keras {version} {container.value}", keras, model, compiled, objects
    )


def _readable(path: Path, container: Container, version: int, scratch: Path) -> Path:
    """Return a file that Keras can read. Keras goes by the suffix."""
    copy = scratch / f"model{container.value}"
    if container is Container.KERAS_ZIP and version < 3:
        keras2_zip.normalise(path, copy)
    elif path.suffix != container.value:
        shutil.copyfile(path, copy)
    else:
        return path.absolute()
    return copy
