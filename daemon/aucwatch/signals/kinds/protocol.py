"""What a signal must do. Its state is a struct that `detectors` keeps, stores, and resets by discarding it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from aucsketch.arrays import Floats
from aucsketch.drift.change import Change
from aucwatch.config.model import ModelSettings
from aucwatch.signals.changes import Buffer
from aucwatch.signals.references.state import ReferenceState
from aucwatch.streams.stream import StreamUpdate


class Detector(Protocol):
    @property
    def firing(self) -> bool: ...


State = TypeVar("State", bound=Detector)


@dataclass(slots=True)
class Step:
    """One stream's part of a step, as one signal counts it: in pairs or in scores."""

    update: StreamUpdate
    reference: ReferenceState
    before: int
    """How many the stream had had before this step."""
    early: int
    """How many of this step's came before its reference was complete."""
    budget: float | Floats
    """Pairs per false alarm: one number, or one for each pair."""


class Signal(Protocol, Generic[State]):
    name: str
    state_type: type[State]
    counts_scores: bool = False
    """It reads each score as it arrives, and needs no labels. Otherwise it reads released pairs."""
    needs_reference: bool = True
    """Its evidence is void once the reference changes."""

    def observe(self, state: State | None, step: Step) -> tuple[State | None, Iterable[Change]]:
        """The new state, which may be the old one changed, and the fires and clears. None: not begun."""

    def why_unarmed(self, state: State | None, reference: ReferenceState, settings: ModelSettings) -> str | None:
        """None once it could fire."""

    def enabled(self, settings: ModelSettings) -> bool:
        return True

    def buffers(self, state: State) -> list[Buffer]:
        """The large parts of the state that grow only at their ends."""
        return []
