"""Limits on what a model file may ask for. They are checked before the memory is spent."""

from __future__ import annotations

import itertools
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError

MOST_ELEMENTS = 2**33  # In one tensor.
MOST_NESTING = 200
MOST_CONFIG_BYTES = 2**26
MOST_GRAPH_BYTES = 2**31  # A protocol buffer's own limit.
MOST_OPS = 1_000_000
_FREE_BYTES = 2**28  # Up to here, a file may expand by any factor.
_MOST_EXPANSION = 100
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
_SIZE_KEYS = ("units", "filters", "input_dim", "output_dim", "num_heads", "key_dim", "kernel_size")


def past_limit(subject: object, what: str, amount: int, limit: int) -> InputError:
    return InputError(f"{subject} is refused: {what} {amount:,}, and the limit is {limit:,}.")


def check_expansion(path: Path, expanded: int) -> None:
    limit = max(_FREE_BYTES, _MOST_EXPANSION * path.stat().st_size)
    if expanded > limit:
        raise past_limit(path, "its size in bytes would expand to", expanded, limit)


def check_shape(subject: object, name: str, sizes: Iterable[int]) -> None:
    elements = math.prod(min(size, 2**63) for size in itertools.islice(sizes, 64) if size > 0)
    if elements > MOST_ELEMENTS:
        raise past_limit(subject, f"the number of elements in '{name}' is", elements, MOST_ELEMENTS)


def parse_config(path: Path, stored: str | bytes) -> Any:
    if len(stored) > MOST_CONFIG_BYTES:
        raise past_limit(path, "its configuration's size in bytes is", len(stored), MOST_CONFIG_BYTES)
    text = stored.decode() if isinstance(stored, bytes) else stored
    brackets = re.sub(r"[^][{}]+", "", _STRING.sub("", text))
    depth = max(itertools.accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)
    if depth > MOST_NESTING:
        raise past_limit(path, "its configuration is nested to a depth of", depth, MOST_NESTING)

    def check_sizes(item: dict[str, Any]) -> dict[str, Any]:
        name = str(item.get("name", "a layer"))
        check_shape(path, name, _integers([item.get(key) for key in _SIZE_KEYS]))
        for key, value in item.items():
            if key.endswith("shape"):
                check_shape(path, name, _integers([value]))
        return item

    return json.loads(text, object_hook=check_sizes)


def _integers(values: list[Any]) -> list[int]:
    values = [
        value.get("items") if isinstance(value, dict) else value for value in values
    ]  # Keras 2's tuples.
    flat = (element for value in values for element in (value if isinstance(value, list) else [value]))
    return [element for element in flat if isinstance(element, int)]
