"""What is counted for one version of a model."""

import math

import numpy as np
from msgspec import Struct, field

from aucsketch.arrays import Floats
from aucwatch.config.model import DAY, HOUR, MINUTE

DELAY_BOUNDS = (1.0, 10.0, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY)
SUPERSEDED_AFTER = HOUR
_ENOUGH_TO_TELL = 20


class Version(Struct):
    """Every prediction is in one of four counts: labelled, unlabelled, ignored or pending. A pair is a prediction."""

    model: str
    name: str
    serial: int
    predictions: int = 0
    labelled: int = 0
    unlabelled: int = 0
    ignored: int = 0
    last_scored: float = -math.inf
    """The latest prediction time."""
    last_event: float = -math.inf
    """When a score or a label last arrived."""
    last_label: float = -math.inf
    delays: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    delay_sum: float = 0.0
    graded: bool = False
    """Whether any score has been neither 0 nor 1."""
    last_score_arrival: float = -math.inf
    lowest: float = math.inf
    fractions: int = 0
    """Scores between 0 and 1."""
    odd_scores: int = 0
    """Scores outside 0 to 1."""
    odd_score: float = 0.0
    """The value that all of those had, or infinity."""
    peaks: dict[str, int] = field(default_factory=dict)
    """The highest that a correction has found each count at. Prometheus takes a counter's fall for a restart."""
    first_scored: float = -math.inf
    """The earliest prediction time. Infinite if it is not known."""
    pause_peak: float = -math.inf
    """The highest sum of a pause between scores and a tenth of the time at which it ended. See `usual_pause`."""

    @property
    def usual_pause(self) -> float:
        """The longest pause, less a tenth of the time since: a weekend is remembered, and an outage forgotten."""
        return max(0.0, self.pause_peak - self.last_score_arrival / 10)

    @property
    def pending(self) -> int:
        return self.predictions - self.labelled - self.unlabelled - self.ignored

    def counter(self, name: str) -> int:
        """One of the counts, as a figure that never falls."""
        return max(int(getattr(self, name)), self.peaks.get(name, 0))

    @property
    def scores_are_labels(self) -> bool:
        return not self.graded and self.predictions >= _ENOUGH_TO_TELL

    @property
    def has_probabilities(self) -> bool:
        """A few stray scores do not make another scale."""
        return self.odd_scores * 100 <= self.predictions

    def note_times(self, predicted: Floats, arrived: Floats) -> None:
        """Of new predictions, before they are counted."""
        earlier = self.first_scored if self.predictions else math.inf
        self.first_scored = float(np.fmin.reduce(predicted, initial=earlier))
        self.last_scored = float(np.fmax.reduce(predicted, initial=self.last_scored))
        arrivals = np.append(self.last_score_arrival, arrived)
        arrivals = arrivals[np.isfinite(arrivals)]
        self.pause_peak = float(np.max(np.diff(arrivals) + arrivals[1:] / 10, initial=self.pause_peak))
        self.last_score_arrival = max(self.last_score_arrival, arrived.item(-1))

    def note_scores(self, scores: Floats) -> None:
        odd = scores[(scores < 0) | (scores > 1)]
        self.fractions += int(np.count_nonzero((scores > 0) & (scores < 1)))
        self.lowest, self.graded = (
            min(self.lowest, float(scores.min())),
            bool(self.graded or self.fractions or len(odd)),
        )
        if len(odd):
            first = self.odd_score if self.odd_scores else odd.item(0)
            self.odd_score, self.odd_scores = first if (odd == first).all() else math.inf, self.odd_scores + len(odd)

    def note_labels(self, arrival: float, delays: Floats) -> None:
        """Labels have found some of this version's predictions. A delay that is unknown is NaN."""
        self.last_label, self.last_event = max(self.last_label, arrival), max(self.last_event, arrival)
        delays = delays[np.isfinite(delays)]
        counts = np.bincount(np.searchsorted(DELAY_BOUNDS, delays), minlength=len(self.delays))
        self.delays = (counts + self.delays).tolist()
        # A running sum adds in one order however the labels are batched.
        self.delay_sum = float(np.append(self.delay_sum, delays.clip(0)).cumsum()[-1])
