"""What the flags of `replay` change in its config."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from aucsketch.cohorts.periods import Period
from aucwatch.config.document import suggest
from aucwatch.config.inherit import is_field_name
from aucwatch.config.keys import OPTIONAL_FIELDS, parse_time_format, parse_timezone
from aucwatch.config.load import known_fields, parse_duration, scores_by_label
from aucwatch.config.model import Config, Feature, FieldMapping, Horizon, ModelSettings, ReferenceSpec
from aucwatch.config.structured import MOST_FEATURES
from aucwatch.config.values import parse_window, shown
from aucwatch.decode import parse_time
from aucwatch.decode.fields import segment_fields
from aucwatch.errors import ConfigError
from aucwatch.replay.inputs import Input

_LABEL_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]*")
_OUR_LABELS = ("model", "version", "segment", "window", "signal", "kind", "reason", "le")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """As the command or the function was given them."""

    config: Path | None
    columns: Mapping[str, Sequence[str]]
    """Their names for each of our fields."""
    time_format: str | None
    fill: dict[str, str]
    replace: bool
    windows: Sequence[str]
    segments: Sequence[str]
    features: Sequence[str]
    tags: Sequence[str] = ()
    group: str | None = None
    timezone: str | None = None
    reference: Path | Input | None
    until: str | None
    by: str | None
    horizons: Sequence[str]
    html: Path | None
    openmetrics: Path | None
    step: str | None
    metric_labels: dict[str, str]

    @property
    def named_fields(self) -> set[str]:
        return {
            *self.columns,
            *_names(self.segments),
            *_names([*self.features, *self.tags, *filter(None, [self.group])]),
        }


def _names(texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


def with_streams(config: Config, segments: Sequence[str], windows: Sequence[str]) -> Config:
    """Segments are added to every model's, and windows replace them."""
    names = _names(segments)
    for name in names:
        if not is_field_name(name):
            raise ConfigError(f"--segment takes the name of a field that is not an event's own, not {shown(name)}")
    specs = [parse_window(text, allow_all=True) for text in windows]
    distinct = tuple({(spec.pairs, spec.seconds): spec for spec in specs}.values())

    def changed(model: ModelSettings) -> ModelSettings:
        if model.classes and "class" in names:
            raise ConfigError("--segment class is taken by a model's classes")
        fields = {name.casefold(): name for name in (*names, *model.segments)}
        return replace(model, segments=tuple(fields.values()), windows=distinct or model.windows)

    return with_each_model(config, changed)


def with_each_model(config: Config, change: Callable[[ModelSettings], ModelSettings]) -> Config:
    settings = config.settings
    models = {name: change(model) for name, model in settings.models.items()}
    return replace(config, settings=replace(settings, defaults=change(settings.defaults), models=models))


def with_features(config: Config, features: Sequence[str]) -> Config:
    """They are added to every model's."""
    names = _names(features)
    for name in names:
        if not is_field_name(name) or name in OPTIONAL_FIELDS:
            raise ConfigError(f"--feature takes the name of a field that is not an event's own, not {shown(name)}")

    def changed(model: ModelSettings) -> ModelSettings:
        every = {feature.name.casefold(): feature for feature in (*map(Feature, names), *model.features)}
        if len(every) > MOST_FEATURES:
            raise ConfigError(f"--feature makes {len(every):,} features; the most is {MOST_FEATURES}")
        return replace(model, features=tuple(every.values()))

    return with_each_model(config, changed) if names else config


def with_tags(config: Config, tags: Sequence[str], group: str | None) -> Config:
    """Tags are added to every model's."""
    for flag, name in [*(("--tag", name) for name in _names(tags)), *([("--group", group)] if group else [])]:
        if not is_field_name(name) or name in OPTIONAL_FIELDS:
            raise ConfigError(f"{flag} takes the name of a field that is not an event's own, not {shown(name)}")

    def changed(model: ModelSettings) -> ModelSettings:
        return replace(model, tags=tuple(dict.fromkeys((*model.tags, *_names(tags)))), group=group or model.group)

    return with_each_model(config, changed)


