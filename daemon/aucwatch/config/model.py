"""The settings as the program uses them: checked, with every default filled in.

`Settings` is stored with the state, so a field added to it or to its parts needs a default.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from aucsketch.figures import Scorecard

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MIB = 2**20

DEFAULT_MODEL = "default"

Period = Literal["hour", "day", "week", "month"]

_UNITS = (("d", DAY), ("h", HOUR), ("m", MINUTE))
_PERIODS: dict[Period, float] = {"month": 30 * DAY, "week": 7 * DAY, "day": DAY}
_ROUND_DURATIONS = (
    *(count * unit for unit in (1.0, MINUTE) for count in (1, 2, 3, 5, 10, 15, 30, 45)),
    *(count * HOUR for count in (1, 2, 3, 6, 12, 18)),
    *(count * DAY for count in (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 730, 1095, 1825)),
)


class WindowSpec(Struct, frozen=True):
    """The last `pairs` pairs, or the last `seconds`. With neither, everything: the window `all` of `replay`."""

    name: str
    pairs: int | None = None
    seconds: float | None = None


class Horizon(Struct, frozen=True):
    """An age at which cohorts are compared."""

    name: str
    seconds: float

    @staticmethod
    def of(seconds: float) -> "Horizon":
        """Named in the largest unit that divides it."""
        unit, length = next((unit for unit in _UNITS if seconds % unit[1] == 0), ("s", 1.0))
        return Horizon(f"{seconds / length:.12g}{unit}", seconds)


class Labels(Struct, frozen=True):
    wait: float = 7 * DAY
    release: Literal["on_label", "on_maturity"] = "on_label"
    missing: Literal["drop", "negative"] = "drop"
    grace: float = 10 * MINUTE
    sample: float = 1.0
    cohort: Literal["auto"] | Period = "auto"
    horizons: tuple[Horizon, ...] | None = None
    """As stated. None is `auto`."""
    correct_for: float = 0.0
    spelled_wait: Horizon | None = None
    """Set where the config spells `wait` otherwise than `Horizon.of` would."""

    @property
    def period(self) -> Period:
        """`cohort`, with `auto` settled."""
        if self.cohort != "auto":
            return self.cohort
        return next((name for name, length in _PERIODS.items() if self.wait >= 20 * length), "hour")

    @property
    def all_horizons(self) -> tuple[Horizon, ...]:
        """`horizons`, with `auto` settled: ascending, and `wait` last."""
        return _all_horizons(self)


@cache
def _all_horizons(labels: Labels) -> tuple[Horizon, ...]:
    wait, stated = labels.wait, labels.horizons
    if stated is None:
        stated = tuple(Horizon.of(_rounded(wait / parts)) for parts in (8, 4, 2))
    named = {each.seconds: each for each in (Horizon.of(wait), labels.spelled_wait, *stated) if each}
    kept = {wait, *(each.seconds for each in stated if each.seconds < wait)}
    return tuple(named[seconds] for seconds in sorted(kept))


def _rounded(seconds: float) -> float:
    return min(_ROUND_DURATIONS, key=lambda duration: max(duration / seconds, seconds / duration) if seconds else 0)


class ReferenceSpec(Struct, frozen=True):
    """At most one field is set. None of them is `auto`."""

    first_pairs: int | None = None
    first_seconds: float | None = None
    file: str | None = None
    auc: float | None = None


class Drift(Struct, frozen=True):
    min_drop: float = 0.02
    false_alarm_pairs: int | None = None
    """When set, `false_alarm_seconds` is not read."""
    false_alarm_seconds: float = 90 * DAY
    dependence: float | None = None
    """None is `auto`."""
    scores: bool = True
    enabled: bool = True
    """False turns off the reference and all signals."""
    early: bool = True
    """In effect only under `on_maturity`: ask `ModelSettings.watches_early`."""
    expected: bool = True
    scores_baseline: Literal["auto", "reference", "own"] = "auto"
    psi: float | None = None
    """None is `auto`."""


class Feature(Struct, frozen=True):
    name: str
    kind: Literal["numeric", "category"] | None = None
    """None: its values show which."""


class Bins(Struct, frozen=True):
    """How a numeric segment is cut. Edges ascend, and each belongs to the bin above it."""

    field: str
    edges: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        edges = [repr(edge + 0.0).removesuffix(".0") for edge in self.edges]
        return [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f">={edges[-1]}"]


class GiniThresholds(Struct, frozen=True):
    """The falls in Gini from the reference at which the validation report turns amber and red."""

    amber: float = 0.05
    red: float = 0.10


class ModelSettings(Struct, frozen=True):
    windows: tuple[WindowSpec, ...] = (
        WindowSpec("10000", pairs=10_000),
        WindowSpec("100000", pairs=100_000),
        WindowSpec("24h", seconds=DAY),
    )
    segments: tuple[str, ...] = ()
    # Spellings are in the form that `config.spelling` gives.
    positive_label: tuple[str, ...] = ("1", "true", "yes")
    negative_label: tuple[str, ...] = ("0", "false", "no")
    ignored_label: tuple[str, ...] = ()
    higher_score: Literal["positive", "negative"] = "positive"
    weighted: bool = False
    max_fpr: float = 0.1
    threshold: float | None = None
    classes: tuple[str, ...] | None = None
    """As the user spelled them, since they name segments."""
    champion: str | None = None
    retire_after: float = 45 * DAY
    labels: Labels = Labels()
    reference: ReferenceSpec = ReferenceSpec()
    drift: Drift = Drift()
    bins: tuple[Bins, ...] = ()
    """For those of `segments` that are numeric."""
    features: tuple[Feature, ...] = ()
    ignored_score: tuple[float, ...] = ()
    alert_rate: float = 0.01
    scorecard: Scorecard | None = None
    gini_thresholds: GiniThresholds = GiniThresholds()
    retention: float = 400 * DAY
    tags: tuple[str, ...] = ()
    group: str | None = None

    @property
    def watches_early(self) -> bool:
        return self.drift.enabled and self.drift.early and self.labels.release == "on_maturity"

    @property
    def kept_fields(self) -> tuple[str, ...]:
        """The fields whose text is kept with each prediction."""
        return tuple(dict.fromkeys((*self.segments, *self.tags, *filter(None, [self.group]))))

    @property
    def user_fields(self) -> tuple[str, ...]:
        """The fields that it reads beside an event's own."""
        return (*self.kept_fields, *(feature.name for feature in self.features))


