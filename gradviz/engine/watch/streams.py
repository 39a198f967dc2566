"""Decides which stream a gradient belongs to, and describes each new one."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from types import FrameType
from typing import Any

from gradviz.core import locations
from gradviz.core.graph import Graph
from gradviz.core.locations import Location
from gradviz.core.selection import explain_no_match, matches, names_as_shown
from gradviz.engine.model.catalog import Source, SourceCatalog, models_graph, stream_name
from gradviz.engine.model.namespace import Namespace, is_keras, scan
from gradviz.engine.ops.placement import Placement
from gradviz.engine.recorder.live_stream import LiveStream
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.room import Room, beyond_the_reserve
from gradviz.engine.watch.same_step import CallMark, choose_site
from gradviz.engine.watch.sites import Site, Watch


class Streams:
    def __init__(self, recorder: Recorder, users_code: bool, on_retired: Callable[[Site], None]) -> None:
        self.catalog = SourceCatalog()
        self.sites: list[Site] = []
        self.users_code = users_code
        self._recorder = recorder
        self._on_retired = on_retired
        self._pattern = recorder.options.select if users_code else None
        self.watch = Watch((self._pattern, recorder.options.match) if self._pattern else None)
        self._room = Room(recorder)
        self._by_place: dict[Hashable, list[Site]] = {}
        self._lock = threading.RLock()

    def owns(self, site: Site) -> bool:
        return site.watch is self.watch

    def identify(
        self,
        call: GradientCall,
        variables: list[Any],
        placement: Placement,
        mark: CallMark,
        was_updated: Callable[[Site], bool],
    ) -> tuple[Site, list[Source]]:
        """Return the call's site, and a source for each of its positions."""
        with self._lock:
            fitted, stock_step = fitted_model(call.frames)
            model = fitted if stock_step else None
            namespace: Namespace | None = None
            if any(variable is not None and not self.catalog.find(variable) for variable in variables):
                namespace = scan(call.frames)
                self._follow_replacements(call, variables, namespace)
                self.catalog.adopt(call.sources, namespace, fitted)
            known = [None if variable is None else self.catalog.find(variable) for variable in variables]
            alike = self._alike(call.location, model, known, placement)
            is_one_stream = model is not None or not self.users_code
            site = next(iter(alike), None) if is_one_stream else choose_site(alike, mark, was_updated)
            if site is None:
                site = self._new_site(call.location, model, fitted)
                same_points = (
                    site for site in alike if site.last_call and site.last_call.sources == mark.sources
                )
                if twin := next(same_points, None):
                    site.tensors = {at: Source(source.variable) for at, source in twin.tensors.items()}
            mark.leave_on(site)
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
            self._enrol(site, sources, namespace)
            site.calls += 1
            return site, sources

    def counterpart(
        self,
        other: Site,
        others: Sequence[Source],
        variables: list[Any],
        placement: Placement,
        taken: Collection[Site],
    ) -> tuple[Site, list[Source]]:
        """Like `identify`, for a trace that was made for another site and is now run with `variables`."""
        with self._lock:
            namespace: Namespace | None = None
            if any(variable is not None and not self.catalog.find(variable) for variable in variables):
                namespace = scan(list(locations.frames()))
                self.catalog.adopt(variables, namespace, other.fitted())
            known = [
                self.catalog.find(variable) if variable is not None else self.catalog.stand_in(source)
                for source, variable in zip(others, variables, strict=True)
            ]
            model = other.model and other.model()
            free = (
                site for site in self._alike(other.location, model, known, placement) if site not in taken
            )
            site = next(free, None) or self._new_site(other.location, model, other.fitted())
            sources = [
                source or site.tensors.setdefault(position, Source(others[position].variable))
                for position, source in enumerate(known)
            ]
            self._enrol(site, sources, namespace)
            if not site.columns:  # The trace counts its steps all the same.
                site.stream.asks_for_room = lambda fault: False
            return site, sources

    def set_graph(self, site: Site, graph: Graph) -> None:
        site.graph = graph
        site.stream.on_recorded.append(lambda stream: self._recorder.writer.set_graph(stream, graph))

    def drain(self, final: bool) -> float:
        wait, sites = math.inf, list(self.sites)
        leaving = beyond_the_reserve(sites)
        for site in sites:
            gone = site.is_gone
            wait = min(wait, site.stream.drain(final or gone))
            if site in leaving and site.stream.id is None:
                self.retire(site)
            elif gone:
                site.stream.release()
        return wait

    def retire(self, site: Site) -> None:
        """Forget a site that is not in the recording."""
        with self._lock:
            site.is_retired = True
            self.sites.remove(site)
            for sites in self._by_place.values():
                if site in sites:
                    sites.remove(site)
            self.catalog.forget(site.members.difference(*(other.members for other in self.sites)))
        self._on_retired(site)

    def close(self) -> None:
        self.watch.has_ended = True
        if self._pattern is not None and self.sites and not any(site.columns for site in self.sites):
            models = [
                (site.stream.name, sorted(member.name for member in site.members)) for site in self.sites
            ]
            why = explain_no_match(names_as_shown(models), self._pattern, self._recorder.options.match)
            self._recorder.note(f"Nothing was recorded. {why}")

    def _alike(
        self, location: Location | None, model: Any, known: list[Source | None], placement: Placement
    ) -> list[Site]:
        """The sites at this place that have these sources."""
        if not self.users_code:  # The trainer has one stream, whichever variables it trains.
            return self.sites[:1]
        variables = {source for source in known if source is not None}

        def is_alike(site: Site) -> bool:
            if model is not None:
                return site.model() is model
            if variables:
                return not variables.isdisjoint(site.members)
            # Tensors count by position, also where they have taken the place of variables.
            return not site.variables_before or len(known) == len(site.variables_before | site.tensors)

        sites = self._by_place.get(location if model is None else id(model), ())
        return [
            site
            for site in sites
            if is_alike(site) and (not placement.compiled or site.stream.can_be_counted_on(placement.device))
        ]

    def _new_site(self, location: Location | None, model: Any, fitted: Any) -> Site:
        site = Site(LiveStream(self._recorder.writer, ""), self.watch, location)
        if fitted is not None:
            site.fitted, site.model = weakref.ref(fitted), None if model is None else weakref.ref(model)
        site.stream.on_readings = self._recorder.publish
        self._room.place(site)
        self._by_place.setdefault(location if model is None else id(model), []).append(site)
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

    def _enrol(self, site: Site, sources: list[Source], namespace: Namespace | None) -> None:
        if site.members.issuperset(sources):
            return
        stream, writer = site.stream, self._recorder.writer
        if not site.members:
            stream.name = stream_name(sources)
            if site.location:
                stream.info = {"file": site.location.file, "line": site.location.line}
            site.point_to("gradient", site.location)
            site.unknown_optimizer = namespace.unknown_optimizer if namespace else None
        names = [source.name for source in sources]
        chosen = matches(names, self._pattern or "", self._recorder.options.match, model=stream.name)
        for source in sources:
            if source.name in chosen and not source.is_overwritten:
                site.columns[source] = stream.column(source.variable)
        site.members.update(sources)
        owners = dict.fromkeys(source.owner for source in sources if source.owner)
        listed = [variable for owner in owners for variable in owner.variables]
        stream.on_recorded.append(lambda _: writer.add_variables(listed))
        if (graph := models_graph(sources)) is not None and graph is not site.graph:
            self.set_graph(site, graph)


def fitted_model(frames: Sequence[FrameType]) -> tuple[Any | None, bool]:
    """The Keras model whose `train_step` this is, and whether that is Keras's own."""
    for frame in frames:
        if frame.f_code.co_name.endswith("train_step") and is_keras(
            model := frame.f_locals.get("self"), "Model"
        ):
            return model, locations.ownership(frame.f_code.co_filename) == locations.LIBRARY
    return None, False
