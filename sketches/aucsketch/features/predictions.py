"""The checks that need no labels: each feature's histogram, and its correlation with the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.drift.goal import Goal
from aucsketch.drift.thinned import Thinned
from aucsketch.features.binning import WIDTH, Binning, Codes
from aucsketch.features.distribution import Histograms
from aucsketch.features.findings import Finding
from aucsketch.features.relationships import Correlations, moments_of, ranks_of
from aucsketch.features.rows import BLOCK, Block, Cutter, count, flat, unpacked

SPAN = 2
"""The blocks that a check covers."""
KEPT_SPANS = 64


class Predictions(Struct, dict=True):
    binnings: tuple[Binning, ...]
    cutter: Cutter = field(default_factory=Cutter)
    recent_counts: list[bytes] = []
    last_moments: bytes = b""

    rows: int = 0
    """In the reference, like the fields below."""
    counts: bytes = b""
    ranks: bytes = b""
    moments: bytes = b""
    """Of other rows than those that the ranks were fitted to, which would flatter the correlations."""
    spans: Thinned = field(default_factory=lambda: Thinned(KEPT_SPANS))
    swing: bytes | None = None
    """None until the reference is complete."""

    @staticmethod
    def of(binnings: Sequence[Binning], codes: Codes) -> "Predictions":
        """With these rows as the reference. Their order must say nothing."""
        watch, first = Predictions(tuple(binnings)), min(len(codes) // 3, BLOCK)
        for block in np.split(codes, range(first, len(codes), BLOCK)):
            watch._learn(block)
        watch.swing = bytes(8 * len(binnings))
        return watch

    @cached_property
    def histograms(self) -> Histograms:
        return Histograms(self.binnings, unpacked(self.counts, np.int64, WIDTH))

    @cached_property
    def _correlations(self) -> Correlations:
        return Correlations(self._square(self.moments))

    @cached_property
    def _ranks(self) -> NDArray[np.float32]:
        return np.frombuffer(self.ranks, np.int8).astype(np.float32)

    def progress(self, goal: Goal) -> float:
        if self.swing is not None:
            return 1.0
        rows = self.rows + len(self.cutter.open_block) // len(self.binnings)
        by_time = self.cutter.seconds / goal.seconds if goal.seconds else 1.0
        return min(rows / max(goal.pairs, SPAN * BLOCK), by_time, 0.999)

    def latest(self) -> Ints:
        """The counts of the last span, and of the rows since."""
        return count(flat(self.cutter.waiting(len(self.binnings)))) + self._span()

    def take(self, block: Block, goal: Goal) -> list[Finding]:
        if self.swing is None:
            self._remember(self._learn(block.codes))
            if len(self.recent_counts) == SPAN:
                self.spans.extend(np.frombuffer(self._span().astype(np.uint16).tobytes(), self._span_type))
            if self.rows >= max(goal.pairs, SPAN * BLOCK) and block.seconds >= goal.seconds:
                spans = unpacked(bytes(self.spans.packed), np.uint16, len(self.binnings), WIDTH)
                self.swing = np.max([self.histograms.psi(span) for span in spans], axis=0).tobytes()
                self.spans = Thinned(KEPT_SPANS)
            return []
        places = flat(block.codes)
        counts, moments, earlier = count(places), moments_of(places, self._ranks), self.last_moments
        self._remember(counts)
        self.last_moments = moments.tobytes()
        found = list(self.histograms.findings(self._span(), counts, np.frombuffer(self.swing)))
        steady = np.ones(len(self.binnings), np.bool_)
        steady[[finding.column for finding in found]] = False
        return found + list(self._correlations.findings(moments + self._square(earlier), steady))

    def _learn(self, codes: Codes) -> Ints:
        places = flat(codes)
        counts = count(places)
        self.counts = (counts + unpacked(self.counts, np.int64, *counts.shape).sum(axis=0)).tobytes()
        self.rows += len(codes)
        if self.ranks:
            self.moments = (moments_of(places, self._ranks) + self._square(self.moments)).tobytes()
        else:
            self.ranks = ranks_of(self.binnings, codes).tobytes()
        return counts

    def _remember(self, counts: Ints) -> None:
        self.recent_counts = [*self.recent_counts[1 - SPAN :], counts.astype(np.uint16).tobytes()]

    def _span(self) -> Ints:
        counts: Ints = unpacked(b"".join(self.recent_counts), np.uint16, len(self.binnings), WIDTH).sum(0, np.int64)
        return counts

    @property
    def _span_type(self) -> np.dtype[np.void]:
        return np.dtype((np.void, 2 * WIDTH * len(self.binnings)))

    def _square(self, moments: bytes) -> Floats:
        size = len(self.binnings) + 1
        return unpacked(moments, np.float64, size) if moments else np.zeros((size, size))
