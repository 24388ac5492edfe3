"""What a detector reports."""

from typing import Literal

from msgspec import Struct


class Change(Struct, frozen=True):
    kind: Literal["fire", "clear"]
    event: int
    """The stream's pair or score that decided it, counted from 1."""
    onset: int | None = None
    """On a fire: about where the trouble began."""
    size: float | None = None
    """On a fire: the AUC lost, or for `scores` the PSI. On a clear: the most that it came to."""
