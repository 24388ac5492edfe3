"""Which calendar `--by` cuts periods in, where nobody has stated a time zone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.cohorts.periods import Period, period_starts, to_wall
from aucwatch.config.model import Config, FieldMapping, Settings
from aucwatch.config.values import parse_timezone
from aucwatch.decode import RawBatch
from aucwatch.decode.fields import TIMESTAMP
from aucwatch.decode.loops import types_in
from aucwatch.decode.validate.times import parse_times
from aucwatch.errors import Failure
from aucwatch.replay.inputs import Input, Wrapped
from aucwatch.replay.terminal import Bar

_OFFSET = re.compile(r"(?:^|\d:\d\d(?:[.,]\d+)?(?: ?[ap]m)? ?)([+-])(\d\d):?(\d\d)?$", re.IGNORECASE)
_FIRST_INPUTS = 20
_MOVED = (
    "its times have an offset from {zone}, in which periods are cut, and that puts some rows in another {by} than "
    "their own calendar does. For local periods, name the zone, as in --timezone Europe/Paris"
)


def own_zone(inputs: Sequence[Input], config: Config) -> str | None:
    """That of the first typed column that holds the times of scores."""
    for source in inputs[:_FIRST_INPUTS]:
        raw_batches: Any = source.raw_batches(config.mapping, config.settings, Bar())
        with suppress(Failure), closing(raw_batches):  # Reading it in earnest will say what is wrong.
            if source.can_reread and (raw := next(raw_batches, None)) and "score" in raw.columns:
                return raw.zone and _named(raw.zone)
    return None


def _named(zone: str) -> str | None:
    """Arrow's zone may be a bare offset. The names for those have the opposite sign."""
    if offset := _OFFSET.match(zone):
        hours = _seconds(offset) / 3600
        zone = f"Etc/GMT{-hours:+g}" if hours else "UTC"
    with suppress(Failure):
        return parse_timezone(zone)
    return None


def _seconds(offset: re.Match[str] | None) -> float:
    return int(f"{offset[1]}1") * (int(offset[2]) * 3600 + int(offset[3] or 0) * 60) if offset else np.nan


def watching_offsets(source: Input, by: Period) -> Input:
    return _Watched(source.path, source.status, source, by)


@dataclass(frozen=True, eq=False)
class _Watched(Wrapped):
    """An input that gets a notice if the periods are not those of its own clock."""

    by: Period

    def raw_batches(
        self, mapping: FieldMapping, settings: Settings, bar: Bar, whole: bool = False
    ) -> Iterator[RawBatch]:
        warned = False
        for raw in self.source.raw_batches(mapping, settings, bar, whole):
            if not warned and (warned := _moves_a_row(raw, self.by, settings.timezone)):
                raw.notices.append(_MOVED.format(zone=settings.timezone, by=self.by))
            yield raw


def _moves_a_row(raw: RawBatch, by: Period, zone: str) -> bool:
    cells = raw.columns.get("time") or raw.columns.get(TIMESTAMP) or []
    if "score" not in raw.columns or str not in types_in(cells) or (raw.zone and _named(raw.zone) == zone):
        return False
    texts = [cell if type(cell) is str else "" for cell in cells]
    # An offset lies in the last letters, which vary little.
    if not raw.zone and not any("+" in end or "-" in end for end in {text[10:][-6:] for text in texts}):
        return False
    times, _ = parse_times(texts, raw.mapping.time_format, zone)
    known = ~np.isnan(times)
    if raw.zone and (own := _named(raw.zone)):
        wall: Floats = to_wall(times[known], own)
    else:
        offsets = np.array([_seconds(_OFFSET.search(raw.zone or text[-40:])) for text in texts])
        known &= ~np.isnan(offsets)
        wall = (times + offsets)[known]
    return bool((period_starts(wall, by) != period_starts(to_wall(times[known], zone), by)).any())
