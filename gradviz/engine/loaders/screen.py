"""Finds everything in a Keras configuration that would run code or touch files, before Keras sees it.

Keras's own `safe_mode` is not enough: tf_keras ignores it for `.h5` files, and imports any module named.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from typing import Any

from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.engine.loaders import allowed
from gradviz.engine.loaders.trust import describe_hazards


@dataclass
class Screen:
    keras: Any
    custom_objects: dict[str, Any]  # Gains what the file knows by another name, and what trust imports.
    trust: bool
    hazards: dict[str, None] = field(default_factory=dict)  # Need --trust.
    unknown: dict[str, None] = field(default_factory=dict)  # Need --code.
    foreign: bool = False  # Whether --trust might find some of the unknown.

    def check(self, config: Any) -> Screen:
        waiting = [(config, "")]
        while waiting:
            value, owner = waiting.pop()
            if isinstance(value, dict):
                owner = value["name"] if isinstance(value.get("name"), str) else owner
                self._check_object(value, owner)
                value = list(value.values())
            if isinstance(value, list):
                waiting += [(item, owner) for item in reversed(value)]
        return self

    @property
    def refusal(self) -> str | None:
        """Why Keras must not be given the configuration, as the rest of a sentence about the file."""
        if self.hazards and not self.trust:
            return describe_hazards(list(self.hazards))
        if self.unknown:
            other_way = (
                ", or --trust to let the file import modules" if self.foreign and not self.trust else ""
            )
            return (
                f"needs code that is not part of Keras: {format_names(list(self.unknown), 8)}. "
                f"Pass a --code FILE.py that defines {'them' if len(self.unknown) > 1 else 'it'}{other_way}."
            )
        return None

    def _check_object(self, item: dict[str, Any], owner: str) -> None:
        kind, inner = item.get("class_name"), item.get("config")
        settings = inner if isinstance(inner, dict) else {}
        owner = str(settings.get("name", owner))
        where = f" in '{owner}'" if owner else ""
        holds_bytecode = any(key.endswith("_type") and value == "lambda" for key, value in item.items())
        if kind == "__lambda__" or holds_bytecode or isinstance(item.get("function"), list):
            self.hazards[f"Lambda bytecode{where}"] = None
        function = item.get("function") if item.get("function_type") == "function" else None
        if isinstance(function, str) and not self._is_custom(function):
            self.unknown[function] = None
        if kind is None or kind == "__lambda__":
            return
        name = str(inner if kind == "function" else kind)
        if kind == "__typespec__":
            from_tensorflow = str(item.get("module")).partition(".")[0] == "tensorflow"
            names = {str(item.get("spec_name")), str(item.get("registered_name") or item.get("spec_name"))}
            if not (from_tensorflow and names <= allowed.TYPE_SPECS):
                self.hazards[f"the module {item.get('module')}{where}"] = None
        elif kind == "function" or name not in allowed.VALUE_CLASSES or item.get("module"):
            self._check_name(item, name, is_function=kind == "function")
        for hazard in _hazards_in_settings(name, settings):
            self.hazards[f"{hazard}{where}"] = None

    def _check_name(self, item: dict[str, Any], name: str, is_function: bool) -> None:
        module, registered = item.get("module"), item.get("registered_name")
        module = None if module is None else str(module)
        key = name if is_function or module is None else item.get("registered_name", name)
        if isinstance(key, str) and self._is_custom(key):  # The key under which Keras looks first.
            return
        name = name.removeprefix("Custom>")  # Keras 2.11 and 2.12 registered their own optimizers so.
        # tf_keras falls back on `registered_name`, so that must not lead anywhere else.
        honest = registered in (None, name, "function", f"Custom>{name}")
        if honest and (
            module is None or allowed.is_keras_module(module) or (is_function and module == "builtins")
        ):
            if name in allowed.UNSAFE_CLASSES:
                self.hazards[f"a {name} layer"] = None
                return
            known = allowed.is_keras_function(self.keras, name) if is_function else None
            if known or (not is_function and allowed.is_keras_class(self.keras, module, name)):
                return
        importable = module not in (None, "__main__", "builtins")
        if importable and self.trust:
            with as_input_error(
                f"Cannot import {name} from {module}", "Define it in --code FILE.py.", "needs_code"
            ):
                self.custom_objects[str(key or name)] = getattr(importlib.import_module(str(module)), name)
        else:
            self.foreign |= importable
            self.unknown[f"{name} from the module {module}" if importable else name] = None

    def _is_custom(self, key: str) -> bool:
        """A class that was registered as "Package>Name" when it was saved need not be registered now."""
        plain_name = key.rpartition(">")[2]
        if key not in self.custom_objects and plain_name in self.custom_objects:
            self.custom_objects[key] = self.custom_objects[plain_name]
        return key in self.custom_objects


def _hazards_in_settings(kind: str, settings: dict[str, Any]) -> list[str]:
    hazards = []
    if kind.endswith(("TFOpLambda", "SlicingOpLambda")) and not allowed.is_plain_maths(
        settings.get("function")
    ):
        hazards.append(f"a call of tf.{settings.get('function')}")
    if kind.endswith("TensorFlowOpLayer"):
        node = settings.get("node_def")
        op = node.get("op") if isinstance(node, dict) else None
        if not allowed.is_plain_maths(op):
            hazards.append(f"the op {op}")
    if isinstance(settings.get("vocabulary"), str):
        hazards.append(f"the vocabulary file {settings['vocabulary']}")
    return hazards
