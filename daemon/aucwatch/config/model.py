"""The settings as the program uses them, each declared with its key: the kind of value, the default and the help.

`Settings` is stored with the state, so a field added to it or to its parts needs a default.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from aucsketch.figures import FIGURES, Scorecard
from aucwatch.config import structured
from aucwatch.config.document import suggest
from aucwatch.config.kinds import (
    COUNT,
    DURATION,
    FLAG,
    NUMBER,
    PATH,
    POSITIVE,
    SIZE,
    SOME_TIME,
    SPAN,
    TEXT,
    above_zero,
    choice,
    distinct,
    fraction,
    key,
    named,
    optional,
    or_auto,
    scalar,
    section_of,
    several,
    then,
)
from aucwatch.config.secrets import OPTIONS, SECRET, Secret
from aucwatch.config.spelling import spell_value, spelling
from aucwatch.config.structured import EVENT_FIELDS, OPTIONAL_FIELDS, Bins, Feature, Horizon, ReferenceSpec
from aucwatch.config.values import (
    DAY,
    HOUR,
    MIB,
    MINUTE,
    WindowSpec,
    is_number,
    parse_host,
    parse_listen,
    parse_number,
    parse_timezone,
    parse_url,
    shown,
)
from aucwatch.errors import ConfigError

# Passed on, so that all of the settings can be imported from here.
__all__ = ["DAY", "EVENT_FIELDS", "HOUR", "MIB", "MINUTE", "OPTIONAL_FIELDS"]
__all__ += ["Bins", "Feature", "Horizon", "ReferenceSpec", "Secret", "WindowSpec"]

DEFAULT_MODEL = "default"

Period = Literal["hour", "day", "week", "month"]

_PERIODS: dict[Period, float] = {"month": 30 * DAY, "week": 7 * DAY, "day": DAY}
USUAL_WAIT = 7 * DAY
_ROUND_DURATIONS = (
    *(count * unit for unit in (1.0, MINUTE) for count in (1, 2, 3, 5, 10, 15, 30, 45)),
    *(count * HOUR for count in (1, 2, 3, 6, 12, 18)),
    *(count * DAY for count in (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 730, 1095, 1825)),
)


class Labels(Struct, frozen=True):
    """`wait`, `release` and `missing` always hold what is in force. `monitor.policy` chooses those that are `auto`."""

    wait: float = key(
        or_auto(SOME_TIME, USUAL_WAIT),
        "auto",
        "How long a prediction waits for its label. A label past a stated wait does not count; under `auto` it does.",
    )
    release: Literal["on_label", "on_maturity"] = key(
        or_auto(choice("on_label", "on_maturity"), "on_label"),
        "auto",
        "When a pair enters the windows: `on_label`, once it is complete, or `on_maturity`, when its wait is over.",
    )
    missing: Literal["drop", "negative"] = key(
        or_auto(choice("drop", "negative"), "drop"),
        "auto",
        "What becomes of a prediction that gets no label: `drop`, or `negative`, which needs `on_maturity`.",
    )
    grace: float = key(
        DURATION, "10m", "No wait ends this soon after the event arrived or the daemon started. Cut to `wait`."
    )
    sample: float = key(fraction(1), "1.0", "The share of ids that is kept, chosen by a fixed hash.")
    cohort: Literal["auto"] | Period = key(
        choice("auto", "hour", "day", "week", "month"),
        "auto",
        "The period that groups predictions: `hour`, `day`, `week` or `month`. `auto` is the longest that fits "
        "20 times into a stated `wait`, or else a day for slow labels.",
    )
    horizons: tuple[Horizon, ...] | None = key(
        or_auto(structured.horizons(most=16)),
        "auto",
        "The ages at which cohorts are compared, such as `[7d, 30d]`. `wait` is always one. `auto` adds about 1/8, 1/4 "
        "and 1/2 of it.",
    )
    """As stated. None is `auto`."""
    correct_for: float = key(DURATION, "0s", "How long after its wait a prediction is kept, whatever `retention` says.")
    spelled_wait: Horizon | None = None
    """Set where the config spells `wait` otherwise than `Horizon.of` would."""
    auto: tuple[str, ...] = ("wait", "release", "missing")
    """The keys that are not stated."""
    learned: bool = False
    """The history has shown how long labels take."""
    undecided: bool = False
    """It has shown that they take a while, but not yet how long. Until then, nothing matures."""
    slow: bool = False
    """They take long enough for `early` to be of use."""
    sampled: bool = False
    """Only some predictions of either class ever get a label."""

    @property
    def wait_is_known(self) -> bool:
        return self.learned or "wait" not in self.auto

    @property
    def waits_end(self) -> bool:
        return not self.undecided or self.release == "on_label"

    @property
    def unlabelled_are_negative(self) -> bool:
        """In a cohort, at an age by which their labels have not come."""
        return self.release == "on_maturity" and not self.sampled

    @property
    def undated_wins(self) -> bool:
        """Of two labels, the one that comes last stands, even with no time. A chosen policy must not change that."""
        return self.release == "on_maturity" and "release" not in self.auto

    @property
    def cutoff(self) -> float:
        """A label that takes longer than this does not count."""
        return math.inf if "wait" in self.auto else self.wait

    @property
    def retry_span(self) -> float:
        """For how long the same score under the same id is a retry."""
        return USUAL_WAIT if "wait" in self.auto else max(self.wait, HOUR)

    @property
    def period(self) -> Period:
        """`cohort`, with `auto` settled."""
        if self.cohort != "auto":
            return self.cohort
        if "wait" in self.auto:  # A learned wait must not take the period along each time that it moves.
            return "day" if self.wait > USUAL_WAIT or ((self.learned or self.slow) and self.wait > 2 * DAY) else "hour"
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


def _dependence(text: str) -> float | None:
    if text.lower() == "auto":
        return None
    if not is_number(text) or parse_number(text) < 1:
        raise ConfigError(f"cannot be {shown(text)}; write auto, or a number from 1 up")
    return parse_number(text)


_DEPENDENCE = scalar(_dependence, "number", "string", minimum=1, pattern="^auto$")
_BUDGET = then(SPAN, lambda span: span[0] or span[1])
"""An int is a number of pairs, which the loader moves to `false_alarm_pairs`."""


class Drift(Struct, frozen=True):
    min_drop: float = key(
        fraction(0.5), "0.02", "The fall in AUC that the signals are tuned to catch. Smaller ones can page too."
    )
    false_alarm_pairs: int | None = None
    """When set, `false_alarm_seconds` is not read."""
    false_alarm_seconds: float = key(
        _BUDGET,
        "90d",
        "The false-alarm budget of a stream: a duration, or a number of pairs.",
        name="false_alarm_every",
    )
    dependence: float | None = key(
        _DEPENDENCE, "auto", "How many times noisier pairs are than independent ones: `auto`, or 1 and up."
    )
    """None is `auto`."""
    scores: bool = key(FLAG, "true", "Also watch the distribution of scores, which needs no labels.")
    enabled: bool = key(FLAG, "true", "False turns off the reference and all drift signals.")
    early: bool = key(
        or_auto(FLAG, True),
        "auto",
        "Judge each positive label as it arrives. `auto` does so for slow labels, and for a stated maturity.",
    )
    """In effect only where labels take time: ask `ModelSettings.watches_early`."""
    expected: bool = key(FLAG, "true", "Also watch the AUC that the scores alone predict, which needs no labels.")
    scores_baseline: Literal["auto", "reference", "own"] = key(
        choice("auto", "reference", "own"),
        "auto",
        "Compare scores with the `reference`'s or with the stream's `own` first ones. `auto` prefers the former.",
    )
    psi: float | None = key(
        or_auto(POSITIVE), "auto", "The PSI at which the scores count as shifted: `auto`, or a number."
    )
    """None is `auto`."""


class GiniThresholds(Struct, frozen=True):
    """The falls in Gini from the reference at which the validation report turns amber and red."""

    amber: float = key(
        fraction(2), "0.05", "The fall in Gini from the reference that turns the validation report amber."
    )
    red: float = key(fraction(2), "0.10", "The fall that turns it red.")


_SPELLING = scalar(spelling, "string", "number", "boolean")


class ModelSettings(Struct, frozen=True, cache_hash=True):
    windows: tuple[WindowSpec, ...] = key(
        structured.WINDOWS, "[10000, 100000, 24h]", "A number is the last N pairs; a duration, that span."
    )
    segments: tuple[str, ...] = key(
        structured.SEGMENTS,
        "[]",
        "Fields whose values each get figures of their own. For a number, write `{field: amount, bins: [100]}`.",
    )
    # Spellings are in the form that `config.spelling` gives.
    positive_label: tuple[str, ...] = key(several(_SPELLING, 1), "[1, true, yes]", "Spellings of the positive class.")
    negative_label: tuple[str, ...] = key(
        several(_SPELLING, 1), "[0, false, no]", "Spellings of the negative class. Give both or neither."
    )
    ignored_label: tuple[str, ...] = key(
        several(_SPELLING), "[]", "Outcomes that take their prediction out, such as `declined`."
    )
    higher_score: Literal["positive", "negative"] = key(
        choice("positive", "negative"),
        "positive",
        "The class that a high score points to: `positive`, or `negative` for a scorecard.",
    )
    weighted: bool = key(FLAG, "false", "Read each event's `weight`.")
    max_fpr: float = key(fraction(1), "0.1", "The false positive rate at which the partial AUC stops.")
    threshold: float | None = key(
        optional(NUMBER), "null", "The deployed cut-off: positive from here up (below it, for a scorecard)."
    )
    classes: tuple[str, ...] | None = key(
        optional(distinct(several(TEXT, 2), str, spelling)),
        "null",
        "A multiclass model's classes, in the order of its scores.",
    )
    """As the user spelled them, since they name segments."""
    champion: str | None = key(
        optional(scalar(spell_value, "string", "number", "boolean")),
        "null",
        "The version that the others are compared with.",
    )
    retire_after: float = key(SOME_TIME, "45d", "Drop a superseded version or a segment that has been idle this long.")
    labels: Labels = key(section_of(Labels), None, "How predictions meet labels that come later.")
    reference: ReferenceSpec = key(
        structured.REFERENCE,
        "auto",
        "What drift is measured from: `auto`, `{first: 50000}`, `{first: 7d}`, `{file: PATH}` or `{auc: 0.85}`.",
    )
    drift: Drift = key(section_of(Drift), None, "When drift signals fire.")
    bins: tuple[Bins, ...] = ()
    """For those of `segments` that are numeric."""
    features: tuple[Feature, ...] = key(
        structured.FEATURES,
        "[]",
        "Up to 64 model inputs to watch: `[income, zip]`, or `{income: numeric, zip: category}`.",
    )
    ignored_score: tuple[float, ...] = key(several(NUMBER), "[]", "Scores that mean not scored, such as `-1`.")
    alert_rate: float = key(fraction(1), "0.01", "The share of top scores at which recall and precision are given.")
    scorecard: Scorecard | None = key(
        optional(structured.SCORECARD),
        "null",
        "Turns points into probabilities: `{points: 600, odds: 50, pdo: 20}`. Implies `higher_score: negative`.",
    )
    gini_thresholds: GiniThresholds = key(
        section_of(GiniThresholds), None, "When the validation report changes colour."
    )
    retention: float = key(
        SOME_TIME,
        "400d",
        "How long the history keeps an event, from arrival. At least `labels.wait` plus `labels.correct_for`.",
    )
    tags: tuple[str, ...] = key(
        structured.TAGS,
        "[]",
        "Fields kept with each prediction, to ask about. They make no series.",
    )
    group: str | None = key(
        optional(structured.GROUP), "null", "The field within which scores are ranked, for `grouped_auc`."
    )

    @property
    def watches_early(self) -> bool:
        labels = self.labels
        is_brief = labels.wait <= (DAY if labels.learned else 0)
        waits = not is_brief and (labels.release == "on_maturity" or labels.slow)
        return self.drift.enabled and self.drift.early and waits

    @property
    def kept_fields(self) -> tuple[str, ...]:
        """The fields whose text is kept with each prediction."""
        return tuple(dict.fromkeys((*self.segments, *self.tags, *filter(None, [self.group]))))

    @property
    def user_fields(self) -> tuple[str, ...]:
        """The fields that it reads beside an event's own."""
        return (*self.kept_fields, *(feature.name for feature in self.features))


