"""Why an AUC fell: how much of it the scores' own distribution explains, and which segments fell most."""

import math
from collections.abc import Mapping

from aucsketch.arrays import Ints
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.schema.changes import Key
from aucwatch.signals.budget import rows_in
from aucwatch.signals.records import DriftEvent, SegmentDrop
from aucwatch.signals.references.book import Learned
from aucwatch.signals.step import Context, Counters
from aucwatch.streams.stream import Stream, StreamKey, StreamUpdate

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
        known = (
            [each for each in self._context.references.calibrations(stream.key, self._learned) if each.since < row]
            if stream
            else []
        )
        if stream and known and len(pairs := self._held(stream, row, now)[-recent:]):
            calibration = known[-1].calibration
            if estimate := calibration.expect(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight)):
                fire.drop_from_mix = calibration.drop_from_mix(estimate.auc, fire.drop)
        if own.stream and not key.segment:
            streams = [
                each for other, each in self._context.catalog.streams.items() if other[:2] == key[:2] and other.segment
            ]
            drops = (
                self._drop(each, own, row, now, fire.onset_event or 1) for each in streams if each.key in self._counters
            )
            fire.segments = sorted(filter(None, drops), key=lambda found: (-found.drop, found.segment))[:NAMED]

    def _drop(self, stream: Stream, whole: StreamUpdate, row: int, now: float, onset: int) -> SegmentDrop | None:
        """How far a segment's pairs since the onset fell, if by over two standard errors.

        A segment with no reference yet is compared with its own earlier pairs.
        """
        (model, _, segment), positions = stream.key, self._counters[stream.key].positions
        if update := self._updates.get(stream.key):
            positions = positions.extended(
                positions_in(whole, update, self._counters[whole.key])[update.pair_order <= row]
            )
        pairs, reference = self._held(stream, row, now), self._context.references.of(model, segment).reference
        start = max(len(pairs) - positions.count_since(onset), 0)
        if reference and self._learned.reference.get(segment, -1) <= row:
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
        update, windows = self._updates.get(stream.key), stream.settings.windows
        stop = stream.log.end - (int((update.pair_order > row).sum()) if update else 0)
        counts = [spec.pairs or MAX_PAIRS for spec in windows if spec.seconds is None]
        start = max(stop - min(max(counts, default=MAX_PAIRS), MAX_PAIRS), 0)
        pairs = Pairs.concat([piece for _, piece in stream.log.pieces(start, stop)])
        return pairs if counts else pairs[pairs.time > now - max(spec.seconds or 0 for spec in windows)]


def positions_in(whole: StreamUpdate, segment: StreamUpdate, counters: Counters) -> Ints:
    """The numbers of a segment's new pairs in its whole stream, whose `counters` include the step."""
    return counters.pairs.count - len(whole.pairs) + 1 + rows_in(whole, segment)


def _measure(pairs: Pairs) -> tuple[float, float] | None:
    positives = int(pairs.label.sum())
    if min(positives, len(pairs) - positives) < MIN_PER_CLASS:
        return None
    return auc_and_guarded_variance(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight))
