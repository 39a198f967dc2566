"""Loads a Keras 2 SavedModel as a Keras model, which keeps its layers, its training mode and its loss."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders import limits
from gradviz.engine.loaders.containers import Contents
from gradviz.engine.loaders.frameworks import fresh_keras
from gradviz.engine.loaders.graph_files import GraphFiles
from gradviz.engine.loaders.graph_screen import find_hazards
from gradviz.engine.loaders.keras_file import screen_configs
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.loaders.stored_values import Checkpoint
from gradviz.engine.loaders.trust import NeedsTrust
from gradviz.engine.model.user_code import custom_objects
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.ops.walks import function_nodes, functions_of
from gradviz.engine.private.keras_private import SAVED_METADATA_MODULE

_METADATA = "keras_metadata.pb"


def is_from_keras(files: GraphFiles) -> bool:
    return files.checkpoint is not None and files.definition.with_name(_METADATA).is_file()


def load_keras_saved_model(
    files: GraphFiles, meta: Any, options: TrainOptions, placement: ChosenDevices
) -> LoadedModel:
    folder = files.definition.parent
    keras = fresh_keras(2, options.seed)
    objects = custom_objects(Path(options.code), keras) if options.code else {}
    if not meta.object_graph_def.nodes or files.checkpoint is None:
        raise InputError("It was not written by TensorFlow 2.")
    Checkpoint(files.checkpoint)  # Checks its limits.
    # TensorFlow's loader may call any function that an object refers to.
    functions = functions_of(meta.graph_def)
    hazards = find_hazards(function_nodes(meta.object_graph_def.concrete_functions, functions), functions)
    if hazards and not options.trust:
        raise NeedsTrust(folder, hazards)
    with as_input_error(f"Keras 2 cannot load {folder}"):
        compiled = screen_configs(folder, _read_contents(folder / _METADATA), keras, objects, options.trust)
        with placement.scope():
            model = keras.models.load_model(str(folder.absolute()), custom_objects=objects, compile=False)
    if not getattr(model, "inputs", None):
        raise InputError("Keras does not know the inputs of this subclassed model.")
    return LoadedModel(
        files.title, str(folder.absolute()), "Keras 2 SavedModel", keras, model, compiled, objects
    )


def _read_contents(path: Path) -> Contents:
    stored = importlib.import_module(SAVED_METADATA_MODULE).SavedMetadata.FromString(path.read_bytes())
    configs = [limits.parse_config(path, node.metadata) for node in stored.nodes]
    training = [config.pop("training_config", None) for config in configs]
    return Contents(2, configs, next(filter(None, training), None))
