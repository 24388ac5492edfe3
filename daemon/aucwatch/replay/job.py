"""One replay, from its inputs to its outputs."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import json
from msgspec.structs import replace

from aucsketch.cohorts.periods import Period
from aucwatch.config.model import DAY, Config, FieldMapping, Horizon, ModelSettings, Settings
from aucwatch.config.values import ALL
from aucwatch.decode import RawBatch
from aucwatch.errors import Failure
from aucwatch.export.cohorts import CohortFigures, cohort_figures
from aucwatch.export.figures import WindowFigures
from aucwatch.export.report import Report
from aucwatch.export.verdicts import Validation, validate
from aucwatch.export.view import View
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.replay.cautions import after_until, cautions
from aucwatch.replay.flags import with_each_model, with_horizons
from aucwatch.replay.inputs import Input, total_bytes
from aucwatch.replay.outputs import check_outputs, write_output
from aucwatch.replay.periods import PeriodFigures, period_figures
from aucwatch.replay.player import Player, Sampler
from aucwatch.replay.reading import Events
from aucwatch.replay.spool import Spool
from aucwatch.replay.terminal import Bar, counted, progress_bar, say
from aucwatch.service.references import read_path, reference_files


@dataclass
class Job:
    inputs: list[Input]
    config: Config
    until: float | None = None
    by: Period | None = None
    horizons: Sequence[Horizon] = ()
    html: Path | None = None
    openmetrics: Path | None = None
    step: float | None = None
    metric_labels: dict[str, str] = field(default_factory=dict)
    reference: Input | None = None
    """Read in place of every `reference.file`."""
    also_read: Sequence[Path] = ()
    required: Collection[str] = ()
    """Fields that some input must have."""

    def check_outputs(self, *paths: Path | None) -> None:
        check_outputs([path for path in paths if path], self.inputs, self.also_read)

    def read_reference(self, path: str, mapping: FieldMapping, settings: Settings) -> Iterator[RawBatch]:
        if self.reference:
            return self.reference.raw_batches(mapping, settings, Bar())
        return read_path(path, mapping, settings)


@dataclass
class Outcome:
    report: Report
    periods: list[PeriodFigures] | None
    now: float
    after_until: int
    cohorts: list[CohortFigures]
    validation: Validation
    events: Events
    view: View

    @property
    def rows(self) -> tuple[Sequence[WindowFigures], str]:
        """Those to show, and what they are."""
        return (self.report.windows, "window") if self.periods is None else (self.periods, "period")

    def as_json(self) -> str:
        extra: dict[str, Any] = {"now": _stamp(self.now), "after_until": self.after_until, "cohorts": self.cohorts}
        extra["verdicts"] = self.validation.verdicts
        if self.periods is not None:
            extra["periods"] = [row.as_json() for row in self.periods]
        return json.format(json.encode(self.report.as_json() | extra)).decode() + "\n"


def run(job: Job, events: Events | None = None) -> Outcome:
    """`events` are those of an earlier run, whose inputs may have changed or been used up since."""
    config = with_each_model(job.config, _keeping_all_pairs) if job.by else job.config
    if job.by and job.horizons:
        config = with_horizons(config, job.by, job.horizons)
    with closing(Spool()) as spool, progress_bar() as bar:
        if events is None:
            files, warnings = reference_files(config, job.read_reference)
            events = Events(
                job.inputs, config, math.inf if job.until is None else job.until, job.required, files, warnings
            )
            bar.begin("Reading", total_bytes(job.inputs))
            events.read(bar)
        _check_times(job, events)
        timeline, (engine, models) = None, events.engine()
        if job.html:  # The page and the metrics are slow to import, and most replays want neither.
            from aucwatch.page import Timelines, html_report

            timeline = Timelines()
        engine.cohorts.keeps_all = bool(job.horizons)

        end = events.last if job.until is None else job.until
        samplers = []
        if job.openmetrics and events.timed_count:
            from aucwatch.replay.backfill import Backfill, choose_step

            backfill = Backfill(engine, config, job.metric_labels, spool)
            samplers.append(Sampler(choose_step(end - events.first, job.step), backfill.look))
        if timeline and events.timed_count:
            # Pairs also mature, and time windows drain, while no event comes.
            samplers.append(Sampler(max((end - events.first) / 100, 1), lambda _: timeline.sample(View(engine))))
        bar.begin("Replaying", engine.totals.accepted)
        Player(engine, models, end, timeline).play(events.first, samplers, bar)

        bar.begin("Summing up", None)
        for caution in cautions(engine, events, job.horizons):
            engine.notices.add(caution)
        report = Report(view := View(engine))
        if events.timed_count or events.untimed_count:
            _say_counts(report, events, config.settings)
        periods = list(period_figures(view, job.by, job.horizons)) if job.by else None
        validation = validate(view, periods)
        if job.html and timeline:
            title = ", ".join(Path(source.name).name for source in job.inputs[:3]) + ", ..." * (len(job.inputs) > 3)
            view.notices += after_until(events)
            page = html_report(view, timeline, title, events.warnings.shown, validation=validation, config=config)
            write_output(job.html, [page.encode()])
        if not report.totals.accepted:
            raise _nothing_usable(events)
        events.warnings.warn_of_report(report.warnings, report.version_warnings)
        if job.openmetrics:
            write_output(job.openmetrics, backfill.text())
        return Outcome(report, periods, end, events.after_until, list(cohort_figures(view)), validation, events, view)


def _keeping_all_pairs(model: ModelSettings) -> ModelSettings:
    return model if ALL in model.windows else replace(model, windows=(*model.windows, ALL))


def _nothing_usable(events: Events) -> Failure:
    fates = (events.rejected, "rejected"), (events.after_until, "after --until")
    return events.warnings.nothing_usable(*(f"{counted(count, 'event')} {fate}" for count, fate in fates if count))


def _check_times(job: Job, events: Events) -> None:
    if events.untimed_count and not events.timed_count and (job.by or job.openmetrics):
        flag = "--by" if job.by else "--openmetrics"
        raise Failure(f"{flag} needs events with a time, and there is none; name its column with --time")
    if events.last > time.time() + DAY:
        say(f"warning: the latest time, {_stamp(events.last)}, is in the future; --until leaves such events out")


def _say_counts(report: Report, events: Events, settings: Settings) -> None:
    totals = report.totals
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in totals.rejected.items())
    rejected = f"{sum(totals.rejected.values()):,} rejected{f' ({reasons})' if reasons else ''}"
    say(f"{totals.accepted:,} accepted, {counted(totals.duplicates, 'duplicate')}, {rejected}.")
    rare = {kind: getattr(totals, kind) for kind in ("corrected", "conflicting", "late", "unscored")}
    if any(rare.values()):
        say(f"Among them: {', '.join(f'{count:,} {kind}' for kind, count in rare.items() if count)}.")
    if events.timed_count:
        say(f"Times run from {_stamp(events.first)} to {_stamp(events.last)}.")
    for line in after_until(events):
        say(line)
    if events.untimed_count and events.timed_count:
        say(f"{counted(events.untimed_count, 'event')} without a time went first.")
    elif events.untimed_count and any(spec.seconds for model in settings.every_model for spec in model.windows):
        say("No event has a time, so time windows are empty. --time names its column.")


def _stamp(moment: float) -> str | None:
    return rfc3339(moment) if math.isfinite(moment) else None
