"""Turn "one false alarm in so long" into "one false alarm in so many pairs"."""

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats

MIN_PAIRS = 1e6
EVERY = 10_000
MARKS = 64


class Budget(Struct):
    """Counts a stream's pairs over the last span of their own times, anew every 10,000. Without times, all count."""

    seen: int = 0
    pairs: float = MIN_PAIRS
    marks: list[tuple[float, int]] = []
    """Times, ascending, with the pairs seen by each."""

    def update(self, time: Floats, span: float) -> Floats:
        """The budget in force at each of these pairs."""
        budget = np.full(len(time), self.pairs)
        for row in range(-self.seen % EVERY, len(time), EVERY):
            self.pairs = budget[row:] = max(self._recent(float(time[row]), self.seen + row, span), MIN_PAIRS)
        self.seen += len(time)
        return budget

    def _recent(self, now: float, seen: int, span: float) -> float:
        if not np.isnan(now) and (not self.marks or now >= self.marks[-1][0] + span / MARKS):
            self.marks = [*self.marks[-MARKS:], (now, seen)]
        if not self.marks:
            return float(seen)
        times, counts = zip(*self.marks, strict=True)
        return seen - float(np.interp(np.fmax(now, times[-1]) - span, times, counts))
