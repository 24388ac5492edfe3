"""The `replay` subcommand."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from aucwatch.cli.options import (
    ConfigFile,
    Files,
    Fill,
    Ids,
    LabelTime,
    Predicted,
    Replace,
    assignments,
    named_fields,
)
from aucwatch.errors import ConfigError

_READING, _OUTPUT = "Reading the files", "Output"


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"
    HALF = "half"
    YEAR = "year"


def _field(help_text: str) -> object:
    return Option(metavar="FIELD", help=help_text, rich_help_panel=_READING)


def _output(*names: str, metavar: str | None = None, help_text: str) -> object:
    return Option(*names, metavar=metavar, help=help_text, rich_help_panel=_OUTPUT)


def replay(
    files: Files,
    config: ConfigFile = None,
    window: Annotated[
        list[str] | None, Option(metavar="SPAN", help="A count, a duration or all. Repeat it for several.")
    ] = None,
    segment: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Give each of its values figures of their own. Repeatable.")
    ] = None,
    feature: Annotated[
        list[str] | None, Option(metavar="FIELD", help="A model input to watch for changes. Repeatable.")
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs to measure drift from, such as the validation set.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Run the clock to this time, and leave later events out.")
    ] = None,
    fill: Fill = None,
    replace: Replace = False,
    score: Annotated[str | None, _field("The column that holds the score.")] = None,
    label: Annotated[str | None, _field("The column that holds the label.")] = None,
    time: Annotated[str | None, _field("The column that holds the time.")] = None,
    id: Ids = None,
    predicted: Predicted = None,
    label_time: LabelTime = None,
    time_format: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as %d/%m/%Y, or excel.", rich_help_panel=_READING)
    ] = None,
    by: Annotated[
        Period | None,
        _output(
            metavar="PERIOD", help_text="Figures for each day, week, month, quarter, half or year of prediction time."
        ),
    ] = None,
    horizon: Annotated[
        list[str] | None,
        _output(metavar="DURATION", help_text="With --by: count only labels within this long. Repeatable."),
    ] = None,
    json: Annotated[bool, _output("--json", help_text="Print the report as JSON.")] = False,
    csv: Annotated[bool, _output("--csv", help_text="Print the figures as CSV.")] = False,
    html: Annotated[Path | None, _output(metavar="OUT", help_text="Write the report as one file.")] = None,
    openmetrics: Annotated[
        Path | None, _output(metavar="OUT", help_text="Write the metrics' history, for Prometheus to load.")
    ] = None,
    step: Annotated[
        str | None, _output(metavar="DURATION", help_text="Between the points of --openmetrics. Default: by its span.")
    ] = None,
    metric_label: Annotated[
        list[str] | None, _output(metavar="NAME=VALUE", help_text="A label for all of --openmetrics, such as job.")
    ] = None,
) -> None:
    """Run the engine over files: what would the daemon have said?"""
    from aucwatch.replay.flags import Flags
    from aucwatch.replay.job import run
    from aucwatch.replay.plan import plan
    from aucwatch.replay.spreadsheet import as_csv
    from aucwatch.replay.summary import summary
    from aucwatch.terminal.inputs import find_inputs
    from aucwatch.terminal.output import show

    if json and csv:
        raise ConfigError("--json and --csv both write to standard output; choose one")
    flags = Flags(
        config=config,
        columns=named_fields(id, score=score, label=label, time=time, predicted=predicted, label_time=label_time),
        time_format=time_format,
        fill=assignments("--set", fill),
        replace=replace,
        windows=window or (),
        segments=segment or (),
        features=feature or (),
        reference=reference,
        until=until,
        by=by.value if by else None,
        horizons=horizon or (),
        html=html,
        openmetrics=openmetrics,
        step=step,
        metric_labels=assignments("--metric-label", metric_label),
    )
    outcome = run(plan(find_inputs(files), flags))
    gc.freeze()  # Or the exit would look through every object for cycles, several times.
    if json:
        show(outcome.as_json())
    else:
        show(as_csv(*outcome.rows) if csv else summary(outcome.report, *outcome.rows))
