"""`scores`: the scores no longer look like the stream's first ones. It needs no labels."""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.drift.adwin import TAIL, AdwinCheck
from aucsketch.drift.baseline import RANKS, Sample, Scale
from aucsketch.drift.change import Change
from aucsketch.drift.reference import Goal, elapsed_since

BLOCK = 50
SPAN = 40
"""The blocks that a PSI covers."""
BINS = 10
MIN_THRESHOLD = 0.04
PATIENCE = 400
"""After this many blocks of high PSI in a row, fire without ADWIN, whose bounded tail cannot see a slow slide."""


class Baseline(Struct, frozen=True):
    scale: Scale
    counts: list[int]
    units: tuple[float, float]
    """The standard deviations of a block's two sums."""
    threshold: float


class Scores(Struct, dict=True):
    """Fires when the PSI of the last 2,000 scores is high and ADWIN agrees. Clears when the PSI has halved."""

    seen: int = 0
    firing: bool = False
    psi: float | None = None

    sample: Sample = field(default_factory=Sample)
    learned: int = 0
    first_time: float | None = None
    seconds: float = 0.0
    baseline: Baseline | None = None

    blocks: int = 0
    high_for: int = 0
    open_block: bytes = b""
    recent_counts: bytes = b""
    recent_sums: bytes = b""

    @cached_property
    def _adwin(self) -> AdwinCheck:
        return AdwinCheck()

    @staticmethod
    def against(baseline: Baseline, seen: int) -> "Scores":
        """Start watching with a baseline that is known already, as if the latest scores had been just like it."""
        running = np.outer(np.arange(SPAN), baseline.counts) * BLOCK // sum(baseline.counts)
        return Scores(seen=seen, baseline=baseline, recent_counts=np.diff(running, axis=0).astype(np.uint8).tobytes())

    def update(self, score: Floats, time: Floats, goal: Goal) -> list[Change]:
        if self.baseline is None and len(score):
            score = score[self._learn(score, time, goal) :]
        if self.baseline is None:
            return []
        self.seen += len(score)
        score = np.concatenate([np.frombuffer(self.open_block), score])
        whole = len(score) // BLOCK * BLOCK
        self.open_block = score[whole:].tobytes()
        if not whole:
            return []
        counts, sums = _summarise(self.baseline.scale.rank(score[:whole]))
        counts = np.concatenate([np.frombuffer(self.recent_counts, np.uint8).reshape(-1, BINS), counts])
        sums = np.concatenate([np.frombuffer(self.recent_sums, np.uint16).reshape(-1, 2), sums])
        psi = _psi(counts, self.baseline.counts)
        changes = self._judge(psi, sums, self.baseline, self.seen - len(score))
        self.psi = float(psi[-1])
        self._keep(counts, sums, len(psi))
        return changes

    def _learn(self, score: Floats, time: Floats, goal: Goal) -> int:
        self.first_time, elapsed = elapsed_since(self.first_time, self.seconds, time)
        last = max(max(goal.pairs, SPAN * BLOCK) - self.learned - 1, int(elapsed.searchsorted(goal.seconds)))
        used = min(last + 1, len(score))
        self.sample.extend(score[:used])
        self.seconds = float(elapsed[used - 1])
        self.learned += used
        self.seen += used
        if last < len(score):
            self._settle(self.sample.scores())
            self.sample = Sample()
        return used

    def _settle(self, first: Floats) -> None:
        scale = Scale.of(first)
        rank = scale.rank(first[len(first) % BLOCK :])
        counts, sums = _summarise(rank)
        totals = counts.sum(axis=0).tolist()
        centre, spread = (max(float(x.std()), RANKS / 100) * BLOCK**0.5 for x in (rank, abs(rank - RANKS // 2)))
        threshold = max(MIN_THRESHOLD, 1.5 * float(_psi(counts, totals).max()))
        self.baseline = Baseline(scale, totals, (centre, spread), threshold)
        self._keep(counts, sums, len(sums))

    def _keep(self, counts: NDArray[np.uint8], sums: NDArray[np.uint16], new: int) -> None:
        self.blocks += new
        self.recent_counts, self.recent_sums = counts[1 - SPAN :].tobytes(), sums[-TAIL:].tobytes()

    def _judge(self, psi: Floats, sums: NDArray[np.uint16], baseline: Baseline, before: int) -> list[Change]:
        if not self.firing and psi.max() < baseline.threshold:
            self.high_for = 0
            return []
        changes = []
        series = sums / baseline.units
        for block, value in enumerate(psi.tolist()):
            event = before + (block + 1) * BLOCK
            self.high_for = self.high_for + 1 if value >= baseline.threshold else 0
            if self.firing:
                if value < baseline.threshold / 2:
                    self.firing = False
                    changes.append(Change("clear", event))
            elif self.high_for >= PATIENCE or (
                self.high_for
                and self._adwin.saw_change(self.blocks + block, series[: len(series) - len(psi) + block + 1])
            ):
                self.firing = True
                changes.append(Change("fire", event, event - (SPAN + self.high_for - 1) * BLOCK + 1, value))
        return changes


def _summarise(rank: Ints) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """For each block: its count in each tenth of the baseline, and the sums of its ranks and their outlyingness."""
    rank = rank.reshape(-1, BLOCK)
    cell = rank // (RANKS // BINS) + BINS * np.arange(len(rank))[:, None]
    counts = np.bincount(cell.ravel(), minlength=BINS * len(rank)).reshape(-1, BINS)
    sums = np.empty((len(rank), 2), np.uint16)
    sums[:, 0], sums[:, 1] = rank.sum(axis=1), abs(rank - RANKS // 2).sum(axis=1)
    return counts.astype(np.uint8), sums


def _psi(counts: NDArray[Any], baseline: list[int]) -> Floats:
    """The population stability index of each run of 40 blocks, with half a count added to each bin."""
    running = np.zeros((len(counts) + 1, BINS), np.int64)
    counts.cumsum(axis=0, out=running[1:])
    now = (running[SPAN:] - running[:-SPAN] + 0.5) / (SPAN * BLOCK + BINS / 2)
    then = (np.array(baseline) + 0.5) / (sum(baseline) + BINS / 2)
    psi: Floats = ((now - then) * np.log(now / then)).cumsum(axis=1)[:, -1]
    return psi
