"""What the flags of `replay` change in its config. Most are keys by another name, which the loader reads and checks."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from aucsketch.cohorts.periods import Period
from aucwatch.config.document import Node
from aucwatch.config.load import load_replay_config
from aucwatch.config.model import OPTIONAL_FIELDS, Config, Horizon, ModelSettings
from aucwatch.config.structured import horizons
from aucwatch.config.values import shown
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


def _flag(name: str, given: str | Sequence[str] | dict[str, Node]) -> Node:
    return Node(None, 0, given if isinstance(given, str | dict) else [_flag(name, text) for text in given], key=name)


def _option(field: str) -> str:
    return "--version-column" if field == "version" else f"--{field.replace('_', '-')}"


def config_of(given: Flags) -> Config:
    columns = {
        ours: _flag(_option(ours), theirs[0] if len(theirs) == 1 else theirs)
        for ours, theirs in given.columns.items()
        if any(theirs)
    }
    replacing = {"replace": _flag("--replace", "true")} if given.replace else {}
    fill = {name: _flag(f"--set {shown(name)}", value) for name, value in given.fill.items()}
    keys = {
        "windows": _flag("--window", given.windows),
        "segments": _flag("--segment", _names(given.segments)),
        "features": _flag("--feature", _names(given.features)),
        "tags": _flag("--tag", _names(given.tags)),
        "group": _flag("--group", given.group or ""),
        "timezone": _flag("--timezone", given.timezone or ""),
        "time_format": _flag("--time-format", given.time_format or ""),
        "fields": _flag("--score and --label", columns),
        "set": _flag("--set", fill | replacing),
    }
    if source := given.reference:
        file = source.name if isinstance(source, Input) else str(source.absolute())
        keys["reference"] = _flag("--reference", {"file": _flag("--reference", file)})
    config = load_replay_config(given.config, {name: node for name, node in keys.items() if node.content})
    for name in {*columns, *replacing} & {*segment_fields(config.settings)} & {*OPTIONAL_FIELDS}:
        fix = "give the segment another name with `fields`"
        raise ConfigError(f"{_option(name)} cannot be used beside a segment called {name}; {fix}")
    return config


def with_each_model(config: Config, change: Callable[[ModelSettings], ModelSettings]) -> Config:
    settings = config.settings
    models = {name: change(model) for name, model in settings.models.items()}
    return replace(config, settings=replace(settings, defaults=change(settings.defaults), models=models))


def parse_horizons(texts: Sequence[str]) -> list[Horizon]:
    return sorted(horizons().read(_flag("--horizon", texts)), key=lambda horizon: horizon.seconds)


def with_horizons(config: Config, by: Period, horizons: Sequence[Horizon]) -> Config:
    """Periods are made of whole cohorts. A horizon past the wait leaves it as it is, and with it the reference."""

    def changed(model: ModelSettings) -> ModelSettings:
        labels = replace(model.labels, horizons=tuple(horizons))
        fits = (
            labels.period == by or (labels.period == "month" and by not in ("day", "week")) or labels.cohort == "hour"
        )
        return replace(model, labels=labels if fits and "wait" not in labels.auto else replace(labels, cohort="day"))

    return with_each_model(config, changed)


def parse_until(text: str, config: Config) -> float:
    for time_format in config.mapping.time_format, None:
        with suppress(ValueError):
            return parse_time(text, time_format, config.settings.timezone)
    raise ConfigError(f"--until {shown(text)} is not a time; write 2026-03-31 or 2026-03-31T18:00:00Z")


def check_metric_labels(labels: dict[str, str]) -> dict[str, str]:
    for name in labels:
        if not _LABEL_NAME.fullmatch(name) or name in _OUR_LABELS:
            raise ConfigError(f"--metric-label cannot be named {shown(name)}; it is for labels such as job")
    return labels
