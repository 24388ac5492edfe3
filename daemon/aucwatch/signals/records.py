"""What the signals tell the report and the gauges."""

from typing import Literal

from msgspec import Struct

Origin = Literal["learned", "file", "stated", "uploaded"]


class SegmentDrop(Struct, frozen=True):
    segment: str
    drop: float


class DriftEvent(Struct):
    """A signal began or ended firing: one item of the report's `drift` list."""

    model: str
    version: str
    segment: str
    signal: str
    kind: Literal["fire", "clear"]
    event: int
    time: str | None
    """RFC 3339."""
    onset_event: int | None
    onset_time: str | None = None
    """The time of an event at or shortly before the onset."""
    drop: float | None = None
    """On a fire of `sequential` or `level`: the AUC lost since the onset."""
    psi: float | None = None
    """On a fire of `scores`."""
    segments: list[SegmentDrop] = []
    """With a whole stream's `drop`: the segments that fell most."""

    @property
    def source(self) -> tuple[str, ...]:
        return self.model, self.version, self.segment, self.signal


class ReferenceStatus(Struct):
    """One item of the report's `references` list."""

    model: str
    segment: str
    origin: Origin
    progress: float
    """From 0 to 1."""
    auc: float | None
    """None while it is being learned."""
    margin: float | None
    """How far the sequential signal's floor lies below the reference."""
    warnings: list[str]


class StreamStatus(Struct):
    firing: dict[str, bool]
    """Only the signals that are armed."""
    score_psi: float | None