MODEL = section_of(ModelSettings)


class Limits(Struct, frozen=True):
    body_bytes: int = key(
        above_zero(SIZE), "32MiB", "A request's body, once decompressed. Past it: 413, nothing applied."
    )
    line_bytes: int = key(above_zero(SIZE), "1MiB", "One event. A longer one is rejected, and reading goes on.")
    text_bytes: int = key(
        above_zero(SIZE), "256", "An id, model, version or segment value. Past it the event is rejected."
    )
    future: float = key(DURATION, "5m", "How far an event may be ahead of the daemon's clock before it is rejected.")
    versions: int = key(COUNT, "1000", "Versions, over all models. Events of one more are rejected.")
    segments: int = key(COUNT, "2000", "Segment streams. One more value counts only in its version's whole stream.")
    window_pairs: int = key(
        COUNT,
        "10_000_000",
        "Pairs in a time window, divided by any `classes`. Past it the oldest leave, and `truncated` is 1.",
    )
    ids: int = key(COUNT, "64_000_000", "Predictions with an id in the history.")
    free_disk_bytes: int = key(SIZE, "256MiB", "Disk to leave free. Below it writes get 503, and sources pause.")
    history_bytes: int | None = key(
        or_auto(above_zero(SIZE)),
        "auto",
        "Disk for the history. `auto` is 8GiB, or half of the space open to it if less.",
    )
    """None is `auto`."""


