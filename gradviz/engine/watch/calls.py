"""One request for gradients, as the hooks saw it."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.core.locations import Location
from gradviz.engine.ops.places import place_of
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor


@dataclass
class GradientCall:
    targets: list[Any]
    sources: list[Any]  # Flat, as given.
    gradients: list[Any]
    tape: Any | None = None
    loss: Tensor | None = None  # Without its scale.
    scale: Tensor | None = None
    scale_adapts: bool = False  # An overflow is then expected now and then, and skipped.
    seed: Tensor | None = None  # The one `output_gradients` of a tape's call.
    example_losses: Tensor | None = None  # In a Session, where their mean can be added only later.
    zeros_asked_for: bool = False
    replicas: list[list[Any]] = field(default_factory=list)  # Each one's gradients, if these are their sum.
    replica_losses: list[Tensor] = field(default_factory=list)
    frames: list[FrameType] = field(default_factory=list)
    location: Location | None = None


def here(frames: list[FrameType] | None = None) -> Location | None:
    """The user's line that led to this call."""
    if not tf.executing_eagerly():  # The frames may be AutoGraph's rewriting of the user's code.
        return place_of(
            ((frame.filename, frame.lineno) for frame in reversed(tf_private.mapped_stack())), ""
        ).location
    stack = locations.frames() if frames is None else frames
    return locations.innermost((frame.f_code.co_filename, frame.f_lineno) for frame in stack)
