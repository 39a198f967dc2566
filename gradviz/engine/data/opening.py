"""The one way in: opens whatever `--data` names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.engine.data.feed import Feed
from gradviz.engine.data.npz import read_npz
from gradviz.engine.data.ports import Input


def open_data(options: TrainOptions, inputs: Sequence[Input]) -> Feed:
    """Read `options.data` and match it to the model's inputs."""
    location = options.data or ""
    return Feed(read_npz(Path(location)), location, inputs, options)


def open_arrays(
    arrays: Mapping[str, Array], title: str, options: TrainOptions, inputs: Sequence[Input]
) -> Feed:
    """The same for arrays that are in memory already."""
    return Feed(arrays, title, inputs, options)
