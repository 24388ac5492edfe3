"""The settings as the program uses them: checked, with every default filled in.

`Settings` is stored with the state, so a field added to it or to its parts needs a default.
"""

from pathlib import Path
from typing import Literal

from msgspec import Struct

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MIB = 2**20

DEFAULT_MODEL = "default"


class WindowSpec(Struct, frozen=True):
    """The last `pairs` pairs, or the last `seconds`. With neither, everything: the window `all` of `replay`."""

    name: str
    pairs: int | None = None
    seconds: float | None = None


class Labels(Struct, frozen=True):
    wait: float = 7 * DAY
    release: Literal["on_label", "on_maturity"] = "on_label"
    missing: Literal["drop", "negative"] = "drop"
    grace: float = 10 * MINUTE
    sample: float = 1.0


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
    """False turns off the reference and all three signals."""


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


class Limits(Struct, frozen=True):
    body_bytes: int = 32 * MIB
    line_bytes: int = MIB
    text_bytes: int = 256
    future: float = 5 * MINUTE
    versions: int = 1_000
    segments: int = 2_000
    window_pairs: int = 10_000_000
    ids: int = 50_000_000
    free_disk_bytes: int = 256 * MIB


class Settings(Struct, frozen=True):
    """All that decides what the engine does with an event. It holds no secret."""

    defaults: ModelSettings = ModelSettings()
    models: dict[str, ModelSettings] = {}
    limits: Limits = Limits()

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


class FileSource(Struct, frozen=True):
    path: str
    """An absolute glob."""
    written: str
    """The path as the config has it, which stays the same when the config's folder moves."""
    mapping: FieldMapping = FieldMapping()

    @property
    def name(self) -> str:
        return f"file:{self.written}"


class KafkaSource(Struct, frozen=True):
    brokers: str
    topics: tuple[str, ...]
    group: str = "aucwatch"
    options: dict[str, str] = {}
    """librdkafka settings with their secrets filled in. Never log them."""
    mapping: FieldMapping = FieldMapping()


class Config(Struct, frozen=True):
    listen: tuple[str, int] = ("127.0.0.1", 9282)
    state_dir: Path = Path("aucwatch-data")
    mapping: FieldMapping = FieldMapping()
    settings: Settings = Settings()
    sources: tuple[FileSource | KafkaSource, ...] = ()
    token_file: Path | None = None
    gauges: tuple[str, ...] | None = None
    """The figures that become gauges. None: all of them."""
