"""Takes data from `FILE.py:function`. The user named the file, so it runs without `--trust`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.options import TrainOptions
from gradviz.engine.data.elements import find_roles, is_array, name_arrays
from gradviz.engine.data.reading import Reading
from gradviz.engine.data.streaming import read_stream
from gradviz.engine.model.ports import Input
from gradviz.engine.model.user_code import import_file


def read_function(path: Path, name: str, ports: Sequence[Input], options: TrainOptions) -> Reading:
    module, title = import_file(path), f"{path}:{name}"
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            key
            for key, member in vars(module).items()
            if getattr(member, "__module__", "") == module.__name__
        ]
        raise InputError(f"{path} has no function '{name}'. It defines {format_names(own, 8) or 'none'}.")

    def call() -> Any:
        offered = {"batch_size": options.batch_size, "seed": options.seed}
        with as_input_error(f"Calling {title} failed"):
            parameters = inspect.signature(function).parameters
            return function(**{key: value for key, value in offered.items() if key in parameters})

    value = call()
    if isinstance(value, tuple | Mapping) or is_array(value) or _is_pair_of_arrays(value):
        with as_input_error(f"Cannot read what {title} returned"):
            return _from_arrays(value, ports)
    if isinstance(value, str | bytes) or not (isinstance(value, Iterable) or _is_indexed(value)):
        raise InputError(
            f"{title} returned a {type(value).__name__}. "
            "Return (inputs, targets), a dict of arrays, a tf.data.Dataset or a generator."
        )
    unused = [value]

    def start() -> Iterable[Any]:
        current = unused.pop() if unused else call() if isinstance(value, Iterator) else value
        # A Keras PyDataset need not raise IndexError at its end.
        return (current[place] for place in range(len(current))) if _is_indexed(current) else current

    return read_stream("function", title, start, ports, options)


def _is_indexed(value: Any) -> bool:
    return hasattr(value, "__getitem__") and hasattr(value, "__len__")


def _is_pair_of_arrays(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(is_array, value))


def _from_arrays(value: Any, ports: Sequence[Input]) -> Reading:
    notes = []
    is_split = isinstance(value, tuple) and all(isinstance(part, tuple) and len(part) == 2 for part in value)
    if is_split and len(value) == 2 and len(ports) == 1:  # As Keras's `load_data` functions return it.
        value = value[0]
        notes.append("The function returned two pairs of inputs and targets: using the first.")
    inputs, targets = find_roles(value, ports)
    return Reading("function", name_arrays(value), inputs=inputs, targets=targets, notes=notes)
