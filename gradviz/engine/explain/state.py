"""Finds a NaN or Inf where no gradient shows it: in BatchNorm statistics or an optimizer's slots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_names
from gradviz.engine.model.catalog import SourceCatalog
from gradviz.engine.ops import reductions
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.buffers import read
from gradviz.engine.watch.sites import Site


def spoiled_state(sites: Sequence[Site], catalog: SourceCatalog) -> dict[str, Finding]:
    """Call it eagerly, and only while the gradients are finite."""
    trained = {source.name for site in sites for source in site.members}
    # A model may keep a constant mask of -Inf, so only a NaN or +Inf counts.
    statistics = [name for name, variable in catalog.living() if name not in trained and is_spoiled(variable)]
    found = {}
    if statistics:
        found["statistics"] = Finding(
            "non_finite",
            "error",
            f"{format_names(statistics)} {'holds' if len(statistics) == 1 else 'hold'} NaN or Inf, "
            "although the gradients are finite. "
            "Training does not read these statistics, but inference does.",
            "A batch held a NaN or huge values, or was empty. Clean and scale the data, and reload "
            "or reset the statistics.",
            cause="statistics",
            variables=tuple(statistics),
        )
    for site in sites:
        optimizer = site.optimizer()
        slots = getattr(optimizer, "variables", ())
        spoiled = [
            str(getattr(slot, "path", slot.name))
            for slot in (slots() if callable(slots) else slots)
            if is_spoiled(tf_private.plain_variable(slot))
        ]
        if spoiled:
            place = site.stream.info.get("places", {}).get("optimizer")
            found["slots"] = Finding(
                "non_finite",
                "error",
                f"The optimizer's state holds NaN or Inf ({format_names(spoiled, 3)}), although the "
                "gradients are finite. Those weights no longer learn.",
                "The square of a huge gradient overflowed. Clip the gradients or scale the data, and "
                "start with a new optimizer.",
                cause="optimizer_state",
                stream=site.stream.name,
                file=place["file"] if place else None,
                line=place["line"] if place else None,
            )
    return found


def is_spoiled(variable: Any) -> bool:
    if (
        variable is None
        or not variable.dtype.is_floating
        or not isinstance(getattr(variable, "handle", None), tf_private.EagerTensor)
    ):
        return False
    with tf.device(variable.device):
        return not reductions.all_below_infinity(read(variable))
