"""How far time may go. A wait must not end while its label lies unread in a source, or is being refused.

An event's own time cannot tell: a file need not be in order, and one line may be dated far ahead of the rest. So each
source says when it last had nothing left to read, and waits end up to the earliest of those moments.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from aucwatch.events import Batch


class Progress(NamedTuple):
    caught_up: float = -math.inf
    """Every event that was written to the source before this moment has been committed."""
    event_time: float = -math.inf
    """The oldest time among the events that it read last."""
    behind: bool = True
    """For people: whether it has a backlog worth the name."""
    failing: bool = False
    """For people: whether its last attempt to read failed."""


def oldest_time(batch: Batch, default: float) -> float:
    oldest = float(np.fmin.reduce(batch.time, initial=math.inf))
    return default if oldest == math.inf else oldest


def watermarks(sources: Collection[Progress], crowded: bool) -> tuple[float, float]:
    """`Clock.watermark` and `Clock.caught_up`.

    A backlog can hold more ids than there is room for. Once the join is `crowded`, event times are trusted after all,
    since the alternative is to reject events.
    """
    if crowded:
        return min((max(source.caught_up, source.event_time) for source in sources), default=math.inf), math.inf
    caught_up = min((source.caught_up for source in sources), default=math.inf)
    return caught_up, caught_up
