"""What the rules know of one stream, and how they word a finding on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding, Severity
from gradviz.core.formatting import format_names, format_number
from gradviz.core.statistics import Array, Status
from gradviz.diagnosis.layers import Layer, find_layers
from gradviz.diagnosis.window import Window, fall, quantile
from gradviz.recording.reader import Envelope, Recording, Stream

_OPENING_STEPS = 5
_LONGEST_WINDOW = 512
_BINS = 256
_SPIKE = 30
# A lasting state is believed after this many steps: few once the run is over, more while it may yet change.
_STEPS_WHEN_OVER = 12
_STEPS_WHILE_RUNNING = 200
_PLAIN_OPTIMIZERS = ("sgd", "gradientdescent", "momentum")


def is_long_enough(steps: int, final: bool) -> bool:
    return steps >= (_STEPS_WHEN_OVER if final else _STEPS_WHILE_RUNNING)


class Evidence:
    def __init__(
        self, recording: Recording, stream: Stream, steps: int, final: bool, is_at_rest: bool = False
    ) -> None:
        """Only the first `steps` count."""
        self.is_at_rest = final or is_at_rest
        self.peers: Sequence[Evidence] = (self,)  # Of all the streams that are judged together.
        self.recording, self.stream, self.steps, self.final = recording, stream, steps, final
        self.is_long_enough = is_long_enough(steps, final)
        self.first = self.window(0, 1)
        self.opening = self.window(0, _OPENING_STEPS)
        self.late = self.window(max(steps * 2 // 5, steps - _LONGEST_WINDOW), steps)
        # Variables that no finding has explained yet.
        self.unexplained = np.ones(len(stream.variables), bool)
        self._histories: dict[str, Envelope] = {}

    def window(self, start: int, stop: int) -> Window:
        return Window(self.recording, self.stream, max(0, start), min(stop, self.steps))

    def history(self, name: str) -> Envelope:
        if name not in self._histories:
            envelope = self.recording.envelope(self.stream, name, 0, self.steps, max_bins=_BINS)
            self._histories[name] = envelope
        return self._histories[name]

    def ever(self, name: str, bits: int = 1) -> Array:
        """Which columns of a flag series had one of these bits on some step."""
        return np.asarray((self.history(name).high & bits).any(axis=0))

    def silent_since(self, columns: Sequence[int]) -> int:
        """The step after the last on which one of these variables had a gradient other than zero."""
        history = self.history(series.STATUS)
        bins = np.flatnonzero((history.high[:, columns] & Status.OK).any(axis=1))
        if len(bins) == 0:
            return 0
        start = int(history.steps[bins[-1]])
        status = self.recording.values(self.stream, series.STATUS, start, start + history.bin_steps, columns)
        heard = np.flatnonzero((status == Status.OK).any(axis=1))
        # A run that has lost its file keeps only the bins of old steps.
        return start + (int(heard[-1]) + 1 if len(heard) else history.bin_steps)

    @cached_property
    def layers(self) -> list[Layer]:
        return find_layers(self.stream.variables, self.stream.info.get("forward_order", ()))

    @cached_property
    def has_moved(self) -> Array:
        """Which variables' weights were ever seen to change."""
        weights = self.history(series.WEIGHT_NORM)
        differ = np.fmax.reduce(weights.high, axis=0) > np.fmin.reduce(weights.low, axis=0)
        moved: Array = differ | (self.history(series.UPDATE_NORM).high > 0).any(axis=0)
        return moved

    @property
    def optimizer(self) -> str | None:
        return self.stream.info.get("optimizer")

    @property
    def is_adaptive(self) -> bool:
        """Whether the optimizer rescales gradients, so that their size hardly matters."""
        name = (self.optimizer or "sgd").lower()
        return not any(plain in name for plain in _PLAIN_OPTIMIZERS)

    @property
    def first_loss(self) -> float:
        """The opening steps' loss, unless the first updates threw it up."""
        return self.first.loss if self.has_spiked else self.opening.loss

    @cached_property
    def has_spiked(self) -> bool:
        return bool(quantile(self.opening[series.LOSS], 1) > _SPIKE * abs(self.first.loss))

    @property
    def progress(self) -> float:
        """The share by which the loss fell, from the opening steps to the late ones."""
        return fall(self.first_loss, self.late.loss)

    @property
    def loss_story(self) -> str:
        before, after = self.first_loss, self.late.loss
        known = np.isfinite([before, after]).all()
        return f" The loss went from {format_number(before)} to {format_number(after)}." if known else ""

    def names(self, columns: Iterable[int]) -> str:
        return format_names([self.stream.variables[column].name for column in columns])

    def layer_name(self, layer: Layer) -> str:
        kernel = self.stream.variables[layer.kernel]
        return kernel.scope or kernel.name

    def explain(self, names: Iterable[str]) -> None:
        columns = self.stream.columns
        self.unexplained[[columns[name] for name in names if name in columns]] = False

    def finding(
        self,
        kind: str,
        severity: Severity,
        cause: str | None,
        message: str,
        fix: str,
        columns: Iterable[int],
        first_step: int,
        blame: int | str,
    ) -> Finding:
        """`blame` is the column of the variable whose layer is at fault, or else the role of a line."""
        role, node = str(blame), None
        if not isinstance(blame, str):
            name = self.stream.variables[blame].name
            role = self.stream.info.get("variable_places", {}).get(name, "")
            graph = self.recording.graph(self.stream)
            node = next((node.id for node in (graph.nodes if graph else ()) if name in node.variables), None)
        places = self.stream.info.get("places", {})
        place = places.get(role) or places.get("gradient")
        return Finding(
            kind,
            severity,
            message,
            fix,
            cause,
            tuple(self.stream.variables[column].name for column in columns),
            self.stream.name,
            first_step,
            node=node,
            file=place["file"] if place else None,
            line=place["line"] if place else None,
            source=tuple((number, text) for number, text in place.get("source", ())) if place else (),
        )


def where(mask: Array) -> list[int]:
    return [int(index) for index in np.flatnonzero(mask)]
