"""A place in the program where gradients are taken, and what is known of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gradviz.core import locations
from gradviz.core.graph import Graph
from gradviz.engine.model.catalog import Source
from gradviz.engine.recorder.live_stream import LiveStream

if TYPE_CHECKING:
    from gradviz.engine.watch.same_step import CallMark

_MOST_PLACES = 40


@dataclass(eq=False)
class Watch:
    """What a graph's probes remember of the watch that they were made for."""

    selection: tuple[str, str] | None  # A pattern, and how it matches.
    has_ended: bool = False
    round_of_looks: object = field(default_factory=object)

    def look_at_calls_again(self) -> None:
        """The listeners hear of each function's next call, though they had no need to."""
        self.round_of_looks = object()


@dataclass(eq=False)
class Site:
    """A line with its variables, and the stream that it feeds."""

    stream: LiveStream
    watch: Watch
    location: locations.Location | None
    model: Any = None  # A weak reference, where Keras's own `train_step` is the place.
    fitted: Callable[[], Any] = lambda: None  # The model of any `train_step`, by a weak reference.
    columns: dict[Source, int] = field(default_factory=dict)  # The sources that are recorded.
    members: set[Source] = field(default_factory=set)  # Also those that the selection leaves out.
    tensors: dict[int, Source] = field(default_factory=dict)  # Plain tensors, by position.
    variables_before: dict[int, Source] = field(default_factory=dict)  # What each position last held.
    graph: Graph | None = None
    op_nodes: dict[Any, str] = field(default_factory=dict)  # By an op's name, or its type and line.
    is_retired: bool = False

    calls: int = 0
    last_call: CallMark | None = None
    routes: set[Hashable] = field(default_factory=set)  # Of its calls: see `CallMark.route`.

    optimizer: Callable[[], Any] = lambda: None  # A weak reference.
    has_optimizer: bool = False  # Also one that has skipped every step so far.
    unknown_optimizer: str | None = None  # The class of one that the program holds.

    may_scale_by_hand: bool = False

    @property
    def is_gone(self) -> bool:
        """Whether the program has let go of all the variables, so that no step can follow."""
        return (
            bool(self.members) and not self.tensors and not any(source.lives for source in list(self.members))
        )

    def point_to_layers(self, made_at: dict[str, locations.Location | None]) -> None:
        """Keep the line that made each variable's layer."""
        places = list(dict.fromkeys(filter(None, made_at.values())))
        for index, location in enumerate(places[:_MOST_PLACES]):
            self.point_to(f"layer {index}", location)
        roles = {location: f"layer {index}" for index, location in enumerate(places[:_MOST_PLACES])}
        self.stream.info |= {
            "variable_places": {name: roles[at] for name, at in made_at.items() if at in roles}
        }

    def point_to(self, role: str, location: locations.Location | None) -> None:
        """Keep a line that findings on this stream may want to show."""
        places = self.stream.info.get("places", {})
        if location is not None and role not in places:
            self.stream.info |= {"places": places | {role: locations.place_fields(location)}}

    def keep_forward_order(self, first_uses: dict[Source, int | None]) -> None:
        """Rules read layers from input to output, which need not be the order in which they were made."""
        used = [
            (use, self.columns[source])
            for source, use in first_uses.items()
            if use is not None and source in self.columns
        ]
        if (columns := [column for _, column in sorted(used)]) != sorted(columns):
            self.stream.info |= {"forward_order": columns}

    def learn_from(self, other: Site, names: Mapping[str, str], columns: Mapping[int, int]) -> None:
        """Take over what a trace showed to another site. The mappings lead from that one to this."""
        info = other.stream.info.copy()
        info["forward_order"] = [columns[at] for at in info.get("forward_order", ()) if at in columns]
        info["switched_off"] = [columns[at] for at in info.get("switched_off", ()) if at in columns]
        roles = info.get("variable_places", {})
        info["variable_places"] = {names[name]: role for name, role in roles.items() if name in names}
        info.pop("rejected_before", None)  # These two tell of steps, not of the trace.
        info.pop("may_be_rejected", None)
        self.stream.info = info | self.stream.info | {"places": info.get("places", {})}
        self.optimizer = other.optimizer
        self.has_optimizer |= other.has_optimizer
        self.may_scale_by_hand |= other.may_scale_by_hand

    def weights(self, columns: set[int] | None = None) -> dict[int, Any]:
        """The variables that still live, by column."""
        found = (
            (column, source.reference())
            for source, column in list(self.columns.items())
            if columns is None or column in columns
        )
        return {column: variable for column, variable in found if variable is not None}
