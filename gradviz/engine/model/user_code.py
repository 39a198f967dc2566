"""Imports a Python file that the user named, such as `--code`."""

from __future__ import annotations

import inspect
import sys
import types
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.variables import unique_name


def import_file(path: Path) -> types.ModuleType:
    """Run the file afresh, as a module that can import its neighbours."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    module = types.ModuleType(unique_name(path.stem, sys.modules))
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    with as_input_error(f"Importing {path} failed"):
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module


def custom_objects(path: Path, keras: Any) -> dict[str, Any]:
    """Return what a model file may refer to: the file's own functions, and the Keras classes that it holds.

    Functions that it merely imports are left out, so that a model file cannot call `os.system` by name.
    """
    return objects_of(import_file(path), keras)


def objects_of(module: types.ModuleType, keras: Any) -> dict[str, Any]:
    found = {
        name: value
        for name, value in vars(module).items()
        if (inspect.isclass(value) and hasattr(value, "get_config") and not _is_built_in(value))
        or (inspect.isfunction(value) and value.__module__ == module.__name__)
    }
    for name, value in found.items():
        if (
            inspect.isclass(value)
            and hasattr(value, "add_loss")
            and not issubclass(value, keras.layers.Layer)
        ):
            line = "import keras" if keras.__name__ == "keras" else "import tf_keras as keras"
            raise InputError(
                f"{name} in {module.__file__} is built on another Keras than the model file. "
                f"Write '{line}' there, and use it in place of tf.keras."
            )
    return found | dict(keras.utils.get_custom_objects())


def _is_built_in(value: Any) -> bool:
    return value.__module__.partition(".")[0] in ("keras", "tf_keras")
