"""What the hooks tell, and to whom. They know no listener by name."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gradviz.core.locations import Location
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import TrainingStep, Update

Fetch = Callable[[list[Tensor]], list[Any]]  # Runs tensors that need no feed in a Session, unwatched.
# Called before each run of one kind. It gives more tensors to fetch, and what takes their values.
ExtraFetches = Callable[[Fetch], tuple[list[Tensor], Callable[[list[Any]], None]]]


class StepEnd(enum.Enum):
    WHOLE = enum.auto()
    BEFORE_MORE = enum.auto()  # Its graph goes on to more steps of the same stream.
    CUT_SHORT = enum.auto()  # An update by hand may still come.


@dataclass(frozen=True)
class SessionRun:
    """One kind of `Session.run`."""

    graph: Any
    ops: set[Any]  # Those that it executes.
    fed: frozenset[str]


@dataclass(frozen=True)
class FunctionCall:
    """Of a function that holds steps."""

    graph: Any
    steps: Sequence[TrainingStep]
    inputs: Sequence[Tensor]
    captured: Sequence[Tensor]
    traced_as: Mapping[int, Any]  # A passed variable's handle in the trace, by the id of its own.


class StepListener:
    """Each method does nothing unless it is overridden. Listeners are told in the order of their list."""

    def install(self, patches: Patches) -> None:
        """TensorFlow is imported. A listener may hook what concerns it alone."""

    # A step's life, eagerly as it runs, and in a graph as it is traced.

    def gradients_computed(self, step: TrainingStep, call: GradientCall, gradients: dict[int, Any]) -> None:
        """`gradients` are the recorded ones, by column. Without any, nothing more is told of the step."""

    def update_begins(self, step: TrainingStep, around: TrainingStep | None) -> None:
        """Its gradients were computed elsewhere: by `around`, if this is a branch of that."""

    def gradient_clipped(self, step: TrainingStep, column: int, clip: Clip, given: Any) -> None:
        """On the present replica."""

    def gradients_applied(self, step: TrainingStep, update: Update) -> None:
        """Just before the weights change, or for a TensorFlow 1 optimizer once its op is made."""

    def has_changed_weights(self, step: TrainingStep) -> bool | None:
        """A question: whether an update has followed so far, if the listener can tell."""
        return None

    def step_finished(self, step: TrainingStep, end: StepEnd) -> None:
        """A Session's step is never finished."""

    # Traced steps, as they are run.

    def before_step(self, session: Any | None) -> None:
        """The program is between two steps, and may be held or stopped here."""

    def step_reused(self, step: TrainingStep, like: TrainingStep, columns: Mapping[int, int]) -> None:
        """The same ops will run for another site. Give `like` attachments with as many buffers."""

    def before_call(self, call: FunctionCall) -> bool:
        """Eagerly, or as its caller is traced. Return whether every eager call is wanted."""
        return False

    def plan_session_run(self, steps: Sequence[TrainingStep], run: SessionRun) -> ExtraFetches | None:
        """Called once for each kind of run, while ops can be added to the graph."""
        return None

    # What else the program does.

    def asked_for_nothing(self, call: GradientCall) -> None:
        """A gradient by an empty list."""

    def tape_asked_again(self, first_use: Location | None) -> None:
        """One that is not persistent."""

    def handed_to_optimizer(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        """Gradients, each with what it is meant to update."""

    def training_starts(self, model: Any) -> None:
        """A Keras model is about to make its training function."""

    def loss_added(self, loss: Any, location: Location | None) -> None:
        """By a Keras layer, as it runs."""

    def end_announced(self, steps: int) -> None:
        """The training is meant to end after so many more steps."""

    def epoch_ended(self, site: Site, step: int, metrics: Mapping[str, Any]) -> None:
        """Of Keras's `fit`, with that step."""

    # The watch itself.

    def site_retired(self, site: Site) -> None:
        """Nothing more is told of it, and it never entered the recording."""

    def drain(self, final: bool) -> None:
        """On the recorder's thread, once the streams are up to date."""

    def close(self, error: BaseException | None) -> None:
        """The program has ended, or the block. A final `drain` follows."""