class Settings(Struct, frozen=True):
    """All that decides what the engine does with an event. It holds no secret."""

    defaults: ModelSettings = key(MODEL, None, "Settings for every model.")
    models: dict[str, ModelSettings] = key(named(MODEL), "{}", "Settings by model name, over those of `defaults`.")
    limits: Limits = key(section_of(Limits), None, "Bounds on input, memory and disk.")
    timezone: str = key(
        scalar(parse_timezone, "string"),
        "UTC",
        "The zone of times that name none, and of calendar periods, such as `Europe/Paris`.",
    )

    chosen: dict[str, ModelSettings] = {}
    """Of the models for which a label policy has been chosen, with that in force."""

    def of(self, model: str) -> ModelSettings:
        return self.chosen.get(model) or self.stated(model)

    def stated(self, model: str) -> ModelSettings:
        return self.models.get(model, self.defaults)

    @property
    def every_model(self) -> list[ModelSettings]:
        """As stated. A policy that has been chosen changes only `labels`."""
        return [self.defaults, *self.models.values()]

    @property
    def every_policy(self) -> list[ModelSettings]:
        return [*self.every_model, *self.chosen.values()]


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
    every: float = key(SOME_TIME, "1m", "How often to list object storage. Not for files on disk.")
    mapping: FieldMapping = FieldMapping()

    @property
    def name(self) -> str:
        return f"file:{self.path}"


