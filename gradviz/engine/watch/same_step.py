"""Tells a line's next step from another gradient that it gives within the same step.

Two derivatives from one helper, or two towers, are two streams. A loop's micro-batches are one.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.core.locations import Location
from gradviz.engine.model.syntax import are_in_one_pass
from gradviz.engine.ops.eager_ops import identity
from gradviz.engine.private import tf_private
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.op_log import OpLog
from gradviz.engine.watch.sites import Site

Path = tuple[Location, ...]  # The user's lines that led to a call, outermost first.
_MOST_SIDE_BY_SIDE = 16  # A longer row of gradients, such as a Jacobian's, goes on as steps of the last.
_MOST_ROUTES = 64


@dataclass(frozen=True)
class CallMark:
    """When and how a gradient was asked for. It holds no tensor."""

    graph: weakref.ref[Any] | None
    thread: int
    path: Path
    device: str
    targets: tuple[Any, ...]
    sources: tuple[Any, ...]
    by_tensors: bool
    targets_made: int  # These two count tensors eagerly, and else ops.
    answered: int
    tape: int
    tape_start: float  # These three count the log's entries eagerly, and else ops.
    outer_start: float  # Of the outermost tape that still records, or of the graph.
    position: int

    @classmethod
    def of(cls, call: GradientCall, log: OpLog) -> CallMark:
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        if graph is None:
            stack = [(frame.f_code.co_filename, frame.f_lineno) for frame in reversed(call.frames)]
        else:
            stack = [(frame.filename, frame.lineno) for frame in tf_private.mapped_stack()]
        spans = [] if call.tape is None else log.history(call.tape).spans
        made = [_made(target) for target in call.targets]
        by_tensors = all(isinstance(source, tf.Tensor) for source in call.sources)
        return cls(
            None if graph is None else weakref.ref(graph),
            threading.get_ident(),
            tuple(Location(*place) for place in stack if locations.ownership(place[0]) != locations.LIBRARY),
            str(getattr(call.targets[0], "device", "")) if call.targets else "",
            tuple(map(identity, call.targets)),
            tuple(map(identity, call.sources)) if by_tensors else (),
            by_tensors,
            max(made, default=0),
            max([*made, *map(_made, call.gradients[-1:])], default=0) if graph is None else log.now(),
            id(call.tape),
            spans[0][0] if spans else float("inf"),
            0 if graph is not None else log.outer_tape_start(),
            log.now(),
        )

    @property
    def route(self) -> Hashable:
        return self.path, self.device

    def leave_on(self, site: Site) -> None:
        site.last_call = self
        if len(site.routes) < _MOST_ROUTES:
            site.routes.add(self.route)

    def shares_a_pass_with(self, last: CallMark) -> bool:
        """Whether the tensors or tapes show that the two belong to one step."""
        if not self._is_in_graph_of(last):
            return False
        if self.graph is not None and not getattr(self.graph(), "building_function", True):
            return True  # A TensorFlow 1 graph is built once, for all its steps.
        if (self.targets, self.sources) == (last.targets, last.sources):
            return False
        same_forward_pass = self.targets_made <= last.answered
        is_higher_derivative = self.tape != last.tape and self.tape_start < last.position
        same_points = self.by_tensors and self.sources == last.sources and self.outer_start < last.position
        return same_forward_pass or is_higher_derivative or same_points

    def is_beside(self, last: CallMark) -> bool:
        """Whether the program's text shows that, unless an update came between them."""
        if not self._is_in_graph_of(last):
            return False
        return self.device != last.device if self.path == last.path else are_in_one_pass(self.path, last.path)

    def _is_in_graph_of(self, last: CallMark) -> bool:
        if self.graph is None or last.graph is None:
            return self.graph is last.graph and self.thread == last.thread
        return self.graph() is last.graph()


def choose_site(alike: Sequence[Site], mark: CallMark, was_updated: Callable[[Site], bool]) -> Site | None:
    """The one whose next step this call is, among those with its line and sources."""
    free = [site for site in alike if not (site.last_call and mark.shares_a_pass_with(site.last_call))]
    for site in free:
        if mark.route in site.routes:
            return site
    for site in free:
        if not (site.last_call and mark.is_beside(site.last_call)) or was_updated(site):
            return site
    return alike[-1] if len(alike) >= _MOST_SIDE_BY_SIDE else None


def _made(tensor: Any) -> int:
    tensor = tensor.values if isinstance(tensor, tf.IndexedSlices) else tensor
    if isinstance(tensor, tf_private.EagerTensor):
        return tf_private.tensor_id(tensor)
    return (
        tf_private.op_position(tensor.op) if tf.is_symbolic_tensor(tensor) else 2**62 * (tensor is not None)
    )
