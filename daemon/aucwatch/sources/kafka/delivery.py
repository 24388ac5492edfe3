"""Apply the records that are ready, in one commit with their offsets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from msgspec.structs import replace

from aucwatch.config.model import HOUR
from aucwatch.decode import RawBatch, check, parse_records
from aucwatch.engine.commands import Ingest
from aucwatch.engine.engine import Engine, refusals
from aucwatch.errors import WritesRefused
from aucwatch.events import Texts
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.owned import OwnedPartitions
from aucwatch.sources.kafka.partitions import Partition, Records, ready
from aucwatch.sources.kafka.writing import Recorder, Writer

_REJECTIONS_SHOWN = 20


@dataclass(slots=True)
class _Parcel:
    partition: Partition
    records: Records
    raw: RawBatch


def deliver(group: Group, owned: OwnedPartitions, writer: Writer) -> None:
    """On `WritesRefused` the records stay held."""
    if refusal := writer.recorder.refusal:
        raise WritesRefused(refusal)
    parcels = []
    for partition, count in ready(owned.partitions.values()):
        records, mapping = partition.held[:count], group.mappings[partition.key.topic]
        raw = parse_records(records.values, records.times.tolist(), _lines(records), mapping, writer.settings)
        parcels.append(_Parcel(partition, records, raw))
    if parcels:
        writer.call(lambda: _commit(parcels, owned, writer.recorder)).result()
    for parcel in parcels:
        parcel.partition.held = parcel.partition.held[len(parcel.records.values) :]


def _lines(records: Records) -> Sequence[int]:
    offsets = records.offsets
    if len(offsets) and offsets[-1] - offsets[0] + 1 == len(offsets):
        return range(int(offsets[0]), int(offsets[-1]) + 1)
    lines: list[int] = offsets.tolist()
    return lines


def _commit(parcels: Sequence[_Parcel], owned: OwnedPartitions, recorder: Recorder) -> None:
    clock = replace(recorder.clock(), logged=True)
    checked = check([parcel.raw for parcel in parcels], recorder.engine.settings, clock.now)
    batch = checked.batch
    rows = [slice(*ends) for ends in pairwise(accumulate(checked.sizes, initial=0))]
    ranks, positions, models = [], {}, {}
    for parcel, own in zip(parcels, rows, strict=True):
        partition, records = parcel.partition, parcel.records
        ranks.append(records.ranks[records.offsets.searchsorted(batch.line[own])])
        positions[partition] = replace(partition.position, offset=partition.offset_after(len(records.values)))
        if seen := _models_seen(partition, batch.model[own], clock.now, recorder.engine):
            models[partition] = seen
    if models:
        owned.show(coming=models)

    order = np.argsort(np.concatenate(ranks), kind="stable")
    reasons = Counter(rejection.reason.value for found in checked.rejections for rejection in found)
    command = Ingest(clock, batch[order] if len(parcels) > 1 else batch, dict(reasons), end_waits=False)
    statuses = np.empty(len(batch), np.int64)
    statuses[order] = owned.commit(command, positions, models)

    for notice in checked.notices:
        recorder.rejections.notice(notice)
    for parcel, own, found in zip(parcels, rows, checked.rejections, strict=True):
        # The oldest, so that one event ahead of its neighbours ends no wait early.
        if (oldest := float(np.fmin.reduce(batch.time[own], initial=np.inf))) < np.inf:
            parcel.partition.event_time = oldest
        for rejection in (found + refusals(statuses[own], batch.line[own]))[:_REJECTIONS_SHOWN]:
            place = f"{parcel.partition.key}, offset {rejection.line}"
            recorder.rejections.add_request(place, rejection.reason.value, rejection.message, clock.now)


def _models_seen(partition: Partition, column: Texts, now: float, engine: Engine) -> dict[str, float] | None:
    """The partition's models with those of a column, if that changes them."""
    hour = now // HOUR * HOUR
    names = {name for code in np.flatnonzero(np.bincount(column.codes)) if (name := column.values[code])}
    if all(partition.models.get(name) == hour for name in names):
        return None
    known = partition.models
    # Names that `limits.versions` has refused must not pile up here.
    if len(known) > 2 * engine.settings.limits.versions:
        admitted = {version.model for version in engine.catalog.versions.values()}
        known = {name: last for name, last in known.items() if name in admitted}
    return known | dict.fromkeys(names, hour)
