"""How a long export tells how far it is, from 0 to 1. The listener cancels it by raising."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

Progress = Callable[[float], None]


def unheard(_: float) -> None:
    """For callers that do not listen."""


def shares(progress: Progress, weights: Sequence[float]) -> Iterator[Progress]:
    """Split the work into consecutive parts, each of which counts from 0 to 1 itself."""
    total, before = sum(weights) or 1, 0.0
    for weight in weights:
        yield _part(progress, before / total, weight / total)
        before += weight


def _part(progress: Progress, start: float, size: float) -> Progress:
    return lambda done: progress(min(1.0, start + size * done))
