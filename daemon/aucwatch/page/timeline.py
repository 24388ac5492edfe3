"""The AUC and interval of every window over time, at a cost that stays small beside that of ingestion.

A window with a core gives its AUC in O(1), but its interval takes a pass over its pairs. So each window earns credit
for such a pass: from the pairs that it takes in, and from a fixed allowance for each sample. Between passes the
interval is estimated. Weighted and multiclass windows need a sort even for the AUC, and get points only from passes.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from aucsketch.cohorts.pooling import Tally
from aucsketch.figures.delong import Z
from aucwatch.config.model import HOUR, MINUTE
from aucwatch.errors import ConfigError
from aucwatch.export.figures import window_figures
from aucwatch.export.models import model_window
from aucwatch.export.view import View
from aucwatch.history.snapshot import Snapshot
from aucwatch.history.table import BLOCK
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import ALL_VERSIONS, Stream, StreamKey
from aucwatch.page.rows import hanley_mcneil
from aucwatch.query.past import readings
from aucwatch.query.records import Records

_RECENT = 10 * MINUTE
"""In a live series, points younger than this are about evenly spaced. Beyond it, gaps grow with age."""

TrackKey = tuple[StreamKey, int, str]
"""A stream, its version's serial number and a window. By the number, a version that is sent again starts afresh."""

INTERVAL = frozenset({"auc_stderr", "auc_lower", "auc_upper"})

# Credit is counted in rows of a score table.
_EARNED_PER_PAIR = 2
_ALLOWANCE = 150_000
_PRICE_OF_A_CALL = 10_000
_PRICE_OF_A_SORT = 4
_LARGEST_PASS = 1_000_000
"""Past this many pairs, a pass would stall ingestion for the sake of a band as thin as the line."""

_UPLOAD = 100
"""So many old events between two samples are being uploaded."""

_POINTS_IN_ALL = 150_000
"""Whole streams share this many, and so do segments."""
_FEWEST_POINTS, _MOST_POINTS = 30, 450


class Point(NamedTuple):
    """What is unknown or undefined is NaN."""

    time: float
    pairs: int
    """How many the stream has had."""
    auc: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    estimated: bool = False
    """Whether the interval is an estimate. The AUC never is."""


_FORMATS = "dqfff?"
_PACKED = struct.Struct(f"<{_FORMATS}")
_ROW = np.dtype([(name, f"<{code}") for name, code in zip(Point._fields, _FORMATS, strict=True)])


class Series:
    """Points are packed, as thousands of windows each have one of these."""

    __slots__ = ("packed",)

    def __init__(self, packed: bytes = b"") -> None:
        """`packed` is stored as it is, so its layout must stay."""
        if len(packed) % _PACKED.size:
            raise ValueError("these are not whole points")
        self.packed = packed

    def __len__(self) -> int:
        return len(self.packed) // _PACKED.size

    def add(self, point: Point) -> None:
        self.packed += _PACKED.pack(*point)

    def points(self) -> list[Point]:
        return [Point(*each) for each in _PACKED.iter_unpack(self.packed)]

    def hold_until(self, time: float) -> None:
        """Repeat the last point at a later time, so that a quiet spell is drawn flat."""
        self.add(Point(*_PACKED.unpack(self.packed[-_PACKED.size :]))._replace(time=time))

    def thin(self, most: int, live: bool) -> None:
        """Cut the axis into stretches, and keep the worst and best point of each, so that no dip is lost."""
        rows = np.frombuffer(self.packed, _ROW)
        place = -np.log1p(np.maximum(rows["time"][-1] - rows["time"], 0) / _RECENT) if live else rows["pairs"]
        stretches = most // 3
        stretch = np.linspace(place.min(), place.max(), stretches, endpoint=False).searchsorted(place, "right")
        # NaN sorts last, so a stretch in which the AUC was undefined keeps its gap.
        order = np.lexsort((rows["auc"], stretch))
        worst = np.flatnonzero(np.diff(stretch[order], prepend=-1))
        kept = np.concatenate([order[worst], order[worst - 1], [0, len(rows) - 1]])
        self.packed = rows[np.unique(kept)].tobytes()

    def columns(self, present: Point | None = None) -> dict[str, Any]:
        """The points and the present one, by field."""
        rows = np.frombuffer(self.packed + (_PACKED.pack(*present) if present else b""), _ROW)
        columns = {name: rows[name].astype(float).round(4).tolist() for name in ("auc", "lower", "upper")}
        return columns | {
            "time": rows["time"].round(1).tolist(),
            "pairs": rows["pairs"].tolist(),
            "estimated": rows["estimated"].astype(int).tolist(),
        }