class Limits(Struct, frozen=True):
    body_bytes: int = 32 * MIB
    line_bytes: int = MIB
    text_bytes: int = 256
    future: float = 5 * MINUTE
    versions: int = 1_000
    segments: int = 2_000
    window_pairs: int = 10_000_000
    ids: int = 64_000_000
    free_disk_bytes: int = 256 * MIB
    cohort_pairs: int = 1_000_000
    history_bytes: int | None = None
    """None is `auto`."""


class Settings(Struct, frozen=True):
    """All that decides what the engine does with an event. It holds no secret."""

    defaults: ModelSettings = ModelSettings()
    models: dict[str, ModelSettings] = {}
    limits: Limits = Limits()
    timezone: str = "UTC"

    def of(self, model: str) -> ModelSettings:
        return self.models.get(model, self.defaults)

    @property
    def every_model(self) -> list[ModelSettings]:
        return [self.defaults, *self.models.values()]


class FieldMapping(Struct, frozen=True):
    """How one source spells its events."""

    fields: dict[str, str] = {}
    """Our field: theirs. Dots reach into JSON objects."""
    time_format: str | None = None
    fill: dict[str, str] = {}
    """`set`: values for fields that an event lacks."""
    further: dict[str, tuple[str, ...]] = {}
    """Where `id` or `score` is a list of their fields, all but the first, which is in `fields`."""
    timezone: str = "UTC"
    """Of times that name none."""

    def naming(self, fields: Mapping[str, Sequence[str]]) -> "FieldMapping":
        """With some of our fields read from elsewhere. Those with no name stay as they are."""
        named = {ours: theirs for ours, theirs in fields.items() if theirs}
        further = self.further | {ours: tuple(theirs[1:]) for ours, theirs in named.items()}
        return replace(
            self,
            fields=self.fields | {ours: theirs[0] for ours, theirs in named.items()},
            further={ours: rest for ours, rest in further.items() if rest},
        )

    def theirs(self, ours: str) -> tuple[str, ...]:
        return (self.fields.get(ours, ours), *self.further.get(ours, ()))


class FileSource(Struct, frozen=True):
    path: str
    """An absolute glob."""
    written: str
    """The path as the config has it, which stays the same when the config's folder moves."""
    mapping: FieldMapping = FieldMapping()

    @property
    def name(self) -> str:
        return f"file:{self.written}"


class ObjectSource(Struct, frozen=True):
    """A file source whose path is in object storage."""

    path: str
    every: float = MINUTE
    mapping: FieldMapping = FieldMapping()

    @property
    def name(self) -> str:
        return f"file:{self.path}"


class KafkaSource(Struct, frozen=True):
    brokers: str
    topics: tuple[str, ...]
    group: str = "aucwatch"
    options: dict[str, str] = {}
    """librdkafka settings with their secrets filled in. Never log them."""
    mapping: FieldMapping = FieldMapping()


class Secret(str):
    """Text that stays out of a printed config or a traceback."""

    def __repr__(self) -> str:
        return "<hidden>"


class SqlSource(Struct, frozen=True):
    title: str
    """The key `name`."""
    url: Secret
    query: str
    cursor: str
    every: float = MINUTE
    lookback: float = 10 * MINUTE
    mapping: FieldMapping = FieldMapping()

    @property
    def name(self) -> str:
        return f"sql:{self.title}"


Source = FileSource | ObjectSource | KafkaSource | SqlSource


class Forward(Struct, frozen=True):
    """Where a daemon that keeps no windows passes its events on to."""

    url: str
    """With no slash at its end."""
    token_file: Path | None = None
    spool_bytes: int = 1024 * MIB
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


class Tls(Struct, frozen=True):
    cert_file: Path
    key_file: Path
    client_ca_file: Path | None = None


class Config(Struct, frozen=True):
    listen: tuple[str, int] = ("127.0.0.1", 9282)
    state_dir: Path = Path("aucwatch-data")
    mapping: FieldMapping = FieldMapping()
    settings: Settings = Settings()
    sources: tuple[Source, ...] = ()
    token_file: Path | None = None
    gauges: tuple[str, ...] | None = None
    """The figures that become gauges. None: all of them."""
    write_token_file: Path | None = None
    """Its token may post events, and change nothing else."""
    read_token_file: Path | None = None
    """When set, reading needs a token too."""
    forward: Forward | None = None
    tls: Tls | None = None
    log_format: Literal["text", "json"] = "text"
    open: bool = False
    """Serve beyond loopback with no token."""
    hosts: tuple[str, ...] = ()
    """In lower case."""
    path: Path | None = None
    """Of the config file, if there is one. Absolute."""
