"""From a call to its job. Whatever is wrong with the call is found here, before any work is done."""

from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from aucsketch.cohorts.periods import Period
from aucwatch.config.document import read_document
from aucwatch.config.values import parse_duration, shown
from aucwatch.errors import ConfigError
from aucwatch.replay import flags
from aucwatch.replay.inputs import Input, WithOwnId, own_ids
from aucwatch.replay.job import Job
from aucwatch.replay.zones import own_zone, watching_offsets

_PERIODS = [name for name in get_args(Period) if name != "hour"]


def plan(inputs: list[Input], given: flags.Flags) -> Job:
    if given.by not in (None, *_PERIODS):
        raise ConfigError(f"--by takes one of {', '.join(_PERIODS)}, not {shown(str(given.by))}")
    if given.horizons and not given.by:
        raise ConfigError("--horizon needs --by, as in --by month --horizon 90d")
    if (given.step or given.metric_labels) and not given.openmetrics:
        raise ConfigError("--step and --metric-label need --openmetrics")
    if (step := parse_duration(given.step) if given.step else None) is not None and step < 1:
        raise ConfigError("--step must be at least 1s")
    if ids := own_ids(inputs, given.columns.get("id", ())):
        inputs = [WithOwnId(source.path, source.status, source, own) for source, own in zip(inputs, ids, strict=True)]
        given = replace(given, columns={**given.columns, "id": ids[:1]})
    config = flags.config_of(given)
    if given.by and not given.timezone and not (given.config and "timezone" in read_document(given.config).entries()):
        if zone := own_zone(inputs, config):
            config = flags.config_of(replace(given, timezone=zone))
        inputs = [watching_offsets(source, cast(Period, given.by)) for source in inputs]
    also_read = [given.config, *(model.reference.file for model in config.settings.every_model)]
    job = Job(
        inputs,
        config,
        None if given.until is None else flags.parse_until(given.until, config),
        cast(Period | None, given.by),
        flags.parse_horizons(given.horizons),
        given.html,
        given.openmetrics,
        step,
        flags.check_metric_labels(given.metric_labels),
        reference=given.reference if isinstance(given.reference, Input) else None,
        also_read=[Path(path) for path in also_read if path],
    )
    job.check_outputs(given.html, given.openmetrics)
    return job
