"""Metric families in Prometheus's text format."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.samples import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Series = Iterable[tuple[dict[str, str], float | None]]


def family(name: str, help_text: str, series: Series | float) -> Metric:
    """A counter if the name ends in `_total`, else a gauge. A value that is None or not finite gets no series."""
    name = f"aucwatch_{name}"
    metric = Metric(name.removesuffix("_total"), help_text, "counter" if name.endswith("_total") else "gauge")
    if isinstance(series, int | float):
        series = [({}, series)]
    metric.samples = [
        Sample(name, labels, value) for labels, value in series if value is not None and math.isfinite(value)
    ]
    return metric


def by_label(label: str, values: Mapping[str, float]) -> Series:
    return [({label: text}, value) for text, value in values.items()]


def render(families: Iterable[Metric]) -> bytes:
    return generate_latest(Collected(families))


@dataclass
class Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families
