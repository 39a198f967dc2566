"""Eagerly, TensorFlow reads a variable that is given straight to an op without telling the op callbacks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import FrameType
from typing import Any

from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor


def unseen_reads(op_type: Any, inputs: Sequence[Tensor], caller: FrameType) -> list[tuple[Tensor, Tensor]]:
    """Return the handle and the value of each such variable. `caller` is the frame that ran the op."""
    parameters = _input_parameters(op_type, caller.f_code)
    if not parameters:
        return []
    arguments = caller.f_locals
    given: list[Any] = []
    for name, is_list in parameters:
        given += arguments[name] if is_list else (arguments[name],)
    return [
        (variable.handle, value)
        for variable, value in zip(given, inputs, strict=False)
        if issubclass(type(variable), tf_private.ResourceVariable)
    ]


@functools.cache
def _input_parameters(op_type: Any, code: Any) -> tuple[tuple[str, bool], ...]:
    """An op's generated function takes the op's inputs first. Any other caller reads variables openly."""
    definition = tf_private.op_definition(op_type) if "TFE_Py_FastPathExecute" in code.co_names else None
    return tuple(
        (name, bool(argument.number_attr or argument.type_list_attr))
        for name, argument in zip(code.co_varnames, definition.input_arg if definition else (), strict=False)
    )
