"""Makes a `CapturedStep` of a cut and its values, saves it, and adds the batches that follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.locations import Location, source_fields
from gradviz.core.statistics import Array
from gradviz.engine.capture.batch_queue import KeptBatch
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.cut import StepCut, describe
from gradviz.engine.capture.export import StateVariable, export
from gradviz.engine.capture.step_file import add_to_step, write_step
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.placement import outermost
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site

LATER_BATCHES = 8
_DIFFERS = (
    "The program ran other ops, or other shapes, on a later step. That step's batch is left out, so "
    "repeating the captured step only approximates how the program went on."
)
_LATER_STATE = (
    "The weights and the batch are those that the step began with. State that its gradients do not depend "
    "on, such as the optimizer's, was read after it, with NaN and Inf set to 0."
)
_GAP = "The program had gone on when the step was saved, so the later batches are not the very next ones."
_REDRAWN = "The step draws random numbers that could not be kept, so they differ from the program's."


@dataclass
class _Following:
    path: Path
    signature: str
    shapes: list[Any]
    missing: int = LATER_BATCHES
    has_differed: bool = False

    def fits(self, batch: KeptBatch) -> bool:
        pairs = zip(self.shapes, batch.arrays, strict=False)
        return batch.signature == self.signature and all(
            shape.is_compatible_with(one.shape) for shape, one in pairs
        )


class StepKeeper:
    def __init__(self, program: WatchedProgram, folder: Path) -> None:
        self._program = program
        self._folder = folder
        self._following: dict[Site, list[_Following]] = {}

    def state_of(
        self, tensors: StepTensors, cut: StepCut, outer: Callable[[Tensor], Any]
    ) -> list[StateVariable]:
        """`outer` gives the program's handle for one in the graph, or None for one of the probe's."""
        known = {
            _key(variable): (variable, source.variable)
            for source, variable in self._program.streams.catalog.living_sources()
        }
        if (rate := tf_private.plain_variable(tensors.rate)) is not None:
            known.setdefault(_key(rate), (rate, None))  # type: ignore[arg-type]
        used = {_key(own): handle for handle in cut.handles if (own := outer(handle)) is not None}
        wanted = {_key(variable) for variable in tensors.site.weights(set(tensors.gradients)).values()}
        keys = [
            *(key for key in known if key in used or key in wanted),
            *(key for key in used if key not in known),
        ]
        found = ((used.get(key), known.get(key, (None, None))) for key in keys)
        return [(handle, own, variable) for handle, (own, variable) in found]

    def save(
        self,
        tensors: StepTensors,
        cut: StepCut,
        number: int,
        state: Sequence[StateVariable],
        values: Sequence[Any],
        batch: Sequence[Any],
        caveats: Sequence[str] = (),
        is_followed_at_once: bool = True,
    ) -> None:
        site, graph = tensors.site, export(tensors, cut, state, self._program.origins)
        places = {Location(*place) for place in (graph.line, *graph.lines.values()) if place}
        source: dict[str, dict[int, str]] = {}
        for place in places:
            lines = source_fields(place)["source"]
            source.setdefault(place.file, {}).update(
                (at, self._program.recorder.mask.text(text)) for at, text in lines
            )
        redraws = any(op_types.has_hidden_state(node.op) for node in walks.all_nodes(graph.definition))
        step = CapturedStep(
            site.stream.name,
            number,
            graph,
            _arrays(values),
            _arrays([outermost(tensor) for tensor in cut.constants]),
            [_arrays(batch)],
            site.graph,
            source,
            [*caveats, *[_REDRAWN] * redraws, *[_GAP] * (not is_followed_at_once)],
        )
        path = write_step(step, self._folder)
        following = _Following(path, cut.signature, [tensor.shape for tensor in cut.inputs])
        self._following.setdefault(site, []).append(following)
        self._program.recorder.note(f"Saved step {number:,} of {site.stream.name} in {path}.")

    def save_afterwards(
        self,
        tensors: StepTensors,
        cut: StepCut,
        number: int,
        state: Sequence[StateVariable],
        values_now: Sequence[Any],
        kept: Sequence[tuple[Tensor, Array]],
    ) -> None:
        """For a step that proved bad once it had run. `kept` is what its gradients started from."""
        before: dict[str, Array] = {}
        for tensor, value in sorted(kept, key=lambda pair: -tf_private.op_position(pair[0].op)):
            before[(tensor.op.inputs[0] if tensor.op.type == "ReadVariableOp" else tensor).name] = value
        for tensor in (tensor for tensor in cut.inputs if tensor.name not in before):
            raise KnownLimit(f"its update needs {describe(tensor.op)}, which was not kept")
        values, is_whole = [], True
        for (handle, _, _), now in zip(state, _arrays(values_now), strict=True):
            is_whole &= handle is None or handle.name in before
            finite = now if now.dtype.kind in "biu" else np.where(np.isfinite(now), now, 0).astype(now.dtype)
            values.append(finite if handle is None else before.get(handle.name, finite))
        batch = [before[tensor.name] for tensor in cut.inputs]
        self.save(
            tensors,
            cut,
            number,
            state,
            values,
            batch,
            [] if is_whole else [_LATER_STATE],
            tensors.site.stream.steps_begun() == number + 1,
        )

    def missing(self, site: Site) -> int:
        """How many more batches the site's files are waiting for."""
        return max((following.missing for following in self._following.get(site, ())), default=0)

    def follow(self, site: Site, batches: Sequence[KeptBatch]) -> None:
        for following in self._following.get(site, ()) if batches else ():
            fitting = [batch.arrays for batch in batches if following.fits(batch)]
            differs = len(fitting) < len(batches) and not following.has_differed
            if following.missing and (fitting or differs):
                add_to_step(following.path, fitting[: following.missing], [_DIFFERS] * differs)
            following.has_differed |= differs
            # A step that never comes again must not be waited for.
            following.missing = max(0, following.missing - max(1, len(fitting)))


def _key(variable: Any) -> int:
    """The same for a variable and its handle, or a TensorFlow 1 variable and its op's result."""
    if isinstance(variable, tf.Variable):
        variable = variable.handle if hasattr(variable, "handle") else variable.op.outputs[0]
    return id(variable.op if tf.is_symbolic_tensor(variable) else variable)


def _arrays(values: Sequence[Any]) -> list[Array]:
    return [
        np.asarray(
            value.numpy() if isinstance(value, tf.Tensor) else value, object if _is_text(value) else None
        )
        for value in values
    ]


def _is_text(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, tf.Tensor) and value.dtype == tf.string)
