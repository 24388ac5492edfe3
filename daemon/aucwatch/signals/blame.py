"""Which segments fell most, at the moment when a whole stream fired."""

import math
from collections.abc import Iterable, Mapping

from aucsketch.drift.reference import Reference
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.signals.records import DriftEvent, SegmentDrop
from aucwatch.streams.stream import Stream, StreamUpdate

NAMED = 5
MIN_PER_CLASS = 5
MAX_PAIRS = 100_000


def fallen_segments(
    fire: DriftEvent,
    row: int,
    segments: Iterable[tuple[Stream, int, Reference | None]],
    updates: Iterable[StreamUpdate],
    learned_at: Mapping[str, int],
) -> list[SegmentDrop]:
    """As of a row of the step. Each segment comes with its count of pairs and its reference, as of the step's end."""
    by_segment = {update.stream.key.segment: update for update in updates if update.stream.key.version == fire.version}
    now = by_segment[""].pair_moment.item(by_segment[""].pair_order.searchsorted(row))
    # A segment's pairs since the onset are taken to be the same share of all its pairs as the whole stream's are.
    share = 1 - ((fire.onset_event or 1) - 1) / fire.event
    drops = []
    for stream, count, reference in segments:
        name = stream.key.segment
        later = int((by_segment[name].pair_order > row).sum()) if name in by_segment else 0
        known = reference if learned_at.get(name, -1) <= row else None
        drops.append(_drop(stream, stream.log.end - later, round(share * (count - later)), now, known))
    return sorted(filter(None, drops), key=lambda found: (-found.drop, found.segment))[:NAMED]


def _drop(stream: Stream, stop: int, recent: int, now: float, reference: Reference | None) -> SegmentDrop | None:
    """How far the last `recent` pairs before number `stop` fell, if by over two standard errors.

    A segment with no reference yet is compared with its own earlier pairs.
    """
    pairs = _held(stream, stop, now)
    onset = max(len(pairs) - recent, 0)
    before, after = (
        (reference.auc, reference.variance) if reference else _measure(pairs[:onset]),
        _measure(pairs[onset:]),
    )
    if before is None or after is None or before[0] - after[0] <= 2 * math.sqrt(before[1] + after[1]):
        return None
    return SegmentDrop(stream.key.segment, before[0] - after[0])


def _held(stream: Stream, stop: int, now: float) -> Pairs:
    """Only pairs that a window held then: whether the log still has others depends on how the steps fell."""
    windows = stream.settings.windows
    counts = [spec.pairs or MAX_PAIRS for spec in windows if spec.seconds is None]
    start = max(stop - min(max(counts, default=MAX_PAIRS), MAX_PAIRS), 0)
    pairs = Pairs.concat([piece for _, piece in stream.log.pieces(start, stop)])
    return pairs if counts else pairs[pairs.time > now - max(spec.seconds or 0 for spec in windows)]


def _measure(pairs: Pairs) -> tuple[float, float] | None:
    positives = int(pairs.label.sum())
    if min(positives, len(pairs) - positives) < MIN_PER_CLASS:
        return None
    return auc_and_guarded_variance(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight))
