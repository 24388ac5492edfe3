"""Why an AUC fell: how much of it the scores' own distribution explains, and which segments fell most."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from aucsketch.arrays import Ints
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.monitor.changes import Key
from aucwatch.monitor.signals.budget import rows_in
from aucwatch.monitor.signals.records import DriftEvent, SegmentDrop
from aucwatch.monitor.signals.references.book import Learned
from aucwatch.monitor.signals.step import Context, Counters
from aucwatch.monitor.stream import Stream, StreamKey, StreamUpdate

NAMED = 5
MIN_PER_CLASS = 5
MAX_PAIRS = 100_000


class Blame:
    """For the fires of one model in one step, each as of its own row."""

    def __init__(
        self,
        context: Context,
        counters: Mapping[Key, Counters],
        updates: Mapping[StreamKey, StreamUpdate],
        learned: Learned,
    ) -> None:
        self._context, self._counters, self._updates, self._learned = context, counters, updates, learned

    def explain(self, fire: DriftEvent, row: int) -> None:
        key = StreamKey(fire.model, fire.version, fire.segment)
        own = self._updates[key]
        now, recent = own.pair_moment.item(own.pair_order.searchsorted(row)), fire.event - (fire.onset_event or 1) + 1
        stream = self._context.catalog.streams.get(key._replace(version=fire.versions[0]) if fire.versions else key)
        if stream is None:
            return
        pairs, onset = self._held(stream, row, now)[-recent:], fire.onset_event or 1
        if own.stream is None:
            # The model as a whole is explained by the version most to blame. Others may have had a share of the pairs.
            if fire.onset_time:
                pairs = pairs[~(pairs.time < np.datetime64(fire.onset_time.removesuffix("Z"), "s").astype(np.int64))]
            onset = self._counters[stream.key].pairs.count - self._pairs_after(stream, row) - len(pairs) + 1
        known = [each for each in self._context.references.calibrations(stream.key, self._learned) if each.since < row]
        if known and len(pairs):
            calibration = known[-1].calibration
            if estimate := calibration.expect(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight)):
                fire.drop_from_mix = calibration.drop_from_mix(estimate.auc, fire.drop)
        if not key.segment:
            fire.segments = worst(
                self._drop(each, row, now, onset, whole_model=own.stream is None)
                for other, each in self._context.catalog.streams.items()
                if other[:2] == stream.key[:2] and other.segment and other in self._counters
            )

    def _drop(self, stream: Stream, row: int, now: float, onset: int, whole_model: bool) -> SegmentDrop | None:
        """How far a segment's pairs since the onset fell, if by over two standard errors.

        A segment with no reference yet is compared with its own earlier pairs.
        """
        (model, _, segment), positions = stream.key, self._counters[stream.key].positions
        if update := self._updates.get(stream.key):
            whole = self._updates[stream.key._replace(segment="")]
            positions = positions.extended(
                positions_in(whole, update, self._counters[whole.key])[update.pair_order <= row]
            )
        pairs, references = self._held(stream, row, now), self._context.references
        reference, learned_at = references.of(model, segment).reference, self._learned.reference.get(segment, -1)
        if whole_model:
            reference, learned_at = references.of_model(model, segment, self._learned)
        start = max(len(pairs) - positions.count_since(onset), 0)
        if reference and learned_at <= row:
            before: tuple[float, float] | None = reference.auc, reference.variance
        else:
            before = _measure(pairs[:start])
        if (
            not before
            or not (after := _measure(pairs[start:]))
            or before[0] - after[0] <= 2 * math.sqrt(before[1] + after[1])
        ):
            return None
        return SegmentDrop(segment, before[0] - after[0])

    def _held(self, stream: Stream, row: int, now: float) -> Pairs:
        """Only pairs that a window held then: whether the log still has others depends on how the steps fell."""
        stop, windows = stream.log.end - self._pairs_after(stream, row), stream.settings.windows
        counts = [spec.pairs or MAX_PAIRS for spec in windows if spec.seconds is None]
        start = max(stop - min(max(counts, default=MAX_PAIRS), MAX_PAIRS), 0)
        pairs = Pairs.concat([piece for _, piece in stream.log.pieces(start, stop)])
        return pairs if counts else pairs[pairs.time > now - max(spec.seconds or 0 for spec in windows)]

    def _pairs_after(self, stream: Stream, row: int) -> int:
        return int((update.pair_order > row).sum()) if (update := self._updates.get(stream.key)) else 0


def worst(drops: Iterable[SegmentDrop | None]) -> list[SegmentDrop]:
    return sorted(filter(None, drops), key=lambda found: (-found.drop, found.segment))[:NAMED]


def positions_in(whole: StreamUpdate, segment: StreamUpdate, counters: Counters) -> Ints:
    """The numbers of a segment's new pairs in its whole stream, whose `counters` include the step."""
    return counters.pairs.count - len(whole.pairs) + 1 + rows_in(whole, segment)


def _measure(pairs: Pairs) -> tuple[float, float] | None:
    positives = int(pairs.label.sum())
    if min(positives, len(pairs) - positives) < MIN_PER_CLASS:
        return None
    return auc_and_guarded_variance(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight))