def _once(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))


class KafkaSource(Struct, frozen=True):
    brokers: str = key(then(several(TEXT, 1), ",".join), None, "Required: `HOST:PORT` of one or more brokers.")
    topics: tuple[str, ...] = key(then(several(TEXT, 1), _once), None, "Required: the topics to read.")
    group: str = key(TEXT, "aucwatch", "The consumer group.")
    options: dict[str, str] = key(
        OPTIONS, "{}", "librdkafka settings. Each is a value, `{env: NAME}` or `{file: PATH}`."
    )
    """With their secrets filled in. Never log them."""
    mapping: FieldMapping = FieldMapping()


class SqlSource(Struct, frozen=True):
    title: str = key(
        TEXT, None, "Names the source in metrics and in the state. By default, the query's first table.", name="name"
    )
    url: Secret = key(
        SECRET, None, "Required: the database's SQLAlchemy URL, as a value, `{env: NAME}` or `{file: PATH}`."
    )
    query: str = key(TEXT, None, "Required: a `select` whose rows are events.")
    cursor: str = key(TEXT, None, "Required: a column of the query that grows as rows are added: an integer or a time.")
    every: float = key(SOME_TIME, "1m", "How often to look for new rows.")
    lookback: float = key(
        DURATION, "1d", "How long after a row with a higher cursor a row may commit and still be read; at least a day."
    )
    mapping: FieldMapping = FieldMapping()

    @property
    def name(self) -> str:
        return f"sql:{self.title}"


