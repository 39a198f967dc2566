"""The colours of the light and the dark theme, from `resources/themes/`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache

import numpy as np

from gradviz.core.resources import resource
from gradviz.core.statistics import Array


@dataclass(frozen=True)
class Palette:
    colours: dict[str, str]  # As "#rrggbb", by role.
    scales: dict[str, list[str]]

    def ramp(self, count: int, scale: str = "ramp") -> Array:
        """Return `count` colours along a scale, as rows of red, green and blue."""
        stops = np.array([rgb(stop) for stop in self.scales[scale]])
        places = np.linspace(0, len(stops) - 1, count)
        channels = [np.interp(places, np.arange(len(stops)), channel) for channel in stops.T]
        return np.stack(channels, axis=1).round().astype(np.uint8)

    def shade(self, share: float) -> str:
        """The colour of a place on a colour scale, from 0 to 1."""
        return _text(self.ramp(256)[round(255 * share)])

    def curves(self, count: int) -> list[str]:
        """Distinct colours for a few curves. Too many to tell apart are coloured by their order."""
        distinct = self.scales["curves"]
        return distinct[:count] if count <= len(distinct) else [*map(_text, self.ramp(count, "depth"))]


@cache
def palette(theme: str = "light") -> Palette:
    values = json.loads(resource("themes", f"{theme}.json").read_text(encoding="utf-8"))
    colours = {name: value for name, value in values.items() if isinstance(value, str)}
    colours |= {curve_role(number): colour for number, colour in enumerate(values["curves"])}
    return Palette(colours, {name: value for name, value in values.items() if isinstance(value, list)})


def curve_role(number: int) -> str:
    return f"curve-{number}"


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def _text(colour: Array) -> str:
    return f"#{colour.tobytes().hex()}"
