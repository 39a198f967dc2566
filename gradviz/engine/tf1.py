"""`--tf1`: gives a script `tf.compat.v1` when it imports `tensorflow`. Libraries still get the real one."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any

from gradviz.engine.describe.locations import LIBRARY, ownership
from gradviz.engine.hooks.patches import Patches


def enable(send: Callable[..., None]) -> None:
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    else:
        send(
            "note",
            text=f"tf.layers and tf.nn.rnn_cell need tf_keras: {sys.executable} -m pip install tf_keras",
        )
    Patches().hook(builtins, "__import__", _import)


def _import(
    original: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    importer = (globals or {}).get("__file__")
    if level or name.partition(".")[0] != "tensorflow" or not importer or ownership(importer) == LIBRARY:
        return original(name, globals, locals, fromlist, level)
    v1 = _version_1(original("tensorflow"))
    if name == "tensorflow":
        return (
            v1
            if all(hasattr(v1, one) for one in fromlist or ())
            else original(name, globals, locals, fromlist)
        )
    old = (
        sys.modules.get(f"{v1.__name__}{name.removeprefix('tensorflow')}")
        if fromlist and "compat" not in name
        else None
    )
    return old or original(name, globals, locals, fromlist, level)


@functools.cache
def _version_1(tensorflow: Any) -> Any:
    tensorflow.compat.v1.disable_v2_behavior()
    return tensorflow.compat.v1
