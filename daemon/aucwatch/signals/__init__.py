"""References, and the three drift signals of every binary stream. No clock and no I/O."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from aucwatch.config.model import Settings
from aucwatch.events import Batch
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.stream import Feed, StreamKey

Signal = Literal["sequential", "level", "scores"]


class DriftEvent(Struct):
    """A signal began or ended firing: one item of the report's `drift` list."""

    model: str
    version: str
    segment: str
    signal: Signal
    kind: Literal["fire", "clear"]
    event: int
    time: str | None
    """RFC 3339."""
    onset_event: int | None


class ReferenceStatus(Struct):
    """One item of the report's `references` list."""

    model: str
    segment: str
    origin: Literal["learned", "file", "stated", "uploaded"]
    progress: float
    """From 0 to 1."""
    auc: float | None
    """None while it is being learned."""
    margin: float | None
    """How far the sequential signal's floor lies below the reference."""
    warnings: list[str]


class StreamStatus(Struct):
    firing: dict[Signal, bool]
    """Only the signals that are watching."""
    score_psi: float | None


class Signals:
    def __init__(self, catalog: Catalog, saved: Iterable[tuple[str, bytes]] = ()) -> None:
        """Start from everything that `changes` has handed out. The catalog has its settings and streams already."""

    def observe(self, feeds: Sequence[Feed]) -> None:
        """Take one step's feeds. A window may be advanced part of the way; the engine then advances all to the end."""

    def configure(self, old: Settings, files: Mapping[str | None, Batch]) -> None:
        """The catalog has new settings, and may have rebuilt streams (their logs are then numbered afresh).

        Called at every start and reload, mostly with nothing changed. `files` holds the pairs of each model's
        `reference.file`, and under None those of the defaults; `binary_pairs_by_segment` splits them. They are not
        given again when the journal is replayed after a crash.
        """

    def set_reference(self, model: str, batch: Batch | None) -> None:
        """Take the reference from these pairs or, given None, forget it and learn anew. The model may be unseen."""

    def drop(self, streams: Sequence[StreamKey], models: Sequence[str] = ()) -> None:
        """Streams are gone from the catalog. Of `models`, references and episodes go too."""

    def changes(self) -> dict[str, bytes | None]:
        """The state that changed since the last call, by name. None deletes."""
        return {}

    def reference_auc(self, model: str, segment: str) -> float | None:
        return None

    def references(self) -> list[ReferenceStatus]:
        return []

    def status(self, stream: StreamKey) -> StreamStatus:
        return StreamStatus({}, None)

    def history(self) -> list[DriftEvent]:
        """Oldest first."""
        return []
