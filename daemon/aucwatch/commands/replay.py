"""The `replay` subcommand."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, command, option

from aucwatch.commands import options
from aucwatch.commands.options import assignments, named_fields
from aucwatch.errors import ConfigError

if TYPE_CHECKING:
    from aucwatch.replay.job import Job


@command(epilog=options.FILES_HELP)
@options.files
@options.config
@option("--window", multiple=True, metavar="SPAN", help="A count, a duration or all. Repeat it for several.")
@option("--segment", multiple=True, metavar="FIELD", help="Give each of its values figures of their own. Repeatable.")
@option("--feature", multiple=True, metavar="FIELD", help="A model input to watch for changes. Repeatable.")
@option("--tag", multiple=True, metavar="FIELD", help="Keep it with each prediction, to ask about. Repeatable.")
@option("--group", metavar="FIELD", help="Also rank scores within each of its values, such as a user.")
@option("--reference", type=Path, metavar="FILE", help="Pairs to measure drift from, such as the validation set.")
@option("--until", metavar="TIME", help="Run the clock to this time, and leave later events out.")
@options.columns
@option(
    "--by",
    type=Choice(["day", "week", "month", "quarter", "half", "year"]),
    metavar="PERIOD",
    help="Figures for each day, week, month, quarter, half or year of prediction time.",
)
@option(
    "--horizon", multiple=True, metavar="DURATION", help="With --by: count only labels within this long. Repeatable."
)
@option("--full", is_flag=True, help="Print every table and incident, however long that is.")
@option("--json", is_flag=True, help="Print the report as JSON.")
@option("--csv", is_flag=True, help="Print the figures as CSV.")
@option("--html", type=Path, metavar="OUT", help="Write the report as one file.")
@option("--openmetrics", type=Path, metavar="OUT", help="Write the metrics' history, for Prometheus to load.")
@option("--step", metavar="DURATION", help="Between the points of --openmetrics. Default: by its span.")
@option("--metric-label", multiple=True, metavar="NAME=VALUE", help="A label for all of --openmetrics, such as job.")
def replay(files: tuple[str, ...], full: bool, json: bool, csv: bool, **flags: Any) -> None:
    """Run the engine over files: what would the daemon have said?"""
    from aucwatch.commit.memory import share_one_heap
    from aucwatch.replay.job import run
    from aucwatch.replay.spreadsheet import as_csv
    from aucwatch.replay.summary import summary
    from aucwatch.replay.terminal import show

    if json and csv:
        raise ConfigError("--json and --csv both write to standard output; choose one")
    share_one_heap()
    outcome = run(job_of(files, **flags))
    gc.freeze()  # Or the exit would look through every object for cycles, several times.
    if json:
        show(outcome.as_json())
    else:
        show(as_csv(*outcome.rows) if csv else summary(outcome, None if full else "--full prints them all."))


def job_of(
    files: tuple[str, ...],
    *,
    config: Path | None,
    window: tuple[str, ...],
    segment: tuple[str, ...],
    feature: tuple[str, ...],
    tag: tuple[str, ...],
    group: str | None,
    timezone: str | None,
    reference: Path | None,
    until: str | None,
    fill: tuple[str, ...],
    replace: bool,
    id: tuple[str, ...],
    time_format: str | None,
    by: str | None = None,
    horizon: tuple[str, ...] = (),
    html: Path | None = None,
    openmetrics: Path | None = None,
    step: str | None = None,
    metric_label: tuple[str, ...] = (),
    **columns: str | None,
) -> "Job":
    """The commands that ask about files have the flags with no default here."""
    from aucwatch.replay.flags import Flags
    from aucwatch.replay.inputs import find_inputs
    from aucwatch.replay.plan import plan

    flags = Flags(
        config=config,
        columns=named_fields(id, **columns),
        time_format=time_format,
        fill=assignments("--set", fill),
        replace=replace,
        windows=window,
        segments=segment,
        features=feature,
        tags=tag,
        group=group,
        timezone=timezone,
        reference=reference,
        until=until,
        by=by,
        horizons=horizon,
        html=html,
        openmetrics=openmetrics,
        step=step,
        metric_labels=assignments("--metric-label", metric_label),
    )
    return plan(find_inputs(list(files)), flags)
