"""The options that come back when a model is opened again."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from gradviz.core.errors import InputError
from gradviz.core.masking.mask import Mask
from gradviz.core.options import TrainOptions
from gradviz.recording.checks import checked

# Trust is asked for each time, since the file may be another by then. Outputs belong to one run.
_FORGOTTEN = (
    *("model", "example", "trust", "select", "match", "commit_interval", "debug", "snapshot_megabytes"),
    *("out", "overwrite", "save", "capture", "capture_steps", "scratch"),
)
_FILES = ("data", "code")


def model_key(model: str) -> str:
    return os.path.abspath(model)  # noqa: PTH100 - it may end in ":function"


def setup_of(options: TrainOptions) -> dict[str, object]:
    """What differs from the defaults, less anything that holds a secret."""
    defaults, mask = vars(TrainOptions()), Mask()
    setup = {
        name: model_key(value) if name in _FILES else value
        for name, value in vars(options).items()
        if name not in _FORGOTTEN and value != defaults[name]
    }
    return {name: value for name, value in setup.items() if mask.data(value, name) == value}


def with_setup(options: TrainOptions, setup: Mapping[str, object]) -> TrainOptions:
    """A setup that makes no sense, as after an edit by hand, is passed over."""
    defaults = vars(options)
    known = {name: value for name, value in setup.items() if name in defaults and name not in _FORGOTTEN}
    try:
        restored = replace(options, **known)  # type: ignore[arg-type]  # They are checked next.
        checked(restored).check()
    except (InputError, TypeError, ValueError):
        return options
    return restored
