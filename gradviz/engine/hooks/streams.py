"""Decides which stream a gradient belongs to, and describes each new one."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.graph import Graph
from gradviz.core.selection import explain_no_match, matches
from gradviz.engine.describe import locations
from gradviz.engine.describe.catalog import Catalog, Source, models_graph, stream_name
from gradviz.engine.describe.namespace import Namespace, is_keras, scan
from gradviz.engine.hooks.calls import GradientCall
from gradviz.engine.probe.placement import Placement
from gradviz.engine.probe.stream import Stream
from gradviz.engine.recorder import Recorder

# A program that makes new variables for every gradient must not exhaust the memory.
MOST_STREAMS = 200
_MOST_PLACES = 40


@dataclass(eq=False)
class Site:
    """A place in the program with its variables, and the stream that it feeds."""

    stream: Stream
    columns: dict[Source, int] = field(default_factory=dict)  # The sources that are recorded.
    members: set[Source] = field(default_factory=set)  # Also those that the selection leaves out.
    tensors: dict[int, Source] = field(default_factory=dict)  # Plain tensors, by position.
    variables_before: dict[int, Source] = field(default_factory=dict)  # What each position last held.
    model: Any = None  # A weak reference, where Keras's own `train_step` is the place.
    graph: Graph | None = None
    op_nodes: dict[Any, str] = field(
        default_factory=dict
    )  # Where the graph shows ops: by name, or type and line.
    optimizer: Callable[[], Any] = lambda: None  # A weak reference.
    calls: int = 0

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
            (use, self.columns[one])
            for one, use in first_uses.items()
            if use is not None and one in self.columns
        ]
        if (columns := [column for _, column in sorted(used)]) != sorted(columns):
            self.stream.info |= {"forward_order": columns}

    def weights(self, columns: set[int]) -> dict[int, Any]:
        found = ((column, source.reference()) for source, column in self.columns.items() if column in columns)
        return {column: variable for column, variable in found if variable is not None}


class Streams:
    def __init__(self, recorder: Recorder, users_code: bool) -> None:
        self.catalog = Catalog()
        self.sites: list[Site] = []
        self._recorder = recorder
        self._users_code = users_code
        self._pattern = recorder.options.select if users_code else None
        self._by_place: dict[Hashable, list[Site]] = {}
        self._lock = threading.RLock()

    def identify(
        self, call: GradientCall, variables: list[Any], placement: Placement
    ) -> tuple[Site, list[Source]]:
        """Return the call's site, and a source for each of its positions."""
        with self._lock:
            fitted, stock_step = _fitted_model(call)
            namespace: Namespace | None = None
            if any(one is not None and not self.catalog.find(one) for one in variables):
                self._check_room()
                namespace = scan(call.frames)
                self._follow_replacements(call, variables, namespace)
                self.catalog.adopt(call.sources, namespace, fitted)
            known = [None if one is None else self.catalog.find(one) for one in variables]
            site = self._site(call, known, placement, fitted if stock_step else None)
            sources = []
            for position, source in enumerate(known):
                if source is None and position not in site.tensors:
                    namespace = namespace or scan(call.frames)
                    site.tensors[position] = self.catalog.name_tensor(
                        call.sources[position], position, namespace
                    )
                if source is not None:
                    site.variables_before[position] = source
                    source.uses += 1
                sources.append(source or site.tensors[position])
            if not site.members.issuperset(sources):
                self._enrol(site, sources, call)
            site.calls += 1
            return site, sources

    def set_graph(self, site: Site, graph: Graph) -> None:
        site.graph = graph
        site.stream.on_recorded.append(lambda stream: self._recorder.writer.set_graph(stream, graph))

    def drain(self, final: bool) -> float:
        wait = math.inf
        for site in list(self.sites):
            gone = site.is_gone
            wait = min(wait, site.stream.drain(final or gone))
            if gone:
                site.stream.release()
        return wait

    def explain_empty_selection(self) -> None:
        if self._pattern is not None and self.sites and not any(site.columns for site in self.sites):
            names = sorted({source.name for site in self.sites for source in site.members})
            why = explain_no_match(names, self._pattern, self._recorder.options.match)
            self._recorder.note(f"Nothing was recorded. {why}")

    def _site(self, call: GradientCall, known: list[Source | None], placement: Placement, model: Any) -> Site:
        if self.sites and not self._users_code:  # The trainer has one stream, whichever variables it trains.
            return self.sites[0]
        variables = {source for source in known if source is not None}
        sites = self._by_place.setdefault(call.location if model is None else id(model), [])
        for site in sites:
            if model is not None:
                same = site.model() is model
            else:  # Tensors count by position, also where they have taken the place of variables.
                fits = not site.variables_before or len(known) == len(site.variables_before | site.tensors)
                same = bool(variables & site.members) if variables else fits
            if same and site.stream.accepts(placement):
                return site
        self._check_room()
        site = Site(Stream(self._recorder.writer, ""), model=None if model is None else weakref.ref(model))
        site.stream.on_readings = self._recorder.on_readings
        sites.append(site)
        self.sites.append(site)
        return site

    def _follow_replacements(self, call: GradientCall, variables: list[Any], namespace: Namespace) -> None:
        """`w = tf.Variable(w - rate * gradient)` makes a new variable on each step, but means the old one."""
        for site in self._by_place.get(call.location, ()):
            for position, before in site.variables_before.items():
                new = variables[position] if position < len(variables) else None
                is_let_go = id(before.reference()) not in namespace.paths
                if (
                    is_let_go
                    and before.uses == 1
                    and before.owner is None
                    and new is not None
                    and not self.catalog.find(new)
                ):
                    self.catalog.succeed(before, new)

    def _check_room(self) -> None:
        if len(self.sites) >= MOST_STREAMS:
            raise InputError(f"only the first {MOST_STREAMS} streams are recorded")

    def _enrol(self, site: Site, sources: list[Source], call: GradientCall) -> None:
        stream, writer = site.stream, self._recorder.writer
        if not site.members:
            stream.name = stream_name(sources)
            if call.location:
                stream.info = {"file": call.location.file, "line": call.location.line}
            site.point_to("gradient", call.location)
        names = [source.name for source in sources]
        chosen = matches(names, self._pattern or "", self._recorder.options.match)
        for source in sources:
            if source.name in chosen:
                site.columns[source] = stream.column(source.variable)
        site.members.update(sources)
        owners = dict.fromkeys(source.owner for source in sources if source.owner)
        listed = [variable for owner in owners for variable in owner.variables]
        stream.on_recorded.append(lambda _: writer.add_variables(listed))
        if (graph := models_graph(sources)) is not None and graph is not site.graph:
            self.set_graph(site, graph)


def _fitted_model(call: GradientCall) -> tuple[Any | None, bool]:
    """The Keras model whose `train_step` this is, and whether that is Keras's own."""
    for frame in call.frames:
        if frame.f_code.co_name.endswith("train_step") and is_keras(
            model := frame.f_locals.get("self"), "Model"
        ):
            return model, locations.ownership(frame.f_code.co_filename) == locations.LIBRARY
    return None, False
