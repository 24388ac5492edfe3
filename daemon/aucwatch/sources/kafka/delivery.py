"""Submit the records that are ready, in one commit with their offsets."""

from collections.abc import Sequence

import numpy as np

from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import oldest_time
from aucwatch.commit.writer import Writer
from aucwatch.config.model import HOUR
from aucwatch.decode import parse_records
from aucwatch.errors import WritesRefused
from aucwatch.events import Batch, Texts
from aucwatch.monitor.engine import Engine
from aucwatch.sources.kafka.assignment import Assignment, position_rows
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.partitions import OwnedPartition, Records, ready


def deliver(group: Group, assignment: Assignment, writer: Writer) -> None:
    """On `WritesRefused` the records stay held."""
    if refusal := writer.recorder.refusal:
        raise WritesRefused(refusal)
    counts, models = dict(ready(assignment.partitions.values())), dict[OwnedPartition, dict[str, float]]()
    positions = {owned: owned.position_after(count) for owned, count in counts.items()}

    def submission(owned: OwnedPartition, records: Records) -> Submission:
        def before_commit(batch: Batch) -> None:
            if seen := _models_seen(owned, batch.model, writer.recorder.clock().now, writer.recorder.engine):
                models[owned] = seen
                assignment.update_status(coming=models)
            made.positions = position_rows(owned.id, positions[owned], seen)
            owned.event_time = oldest_time(batch, owned.event_time)

        mapping = group.mappings[owned.topic]
        raw = parse_records(records.values, records.times.tolist(), _lines(records), mapping, writer.settings)
        made = Submission(f"{owned.id}, offset", [raw], before_commit=before_commit)
        made.rank = lambda offsets: records.ranks[records.offsets.searchsorted(offsets)]
        return made

    if counts:
        writer.submit([submission(owned, owned.held[:count]) for owned, count in counts.items()]).result()
    for owned, count in counts.items():
        owned.position, owned.held = positions[owned], owned.held[count:]
        owned.models = models.get(owned, owned.models)


def _lines(records: Records) -> Sequence[int]:
    offsets = records.offsets
    if len(offsets) and offsets[-1] - offsets[0] + 1 == len(offsets):
        return range(int(offsets[0]), int(offsets[-1]) + 1)
    lines: list[int] = offsets.tolist()
    return lines


def _models_seen(owned: OwnedPartition, column: Texts, now: float, engine: Engine) -> dict[str, float] | None:
    """The partition's models with those of a column, if that changes them."""
    hour = now // HOUR * HOUR
    names = {name for code in np.flatnonzero(np.bincount(column.codes)) if (name := column.values[code])}
    if all(owned.models.get(name) == hour for name in names):
        return None
    known = owned.models
    # Names that `limits.versions` has refused must not pile up here.
    if len(known) > 2 * engine.settings.limits.versions:
        admitted = {version.model for version in engine.catalog.versions.values()}
        known = {name: last for name, last in known.items() if name in admitted}
    return known | dict.fromkeys(names, hour)
