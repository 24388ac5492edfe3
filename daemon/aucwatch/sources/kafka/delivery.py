"""Submit the records that are ready, in one commit with their offsets."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from aucwatch.config.model import HOUR
from aucwatch.decode import parse_records
from aucwatch.engine.engine import Engine
from aucwatch.errors import WritesRefused
from aucwatch.events import Batch, Texts
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.owned import OwnedPartitions, position_rows
from aucwatch.sources.kafka.partitions import Partition, Records, ready
from aucwatch.writer.submission import Submission
from aucwatch.writer.thread import Writer
from aucwatch.writer.watermark import oldest_time


def deliver(group: Group, owned: OwnedPartitions, writer: Writer) -> None:
    """On `WritesRefused` the records stay held."""
    if refusal := writer.recorder.refusal:
        raise WritesRefused(refusal)
    counts, models = dict(ready(owned.partitions.values())), dict[Partition, dict[str, float]]()
    positions = {each: replace(each.position, offset=each.offset_after(count)) for each, count in counts.items()}

    def submission(partition: Partition, records: Records) -> Submission:
        def before_commit(batch: Batch) -> None:
            if seen := _models_seen(partition, batch.model, writer.recorder.clock().now, writer.recorder.engine):
                models[partition] = seen
                owned.show(coming=models)
            made.positions = position_rows(partition.key, positions[partition], seen)
            partition.event_time = oldest_time(batch, partition.event_time)

        mapping = group.mappings[partition.key.topic]
        raw = parse_records(records.values, records.times.tolist(), _lines(records), mapping, writer.settings)
        made = Submission(f"{partition.key}, offset", [raw], before_commit=before_commit)
        made.rank = lambda offsets: records.ranks[records.offsets.searchsorted(offsets)]
        return made

    if counts:
        writer.submit([submission(each, each.held[:count]) for each, count in counts.items()], logged=True).result()
    for partition, count in counts.items():
        partition.position, partition.held = positions[partition], partition.held[count:]
        partition.models = models.get(partition, partition.models)


def _lines(records: Records) -> Sequence[int]:
    offsets = records.offsets
    if len(offsets) and offsets[-1] - offsets[0] + 1 == len(offsets):
        return range(int(offsets[0]), int(offsets[-1]) + 1)
    lines: list[int] = offsets.tolist()
    return lines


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
