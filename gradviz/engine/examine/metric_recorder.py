"""The listener that records Keras's metrics."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gradviz.engine.examine.quantities import metric
from gradviz.engine.watch.listener import StepListener
from gradviz.engine.watch.sites import Site


class MetricRecorder(StepListener):
    def epoch_ended(self, site: Site, step: int, metrics: Mapping[str, Any]) -> None:
        quantity = metric.QUANTITY
        if site.fitted() is not None:
            site.stream.put_sample(quantity.name, quantity.axes, step, quantity.measure(metrics))
