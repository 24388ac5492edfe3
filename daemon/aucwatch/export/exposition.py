"""Metric families in Prometheus's text format.

prometheus-client renders a series at a time, and spells its labels each time. So families that have a series for each
stream are `Column`s, which share the text of their labels and give the same bytes far sooner.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, groupby
from operator import itemgetter

import numpy as np
from msgspec import Raw, json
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
        spellers = [_speller(self.names[:count]) for count in range(1, len(self.names) + 1)]
        texts = list[bytes]()
        for start in range(0, len(self.rows), _LINES_AT_ONCE):
            rows = self.rows[start : start + _LINES_AT_ONCE]
            if _escaped(together := "".join(chain.from_iterable(rows))) != together:
                rows = [tuple(map(_escaped, row)) for row in rows]
            for count, alike in groupby(rows, len):
                template, in_order = spellers[count - 1]
                texts += [(template % values).encode() for values in map(in_order, alike)]
        return texts


def _speller(names: list[str]) -> tuple[str, Callable[[Sequence[str]], object]]:
    """A template that has the names sorted, and what puts a row's values in that order."""
    template = "{" + ",".join(f'{name}="%s"' for name in sorted(names)) + "} "
    return template, itemgetter(*map(names.index, sorted(names)))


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
                labels = self._labels.texts[rows]
                lines = _numbers(values[defined]).replace(b",", b"\n%b%%b" % name)
                yield (
                    b"%b%%b%b\n"
                    % (name, lines)
                    % tuple(labels if defined.all() else compress(labels, defined.tolist()))
                )


def _numbers(values: Floats) -> bytes:
    """With commas between. msgspec finds the shortest digits far sooner than `repr`, but spells exponents otherwise."""
    listed, size = values.tolist(), np.abs(values)
    odd = np.flatnonzero((size >= 1e6) | ((size < 1e-4) & (size > 0)))
    spelled = {value: Raw(floatToGoString(value)) for value in set(values[odd].tolist())}  # type: ignore[no-untyped-call]
    for row in odd.tolist():
        listed[row] = spelled[listed[row]]
    return json.encode(listed)[1:-1]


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


def render(families: Iterable[Metric]) -> Iterator[bytes]:
    """In pieces, so that a text which is to be gzipped is never held whole."""
    for each in families:
        yield from each.pieces() if isinstance(each, Column) else [generate_latest(Collected([each]))]


@dataclass
class Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families