Source = FileSource | ObjectSource | KafkaSource | SqlSource


class Forward(Struct, frozen=True):
    """Where a daemon that keeps no windows passes its events on to."""

    url: str = key(
        optional(scalar(parse_url, "string")), None, "Keep no windows, and pass all events on to this daemon."
    )
    """With no slash at its end."""
    token_file: Path | None = key(optional(PATH), "null", "A file whose first line is the token to send.")
    spool_bytes: int = key(
        above_zero(SIZE), "1GiB", "Disk for events not yet passed on. Once full, writes are refused."
    )
    ca_file: Path | None = key(
        optional(PATH), "null", "The CAs that may sign that daemon's certificate. Null is the system's."
    )
    cert_file: Path | None = key(optional(PATH), "null", "A client certificate to show to that daemon.")
    key_file: Path | None = key(optional(PATH), "null", "The private key of that certificate.")


class Tls(Struct, frozen=True):
    cert_file: Path = key(
        optional(PATH), None, "The daemon's certificate chain, in PEM. With it, only HTTPS is served."
    )
    key_file: Path = key(optional(PATH), None, "The private key of that certificate.")
    client_ca_file: Path | None = key(
        optional(PATH), "null", "Clients must show a certificate signed by one of these CAs."
    )


_GAUGES = [figure.key for figure in FIGURES.values() if figure.gauge]


def _gauge(text: str) -> str:
    if text not in _GAUGES:
        raise ConfigError(f"there is no gauge {shown(text)}; {suggest(text.removeprefix('aucwatch_'), _GAUGES)}")
    return text


class Config(Struct, frozen=True):
    listen: tuple[str, int] = key(
        scalar(parse_listen, "string"), "127.0.0.1:9282", "`HOST:PORT` to serve on. Port 0 is any free one."
    )
    state_dir: Path = key(PATH, "aucwatch-data", "The folder for stored state.")
    mapping: FieldMapping = FieldMapping()
    settings: Settings = Settings()
    sources: tuple[Source, ...] = ()
    token_file: Path | None = key(
        optional(PATH),
        "null",
        "A file of admin tokens, one a line. Every change then needs a token.",
        name="auth.token_file",
    )
    gauges: tuple[str, ...] | None = key(
        optional(then(several(scalar(_gauge, "string", enum=_GAUGES), 1), _once)),
        "null",
        "The figures to export as gauges. Null is all.",
    )
    write_token_file: Path | None = key(
        optional(PATH), "null", "A file of tokens that may only post events.", name="auth.write_token_file"
    )
    read_token_file: Path | None = key(
        optional(PATH),
        "null",
        "A file of tokens that may only read. Reading then needs a token.",
        name="auth.read_token_file",
    )
    forward: Forward | None = None
    tls: Tls | None = None
    log_format: Literal["text", "json"] = key(
        choice("text", "json"), "text", "`text`, or `json` for one object a line.", name="log.format"
    )
    open: bool = key(FLAG, "false", "Serve beyond loopback with no token.", name="auth.open")
    hosts: tuple[str, ...] = key(
        several(scalar(parse_host, "string")),
        "[]",
        "Names that a daemon with no token answers to, beside `localhost` and IP addresses.",
    )
    """In lower case."""
    path: Path | None = None
    """Of the config file, if there is one. Absolute."""
