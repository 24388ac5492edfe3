"""`expected`: the AUC to expect of the latest scores is under the reference's. It needs no labels."""

import math
import zlib

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats
from aucsketch.drift.calibration import Calibration, Estimate
from aucsketch.drift.change import Change

SPAN = 8
"""The blocks that the figure covers."""
POSITIVES = 25
"""A block is long enough to hold this many of the reference's rarer class, within the bounds below."""
SHORTEST, LONGEST = 500, 25_000
STANDARD_ERRORS = 3.0
STANDARD_ERRORS_ALONE = 5.0
"""What keeps chance from firing it when `min_drop` is tiny."""


class Expected(Struct):
    """Fires when the drop passes `min_drop` beyond doubt. Clears once it has stayed under half of that for a span."""

    seen: int = 0
    firing: bool = False
    drop: float | None = None
    """From the mix, over the last whole span."""

    checksum: int = 0
    """Of the calibration whose steps were counted. Under another, counting starts again."""
    block: int = SHORTEST
    filled: int = 0
    counts: bytes = b""
    """By step, for the last blocks and then the open one, which holds `filled` scores."""
    low_for: int = 0
    well_for: int = 0
    deepest: float = 0.0
    """The largest drop of the latest episode."""

    def update(self, score: Floats, calibration: Calibration, min_drop: float) -> list[Change]:
        if self.checksum != _checksum(calibration):
            self._start(calibration)
        size, step = len(calibration.steps.rate), calibration.step_of(score)
        closed, filled = divmod(self.filled + len(score), self.block)
        cell = (size * np.arange(closed + 1)).repeat(self.block)[self.filled :][: len(step)] + step if closed else step
        fresh = np.bincount(cell, minlength=(closed + 1) * size).reshape(-1, size)
        held = np.frombuffer(self.counts, np.uint16).reshape(-1, size)
        fresh[0] += held[-1]
        counts = np.concatenate([held[:-1], fresh])
        self.seen += len(score)
        self.filled, self.counts = filled, counts[-SPAN - 1 :].astype(np.uint16).tobytes()
        if not closed or len(counts) <= SPAN:
            return []
        running = np.concatenate([np.zeros((1, size)), counts[:-1]]).cumsum(axis=0)
        return self._judge((running[SPAN:] - running[:-SPAN])[-closed:], calibration, min_drop)

    def estimate(self, calibration: Calibration) -> Estimate | None:
        """Of the last span and the scores since. Before a span is full, of those so far, with a wider interval."""
        if self.checksum != _checksum(calibration):
            return None
        counts = np.frombuffer(self.counts, np.uint16).reshape(-1, len(calibration.steps.rate))
        return calibration.expect_counts(counts.sum(axis=0, dtype=np.float64))

    def _start(self, calibration: Calibration) -> None:
        steps = calibration.steps
        prevalence = math.fsum(steps.pairs * steps.rate) / math.fsum(steps.pairs)
        self.block = min(max(round(POSITIVES / min(prevalence, 1 - prevalence)), SHORTEST), LONGEST)
        self.checksum, self.counts, self.drop = _checksum(calibration), bytes(2 * len(steps.rate)), None
        self.filled = self.low_for = self.well_for = 0

    def _judge(self, spans: Floats, calibration: Calibration, min_drop: float) -> list[Change]:
        changes = []
        event = self.seen - self.filled - len(spans) * self.block
        for counts, auc in zip(spans, calibration.auc_of_counts(spans).tolist(), strict=True):
            event += self.block
            drop = self.drop = calibration.drop_from_mix(auc)
            self.low_for, self.well_for = (self.low_for + 1, 0) if drop > min_drop / 2 else (0, self.well_for + 1)
            if self.firing:
                self.deepest = max(self.deepest, drop)
                if self.well_for >= SPAN:
                    self.firing = False
                    changes.append(Change("clear", event, None, self.deepest))
            elif drop > min_drop:
                error = calibration.drop_error(counts)
                if drop > max(min_drop + STANDARD_ERRORS * error, STANDARD_ERRORS_ALONE * error):
                    self.firing, self.deepest = True, drop
                    # The middle of the first span that looked low.
                    onset = event - (self.low_for - 1 + SPAN // 2) * self.block + 1
                    changes.append(Change("fire", event, onset, drop))
        return changes


def _checksum(calibration: Calibration) -> int:
    return zlib.crc32(calibration.edges, zlib.crc32(calibration.columns)) + 1
