"""Watches every gradient that this process computes. Importing this imports neither TensorFlow nor NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from gradviz.core.graph import Graph
from gradviz.core.variables import Variable
from gradviz.engine.private.hook_places import HookPlace
from gradviz.engine.watch.imports import ImportWatch
from gradviz.engine.watch.patches import Patches

if TYPE_CHECKING:
    from gradviz.engine.recorder.recorder import Recorder
    from gradviz.engine.watch.calls import GradientCall
    from gradviz.engine.watch.open_steps import OwnClips, Pairs
    from gradviz.engine.watch.tracker import MakeListeners, Tracker

_KERAS_PACKAGES = ("keras", "tf_keras")


class Watcher:
    def __init__(
        self,
        recorder: Recorder | Callable[[], Recorder],
        make_listeners: MakeListeners,
        users_code: bool = False,
    ) -> None:
        """The built-in trainer selects variables itself; for `users_code` the hooks do that."""
        self._make_listeners = make_listeners
        self._recorder = recorder if callable(recorder) else lambda: recorder
        self._users_code = users_code
        self._patches = Patches(self._note_gap)
        self._imports = ImportWatch(("tensorflow", *_KERAS_PACKAGES), self._on_imported)
        self._unhooked: list[str] = []
        self._tracker: Tracker | None = None

    def __enter__(self) -> Watcher:
        self._patches.on_removal(self._imports.stop)
        self._imports.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._patches.active:  # In a forked child.
            return
        if self._tracker:
            with self._tracker.attempt("Some hooks could not be removed"):
                self._tracker.close(error)
                self._patches.remove()
        self._patches.remove()
        if self._users_code and not (self._tracker and self._tracker.met_a_gradient) and error is None:
            why = "computed no gradient" if self._tracker else "never imported TensorFlow"
            self._recorder().note(f"Nothing was recorded: the program {why} in this process.")

    def declare(self, name: str, graph: Graph, variables: Sequence[tuple[Variable, Any]]) -> None:
        """Give a model's names and graph, instead of leaving them to be found."""
        assert self._tracker is not None, "TensorFlow is imported once there are variables"
        self._tracker.streams.catalog.declare(name, graph, variables)

    def declare_tensors(self, names: Sequence[str]) -> None:
        """Name the plain tensors that are differentiated by, by their position among the sources."""
        assert self._tracker is not None, "TensorFlow is imported once there are tensors"
        self._tracker.streams.catalog.tensor_names = names

    def announce_end(self, steps: int) -> None:
        assert self._tracker is not None, "TensorFlow is imported once there are steps"
        self._tracker.announce_end(steps)

    def report_gradients(self, call: GradientCall) -> None:
        """For gradient ops that were imported, and so passed no hook."""
        assert self._tracker is not None, "TensorFlow is imported once there are ops"
        with self._tracker.meeting_a_gradient():
            self._tracker.computed(call)

    def report_update(self, pairs: Pairs, optimizer: str | None, clips: OwnClips, rate: Any, op: Any) -> None:
        """Likewise. `optimizer` names the class that made the ops."""
        assert self._tracker is not None, "TensorFlow is imported once there are ops"
        with self._tracker.attempt("An update is not watched"):
            self._tracker.steps.applying(pairs)
            self._tracker.steps.applied(pairs, type(optimizer or "", (), {})(), clips, rate, None, op)

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """Neither log this thread's ops nor take its gradients for steps."""
        assert self._tracker is not None, "TensorFlow is imported once there are ops"
        with self._tracker.program.looking_away():
            yield

    def forget_old_steps(self) -> None:
        """The trainer has built its step anew, and no Session runs the earlier ones again."""
        assert self._tracker is not None, "TensorFlow is imported once there are steps"
        from gradviz.engine.watch.graph_steps import steps_of

        for held in filter(None, map(steps_of, self._tracker.session_graphs)):
            del held.steps[:-1]

    def take_back_step(self) -> None:
        """The trainer's next step is its last one over again."""
        assert self._tracker is not None, "TensorFlow is imported once there are steps"
        with self.looking_away():
            for site in self._tracker.streams.sites:
                site.stream.take_back()

    def _note_gap(self, place: HookPlace, why: str) -> None:
        self._recorder().note(f"{place.without_it}: {why}.", place.hides_gradients)

    def _on_imported(self, name: str) -> None:
        # Each of these packages may import the others, so they finish in any order.
        self._unhooked.append(name)
        if self._tracker is not None or name == "tensorflow":
            packages, self._unhooked = sorted(self._unhooked, key=_KERAS_PACKAGES.__contains__), []
            for package in packages:
                with self._recorder().attempt(f"{package} is not fully watched", unwatched=True):
                    self._hook(package)

    def _hook(self, package: str) -> None:
        from gradviz.engine.watch import (
            clipping,
            fitting,
            functions,
            gradients,
            optimizers,
            saving,
            sessions,
            tracker,
        )

        if self._tracker is None:
            self._tracker = tracker.Tracker(self._recorder(), self._users_code, self._make_listeners)
        tracking = self._tracker
        parts: list[Callable[[], None]] = [partial(optimizers.install, self._patches, tracking, package)]
        if package == "tensorflow":
            modules = gradients, clipping, functions, sessions
            parts += [partial(module.install, self._patches, tracking) for module in modules]
            own = saving.install, tracking.log.install, *(listener.install for listener in tracking.listeners)
            parts += [partial(install, self._patches) for install in own]
        else:
            parts.append(partial(fitting.install, self._patches, tracking, package))
        for install in parts:
            with self._recorder().attempt(f"{package} is not fully watched", unwatched=True):
                install()
