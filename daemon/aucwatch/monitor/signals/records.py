"""What the signals tell the report and the gauges."""

from typing import Literal

from msgspec import Struct

from aucsketch.drift.cause import Culprit
from aucsketch.features.findings import Cause
from aucwatch.monitor.signals.timeline import rfc3339

Origin = Literal["learned", "file", "stated", "uploaded"]


class SegmentDrop(Struct, frozen=True):
    segment: str
    drop: float


class FallenSlice(Struct, frozen=True):
    """See `aucsketch.figures.slices.Slice`."""

    where: dict[str, str | None]
    """None stands for the rows that lack the field."""
    pairs: int
    auc: float | None
    reference_auc: float | None
    share_of_drop: float | None

    @property
    def name(self) -> str:
        return " and ".join(
            f"{field} is {'missing' if value is None else value}" for field, value in self.where.items()
        )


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
    """On a fire: the AUC lost since the onset."""
    psi: float | None = None
    """On a fire of `scores`: the highest of the episode."""
    segments: list[SegmentDrop] = []
    """With a whole stream's `drop`: the segments that its slices lie in. Like `slices`, it is filled in for readers."""
    onset_scored_time: str | None = None
    """When the first affected predictions were made."""
    versions: list[str] = []
    """For a model as a whole: those most to blame, worst first."""
    drop_from_mix: float | None = None
    """The part of `drop` that the mix of cases explains. Only where the cause is `mix` or `model`."""
    features: list[Cause] = []
    """The likeliest causes first."""
    cause: Culprit | None = None
    """Of a fall, as judged at the fire."""
    confirmed_drop: float | None = None
    """On a fire: the largest drop measured during the episode, less what luck could have added."""
    slices: list[FallenSlice] = []
    """Where its incident lies. Only readers' copies have them: see `query.incidents`."""
    slices_summary: str | None = None
    slices_span: tuple[str | None, str | None] | None = None
    """The `start` and `end` that ask the history about the incident."""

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
    """None until there is a reference, or a draft of one."""
    margin: float | None
    """How far the sequential signal's floor lies below the reference."""
    warnings: list[str]


class Unarmed(Struct, frozen=True):
    reason: str
    ready: str | None = None
    """About when it will be armed, if that can be told. RFC 3339."""

    @staticmethod
    def until(reason: str, time: float | None) -> "Unarmed":
        return Unarmed(reason, rfc3339(time) if time is not None and abs(time) < 1e11 else None)


class StreamStatus(Struct):
    firing: dict[str, bool]
    """Only the signals that are armed."""
    score_psi: float | None
    unarmed: dict[str, Unarmed] = {}
    expected_auc: float | None = None
    """Of the latest scores. It is blind to a change in what they mean."""
    expected_auc_lower: float | None = None
    expected_auc_upper: float | None = None
    expected_from: Literal["version", "model"] | None = None