@dataclass(slots=True)
class _Track:
    series: Series = field(default_factory=Series)
    revision: int = -1
    """The window's, at the last point."""
    quiet_until: float | None = None
    """The last sample since that point to find no change."""
    pairs: int = 0
    credit: float = 0.0
    correction: float = 1.0
    """DeLong's standard error over Hanley and McNeil's, at the last pass."""


class _Glance(NamedTuple):
    """What a window tells in O(1). Without a core it has no AUC or class sizes."""

    revision: int
    size: int
    pairs: int
    """How many its stream has had."""
    auc: float | None = None
    positives: int = 0
    negatives: int = 0


@dataclass(slots=True)
class _Backfill:
    """Watches one model's history for events that come long after they happened."""

    seen: tuple[int, int] = (0, 0)
    """The ends of its predictions and its labels, at the last sample."""
    rows: int = 0
    """The old ones that the timeline does not show yet."""
    newest: float = -math.inf
    through: int = 0
    """The time of the latest old one, and where the predictions ended when an old one last came."""
    began: float = math.inf
    ended: float = -math.inf
    """When the latest upload of them did."""

    def note(self, history: Snapshot, now: float) -> bool:
        """Whether an upload is going on. A trickle of late events beside live ones is none."""
        tables, count = (history.predictions, history.labels.table), 0
        for table, seen in zip(tables, self.seen, strict=True):
            for _, rows in table.scan(seen):
                old = rows["time"] < now - HOUR
                self.newest = max(self.newest, float(rows["time"][old].max(initial=-math.inf)))
                if table is not history.predictions:  # The labels of old predictions may have no times of their own.
                    old |= history.labels.targets(rows, history.predictions) < self.through
                elif old.any():
                    self.through = table.end
                count += int(old.sum())
        self.seen, self.rows = (tables[0].end, tables[1].end), self.rows + count
        if count >= _UPLOAD:
            self.began, self.ended = self.began if now < self.ended + MINUTE else now, now
        return count >= _UPLOAD


