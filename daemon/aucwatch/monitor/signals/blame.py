"""Why an AUC fell: whether a version or the mix of cases did it. `query.incidents` says where it fell."""

import math
from collections.abc import Mapping

import numpy as np

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.cause import cause_within_version, fell_too, measure, ranked_well
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.monitor.signals.records import DriftEvent
from aucwatch.monitor.signals.references.book import Learned
from aucwatch.monitor.signals.step import Context
from aucwatch.monitor.stream import Stream, StreamKey, StreamUpdate
from aucwatch.monitor.version import SUPERSEDED_AFTER

ENOUGH_TO_CALIBRATE = 100
"""Pairs of each class."""
MAX_PAIRS = 100_000


class Blame:
    """For the fires of one model in one step, each as of its own row."""

    def __init__(self, context: Context, updates: Mapping[StreamKey, StreamUpdate], learned: Learned) -> None:
        self._context, self._updates, self._learned = context, updates, learned

    def explain(self, fire: DriftEvent, row: int) -> None:
        key = StreamKey(fire.model, fire.version, fire.segment)
        own = self._updates[key]
        now, recent = own.pair_moment.item(own.pair_order.searchsorted(row)), fire.event - (fire.onset_event or 1) + 1
        stream = self._context.catalog.streams.get(key._replace(version=fire.versions[0]) if fire.versions else key)
        if stream is None:
            return
        pairs = self._held(stream, row, now)[-recent:]
        if own.stream is None and fire.onset_time:
            # The model as a whole is explained by the version most to blame. Others may have had a share of the pairs.
            pairs = pairs[~(pairs.time < np.datetime64(fire.onset_time.removesuffix("Z"), "s").astype(np.int64))]
        if len(pairs):
            self._find_cause(fire, stream, row, now, pairs)

    def _find_cause(self, fire: DriftEvent, stream: Stream, row: int, now: float, pairs: Pairs) -> None:
        # The onset of `level` is only the start of its window.
        fallen = pairs[len(pairs) // 2 :] if fire.signal == "level" else pairs
        earlier = self._held(stream, row, now)[: -len(fallen)]
        calibration = self._context.references.own_calibration(stream.key, self._learned, row)
        if not self._began_well(fire, stream, row, calibration, earlier, fallen):
            fire.cause = None if self._others_fell(fire, stream, row, now, len(fallen)) else "version"
            return
        if calibration is None and min(earlier.label.sum(), (~earlier.label).sum()) >= ENOUGH_TO_CALIBRATE:
            calibration = Calibration.of(ScoreTable.from_pairs(earlier.score, earlier.label, earlier.weight))
        if calibration and (found := cause_within_version(calibration, fallen)):
            fire.cause = found[0]
            if fire.cause != "either":
                fire.drop_from_mix = calibration.drop_from_mix(found[1], fire.drop)

    def _healthy(self, fire: DriftEvent, row: int) -> float:
        reference = self._context.references.at(StreamKey(fire.model, fire.version, fire.segment), self._learned, row)
        return reference.auc if reference else math.nan

    def _began_well(
        self, fire: DriftEvent, stream: Stream, row: int, own: Calibration | None, earlier: Pairs, fallen: Pairs
    ) -> bool:
        """Whether the version ever ranked as the reference does. The first one is taken to have."""
        references, healthy, drop = self._context.references, self._healthy(fire, row), fire.drop or 0.0
        standing = references.of(fire.model, fire.segment)
        first = standing.scale_of if standing.origin == "learned" else None
        if stream.key.version == (references.models.states[fire.model,].first_version if first is None else first):
            return True
        if own:
            return healthy - (own.auc - own.optimism) < drop / 3
        if ranked_well(earlier, fallen, healthy, drop):
            return True
        # It went unremarked for longer than its windows remember.
        return stream.log.end - self._pairs_after(stream, row) > 3 * (len(earlier) + len(fallen)) > 6 * len(earlier)

    def _others_fell(self, fire: DriftEvent, stream: Stream, row: int, now: float, count: int) -> bool:
        """If the version before it ended as badly, or those beside it fell too, then the fall is not this one's."""
        catalog = self._context.catalog
        names = (each.name for each in catalog.versions.values() if each.model == fire.model)
        others = (catalog.streams.get(stream.key._replace(version=name)) for name in names)
        latest = [self._held(other, row, now)[-count:] for other in others if other and other is not stream]
        ends = [np.fmax.reduce(pairs.prediction_time, initial=-np.inf) for pairs in latest]
        recent = [pairs for pairs, end in zip(latest, ends, strict=True) if end >= max(ends) - SUPERSEDED_AFTER]
        return fell_too(map(measure, recent), self._healthy(fire, row), fire.drop or 0.0)

    def _held(self, stream: Stream, row: int, now: float) -> Pairs:
        """Only pairs that a window held then: whether the log still has others depends on how the steps fell."""
        stop, windows = stream.log.end - self._pairs_after(stream, row), stream.settings.windows
        counts = [spec.pairs or MAX_PAIRS for spec in windows if spec.seconds is None]
        start = max(stop - min(max(counts, default=MAX_PAIRS), MAX_PAIRS), 0)
        pairs = Pairs.concat([piece for _, piece in stream.log.pieces(start, stop)])
        return pairs if counts else pairs[pairs.time > now - max(spec.seconds or 0 for spec in windows)]

    def _pairs_after(self, stream: Stream, row: int) -> int:
        return int((update.pair_order > row).sum()) if (update := self._updates.get(stream.key)) else 0
