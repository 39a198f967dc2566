"""The options that come back when a model is opened again."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from gradviz.core.errors import InputError
from gradviz.core.findings import SEVERITIES
from gradviz.core.masking.mask import Mask
from gradviz.core.options import HeaderChoice, TrainOptions
from gradviz.core.pixels import format_pixel_range, parse_pixel_range
from gradviz.core.statistics import ClipKind

# Trust is asked for each time, since the file may be another by then. Outputs belong to one run.
_FILES = ("data", "code")
_TEXTS = (
    *(*_FILES, "target", "encoding", "sheet", "pixel_range"),
    *("signature", "train_op", "objective", "loss", "optimizer", "device"),
)
_LISTS = ("variables", "drop", "wrt")
_COUNTS = ("steps", "batch_size", "seed", "decay_steps", "examine")
_NUMBERS = ("learning_rate", "decay_rate", "clip_bound")
_SWITCHES = ("skip_missing", "staircase", "shuffle", "no_clip", "none_as_zero", "xla", "deep")
_CHOICES = {
    "header": get_args(HeaderChoice),
    "clip_kind": get_args(ClipKind),
    "examine": ("off", "auto"),
    "trials": ("off", "auto"),
    "fail_on": SEVERITIES,
    "stop_on": SEVERITIES,
}


def model_key(model: str) -> str:
    return os.path.abspath(model)  # noqa: PTH100 - it may end in ":function"


def setup_of(options: TrainOptions) -> dict[str, object]:
    """What differs from the defaults, less anything that holds a secret."""
    defaults, mask = vars(TrainOptions()), Mask()
    setup = {name: value for name, value in vars(options).items() if value != defaults[name]}
    setup |= {name: model_key(setup[name]) for name in _FILES if name in setup}
    if options.pixel_range:
        setup["pixel_range"] = format_pixel_range(options.pixel_range)
    return {
        name: value
        for name, value in setup.items()
        if _is_kept(name, value) and mask.data(value, name) == value
    }


def with_setup(options: TrainOptions, setup: Mapping[str, object]) -> TrainOptions:
    """A setup that makes no sense, as after an edit by hand, is passed over."""
    kept = {name: value for name, value in setup.items() if _is_kept(name, value)}
    try:
        if "pixel_range" in kept:
            kept["pixel_range"] = parse_pixel_range(str(kept["pixel_range"]))
        restored = replace(options, **kept)  # type: ignore[arg-type]  # `_is_kept` has checked the types.
        restored.check()
    except InputError:
        return options
    return restored


def _is_kept(option: str, value: object) -> bool:
    """Whether the option is one that comes back, with a value of its type."""
    match value:
        case bool():
            return option in _SWITCHES
        case int():
            return option in _COUNTS or option in _NUMBERS
        case float():
            return option in _NUMBERS
        case str():
            return option in _TEXTS or value in _CHOICES.get(option, ())
        case list():
            return option in _LISTS and all(isinstance(part, str) for part in value)
        case dict():
            return option == "feeds" and all(isinstance(part, int | float) for part in value.values())
    return False
