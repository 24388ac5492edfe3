"""The slices of each incident. Readers work them out from the history, so the search never holds up a write."""

import math
import time
from collections.abc import Container
from dataclasses import dataclass, replace
from datetime import datetime
from weakref import WeakKeyDictionary

import numpy as np

from aucwatch.config.model import ModelSettings
from aucwatch.errors import ConfigError
from aucwatch.history.table import BLOCK
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.signals.incidents import FALLS, Incident, incidents_of
from aucwatch.monitor.signals.records import DriftEvent, FallenSlice, SegmentDrop
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import ALL_VERSIONS
from aucwatch.query.question import Question
from aucwatch.query.records import CLASS, Records
from aucwatch.query.slices import LAST, Place, after, first_places, reference_end, searched_fields, slices

MOST_ROWS = 2_000_000
"""Of an incident's predictions, about so many of the first are read."""
_GROWTH = 1.25
"""For a scrape or the page, an open incident is searched again only when its rows have grown by this factor."""
_PATIENCE, _LITTLE_PATIENCE = 20.0, 1.0
"""The seconds within which a reader begins searches."""


@dataclass(frozen=True, slots=True)
class _Searched:
    stamp: object
    size: int
    """The predictions and labels that the model had had."""
    rows: int
    """About how many were the incident's."""
    slices: list[FallenSlice]
    summary: str | None


_searched = WeakKeyDictionary[Engine, dict[object, _Searched]]()


def add_slices(engine: Engine, events: list[DriftEvent], models: Container[str], may_lag: bool) -> None:
    """Fill in these copies of all events, for some models.

    Open incidents go first, and then the newest. What a reader has no patience for, the next one takes up.
    """
    deadline = time.monotonic() + (_LITTLE_PATIENCE if may_lag else _PATIENCE)
    earlier, kept = _searched.get(engine, {}), dict[object, _Searched]()
    newest_first = incidents_of(events)[::-1]
    for incident in sorted(newest_first, key=lambda each: each.ended is not None):
        lead, snapshot = incident.lead, engine.history.snapshot(incident.lead.model)
        key, size = (lead.source, lead.event, lead.time), snapshot.predictions.end + snapshot.labels.table.end
        found, settings = earlier.get(key), engine.settings.of(lead.model)
        stamp = incident.ended and incident.ended.time, settings, engine.changes[lead.model]
        is_due = found is None or found.stamp != stamp
        if found and not incident.ended:
            is_due |= size - found.size > (_GROWTH - 1) * found.rows * may_lag
        if is_due and lead.model in models and time.monotonic() < deadline:
            found = _Searched(stamp, size, *_search(engine, incident))
        if found:
            kept[key] = found
            _tell(incident, found, settings)
    _searched[engine] = kept


def _tell(incident: Incident, found: _Searched, settings: ModelSettings) -> None:
    drops: dict[str, float] = {}
    for each in found.slices:
        for name, value in each.where.items():
            if name in settings.segments and value and each.auc is not None and each.reference_auc is not None:
                drops.setdefault(f"{name}={value}", each.reference_auc - each.auc)
    lead, (start, end) = incident.lead, _times(incident, settings)
    for fire in (episode.fire for episode in incident.episodes):
        if fire is lead or (fire.signal in FALLS and fire.segment == lead.segment):
            fire.slices, fire.slices_summary = found.slices, found.summary
            fire.slices_span = rfc3339(start), rfc3339(end)
            if not fire.segment and fire.signal in FALLS:
                fire.segments = fire.segments or [SegmentDrop(*each) for each in drops.items()]


def _search(engine: Engine, incident: Incident) -> tuple[int, list[FallenSlice], str | None]:
    lead = incident.lead
    field, _, value = lead.segment.partition("=")
    version = None if lead.version == ALL_VERSIONS else lead.version
    stream = Question(version=version, where={field: (value,)} if field else {})
    try:
        records = Records.of(engine, lead.model)
        if searched_fields(records) in ([], ["version"]):  # Which version is to blame, the signals say.
            return 0, [], None
        since, until = _span(records, stream, incident)
        starts = np.sort(records.snapshot.predictions.zones()[:, 0])
        starts = starts[(starts >= since[0]) & (starts <= until[0])]
        if len(starts) > MOST_ROWS // BLOCK and starts[MOST_ROWS // BLOCK] > since[0]:
            until = starts.item(MOST_ROWS // BLOCK), 0
        # A segment's fall may be a part of a larger slice's, or lie in a part of its own.
        answer = slices(records, stream if field == CLASS else replace(stream, where={}), since, until)
    except ConfigError:  # Its version or its field has gone.
        return 0, [], "The history no longer holds its predictions."
    return len(starts) * BLOCK, answer["slices"], answer["summary"]


def _times(incident: Incident, settings: ModelSettings) -> tuple[float, float]:
    """From when until when its predictions were made."""
    lead, clear = incident.lead, incident.ended
    onset = _seconds(lead.onset_scored_time or lead.onset_time)
    if clear is None or clear.time is None:
        return onset, math.inf
    matured = settings.labels.release == "on_maturity" and clear.signal in ("sequential", "level")
    return onset, max(_seconds(clear.time) - settings.labels.wait * matured, onset) + 1


def _span(records: Records, stream: Question, incident: Incident) -> tuple[Place, Place]:
    lead, clear, (onset, end) = incident.lead, incident.ended, _times(incident, records.settings)
    since, until = (onset, 0.0), (end, 0.0)
    if lead.signal in ("sequential", "level") and reference_end(records, stream, (onset + 1, 0))[0] >= onset:
        # Times do not tell the fall from the reference: there are none, or all came at once. The pairs' order does.
        last = clear.event if clear and clear.source == lead.source else 0
        places = first_places(records, stream, max(first := max((lead.onset_event or 1) - 1, 1), last))
        if len(places) >= first and not records.lacks_start(-math.inf):
            since, until = after(places[first - 1]), after(places[last - 1]) if 0 < last <= len(places) else LAST
    return since, until


def _seconds(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else -math.inf
