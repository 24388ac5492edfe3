"""What the checks of the features report."""

from typing import Literal

from msgspec import Struct

Word = Literal["missing", "new_category", "scale", "distribution", "relationship", "own_auc"]


class Cause(Struct, frozen=True):
    feature: str
    change: Word
    before: float
    after: float


class Finding(Struct, frozen=True):
    """One check's view of one feature, from half the evidence that fires upwards."""

    column: int
    change: Word
    before: float
    after: float
    evidence: float
    """1 is enough to fire."""
    extent: float
    """About the share of the feature that is affected, from 0 to 1."""
    onset: int = 0
    """In predictions."""


HOLDS = 0.5
"""The evidence that keeps a feature firing."""
