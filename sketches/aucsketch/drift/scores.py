"""`scores`: the scores no longer look like the reference's, or the stream's first ones. It needs no labels."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.drift.adwin import TAIL, AdwinCheck
from aucsketch.drift.baseline import RANKS, Sample, Scale
from aucsketch.drift.change import Change
from aucsketch.drift.goal import Goal, elapsed_since
from aucsketch.loops import block_summaries

BLOCK = 50
SPAN = 40
"""The blocks that a PSI covers."""
BINS = 10
MIN_THRESHOLD = 0.04
PATIENCE = 400
"""After this many blocks of high PSI in a row, fire without ADWIN, whose bounded tail cannot see a slow slide."""
FEWEST = 100
"""The scores that a reference needs to serve as a baseline."""
CHI_SQUARED = 35
"""By chance alone, n scores lie a PSI of over 35 / n from their source about once in 10,000 times."""
PRELUDE = 200
"""The blocks like the reference's that ADWIN is shown before a stream's first."""

CHANCE_SWING = 0.015
"""About the largest PSI among 50,000 scores that do not change."""
STILL_HIGH = 0.75
"""Of the threshold. The baseline's own PSI stayed under two thirds of it."""
HOLD = 5 * SPAN
"""The calm blocks that end a mild episode, where the baseline had no cycles."""
RECURS_WITHIN = 36 * 3600.0
GROSS = 0.5
"""A PSI that is taken for a new fault each time, and not for a cycle."""


