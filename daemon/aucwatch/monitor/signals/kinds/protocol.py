"""What a signal must do. Its state is a struct that `detectors` keeps, stores, and resets by discarding it."""

from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from aucwatch.config.model import ModelSettings
from aucwatch.monitor.changes import Buffer
from aucwatch.monitor.signals.records import DriftEvent, Unarmed
from aucwatch.monitor.signals.step import Context, Counters, Found, Step
from aucwatch.monitor.stream import StreamKey


class Detector(Protocol):
    @property
    def firing(self) -> bool: ...


State = TypeVar("State", bound=Detector)


class Signal(Protocol, Generic[State]):
    """A state of None means that the signal has not begun. Methods may change a state, and then return it."""

    name: str
    state_type: type[State]
    counts_scores: bool = False
    """Its events are numbered by scores as they arrive, and not by released pairs."""
    needs_reference: bool = True
    """Its evidence is void once another reference is uploaded."""

    def enabled(self, key: StreamKey, settings: ModelSettings) -> bool:
        return True

    def observe(self, state: State | None, step: Step) -> tuple[State | None, Iterable[Found]]:
        """Take a stream's new scores and pairs."""
        return state, ()

    def look(self, state: State | None, key: StreamKey, context: Context) -> tuple[State | None, Iterable[DriftEvent]]:
        """For a signal that reads cohorts: called now and then by a tick."""
        return None, ()

    def why_unarmed(self, state: State | None, key: StreamKey, context: Context) -> Unarmed | None:
        """None once it could fire."""

    def is_stale(self, state: State, key: StreamKey, context: Context) -> bool:
        """Whether a command has changed what the state was built on."""
        return False

    def cleared(self, state: State, counters: Counters, now: float) -> State | None:
        """Without its evidence, but with what it has learned."""
        return None

    def buffers(self, state: State) -> list[Buffer]:
        """The large parts of the state that grow only at their ends."""
        return []
