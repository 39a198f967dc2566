"""Keeps AutoGraph out of our own code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import tensorflow as tf

Function = TypeVar("Function", bound=Callable[..., Any])


def as_written(function: Function) -> Function:
    """Keep AutoGraph from rewriting a function that has no control flow on tensors."""
    return cast(Function, tf.autograph.experimental.do_not_convert(function))
