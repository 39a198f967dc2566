"""The one thing that the hooks tell of: a gradient computation, with its clipping and its update."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

from gradviz.engine.model.catalog import Source
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.sites import Site

# Called with the norms and the loss of a step that may not be finite. In a graph it adds ops.
OnSuspicion = Callable[[Tensor, Tensor | None], None]


class SessionSuspicion(Protocol):
    """The same for a Session, where it takes extra fetches."""

    def fetches(
        self, gradients: list[Any], norms: Tensor, loss: Tensor | None, fed: Collection[str]
    ) -> list[Tensor]: ...

    def inspect(self, fetches: list[Tensor], values: list[Any], step: int) -> None: ...


class Attachment:
    """What a listener keeps of a step. It lives as long as the step's graph, which can outlast a watch."""

    @property
    def buffers(self) -> list[Any]:
        """The variables that the listener's ops in the graph write to."""
        return []


Kind = TypeVar("Kind", bound=Attachment)


@dataclass(frozen=True)
class Update:
    """What an optimizer does with a step's gradients."""

    gradients: dict[int, Any]  # By column: summed over replicas, and clipped.
    learning_rate: Any
    global_step: Any = None
    op: Any = None  # The one that advances `global_step`.


@dataclass(eq=False)
class TrainingStep:
    """Eagerly it is one step. In a graph it is traced once, and stands for every run of those ops.

    An update that is made apart from its gradients, or in a branch, is a `TrainingStep` of its own.
    """

    site: Site
    sources: list[Source]
    placement: Placement
    number: Tensor | int = -1  # Set by the listener that counts steps.
    strategy: Any | None = None  # Set where replicas on other workers clip too.
    is_applied: bool = False
    is_pinned: bool = False  # Whether it is known on which device it runs, whatever the caller's.
    # One listener asks here, so that another, which has the norms, can tell it.
    on_suspicion: OnSuspicion = lambda norms, loss: None
    session_suspicion: SessionSuspicion | None = None
    attachments: dict[type[Attachment], Attachment] = field(default_factory=dict)

    @property
    def is_eager(self) -> bool:
        return self.placement.graph is None

    @property
    def is_in_session(self) -> bool:
        return self.placement.graph is not None and not self.placement.graph.building_function

    def attach(self, attachment: Kind) -> Kind:
        self.attachments[type(attachment)] = attachment
        return attachment

    def attached(self, kind: type[Kind]) -> Kind | None:
        return cast("Kind | None", self.attachments.get(kind))

    def detach(self, kind: type[Kind]) -> Kind | None:
        return cast("Kind | None", self.attachments.pop(kind, None))
