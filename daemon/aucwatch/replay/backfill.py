"""The daemon's metrics through time, as OpenMetrics text for `promtool tsdb create-blocks-from`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client.core import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.samples import Sample

from aucwatch.config.model import DAY, HOUR, MINUTE, Config
from aucwatch.config.values import ALL
from aucwatch.errors import Failure
from aucwatch.export.exposition import Collected
from aucwatch.export.metrics import report_metrics
from aucwatch.export.report import Report
from aucwatch.export.view import View
from aucwatch.monitor.engine import Engine
from aucwatch.replay.spool import Extent, Spool
from aucwatch.replay.terminal import say

LOOKBACK = 5 * MINUTE
"""How far back Prometheus looks for the value of a series."""

_USUAL_STEPS = 9_000
_STEP_LIMIT = 2_000_000
_HELD_LINES = 200_000
_HELD_LINES_PER_SERIES = 20
_END = b"# EOF\n"


def choose_step(span: float, asked: float | None) -> float:
    step = asked or _default_step(span)
    if span / step > _STEP_LIMIT:
        raise Failure(f"--step would give {span / step:,.0f} points in time, and the limit is {_STEP_LIMIT:,}")
    if step > LOOKBACK:
        apart = f"{step / HOUR:g}h" if step % HOUR == 0 else f"{math.ceil(step)}s"
        say(
            f"The history has a point every {apart}, and Prometheus looks back only 5m. "
            f"Query it with last_over_time(...[{apart}]), or write it with --step 5m."
        )
    return step


def _default_step(span: float) -> float:
    """Points that Prometheus joins up, for up to a month. Beyond that, few enough for a year to be feasible."""
    if span <= 12 * HOUR:
        return MINUTE
    whole_days = DAY * math.ceil(span / DAY / _USUAL_STEPS)
    return next((step for step in (LOOKBACK, HOUR) if span <= step * _USUAL_STEPS), whole_days)


@dataclass(slots=True)
class _Series:
    lines: list[str] = field(default_factory=list)
    spooled: list[Extent] = field(default_factory=list)


class Backfill:
    """Samples come by time and the format wants them by series, so they gather in a spool."""

    def __init__(self, engine: Engine, config: Config, labels: Mapping[str, str], spool: Spool) -> None:
        self._engine, self._gauges, self._labels, self._spool = engine, config.gauges, dict(labels), spool
        self._wanted = None if config.gauges is None else frozenset(config.gauges)
        # The daemon has no window `all`, and its cost would grow with each step.
        only_all = any(model.windows == (ALL,) for model in config.settings.every_model)
        self._left_out = None if only_all else ALL.name
        self._families: dict[bytes, dict[object, _Series]] = defaultdict(dict)
        self._known: dict[tuple[str, ...], tuple[str, _Series]] = {}
        self._held, self._last_stamp = 0, ""

    def look(self, now: float) -> None:
        if (stamp := f"{now:.3f}".removesuffix(".000")) == self._last_stamp:
            return
        self._last_stamp = stamp
        for family in report_metrics(
            Report(View(self._engine), self._wanted, self._left_out, for_gauges=True), self._gauges
        ):
            # An event that could not be read has no time at which to count it.
            for sample in family.samples if family.name != "aucwatch_rejected_events" else ():
                key = (sample.name, *sample.labels.values())
                start, series = self._known.get(key) or self._known.setdefault(key, self._admit(family, sample))
                series.lines.append(f"{start} {float(sample.value)} {stamp}\n")
            self._held += len(family.samples)
        if self._held >= _HELD_LINES + _HELD_LINES_PER_SERIES * len(self._known):
            self._spill()

    def text(self) -> Iterator[bytes]:
        self._spill()
        for header, family in self._families.items():
            yield header
            for series in family.values():
                for extent in series.spooled:
                    yield self._spool.get(extent, bytes)
        yield _END

    def _admit(self, family: Metric, sample: Sample) -> tuple[str, _Series]:
        """Have the client library spell the family's header and the series' name."""
        lone = Metric(family.name, family.documentation, family.type)
        lone.add_sample(sample.name, sample.labels | self._labels, 0)
        text: bytes = generate_latest(Collected([lone]))  # type: ignore[no-untyped-call]
        header, _, line = text.removesuffix(b"\n" + _END).rpartition(b"\n")
        # The buckets, count and sum of a histogram at one time are one point.
        owner = tuple(value for name, value in sample.labels.items() if name != "le")
        return line.decode().rpartition(" ")[0], self._families[header + b"\n"].setdefault(owner, _Series())

    def _spill(self) -> None:
        for family in self._families.values():
            for series in family.values():
                if series.lines:
                    series.spooled.append(self._spool.put("".join(series.lines).encode()))
                    series.lines = []
        self._held = 0
