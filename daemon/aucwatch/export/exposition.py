"""Metric families in Prometheus's text format.

prometheus-client renders a series at a time, and spells its labels each time. So families that have a series for each
stream are `Column`s, which share the text of their labels and give the same bytes far sooner.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import chain, compress

import numpy as np
from msgspec import json
from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from aucsketch.arrays import Floats

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Series = Iterable[tuple[dict[str, str], float | None]]

_LINES_AT_ONCE = 4096
"""No other thread runs during one call into C, so each call gets only this many."""


class LabelRows:
    """The labels of many series: their names, separated by spaces, and a row of values for each series.

    A short row lacks the last labels.
    """

    def __init__(self, names: str, rows: Sequence[Sequence[str]]) -> None:
        self.names, self.rows = names.split(), rows

    @cached_property
    def texts(self) -> list[bytes]:
        """For each row, what stands between a metric's name and its value."""
        spell = [_template(self.names[:count]).format for count in range(len(self.names) + 1)]
        texts = list[bytes]()
        for start in range(0, len(self.rows), _LINES_AT_ONCE):
            rows = self.rows[start : start + _LINES_AT_ONCE]
            if _escaped(together := "".join(chain.from_iterable(rows))) != together:
                rows = [tuple(map(_escaped, row)) for row in rows]
            texts += [spell[len(row)](*row).encode() for row in rows]
        return texts


def _template(names: list[str]) -> str:
    return "{{" + ",".join(f'{name}="{{{names.index(name)}}}"' for name in sorted(names)) + "}} "


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


class Column(Metric):
    """Like `family`, with a value for each row of the labels, or none at all."""

    def __init__(self, name: str, help_text: str, labels: LabelRows, values: Sequence[float | None] | Floats) -> None:
        self._empty = family(name, help_text, ())
        super().__init__(self._empty.name, help_text, self._empty.type)
        del self.samples
        self._name, self._labels, self._values = f"aucwatch_{name}", labels, values

    @cached_property
    def samples(self) -> list[Sample]:  # type: ignore[override]
        return [
            Sample(self._name, dict(zip(self._labels.names, row, strict=False)), float(value))
            for row, value in zip(self._labels.rows, self._values, strict=False)
            if value is not None and math.isfinite(value)
        ]

    def pieces(self) -> Iterator[bytes]:
        yield generate_latest(Collected([self._empty]))
        name = self._name.encode()
        for start in range(0, len(self._values), _LINES_AT_ONCE):
            rows = slice(start, start + _LINES_AT_ONCE)
            values = np.array(self._values[rows], np.float64)  # None becomes NaN.
            if (defined := np.isfinite(values)).any():
                numbers = _numbers(values[defined])
                parts = [b"\n" + name] * (3 * len(numbers) + 1)
                parts[0], parts[-1] = name, b"\n"
                parts[1::3], parts[2::3] = compress(self._labels.texts[rows], defined.tolist()), numbers
                yield b"".join(parts)


def _numbers(values: Floats) -> list[bytes]:
    """msgspec finds the shortest digits several times as fast as `repr`. Only their exponents are spelled unalike."""
    listed, size = values.tolist(), np.abs(values)
    texts = json.encode(listed)[1:-1].split(b",")
    for row in np.flatnonzero((size >= 1e6) | ((size < 1e-4) & (size > 0))).tolist():
        texts[row] = floatToGoString(listed[row]).encode()  # type: ignore[no-untyped-call]
    return texts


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
    # Unlike a join, this never holds the text twice.
    text = BytesIO()
    for each in families:
        text.writelines(each.pieces() if isinstance(each, Column) else [generate_latest(Collected([each]))])
    return text.getvalue()


@dataclass
class Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families
