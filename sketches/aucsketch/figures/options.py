"""The settings of a model that its figures depend on."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Scorecard:
    """A scale of points. The good class is the one that scores high: with `flipped`, the negative one."""

    points: float
    odds: float
    """Good to bad, at `points`."""
    pdo: float
    """The points that double the odds."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.points) and 0 < self.odds < math.inf and 0 < self.pdo < math.inf):
            raise ValueError(f"a scorecard needs finite points, and odds and pdo above 0, not {self}")


@dataclass(frozen=True, slots=True)
class Options:
    max_fpr: float = 0.1
    """Where the partial AUC ends: above 0, at most 1."""
    threshold: float | None = None
    """A raw score. A pair is called positive at or above it; when `flipped`, below it."""
    flipped: bool = False
    """A high score means negative. Tables and pairs hold the negated raw scores."""
    alert_rate: float = 0.01
    """The share of pairs that raise an alert, likeliest positives first: above 0, at most 1."""
    scorecard: Scorecard | None = None
    """Raw scores are points on this scale, which gives their probabilities."""