class Baseline(Struct, frozen=True):
    scale: Scale
    counts: list[int]
    units: tuple[float, float]
    """The standard deviations of a block's two sums."""
    threshold: float
    swing: float = 0.0
    """The largest PSI within the baseline."""
    centres: tuple[float, float] | None = None
    """The means of a block's two sums, for a reference's scores. None for a stream's own."""

    @staticmethod
    def of(reference: Floats) -> "Baseline | None":
        """From a reference's scores, in any order. None if there are under 100."""
        if len(reference) < FEWEST:
            return None
        scale = Scale.of(reference)
        rank = scale.rank(reference)
        counts = np.bincount(rank // (RANKS // BINS), minlength=BINS).tolist()
        centres = BLOCK * float(rank.mean()), BLOCK * float(abs(rank - RANKS // 2).mean())
        threshold = MIN_THRESHOLD + CHI_SQUARED / len(rank)
        return Baseline(scale, counts, _units(np.sort(rank)), threshold, CHANCE_SWING, centres)


class Scores(Struct, dict=True):
    """Fires when the PSI of the last 2,000 scores is high and ADWIN agrees. Clears when the PSI has halved for good."""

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

    peak: float | None = None
    """The highest PSI of the open episode, or of the last one."""
    calm_for: int = 0
    """The blocks since that episode's PSI was last near the threshold."""
    hold: int = 0
    """The calm that the open episode needs, because it is the last one come back."""
    cleared_at: float | None = None

    @cached_property
    def _adwin(self) -> AdwinCheck:
        return AdwinCheck()

    @staticmethod
    def against(baseline: Baseline, seen: int) -> "Scores":
        """Start watching with a baseline that is known already.

        A stream's own goes on as if the latest scores had been just like it. A reference's gives its first PSI after
        2,000 scores, and ADWIN gets a past with its mean and variance, or a stream that starts out shifted would
        show no change.
        """
        if baseline.centres is not None:
            sums = np.outer(np.resize([1, -1], PRELUDE), baseline.units) + baseline.centres
            past = sums.clip(0, BLOCK * RANKS).astype(np.uint16).tobytes()
            return Scores(seen=seen, baseline=baseline, blocks=PRELUDE, recent_sums=past)
        running = np.outer(np.arange(SPAN), baseline.counts) * BLOCK // sum(baseline.counts)
        return Scores(seen=seen, baseline=baseline, recent_counts=np.diff(running, axis=0).astype(np.uint8).tobytes())

    def update(self, score: Floats, time: Floats, goal: Goal, threshold: float | None = None) -> list[Change]:
        """`threshold` is the PSI that counts as high. None: the baseline's own."""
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
        counts, sums = _summarise(self.baseline.scale, score[:whole])
        counts = np.concatenate([np.frombuffer(self.recent_counts, np.uint8).reshape(-1, BINS), counts])
        sums = np.concatenate([np.frombuffer(self.recent_sums, np.uint16).reshape(-1, 2), sums])
        self._keep(counts, sums, whole // BLOCK)
        if len(counts) < SPAN:
            return []
        psi = _psi(counts, self.baseline.counts)
        self.psi = float(psi[-1])
        ends = time[len(time) - 1 - (len(score) - whole) :: -BLOCK][: len(psi)][::-1]
        return self._judge(psi, ends, sums, self.baseline, threshold or self.baseline.threshold)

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
        whole = first[len(first) % BLOCK :]
        rank, (counts, sums) = scale.rank(whole), _summarise(scale, whole)
        totals = counts.sum(axis=0).tolist()
        swing = float(_psi(counts, totals).max())
        self.baseline = Baseline(scale, totals, _units(rank), max(MIN_THRESHOLD, 1.5 * swing), swing)
        self._keep(counts, sums, len(sums))

    def _keep(self, counts: NDArray[np.uint8], sums: NDArray[np.uint16], new: int) -> None:
        self.blocks += new
        self.recent_counts, self.recent_sums = counts[1 - SPAN :].tobytes(), sums[-TAIL:].tobytes()

    def _judge(
        self, psi: Floats, time: Floats, sums: NDArray[np.uint16], baseline: Baseline, threshold: float
    ) -> list[Change]:
        """`psi` and `time` are those of the latest blocks."""
        if not self.firing and psi.max() < threshold:
            self.high_for, self.calm_for = 0, self.calm_for + len(psi)
            return []
        changes = []
        series = sums / baseline.units
        for later, value, now in zip(reversed(range(len(psi))), psi.tolist(), time.tolist(), strict=True):
            event = self.seen - len(self.open_block) // 8 - later * BLOCK
            self.high_for = self.high_for + 1 if value >= threshold else 0
            self.calm_for += 1
            if self.firing:
                self.peak = max(self.peak or 0.0, value)
                if value >= STILL_HIGH * threshold:
                    self.calm_for = 0
                elif value < threshold / 2 and self.calm_for >= self._calm_needed(self.peak, baseline, threshold):
                    self.firing, self.cleared_at = False, None if math.isnan(now) else now
                    changes.append(Change("clear", event, None, self.peak))
            elif self.high_for >= PATIENCE or (
                self.high_for and self._adwin.saw_change(self.blocks - later - 1, series[: len(series) - later])
            ):
                self.hold = 2 * self.calm_for if self._recurs(now, baseline) else 0
                self.firing, self.peak, self.calm_for = True, value, 0
                changes.append(Change("fire", event, event - (SPAN + self.high_for - 1) * BLOCK + 1, value))
        return changes

    def _calm_needed(self, peak: float, baseline: Baseline, threshold: float) -> int:
        """In blocks. A lasting shift also dips under half the threshold, by chance or at one hour of every day."""
        hold = self.hold if peak < GROSS else 0
        # The root of a PSI is a distance. No swing that the baseline knew can undo a peak this far out.
        if math.sqrt(peak) > math.sqrt(threshold / 2) + 2 * math.sqrt(baseline.swing):
            return hold
        has_cycles = baseline.swing > MIN_THRESHOLD / 2
        return max(hold, self._length(baseline) if has_cycles else HOLD)

    def _recurs(self, now: float, baseline: Baseline) -> bool:
        """Whether a fire is the last episode come back, on a cycle that the baseline was too short to show."""
        if self.peak is None:
            return False
        if self.cleared_at is None or math.isnan(now):
            return self.calm_for <= max(self._length(baseline), Goal().pairs // BLOCK)
        return now - self.cleared_at <= RECURS_WITHIN

    def _length(self, baseline: Baseline) -> int:
        return max(self.learned, sum(baseline.counts)) // BLOCK


def _units(rank: Ints) -> tuple[float, float]:
    centre, spread = (max(float(x.std()), RANKS / 100) * BLOCK**0.5 for x in (rank, abs(rank - RANKS // 2)))
    return centre, spread


def _summarise(scale: Scale, score: Floats) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """For each block: its count in each tenth of the baseline, and the sums of its ranks and their outlyingness."""
    return block_summaries(scale.cell(score), np.frombuffer(scale.ranks, np.uint16), BLOCK, BINS, RANKS)


def _psi(counts: NDArray[Any], baseline: list[int]) -> Floats:
    """The population stability index of each run of 40 blocks, with half a count added to each bin."""
    running = np.zeros((len(counts) + 1, BINS), np.int64)
    counts.cumsum(axis=0, out=running[1:])
    now = (running[SPAN:] - running[:-SPAN] + 0.5) / (SPAN * BLOCK + BINS / 2)
    then = (np.array(baseline) + 0.5) / (sum(baseline) + BINS / 2)
    psi: Floats = ((now - then) * np.log(now / then)).cumsum(axis=1)[:, -1]
    return psi
