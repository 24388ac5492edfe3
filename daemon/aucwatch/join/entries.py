"""What is held for an id. These are stored as arrays: add fields at the end, with defaults."""

from msgspec import Struct

# The state of an entry. Stored, so the numbers are fixed.
GONE = 0
REMEMBERED = 1
"""Kept to spot duplicates and, if a label, to serve versions that score the id later."""
WAITING_PREDICTION = 2
WAITING_LABEL = 3
"""A label that has found no prediction yet."""
MATCHED_LABEL = 4


class Prediction(Struct, array_like=True, tag=0, gc=False):
    id: str
    time: float
    """Infinity for an event that `replay` found without a time."""
    arrival: float
    version: int
    score: float | list[float] | None
    """None: this was a pair, and only the fact is kept."""
    weight: float | None = None
    segments: dict[str, str | None] | None = None


class Label(Struct, array_like=True, tag=1, gc=False):
    id: str
    time: float
    arrival: float
    place: int
    """Orders the labels of one id that arrived together."""
    states_time: bool
    model: str | None
    version: str | None
    spelling: str
    weight: float | None = None


class MatchedLabel(Struct, array_like=True, tag=2, gc=False):
    """The label that stands for one prediction until it matures."""

    id: str
    time: float
    arrival: float
    prediction: int
    """Its address."""
    outcome: int
    weight: float | None = None


Entry = Prediction | Label | MatchedLabel
