"""What a sketch holds, and its bytes.

    MAGIC, u32 FORMAT, a `Header` record
    for each window: a `Heading` record, then its columns one after the other
    u32 0, u32 CRC-32 of all that precedes it

Numbers are little-endian. A record is a u32 length, at most 16 MiB, and that many bytes of a JSON object, whose unknown
keys are ignored. Scores and weights are f64; counts and labels are unsigned integers of `width` bytes. The columns are:

    binary            the distinct scores, ascending; their counts of positives; their counts of negatives
    binary, weighted  scores; labels (0 or 1); weights
    multiclass        scores, row by row; class indexes; weights, if the model is weighted

A scorecard's scores are negated, so that higher always means positive. A sketch with any fault is refused whole.

Daemons of different releases exchange these records, so a new field needs a default, and a change that an older
reader would misread needs a new `FORMAT`.
"""

import struct
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from numpy.typing import NDArray

from aucsketch.figures import Scorecard
from aucwatch.monitor.signals.records import Origin

MAGIC = b"AUCSKETCH\n"
FORMAT = 1
CONTENT_TYPE = "application/vnd.aucwatch.sketch"
WORD = struct.Struct("<I")
MOST_PAIRS = 2**32 - 1

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
WindowKey = tuple[str, str, str, str]
"""Model, version, segment and window."""


class Meaning(Struct, frozen=True):
    """The settings that decide what a pair stands for. Only replicas that share them are pooled."""

    higher_score: Literal["positive", "negative"]
    weighted: bool
    classes: Annotated[tuple[str, ...], Meta(min_length=1, max_length=2**16)] | None
    positive_label: tuple[str, ...]
    negative_label: tuple[str, ...]
    ignored_label: tuple[str, ...]
    wait: float
    """As stated, and 0 for `auto`: each replica learns its own, and under any of them every label counts."""
    release: str
    missing: str
    """These two are what is in force, whether stated or chosen."""
    sample: float


class Span(Struct, frozen=True):
    pairs: int | None
    seconds: float | None


class ModelReference(Struct, frozen=True):
    origin: Origin
    auc: Annotated[float, Meta(ge=0, le=1)]
    variance: Annotated[float, Meta(ge=0, le=1e6)]
    pairs: Count


class Model(Struct, frozen=True):
    versions: frozenset[str]
    meaning: Meaning
    windows: dict[str, Span]
    segments: tuple[str, ...]
    threshold: float | None
    max_fpr: Annotated[float, Meta(ge=1e-200, le=1)]
    alert_rate: Annotated[float, Meta(gt=0, le=1)]
    scorecard: Scorecard | None
    min_drop: Annotated[float, Meta(ge=0, le=1)]
    references: dict[str, ModelReference] = {}
    """By segment: those that are complete."""
    superseded: frozenset[str] = frozenset()
    first_scores: dict[str, float] = {}
    """By version: the time of its first score. It lasts as long as the state, and so tells a restart from a loss."""
    from_kafka: bool = False

    def classes_in(self, segment: str) -> int:
        """How many scores each pair of a stream has. 0: the stream is binary."""
        return 0 if segment.startswith("class=") else len(self.meaning.classes or ())

    def has_field_of(self, segment: str) -> bool:
        return any(segment.startswith(f"{name}=") for name in self.segments)


class Joins(Struct, frozen=True):
    """Over all models, since the state was created."""

    pairs: Count = 0
    predictions: Count = 0
    labels: Count = 0
    pending_predictions: Count = 0
    pending_labels: Count = 0
    unmatched_labels: Count = 0
    late: Count = 0
    corrected: Count = 0
    conflicting: Count = 0

    @property
    def without_prediction(self) -> int:
        """A late label waits as well, but it came to the right replica."""
        return max(self.pending_labels + self.unmatched_labels - self.late, 0)


class Header(Struct, frozen=True):
    daemon: Annotated[str, Meta(min_length=1, max_length=64)]
    """Random, and the same for as long as the process lives: it shows one daemon behind two addresses."""
    release: Annotated[str, Meta(max_length=64)]
    accepted: Count
    duplicates: Count
    rejected: Count
    models: dict[str, Model]
    joins: Joins
    segments_full: bool = False
    """`limits.segments` is reached, so a segment that has no window here may still have had pairs."""
    withheld: frozenset[str] = frozenset()
    """Models whose windows are not given, because the daemon is catching up with them or handing them over."""
    catching_up: bool = False
    """The daemon awaits its Kafka partitions or is rebuilding some, so it may lack models that it cannot name."""


class Heading(Struct, frozen=True):
    """What precedes a window's columns."""

    model: str
    version: str
    segment: str
    window: str
    rows: Annotated[int, Meta(ge=0, le=MOST_PAIRS)]
    width: Literal[1, 2, 4]
    """Bytes in each count or label."""
    truncated: bool
    newest_prediction: float | None

    @property
    def key(self) -> WindowKey:
        return self.model, self.version, self.segment, self.window


@dataclass(frozen=True, slots=True)
class ScoreCounts:
    """An unweighted binary window: its distinct scores, ascending, and how many pairs of each class have them."""

    score: NDArray[Any]
    positive: NDArray[Any]
    negative: NDArray[Any]


@dataclass(frozen=True, slots=True)
class PairColumns:
    """A weighted or multiclass window: a row for each pair."""

    score: NDArray[Any]
    label: NDArray[Any]
    weight: NDArray[Any] | None


@dataclass(frozen=True, slots=True)
class Contents:
    heading: Heading
    columns: ScoreCounts | PairColumns

    @property
    def positives(self) -> int:
        columns = self.columns
        return int((columns.positive if isinstance(columns, ScoreCounts) else columns.label > 0).sum())

    @property
    def pairs(self) -> int:
        columns = self.columns
        return self.positives + int(columns.negative.sum()) if isinstance(columns, ScoreCounts) else len(columns.label)


@dataclass(frozen=True, slots=True)
class Sketch:
    header: Header
    windows: dict[WindowKey, Contents]
