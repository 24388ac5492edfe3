"""Which segments fell most, at the moment when a whole stream fired."""

import math

from aucsketch.drift.reference import Reference
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.signals.records import SegmentDrop
from aucwatch.streams.stream import Stream

NAMED = 5
MIN_PER_CLASS = 5
MAX_PAIRS = 100_000


def segment_drop(stream: Stream, stop: int, recent: int, now: float, reference: Reference | None) -> SegmentDrop | None:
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


def worst(drops: list[SegmentDrop | None]) -> list[SegmentDrop]:
    return sorted(filter(None, drops), key=lambda found: (-found.drop, found.segment))[:NAMED]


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
