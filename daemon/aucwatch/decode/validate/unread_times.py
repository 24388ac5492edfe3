"""Events with no time, beside a column of times that nobody named. Dated at arrival, they would hide a fall."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from aucsketch.arrays import Flags
from aucwatch.config.model import Settings
from aucwatch.config.spelling import plain
from aucwatch.decode.fields import NEEDS_TIMES, TIME_NAME, wanted
from aucwatch.decode.raw import RawBatch, as_options, shown
from aucwatch.decode.validate.faults import Faults
from aucwatch.decode.validate.times import formats_for, reads_as_time
from aucwatch.events import Batch, Reason

MISSING_TIME = "the time is read from"
"""Starts the message where the mapping names a time that the events lack. `send` and `replay` stop at it."""

_OTHER_DATE = re.compile(r"birth|dob|expir", re.IGNORECASE)
_NUMBER = re.compile(r"[\d.,]+")
_SAMPLES = 8
_MOST_FIELDS = 200


def notice_unread_times(
    raw_batches: Sequence[RawBatch], batch: Batch, untimed: Flags, settings: Settings, live: bool, faults: Faults
) -> Iterator[str]:
    """`untimed` flags predictions and labels that wait for each other. Those of `send` and `replay` are rejected."""
    refusable: list[Flags] = []
    others, starts = untimed.copy(), list(accumulate((len(raw.lines) for raw in raw_batches), initial=0))
    for place, raw in enumerate(raw_batches):
        rows = slice(starts[place], starts[place + 1])
        if "time" not in raw.mapping.fields:
            others[rows] &= np.isnan(batch.score[rows])
        # Where there are default times, the sender is no longer there to hear a refusal.
        elif not live or (NEEDS_TIMES in raw.mapping.fill and not raw.default_times):
            refusable.append(np.zeros_like(untimed))
            refusable[-1][rows], others[rows] = untimed[rows], False
    for flags in (*refusable, others):
        # One row of each label, since often only the positives have a date.
        for code in range(min(len(batch.label.values), _SAMPLES)):
            if not (alike := flags & (batch.label.codes == code))[row := int(alike.argmax())]:
                continue
            raw = raw_batches[bisect_right(starts, row) - 1]
            if column := _unread_time(raw, int(batch.line[row]), settings):
                message = _message(raw, column, math.isnan(batch.score[row]))
                if flags is others:
                    yield message
                else:
                    faults.add(flags, Reason.BAD_TIME, partial(_same, message))
                break


def _same(message: str, _: int) -> str:
    return message


def _unread_time(raw: RawBatch, line: int, settings: Settings) -> str | None:
    event = dict(_flat(raw.event_at(line))) if raw.event_at else {}
    dated = [name for name, cell in list(event.items())[:_MOST_FIELDS] if _is_time(name, cell, raw.mapping.time_format)]
    if not dated:
        return None
    read = set(map(plain, wanted(raw.mapping, settings).values()))
    return next((name for name in dated if plain(name) not in read), None)


def _flat(event: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, cell in event.items():
        if isinstance(cell, dict) and above.count(".") < 3:
            yield from _flat(cell, f"{above}{name}.")
        else:
            yield above + name, cell


def _is_time(name: str, cell: Any, time_format: str | None) -> bool:
    """A number may as well be an account's, so it counts only under a name such as `paid_at`."""
    if type(cell) not in (str, int, float) or not 5 <= len(text := str(cell)) <= 60 or _OTHER_DATE.search(name):
        return False
    if _NUMBER.fullmatch(text) and text.count(".") < 2 and not TIME_NAME.search(name):
        return False
    return reads_as_time(cell, time_format) or bool(formats_for(cell))


def _message(raw: RawBatch, column: str, is_label: bool) -> str:
    kind, ours = ("labels", "label_time") if is_label else ("predictions", "time")
    cause = f"{kind} have no time"
    if "time" in raw.mapping.fields:
        cause = f"{MISSING_TIME} {shown(raw.mapping.fields['time'])}, which these {kind} lack"
    name = column if column.isprintable() and len(column) < 60 else "NAME"
    return (
        f"{cause}, and the times in {shown(column)} are not read. If they are the {kind}' own, "
        f"say so with {as_options(ours, name)} in the config"
    )
