"""Loads a `.keras` or `.h5` file with the Keras that wrote it."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders import keras2_zip
from gradviz.engine.loaders.containers import Contents, read_contents
from gradviz.engine.loaders.formats import Container
from gradviz.engine.loaders.frameworks import fresh_keras
from gradviz.engine.loaders.model import Compiled, LoadedModel
from gradviz.engine.loaders.screen import Screen
from gradviz.engine.loaders.trust import NeedsTrust
from gradviz.engine.model.user_code import custom_objects
from gradviz.engine.ops.devices import ChosenDevices


def load_keras_file(
    path: Path, container: Container, options: TrainOptions, placement: ChosenDevices
) -> LoadedModel:
    contents = read_contents(path, container)
    version = contents.major_version
    keras = fresh_keras(version, options.seed)
    objects = custom_objects(Path(options.code), keras) if options.code else {}

    if (
        version >= 3
        and container is Container.HDF5
        and (bare := _bare_operations(contents.architecture, objects))
    ):
        raise InputError(
            f"{path} holds bare operations ({format_names(bare)}), as x / 2 gives, which Keras 3 cannot read "
            "back from an .h5 file. Save the model as .keras."
        )
    compiled = screen_configs(path, contents, keras, objects, options.trust)
    advice = "If it uses custom layers or functions, pass --code FILE.py."
    with (
        tempfile.TemporaryDirectory() as scratch,
        as_input_error(f"Keras {version} cannot load {path}", advice, "needs_code"),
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


def screen_configs(
    path: Path, contents: Contents, keras: Any, objects: dict[str, Any], trust: bool
) -> Compiled:
    """Refuse a model that needs trust or code. Return what it was compiled with."""

    def screen(config: Any) -> Screen:
        return Screen(keras, objects, trust).check(config)

    architecture = screen(contents.architecture)
    # Custom metrics do no harm, since none is ever rebuilt, but hidden code is a reason to refuse the file.
    if not trust and (hazards := architecture.hazards | screen(contents.compile_config).hazards):
        raise NeedsTrust(path, hazards)
    if architecture.refusal:
        raise InputError(
            f"{path} {architecture.refusal}",
            "needs_code_or_trust" if architecture.foreign and not trust else "needs_code",
        )
    compiled = Compiled.from_config(contents.compile_config)
    return replace(
        compiled,
        loss_problem=screen(compiled.loss).refusal,
        optimizer_problem=screen(compiled.optimizer).refusal,
    )


def _bare_operations(config: Any, objects: dict[str, Any]) -> list[str]:
    """An operation, unlike a layer, stores no `trainable`."""
    found: dict[str, None] = {}
    waiting = [config]
    while waiting:
        layer = waiting.pop()
        if isinstance(layer, dict) and isinstance(settings := layer.get("config"), dict):
            kind = str(layer.get("class_name"))
            if isinstance(settings.get("layers"), list):
                waiting += settings["layers"]
            elif "trainable" not in settings and kind != "InputLayer" and kind not in objects:
                found[kind] = None
    return list(found)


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
