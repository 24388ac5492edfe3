"""Apply the records that are ready, in one commit with their offsets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from msgspec.structs import replace

from aucwatch.config.model import HOUR
from aucwatch.decode import Draft, check, parse_records
from aucwatch.engine.commands import Ingest
from aucwatch.engine.engine import Engine, refusals
from aucwatch.errors import WritesRefused
from aucwatch.events import Texts
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.holdings import Holdings
from aucwatch.sources.kafka.lanes import Lane, Records, ready
from aucwatch.sources.kafka.writing import Recorder, Writer

_REJECTIONS_SHOWN = 20


@dataclass(slots=True)
class _Parcel:
    lane: Lane
    records: Records
    draft: Draft


def deliver(group: Group, holdings: Holdings, writer: Writer) -> None:
    """On `WritesRefused` the records stay held."""
    if refusal := writer.recorder.refusal:
        raise WritesRefused(refusal)
    parcels = []
    for lane, count in ready(holdings.lanes.values()):
        records, reading = lane.held[:count], group.readings[lane.place.topic]
        draft = parse_records(records.values, records.times.tolist(), _lines(records), reading, writer.settings)
        parcels.append(_Parcel(lane, records, draft))
    if parcels:
        writer.call(lambda: _commit(parcels, holdings, writer.recorder)).result()
    for parcel in parcels:
        parcel.lane.held = parcel.lane.held[len(parcel.records.values) :]


def _lines(records: Records) -> Sequence[int]:
    offsets = records.offsets
    if len(offsets) and offsets[-1] - offsets[0] + 1 == len(offsets):
        return range(int(offsets[0]), int(offsets[-1]) + 1)
    lines: list[int] = offsets.tolist()
    return lines


def _commit(parcels: Sequence[_Parcel], holdings: Holdings, recorder: Recorder) -> None:
    clock = replace(recorder.clock(), logged=True)
    checked = check([parcel.draft for parcel in parcels], recorder.engine.settings, clock.now)
    batch = checked.batch
    rows = [slice(*ends) for ends in pairwise(accumulate(checked.sizes, initial=0))]
    ranks, positions, models = [], {}, {}
    for parcel, own in zip(parcels, rows, strict=True):
        lane, records = parcel.lane, parcel.records
        ranks.append(records.ranks[records.offsets.searchsorted(batch.line[own])])
        positions[lane] = replace(lane.position, offset=lane.offset_after(len(records.values)))
        if seen := _models_seen(lane, batch.model[own], clock.now, recorder.engine):
            models[lane] = seen
    if models:
        holdings.show(coming=models)

    order = np.argsort(np.concatenate(ranks), kind="stable")
    reasons = Counter(rejection.reason.value for found in checked.rejections for rejection in found)
    command = Ingest(clock, batch[order] if len(parcels) > 1 else batch, dict(reasons), end_waits=False)
    fates = np.empty(len(batch), np.int64)
    fates[order] = holdings.commit(command, positions, models)

    for notice in checked.notices:
        recorder.rejections.notice(notice)
    for parcel, own, found in zip(parcels, rows, checked.rejections, strict=True):
        # The oldest, so that one event ahead of its neighbours ends no wait early.
        if (oldest := float(np.fmin.reduce(batch.time[own], initial=np.inf))) < np.inf:
            parcel.lane.event_time = oldest
        for rejection in (found + refusals(fates[own], batch.line[own]))[:_REJECTIONS_SHOWN]:
            place = f"{parcel.lane.place}, offset {rejection.line}"
            recorder.rejections.add_request(place, rejection.reason.value, rejection.message, clock.now)


def _models_seen(lane: Lane, column: Texts, now: float, engine: Engine) -> dict[str, float] | None:
    """The lane's models with those of a column, if that changes them."""
    hour = now // HOUR * HOUR
    names = {name for code in np.flatnonzero(np.bincount(column.codes)) if (name := column.values[code])}
    if all(lane.models.get(name) == hour for name in names):
        return None
    known = lane.models
    # Names that `limits.versions` has refused must not pile up here.
    if len(known) > 2 * engine.settings.limits.versions:
        admitted = {version.model for version in engine.catalog.versions.values()}
        known = {name: last for name, last in known.items() if name in admitted}
    return known | dict.fromkeys(names, hour)
