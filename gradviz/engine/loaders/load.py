"""Chooses the loader."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.examples import find_example
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions, split_function
from gradviz.engine.loaders.definitions import read_definition
from gradviz.engine.loaders.formats import identify
from gradviz.engine.loaders.function import load_function
from gradviz.engine.loaders.graph_files import GraphFiles
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.loaders.keras_file import load_keras_file
from gradviz.engine.loaders.keras_saved_model import is_from_keras, load_keras_saved_model
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.ops.devices import ChosenDevices


def load_model(options: TrainOptions, placement: ChosenDevices) -> LoadedModel | GraphModel:
    if options.model is None:
        if options.example is None:
            raise InputError("There is no model to open: name a file or an example.")
        example = find_example(options.example)
        loaded = load_function(example.path, "build", options, placement)
        return replace(loaded, title=example.title, source=str(example.path), format="built-in example")
    location, function = split_function(options.model)
    path = Path(location)
    if function is not None:
        return load_function(path, function, options, placement)
    found = identify(path)
    if isinstance(found, GraphFiles):
        return _load_graph(found, options, placement)
    return load_keras_file(path, found, options, placement)


def _load_graph(
    files: GraphFiles, options: TrainOptions, placement: ChosenDevices
) -> LoadedModel | GraphModel:
    with as_input_error(f"Cannot read the graph in {files.definition}"):
        kind, meta = read_definition(files.definition)
        notes = []
        if is_from_keras(files) and options.signature is None:
            try:
                return load_keras_saved_model(files, meta, options, placement)
            except InputError as error:
                notes.append(f"Opened as a plain graph, without Keras's layers and training mode. {error}")
        model = GraphModel(files, kind, meta, options, placement.device_name)
    model.notes[:0] = notes
    return model
