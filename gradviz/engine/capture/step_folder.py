"""`--capture`: saves the steps that are asked for and the first bad one, and adds the batches that follow."""

from __future__ import annotations

import weakref
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import BadStep, CapturedStep, KeptBatch, StepGraph
from gradviz.engine.capture.contents import batch_of, weights_of
from gradviz.engine.capture.recipients import Recipient
from gradviz.engine.capture.step_file import add_to_step, with_source, write_step
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.watch.sites import Site

LATER_BATCHES = 8
_MOST_STREAMS = 8  # For each step. A program may make streams without end.
_DIFFERS = (
    "The program ran other ops, or other shapes, on a later step. That step's batch is left out, so "
    "repeating the captured step only approximates how the program went on."
)


@dataclass
class _Following:
    path: Path
    graph: StepGraph
    missing: int = LATER_BATCHES
    has_differed: bool = False


class StepFolder(Recipient):
    wants_bad_steps = must_not_miss = True

    def __init__(self, recorder: Recorder, folder: Path) -> None:
        self._recorder, self._folder = recorder, folder
        self._granted = dict.fromkeys(sorted(recorder.options.capture_steps), 0)
        self._last = weakref.WeakKeyDictionary[Site, float]()  # The last step that was captured.
        self._following = weakref.WeakKeyDictionary[Site, list[_Following]]()

    def next_step(self, site: Site | None) -> int | None:
        return next(iter(self._open_for(site)), None)

    def accept(self, site: Site, number: int) -> None:
        for step in (step for step in self._open_for(site) if step <= number):
            self._granted[step] += 1
            self._last[site] = number
            if step != number:
                self._recorder.note(
                    f"Step {step:,} of {site.stream.name} ran in one call with others, so step {number:,} "
                    "is captured in its place."
                )

    def receive(self, site: Site, step: CapturedStep) -> None:
        with self._writing(site, step.number):
            path = write_step(
                with_source(step, self._recorder.mask), self._free_name(step.number, ".gradstep")
            )
            self._following.setdefault(site, []).append(_Following(path, step.graph))
            self._recorder.note(f"Saved step {step.number:,} of {site.stream.name} in {path}.")

    def receive_bad(self, site: Site, bad: BadStep) -> None:
        step = bad.step
        with self._writing(site, step.number):
            batch = _write_arrays(self._free_name(step.number, "-batch.npz"), batch_of(step))
            name = batch.name.replace("-batch.npz", "-weights.npz")
            weights = _write_arrays(batch.with_name(name), weights_of(step))
            self._recorder.note(
                f"Saved step {step.number}'s batch in {batch}, and the weights before it in {weights}."
            )

    def receive_whole_bad(self, site: Site, step: CapturedStep) -> None:
        self.receive(site, step)

    def refused(self, site: Site, number: int | None, why: str) -> None:
        if number is not None:
            self._recorder.note(f"Step {number:,} of {site.stream.name} is not captured: {why}.")
        elif steps := self._open_for(site):
            self._granted |= {step: self._granted[step] + 1 for step in steps}
            self._last[site] = float("inf")
            self._recorder.note(f"No step of {site.stream.name} is captured: {why}.")

    def missing(self, site: Site) -> int:
        return max((following.missing for following in self._following.get(site, ())), default=0)

    def follow(self, site: Site, batches: Sequence[KeptBatch]) -> None:
        for following in self._following.get(site, ()):
            fitting = [batch.arrays for batch in batches if following.graph.fits(batch)]
            differs = len(fitting) < len(batches) and not following.has_differed
            if following.missing and (fitting or differs):
                with self._writing(site, site.stream.steps_begun()):
                    add_to_step(following.path, fitting[: following.missing], [_DIFFERS] * differs)
            following.has_differed |= differs
            # A step that never comes again must not be waited for.
            following.missing = max(0, following.missing - max(1, len(fitting)))

    def finish(self) -> None:
        if unmet := [f"{step:,}" for step, count in self._granted.items() if not count]:
            self._recorder.note(f"The run ended before step {format_names(unmet)} could be captured.")

    def _open_for(self, site: Site | None) -> list[int]:
        last = -1 if site is None else self._last.get(site, -1)
        return [step for step, count in self._granted.items() if step > last and count < _MOST_STREAMS]

    def _free_name(self, number: int, ending: str) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        stem, count = f"step-{number}", 1
        while any(self._folder.glob(f"{stem}{ending}".replace("-batch", "-*"))):
            count += 1
            stem = f"step-{number}.{count}"
        return self._folder / f"{stem}{ending}"

    @contextmanager
    def _writing(self, site: Site, number: int) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.refused(site, number, f"its file cannot be written ({error.strerror})")


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> Path:
    with zipfile.ZipFile(path, "x") as archive:  # `np.savez` would take a variable named "file" amiss.
        for name, array in arrays.items():
            # NumPy's format has no bfloat16, and needs a pickle for objects.
            plain = array.astype({"V": np.float32, "O": bytes}.get(array.dtype.kind, array.dtype), copy=False)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, plain, allow_pickle=False)
    return path
