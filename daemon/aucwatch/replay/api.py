"""`aucwatch.replay`. Every import of aucwatch loads this module, so it imports the rest only when called."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from datetime import date, timedelta
    from os import PathLike

    from aucwatch.replay.result import ReplayResult


class ReplayError(ValueError):
    """The call or its input is wrong: a column is missing, say, or a frame is empty. The message says which."""


def replay(
    frame: object,
    *,
    score: str | Sequence[str] | None = None,
    label: str | None = None,
    time: str | None = None,
    id: str | Sequence[str] | None = None,
    version_column: str | None = None,
    predicted: str | None = None,
    label_time: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    set: Mapping[str, object] | None = None,
    replace: bool = False,
    config: str | PathLike[str] | None = None,
    window: str | int | timedelta | Sequence[str | int | timedelta] | None = None,
    segment: str | Sequence[str] | None = None,
    feature: str | Sequence[str] | None = None,
    tag: str | Sequence[str] | None = None,
    group: str | None = None,
    reference: object = None,
    until: str | date | None = None,
    by: str | None = None,
    horizon: str | timedelta | Sequence[str | timedelta] | None = None,
    html: str | PathLike[str] | None = None,
    openmetrics: str | PathLike[str] | None = None,
    step: str | timedelta | None = None,
    metric_label: Mapping[str, str] | None = None,
) -> ReplayResult:
    """Run the daemon's engine over past scores and labels.

    `frame` is a path, a pandas, Polars or Arrow table, or a list of those. `reference` is one path or table. The other
    keywords are the flags of `aucwatch replay`; one that can be repeated takes a value or a list.

        result = aucwatch.replay(loans, score="pd", label="defaulted", time="booked", by="quarter")

    Nothing is printed: warnings and rejected rows are in `result.messages`, and in the result's display.
    Raises `ReplayError` for a missing column, an empty frame, and any other fault in the call or the input.
    """
    from pathlib import Path

    from aucwatch.errors import Failure
    from aucwatch.replay import arguments
    from aucwatch.replay.flags import Flags
    from aucwatch.replay.job import run
    from aucwatch.replay.plan import plan
    from aucwatch.replay.result import ReplayResult, collected_messages

    text, texts = arguments.text, arguments.texts
    named = {"score": score, "label": label, "time": time, "id": id, "predicted": predicted, "label_time": label_time}
    named["version"] = version_column
    fill = {name: text(value) for name, value in (set or {}).items()}
    try:
        with collected_messages() as messages:
            flags = Flags(
                config=None if config is None else Path(config),
                columns={ours: texts(theirs) for ours, theirs in named.items() if theirs is not None},
                time_format=time_format,
                fill=fill,
                replace=replace,
                windows=texts(window),
                segments=texts(segment),
                features=texts(feature),
                tags=texts(tag),
                group=group,
                timezone=None if timezone is None else text(timezone),
                reference=arguments.reference(reference),
                until=None if until is None else text(until),
                by=by,
                horizons=texts(horizon),
                html=None if html is None else Path(html),
                openmetrics=None if openmetrics is None else Path(openmetrics),
                step=None if step is None else text(step),
                metric_labels=dict(metric_label or {}),
            )
            job = plan(arguments.inputs(frame), flags)
            job.required = flags.named_fields
            return ReplayResult(job, run(job), messages)
    except Failure as error:
        raise ReplayError(str(error)) from None
