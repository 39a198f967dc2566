"""Reads the shown quantity by variable, whether it is stored for every step, some steps, or by layer."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradviz.core.statistics import LOSS_STATUS, STATUS, ZERO_FRACTION, Array, Status, status_of
from gradviz.recording.derived import variable_envelope, variable_values
from gradviz.recording.reader import Envelope, Recording, Stream
from gradviz.ui.state.catalog import StreamRows
from gradviz.ui.state.quantity import ShownQuantity

_LOOK_BACK = 200  # Steps. The probe samples every 64th at least.
Steps = tuple[int, int | None]


@dataclass(frozen=True)
class Binned:
    values: Envelope
    states: Array  # (bins, columns)
    is_sampled: Array  # Of each bin.


@dataclass(frozen=True)
class QuantityReader:
    recording: Recording
    quantity: ShownQuantity

    def latest(self, part: StreamRows, step: int, count: int = 1) -> tuple[Array, Array]:
        """The values and states of at most `count` samples up to a step, as (samples, columns)."""
        if self.quantity.is_examined:
            steps, values = self._examined(part)
            values = values[steps <= step][-count:]
            return values, self._states(values)
        if self.quantity.is_on_every_step:
            values = self._values(part, self.quantity.series, step + 1 - count, step + 1)
            return values, self._with_size(self._values(part, STATUS, step + 1 - count, step + 1), values)
        values, zeros = (
            self._values(part, name, step - _LOOK_BACK, step + 1)
            for name in (self.quantity.series, ZERO_FRACTION)
        )
        values = values[_any_known(values) | _any_known(zeros)][-count:]
        return values, self._states(values)

    def at(self, part: StreamRows, step: int) -> tuple[Array, Array]:
        """Each column's latest value and state."""
        values, states = self.latest(part, step)
        count = len(part.columns)
        return (
            (values[-1], states[-1]) if len(values) else (np.full(count, np.nan), np.zeros(count, np.uint8))
        )

    def envelope(self, part: StreamRows, steps: Steps, bins: int) -> Envelope:
        if self.quantity.is_examined:
            return self._examined_bins(part, steps, bins).values
        return variable_envelope(self.recording, part.stream, self.quantity.series, steps, part.columns, bins)

    def binned(self, part: StreamRows, steps: Steps, bins: int) -> Binned:
        if self.quantity.is_examined:
            return self._examined_bins(part, steps, bins)
        values = self.envelope(part, steps, bins)
        beside = STATUS if self.quantity.is_on_every_step else ZERO_FRACTION
        other = self.recording.envelope(part.stream, beside, *steps, part.columns, bins).low
        if self.quantity.is_on_every_step:
            return Binned(values, other, np.ones(len(other), bool))
        return Binned(values, self._states(values.high), _any_known(values.high) | _any_known(other))

    def held(self, part: StreamRows, steps: Steps, bins: int) -> Binned:
        """As `binned`, but a bin without a sample has the one before it."""
        binned = self.binned(part, steps, bins)
        if binned.is_sampled.all():
            return binned
        before, states_before = self.at(part, binned.values.first_step)
        rows = np.maximum.accumulate(np.where(binned.is_sampled, np.arange(len(binned.states)) + 1, 0))
        low, high = (np.vstack([before, edge])[rows] for edge in (binned.values.low, binned.values.high))
        states = np.vstack([states_before, binned.states])[rows]
        return Binned(replace(binned.values, low=low, high=high), states, binned.is_sampled)

    def _values(self, part: StreamRows, name: str, start: int, stop: int) -> Array:
        return variable_values(self.recording, part.stream, name, start, stop, part.columns)

    def _with_size(self, states: Array, values: Array) -> Array:
        """A tensor whose shape is open has a norm, but no RMS."""
        return np.where((states == Status.OK) & np.isnan(values), Status.ABSENT, states).astype(np.uint8)

    def _states(self, values: Array) -> Array:
        """A share of 0 is a number like any other."""
        measured = Status.OK if self.quantity.is_share else status_of(values)
        return np.where(np.isnan(values), Status.ABSENT, measured).astype(np.uint8)

    def _examined(self, part: StreamRows) -> tuple[Array, Array]:
        stream, term = part.stream, self.quantity.term
        samples = self.recording.samples(stream, self.quantity.series)
        names = [stream.variables[column].name for column in part.columns]
        layers = _layers_by_variable(stream)
        cells = [(layers.get(name, ""),) if term is None else (term, name) for name in names]
        return samples.steps, np.column_stack([samples.of(*cell) for cell in cells])

    def _examined_bins(self, part: StreamRows, steps: Steps, bins: int) -> Binned:
        like = self.recording.envelope(part.stream, LOSS_STATUS, *steps, None, bins)
        examined, values = self._examined(part)
        places = (examined - like.first_step) // like.bin_steps
        inside = (places >= 0) & (places < len(like.low))
        places, values = places[inside], values[inside]
        low, high = np.full((2, len(like.low), len(part.columns)), np.nan)
        states, drawable = (
            np.zeros(low.shape, np.uint8),
            np.where(status_of(values) == Status.OK, values, np.nan),
        )
        np.fmin.at(low, places, drawable)
        np.fmax.at(high, places, drawable)
        np.bitwise_or.at(states, places, self._states(values))
        return Binned(replace(like, low=low, high=high), states, np.isin(np.arange(len(low)), places))


def _layers_by_variable(stream: Stream) -> dict[str, str]:
    """The innermost, where layers hold each other."""
    widest_first = sorted(stream.layers, key=lambda layer: -len(layer.variables))
    return {name: layer.name for layer in widest_first for name in layer.variables}


def _any_known(values: Array) -> Array:
    return np.asarray(~np.isnan(values).all(axis=1))
