"""What is held for an id. These are stored as arrays: add fields at the end, with defaults."""

from msgspec import Struct

# The state of an entry. Stored, so the numbers are fixed.
GONE = 0
REMEMBERED = 1
"""Kept to spot duplicates and take corrections and, if a label, to serve versions that score the id later."""
WAITING_PREDICTION = 2
WAITING_LABEL = 3
"""A label that has found no prediction yet."""
MATCHED_LABEL = 4


class Standing(Struct, array_like=True, frozen=True, gc=False):
    """The label that counts for one prediction."""

    outcome: int
    time: float
    weight: float | None = None
    corrected: bool = False


class Prediction(Struct, array_like=True, omit_defaults=True, tag=0, gc=False):
    id: str
    time: float
    """Infinity for an event that `replay` found without a time."""
    arrival: float
    version: int
    score: float | list[float] | None
    """None: a pair stored in format 1, which kept only the fact."""
    weight: float | None = None
    segments: dict[str, str | None] | None = None
    features: bytes | None = None
    outcome: int | None = None
    """Set if it came as a pair."""
    label: Standing | None = None
    """Set if its label came first."""


class Label(Struct, array_like=True, omit_defaults=True, tag=1, gc=False):
    id: str
    time: float
    arrival: float
    place: int
    """Orders the labels of one id that arrived together."""
    states_time: bool
    model: str | None
    version: str | None
    spelling: str
    """Empty where a correction takes the label back."""
    weight: float | None = None
    served: list[int] | None = None
    """The addresses of the predictions that took it when it came. None in format 1."""
    replace: bool = False


class MatchedLabel(Struct, array_like=True, tag=2, gc=False):
    """The label that a prediction will be released with when it matures."""

    id: str
    time: float
    arrival: float
    prediction: int
    """Its address."""
    outcome: int
    weight: float | None = None


Entry = Prediction | Label | MatchedLabel
Held = list[tuple[int, Entry]]
"""The entries of one id, with their addresses."""