class Timelines:
    """Call `sample` as time passes. `saved` keeps it across restarts."""

    def __init__(self, live: bool = False) -> None:
        """A live timeline keeps more of the recent past than of the distant. Otherwise all parts are kept alike."""
        self._live = live
        self._tracks: dict[TrackKey, _Track] = {}
        self._restored: dict[str, float] = {}
        self._backfills: dict[str, _Backfill] = {}

    @staticmethod
    def stride(engine: Engine, total: int = 0) -> int:
        """How many events a replay of `total` should apply before it samples again. A sample costs time per stream."""
        total = max(total, engine.totals.accepted)
        return max(total // 300, min(100 * len(engine.catalog.streams), total // 20), 10)

    def sample(self, view: View) -> None:
        """Note each window as it now is."""
        time, windows = view.now if math.isfinite(view.now) else math.nan, view.windows()
        # A model that is hidden while Kafka rebuilds it will be back.
        tracks = {key: track for key, track in self._tracks.items() if key[0].model in view.hidden}
        changed, counts, by_model = [], [0, 0], defaultdict[TrackKey, list[tuple[Stream, _Glance]]](list)
        for (stream, name), glance in zip(windows, view.copies(windows, _glance), strict=True):
            counts[bool(stream.key.segment)] += 1
            key = _key(view, stream.key, name)
            track = tracks[key] = self._tracks.get(key) or _Track()
            if track.revision == glance.revision:
                track.quiet_until = time
            else:
                changed.append((stream, name, track, glance))
            if stream.ranked and not stream.key.segment and stream.settings.champion in (None, stream.key.version):
                by_model[_key(view, stream.key._replace(version=ALL_VERSIONS), name)].append((stream, glance))
        counts[0] += len(by_model)
        room = [min(max(_POINTS_IN_ALL // max(count, 1), _FEWEST_POINTS), _MOST_POINTS) for count in counts]
        for stream, name, track, glance in changed:
            if point := _read(view, stream, name, track, glance, _ALLOWANCE / len(changed)):
                self._add(track, point._replace(time=time), room[bool(stream.key.segment)])
        for key, glances in by_model.items():
            track = tracks[key] = self._tracks.get(key) or _Track()
            if track.revision == (revision := sum(glance.revision for _, glance in glances)):
                track.quiet_until = time
            else:
                track.revision = revision
                self._add(track, _pooled(view, key[2], glances)._replace(time=time), room[0])
        self._tracks = tracks

    def fill_in(self, view: View, at_once: bool) -> None:
        """Where old events have come to a tenth of a model's history, draw their time anew from it.

        Call it after `sample`. Unless `at_once`, it waits for a sample in which no more came.
        """
        self._backfills = {name: self._backfills.get(name) or self._unseen(name, view) for name in view.histories}
        for model, backfill in self._backfills.items():
            history = view.histories[model]
            is_coming = backfill.note(history, view.now) and not at_once
            if backfill.rows * 10 > len(history) and not is_coming and model not in view.recomputing:
                self._redraw(view, model, backfill)
                backfill.rows = 0

    def _unseen(self, model: str, view: View) -> _Backfill:
        """What had arrived by the last point that was restored is on the timeline already."""
        history, last = view.histories[model], self._restored.get(model)
        if last is None:
            return _Backfill()
        table = history.predictions
        later = np.flatnonzero(table.zones()[:, 2] > last + 1)
        return _Backfill((table.first + later.item(0) * BLOCK if len(later) else table.end, history.labels.table.end))

    def _redraw(self, view: View, model: str, backfill: _Backfill) -> None:
        tracks = {(key, name): track for (key, _, name), track in self._tracks.items() if key.model == model}
        try:
            records = Records.of(view.engine, model)
        except ConfigError:  # It has just been deleted.
            return
        labels, points = records.settings.labels, defaultdict[tuple[StreamKey, str], list[Point]](list)
        until = min(backfill.newest + labels.wait * (labels.release == "on_maturity"), view.now - 1)
        for key, name, time, pairs, figures in readings(records, {key for key, _ in tracks}, until):
            points[key, name].append(_exact(pairs, figures)._replace(time=time))
        since = records.snapshot.since
        for window, track in tracks.items():
            old = track.series.points()
            # The points that were taken as the old events came show the upload, and not the model.
            later = [
                point for point in old if until < point.time and not backfill.began <= point.time <= backfill.ended
            ]
            drawn = [point for point in points[window] if point.time > since]
            track.series = Series()
            for point in [*(point for point in old if point.time <= since), *drawn, *(later or old[-1:])]:
                track.series.add(point)

    def _add(self, track: _Track, point: Point, most: int) -> None:
        if track.quiet_until is not None and track.quiet_until < point.time:
            track.series.hold_until(track.quiet_until)
        track.quiet_until = None
        track.series.add(point)
        if len(track.series) > most:
            track.series.thin(most, self._live)

    def of(self, view: View, stream: Stream, name: str, figures: dict[str, float]) -> dict[str, Any]:
        """A window's points by field, ending with its present `figures`."""
        return self.ending_with(view, stream.key, name, _exact(stream.log.end, figures))

    def ending_with(self, view: View, key: StreamKey, name: str, present: Point) -> dict[str, Any]:
        track = self._tracks.get(_key(view, key, name)) or _Track()
        return track.series.columns(present._replace(time=view.now if math.isfinite(view.now) else math.nan))

    def rows(self, view: View) -> Iterator[dict[str, Any]]:
        """The items of `GET /v1/history`."""
        keys = [(stream.key, name) for stream, name in view.windows()]
        models = {(each.key._replace(version=ALL_VERSIONS), name) for each, name in view.windows(view.model_streams)}
        for key, name in keys + sorted(models):
            if track := self._tracks.get(_key(view, key, name)):
                past = track.series.columns()
                yield key._asdict() | {
                    "window": name,
                    "time": [rfc3339(time) for time in past["time"]],
                    "pairs": past["pairs"],
                    "auc": past["auc"],
                    "auc_lower": past["lower"],
                    "auc_upper": past["upper"],
                    "interval_estimated": [bool(each) for each in past["estimated"]],
                }

    def forget(self, model: str, version: str | None) -> None:
        self._tracks = {
            key: track
            for key, track in self._tracks.items()
            if key[0].model != model or version not in (None, key[0].version)
        }

    def packed(self) -> dict[TrackKey, bytes]:
        return {key: track.series.packed for key, track in self._tracks.items() if track.series}

    def restore(self, key: TrackKey, packed: bytes) -> None:
        """Raises `ValueError` if these are not points that `packed` gave."""
        if not packed:
            raise ValueError("there is no point")
        self._tracks[key] = _Track(series := Series(packed))
        self._restored[key[0].model] = max(series.points()[-1].time, self._restored.get(key[0].model, -math.inf))


def _key(view: View, key: StreamKey, name: str) -> TrackKey:
    return key, 0 if key.version == ALL_VERSIONS else view.versions[key[:2]].serial, name


def _pooled(view: View, name: str, glances: list[tuple[Stream, _Glance]]) -> Point:
    """A model as a whole, which has no interval."""
    tallies = [(stream, Tally(g.positives, g.negatives, g.positives * g.negatives, g.auc)) for stream, g in glances]
    auc = model_window(view, name, tallies).auc
    return Point(math.nan, sum(glance.pairs for _, glance in glances), math.nan if auc is None else auc)


def _glance(found: tuple[Stream, str]) -> _Glance:
    stream, window = found[0], found[0].windows[found[1]]
    ranks = (window.auc, window.positives, window.negatives) if stream.ranked else ()
    # A recompute makes a new stream, whose windows count their revisions afresh.
    return _Glance(stream.state.serial * 2**40 + window.revision, len(window), stream.log.end, *ranks)


def _read(view: View, stream: Stream, name: str, track: _Track, glance: _Glance, allowance: float) -> Point | None:
    dearness = 1 if stream.ranked else _PRICE_OF_A_SORT * (stream.classes or 1)
    track.credit += _EARNED_PER_PAIR * max(glance.pairs - track.pairs, 0) + allowance / dearness
    track.pairs = glance.pairs
    if track.credit < glance.size + _PRICE_OF_A_CALL / dearness or (stream.ranked and glance.size > _LARGEST_PASS):
        if not stream.ranked:
            return None
        track.revision = glance.revision
        return _estimated(glance, track.correction)
    track.credit, track.revision = 0.0, glance.revision
    figures = next(window_figures(view, [(stream, name)], INTERVAL)).figures
    if glance.auc and glance.auc < 1 and figures.get("auc_stderr"):
        track.correction = figures["auc_stderr"] / hanley_mcneil(glance.auc, glance.positives, glance.negatives)
    return _exact(glance.pairs, figures)


def _exact(pairs: int, figures: dict[str, float]) -> Point:
    auc, lower, upper = (figures.get(key, math.nan) for key in ("auc", "auc_lower", "auc_upper"))
    return Point(math.nan, pairs, auc, lower, upper)


def _estimated(glance: _Glance, correction: float) -> Point:
    auc = glance.auc
    if auc is None or auc in (0, 1) or min(glance.positives, glance.negatives) < 2:
        return Point(math.nan, glance.pairs, math.nan if auc is None else auc)
    error = correction * hanley_mcneil(auc, glance.positives, glance.negatives)
    ratio = math.exp(min(Z * error / (auc * (1 - auc)), 50))
    return Point(math.nan, glance.pairs, auc, auc / (auc + (1 - auc) * ratio), auc / (auc + (1 - auc) / ratio), True)
