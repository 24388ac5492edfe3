"""Share a version's false-alarm budget among its streams.

The whole stream has the budget to itself, so adding segments does not slow it. All the segments together have one
more: each pair pays into each of its segments an equal part of what it pays into the whole stream. Classes, which have
no whole stream to watch, split one budget likewise.
"""

from aucsketch.arrays import Floats, Ints
from aucsketch.drift.budget import Budget
from aucwatch.monitor.stream import StreamUpdate


def own_budget(update: StreamUpdate, budget: Budget) -> float | Floats:
    """Pairs per false alarm for a stream that has all of its version's rows."""
    settings = update.settings
    shares, drift = len(settings.classes or [""]), settings.drift
    by_time = budget.update(update.pairs.time, drift.false_alarm_seconds)
    return shares * (by_time if drift.false_alarm_pairs is None else float(drift.false_alarm_pairs))


def segment_budget(update: StreamUpdate, whole: StreamUpdate, budget: float | Floats) -> float | Floats:
    return len(update.settings.segments) * (
        budget if isinstance(budget, float | int) else budget.take(rows_in(whole, update))
    )


def rows_in(whole: StreamUpdate, segment: StreamUpdate) -> Ints:
    """Where a segment's pairs stand among those of its whole stream."""
    order = whole.pair_order
    unbroken = len(order) and order[-1] - order[0] + 1 == len(order)
    return segment.pair_order - order[0] if unbroken else order.searchsorted(segment.pair_order)
