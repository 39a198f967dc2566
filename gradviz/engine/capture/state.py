"""Which of the program's variables a step's state is made of."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.model.catalog import Source, SourceCatalog
from gradviz.engine.model.keras_model import frozen_and_untracked
from gradviz.engine.ops.graph import key_of
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor


@dataclass(frozen=True)
class StateVariable:
    handle: Tensor | None  # In the step's graph, if the step uses it.
    own: Callable[[], Any | None] = lambda: None  # The program's variable, by a weak reference.
    source: Source | None = None
    copy_of: int | None = None
    is_new: bool = False  # Made during the step.
    is_frozen: bool = False  # These two are for one that is in no stream's model.
    is_untracked: bool = False


def trainable_now(variables: Sequence[StateVariable]) -> list[bool]:
    """Freezing a layer does not reach TensorFlow's variable, so its model is asked."""
    owners = {variable.source.owner for variable in variables if variable.source and variable.source.owner}
    thawed = {owner: owner.trainable_ids() for owner in owners}

    def is_trainable(variable: StateVariable) -> bool:
        own, owner = variable.own(), variable.source.owner if variable.source else None
        if variable.is_frozen:
            return False
        if owner and (ids := thawed[owner]) is not None:
            return id(own) in ids
        return (
            variable.source.variable.trainable
            if variable.source
            else bool(getattr(own, "trainable", variable.is_new))
        )

    return [*map(is_trainable, variables)]


def state_of(
    tensors: StepTensors,
    cut: StepCut,
    outer: Callable[[Tensor], Any],
    catalog: SourceCatalog,
    others: Iterable[Any],
) -> list[StateVariable]:
    """`outer` gives the program's handle for one in the graph, or None for one of the probe's.

    `others` are variables that the step may use, though no model is known to hold them.
    """
    known: dict[int, tuple[Any, Source | None]] = {
        _key(variable): (variable, source) for source, variable in catalog.living_sources()
    }
    for variable in filter(
        lambda value: value is not None, map(tf_private.plain_variable, (tensors.rate, *others))
    ):
        known.setdefault(_key(variable), (variable, None))
    used = {_key(own): handle for handle in cut.handles if (own := outer(handle)) is not None}
    wanted = {_key(variable) for variable in tensors.site.weights(set(tensors.gradients)).values()}
    keys = [
        *(key for key in known if key in used or key in wanted),
        *(key for key in used if key not in known),
    ]
    firsts = {
        _key(copy): at
        for at, key in enumerate(keys)
        for copy in (tf_private.replicas_of(known[key][0])[1:] if key in known and known[key][1] else ())
    }
    strays = {
        key: id(known[key][0])
        for key in keys
        if key in known and not known[key][1] and known[key][0].trainable
    }
    frozen, untracked = frozen_and_untracked(list(catalog.layers_seen.values()) if strays else ())

    def state_variable(key: int) -> StateVariable:
        if key not in known:
            return StateVariable(used[key], copy_of=firsts.get(key))
        (own, source), stray = known[key], strays.get(key)
        return StateVariable(
            used.get(key),
            weakref.ref(own),
            source,
            firsts.get(key),
            False,
            stray in frozen,
            stray in untracked,
        )

    return [*map(state_variable, keys)]


def readings_of(cut: StepCut, catalog: SourceCatalog) -> list[StateVariable]:
    """For a cut in which each reading of a variable stands for it."""
    known = {
        key_of(variable): (weakref.ref(variable), source) for source, variable in catalog.living_sources()
    }
    return [
        StateVariable(
            handle,
            *known.get(key_of(handle.op.inputs[0] if handle.op.type == "ReadVariableOp" else handle), ()),
        )
        for handle in cut.handles
    ]


def _key(variable: Any) -> int:
    """The same for a variable and its handle, or a TensorFlow 1 variable and its op's result."""
    if isinstance(variable, tf.Variable):
        variable = variable.handle if hasattr(variable, "handle") else variable.op.outputs[0]
    return id(variable.op if tf.is_symbolic_tensor(variable) else variable)
