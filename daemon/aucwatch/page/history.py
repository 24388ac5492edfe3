"""The AUC and interval of every window over time, at a cost that stays small beside that of ingestion.

A window with a core gives its AUC in O(1), but its interval takes a pass over its pairs. So each window earns credit
for such a pass: from the pairs that it takes in, and from a fixed allowance for each sample. Between passes the
interval is estimated. Weighted and multiclass windows need a sort even for the AUC, and get points only from passes.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from aucsketch.figures.delong import Z
from aucsketch.windows import Window
from aucwatch.engine.engine import Engine
from aucwatch.export.windows import figures_of
from aucwatch.page.series import Point, Series
from aucwatch.streams.stream import Stream, StreamKey

INTERVAL = frozenset({"auc_stderr", "auc_lower", "auc_upper"})

# Credit is counted in rows of a score table.
_EARNED_PER_PAIR = 2
_ALLOWANCE = 150_000
_PRICE_OF_A_CALL = 10_000
_PRICE_OF_A_SORT = 4
_LARGEST_PASS = 1_000_000
"""Past this many pairs, a pass would stall ingestion for the sake of a band as thin as the line."""

_POINTS_IN_ALL = 150_000
"""Whole streams share this many, and so do segments."""
_FEWEST_POINTS, _MOST_POINTS = 30, 450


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


class AucHistory:
    """Call `sample` as time passes. It is held in memory only."""

    def __init__(self, live: bool = False) -> None:
        """A live history keeps more of the recent past than of the distant. Otherwise all parts are kept alike."""
        self._live = live
        self._tracks: dict[tuple[StreamKey, int, str], _Track] = {}

    @staticmethod
    def stride(engine: Engine, total: int = 0) -> int:
        """How many events a replay of `total` should apply before it samples again. A sample costs time per stream."""
        total = max(total, engine.totals.accepted)
        return max(total // 300, min(100 * len(engine.catalog.streams), total // 20), 10)

    def sample(self, engine: Engine, now: float | None = None) -> None:
        """Note each window as it is at `now`: by default the engine's time, or none if no event has had one."""
        now = engine.now if now is None else now
        time = now if math.isfinite(now) else math.nan
        with engine.reading(now):
            tracks, changed, counts = {}, [], [0, 0]
            hidden = engine.hidden_models()
            for stream in (each for each in engine.catalog.streams.values() if each.key.model not in hidden):
                counts[bool(stream.key.segment)] += len(stream.windows)
                for name, window in stream.windows.items():
                    key = _key(engine, stream, name)
                    track = tracks[key] = self._tracks.get(key) or _Track()
                    if track.revision == window.revision:
                        track.quiet_until = time
                    else:
                        changed.append((stream, name, track))
            self._tracks = tracks
            room = [min(max(_POINTS_IN_ALL // max(count, 1), _FEWEST_POINTS), _MOST_POINTS) for count in counts]
            for stream, name, track in changed:
                if point := _read(engine, stream, name, track, time, _ALLOWANCE / len(changed)):
                    _add(track, point)
                    if len(track.series) > (most := room[bool(stream.key.segment)]):
                        track.series.thin(most, self._live)

    def of(self, engine: Engine, stream: Stream, name: str, now: float, figures: dict[str, float]) -> dict[str, Any]:
        """A window's points by field, ending with its present `figures`. Call inside `Engine.reading`."""
        track = self._tracks.get(_key(engine, stream, name)) or _Track()
        return track.series.columns(_exact(now if math.isfinite(now) else math.nan, stream, figures))


def _key(engine: Engine, stream: Stream, name: str) -> tuple[StreamKey, int, str]:
    """With the version's serial number, so that one deleted and sent again starts afresh."""
    version = engine.catalog.version(stream.key.model, stream.key.version)
    return stream.key, version.serial if version else 0, name


def _add(track: _Track, point: Point) -> None:
    if track.quiet_until is not None and track.quiet_until < point.time:
        track.series.hold_until(track.quiet_until)
    track.quiet_until = None
    track.series.add(point)


def _read(engine: Engine, stream: Stream, name: str, track: _Track, time: float, allowance: float) -> Point | None:
    window, pairs = stream.windows[name], stream.log.end
    has_core = stream.binary and not stream.settings.weighted
    dearness = 1 if has_core else _PRICE_OF_A_SORT * (1 if stream.binary else len(stream.settings.classes or ()))
    track.credit += _EARNED_PER_PAIR * max(pairs - track.pairs, 0) + allowance / dearness
    track.pairs = pairs
    if track.credit < len(window) + _PRICE_OF_A_CALL / dearness or (has_core and len(window) > _LARGEST_PASS):
        if not has_core:
            return None
        track.revision = window.revision
        return _estimated(time, pairs, window, track.correction)
    track.credit, track.revision = 0.0, window.revision
    figures = figures_of(engine, stream, name, INTERVAL)
    if has_core and figures.get("auc_stderr"):
        track.correction = figures["auc_stderr"] / _hanley_mcneil(figures["auc"], window)
    return _exact(time, stream, figures)


def _exact(time: float, stream: Stream, figures: dict[str, float]) -> Point:
    auc, lower, upper = (figures.get(key, math.nan) for key in ("auc", "auc_lower", "auc_upper"))
    return Point(time, stream.log.end, auc, lower, upper)


def _estimated(time: float, pairs: int, window: Window, correction: float) -> Point:
    auc = window.auc
    if auc is None or auc in (0, 1) or min(window.positives, window.negatives) < 2:
        return Point(time, pairs, math.nan if auc is None else auc)
    odds_ratio = math.exp(min(Z * correction * _hanley_mcneil(auc, window) / (auc * (1 - auc)), 50))
    return Point(time, pairs, auc, auc / (auc + (1 - auc) * odds_ratio), auc / (auc + (1 - auc) / odds_ratio), True)


def _hanley_mcneil(auc: float, window: Window) -> float:
    """A standard error from the AUC and the class sizes alone."""
    positives, negatives = window.positives, window.negatives
    spread = 1 + (positives - 1) * (1 - auc) / (2 - auc) + (negatives - 1) * auc / (1 + auc)
    return math.sqrt(auc * (1 - auc) * spread / (positives * negatives))
