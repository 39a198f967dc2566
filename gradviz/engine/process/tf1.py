"""`--tf1`: gives a script `tf.compat.v1` when it imports `tensorflow`. Libraries still get the real one."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import os
import sys
from typing import Any

from gradviz.core.locations import LIBRARY, ownership
from gradviz.engine.watch.patches import Patches
from gradviz.messages.replies import (
    Noted,
    Send,
)


def enable(send: Send) -> None:
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    else:
        send(Noted(f"tf.layers and tf.nn.rnn_cell need tf_keras: {sys.executable} -m pip install tf_keras"))
    Patches().hook(builtins, "__import__", _import)


def _import(
    original: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    package, *parts = name.split(".")
    importer = (globals or {}).get("__file__")
    if level == 0 and package == "tensorflow" and importer and ownership(importer) != LIBRARY:
        old = _version_1(original("tensorflow"))
        for part in parts:
            old = getattr(old, part, None)
        takes_names = bool(fromlist) and all(
            imported == "*" or hasattr(old, imported) for imported in fromlist
        )
        if old is not None and (takes_names or not (parts or fromlist)):
            return old
    return original(name, globals, locals, fromlist, level)


@functools.cache
def _version_1(tensorflow: Any) -> Any:
    tensorflow.compat.v1.disable_v2_behavior()
    return tensorflow.compat.v1
