"""The settings of a model that its figures depend on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    max_fpr: float = 0.1
    """Where the partial AUC ends: above 0, at most 1."""
    threshold: float | None = None
    """A raw score. A pair is called positive at or above it; for a scorecard, below it."""
    flipped: bool = False
    """A scorecard, where high means good. Its tables and pairs hold the negated raw scores."""