def with_timezone(config: Config, text: str | None) -> Config:
    if text is None:
        return config
    zone = parse_timezone(text)
    sources = tuple(replace(each, mapping=replace(each.mapping, timezone=zone)) for each in config.sources)
    settings, mapping = replace(config.settings, timezone=zone), replace(config.mapping, timezone=zone)
    return replace(config, settings=settings, mapping=mapping, sources=sources)


def parse_horizons(texts: Sequence[str]) -> list[Horizon]:
    try:
        found = {
            seconds: Horizon(text, seconds) for text in texts if (seconds := parse_duration(text)) > 0 or _no_span(text)
        }
    except ConfigError as error:
        raise ConfigError(f"--horizon: {error}") from None
    return [found[seconds] for seconds in sorted(found)]


def _no_span(text: str) -> NoReturn:
    raise ConfigError(f"{shown(text)} is no span of time; write it like 30d")


def with_horizons(config: Config, by: Period, horizons: Sequence[Horizon]) -> Config:
    """Periods are made of whole cohorts, and the wait must be long enough for every horizon."""

    def changed(model: ModelSettings) -> ModelSettings:
        labels = replace(model.labels, wait=max(model.labels.wait, horizons[-1].seconds), horizons=tuple(horizons))
        fits = (
            labels.period == by or (labels.period == "month" and by not in ("day", "week")) or labels.cohort == "hour"
        )
        return replace(model, labels=labels if fits else replace(labels, cohort="day"))

    return with_each_model(config, changed)


def check_replace(config: Config) -> None:
    if "replace" in segment_fields(config.settings):
        raise ConfigError("--replace cannot be used beside a segment called replace; rename the segment with `fields`")


def with_reference(config: Config, source: Path | Input | None) -> Config:
    if source is None:
        return config
    spec = ReferenceSpec(file=source.name if isinstance(source, Input) else str(source.absolute()))
    return with_each_model(config, lambda model: replace(model, reference=spec))


def with_mapping(
    config: Config, fields: Mapping[str, Sequence[str] | str | None], time_format: str | None, fill: dict[str, str]
) -> Config:
    """`fields` has their name, or for an id or a score their names, for each of ours."""
    known = known_fields(config.settings)
    for name in fill:
        if name not in known:
            raise ConfigError(f"--set {shown(name)} is neither an event's field nor a segment; {suggest(name, known)}")
    named = {ours: [theirs] if isinstance(theirs, str) else theirs for ours, theirs in fields.items() if theirs}
    for name in named.keys() & {*segment_fields(config.settings)} & {*OPTIONAL_FIELDS}:
        fix = "give the segment another name with `fields`"
        raise ConfigError(f"--{name.replace('_', '-')} cannot be used beside a segment called {name}; {fix}")

    def changed(mapping: FieldMapping) -> FieldMapping:
        mapping = mapping.naming(named)
        if scores_by_label(mapping):
            column = shown(mapping.theirs("label")[0])
            raise ConfigError(f"--score and --label are both {column}, which would rank perfectly; give each its own")
        pattern = parse_time_format(time_format) if time_format else mapping.time_format
        return replace(mapping, time_format=pattern, fill=mapping.fill | fill)

    sources = tuple(replace(source, mapping=changed(source.mapping)) for source in config.sources)
    return replace(config, mapping=changed(config.mapping), sources=sources)


def parse_until(text: str, config: Config) -> float:
    for time_format in config.mapping.time_format, None:
        with suppress(ValueError):
            return parse_time(text, time_format)
    raise ConfigError(f"--until {shown(text)} is not a time; write 2026-03-31 or 2026-03-31T18:00:00Z")


def check_metric_labels(labels: dict[str, str]) -> dict[str, str]:
    for name in labels:
        if not _LABEL_NAME.fullmatch(name) or name in _OUR_LABELS:
            raise ConfigError(f"--metric-label cannot be named {shown(name)}; it is for labels such as job")
    return labels
