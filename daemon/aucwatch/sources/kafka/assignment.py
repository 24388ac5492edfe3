"""The partitions that this daemon has state for. Each change of state is one commit with the positions that it moves.

The state always holds a partition's records up to its stored offset. So a daemon that gets a partition back goes on
from there, however far others have read meanwhile, and one that gives it up forgets models and offsets together.
"""

import logging
import math
import secrets
from collections.abc import Collection, Iterable, Mapping

from msgspec import msgpack
from msgspec.structs import replace

from aucwatch.codec import decode, encode
from aucwatch.commit.store import Positions
from aucwatch.commit.submission import Submission
from aucwatch.commit.writer import Writer
from aucwatch.monitor.commands import Command, Forget, TakeOver
from aucwatch.sources.kafka.clients import Clients
from aucwatch.sources.kafka.cluster import Offsets, Topic
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.partitions import OwnedPartition, PartitionId, PartitionPosition, Phase
from aucwatch.sources.kafka.status import Status

# Offsets belong to a topic, so they are not stored by group: renaming the group must not read all again.
_SOURCE = "kafka"
_INSTANCE = "instance"


class Assignment:
    """`give_up`, `take` and `go_live` run in the writer's thread."""

    def __init__(self, group: Group, clients: Clients, writer: Writer, status: Status) -> None:
        self._say, self._writer, self._status = clients.say, writer, status
        self.partitions: dict[PartitionId, OwnedPartition] = {}
        """Replaced whole, in the writer's thread."""
        stored = writer.positions(_SOURCE)
        for name, value in stored.items():
            topic, _, partition = name.partition("/")
            if topic in group.mappings and partition.isdigit():
                id_, models = PartitionId(topic, int(partition)), msgpack.decode(stored.get(f"{name}/models", b"\x80"))
                self.partitions[id_] = OwnedPartition(id_, decode(value, PartitionPosition), models)
        self._instance = stored.get(_INSTANCE, b"").decode()
        self.update_status()

    def instance(self, renew: bool) -> str | None:
        """A name that lasts as long as the state does."""
        recorder = self._writer.recorder
        if recorder.store.path and (renew or not self._instance):
            name = secrets.token_hex(8)
            self._writer.submit([Submission(_SOURCE, [], {(_SOURCE, _INSTANCE): name.encode()})]).result()
            self._instance = name
        return self._instance or None

    def update_status(
        self, assigned: Collection[PartitionId] | None = None, coming: Mapping[OwnedPartition, Iterable[str]] = {}
    ) -> None:
        """Hide the models that are unready. Those that are `coming` are hidden before their first event is applied."""
        models = {owned: {*owned.models, *coming.get(owned, ())} for owned in self.partitions.values()}
        rebuilding = {owned.partition for owned in models if owned.position.phase != "live"}
        unready = rebuilding | {
            owned.partition for owned in models if assigned is not None and owned.id not in assigned
        }
        self._status.models = frozenset().union(*models.values())
        self._status.unready_models = frozenset().union(*(models[each] for each in models if each.partition in unready))
        self._status.rebuilding = frozenset(rebuilding)

    def outdated(
        self, offsets: Mapping[PartitionId, Offsets], committed: Mapping[PartitionId, int]
    ) -> set[PartitionId]:
        """Where records that only another daemon has read are gone, a rebuild is truer than state with a gap."""
        return {
            id_
            for id_ in offsets.keys() & self.partitions.keys()
            if self.partitions[id_].position.offset < min(offsets[id_].start, committed[id_])
        }

    def give_up(self, ids: Iterable[PartitionId]) -> None:
        """A model cannot be forgotten in part. So a partition that shares one with these goes too, to be read again."""
        going = {id_.partition for id_ in ids}
        while True:
            models = self._models_of(going)
            sharing = {owned.partition for owned in self.partitions.values() if not models.isdisjoint(owned.models)}
            if sharing <= going:
                break
            going |= sharing
        if going:
            rows = [
                _row_name(id_, part) for id_ in self.partitions if id_.partition in going for part in ("", "/models")
            ]
            self._writer.recorder.execute(Forget(sorted(models)), dict.fromkeys(rows))
            self.partitions = {id_: owned for id_, owned in self.partitions.items() if id_.partition not in going}
            self._say(logging.INFO, f"gave up partitions {sorted(going)}, and all events of {len(models):,} models")

    def take(
        self, topics: Mapping[str, Topic], offsets: Mapping[PartitionId, Offsets], committed: Mapping[PartitionId, int]
    ) -> None:
        """Choose where each assigned partition is read from."""
        partitions, moved, lost = {}, {}, {}
        old_topic_times = self._old_topic_times(topics)
        for id_, (start, stable, _) in offsets.items():
            topic_id, before = topics[id_.topic].id, self.partitions.get(id_)
            if before and before.position.topic_id == topic_id:
                offset = before.position.offset
                phase: Phase = "takeover" if committed[id_] > offset else before.position.phase
                position = replace(before.position, offset=min(max(offset, start), offsets[id_].end), phase=phase)
                lost[id_] = start - max(offset, committed[id_])
                if position.offset < offset:
                    self._say(logging.WARNING, f"{id_} now ends before offset {offset}; going back")
            else:
                position = PartitionPosition(
                    topic_id,
                    start,
                    "takeover" if committed[id_] >= 0 else "first",
                    latest_time=-math.inf,
                    first_checksum=before.position.first_checksum if before else None,
                    old_topic_time=old_topic_times.get(id_.topic, -math.inf),
                )
                lost[id_] = start - committed[id_] if committed[id_] >= 0 else 0
            owned = partitions[id_] = OwnedPartition(id_, position, before.models if before else {})
            owned.stable, owned.committed = stable, committed[id_]
            if before is None or before.position != position:
                moved[owned] = position
        if moved:
            self._execute(TakeOver(self._writer.recorder.clock()), moved)
        for topic in {
            id_.topic for id_, old in self.partitions.items() if old.position.topic_id != topics[id_.topic].id
        }:
            self._say(
                logging.WARNING,
                f"the topic {topic!r} has a new id, and is read from its start. Its models will be rebuilt if it holds "
                "copies of old records. Copies that have new times and begin elsewhere cannot be told from new "
                "records: for those, start with a new state_dir",
            )
        self.partitions = partitions
        self.update_status()
        for id_, count in lost.items():
            if count > 0:
                self._say(logging.ERROR, f"{id_}: {count:,} offsets were deleted unread; lengthen its retention")
                counts = self._status.lost_offsets
                self._status.lost_offsets = counts | {id_.topic: counts[id_.topic] + count}
        if rebuilding := self._status.rebuilding:
            self._say(logging.INFO, f"catching up with partitions {sorted(rebuilding)}; their models are hidden")

    def go_live(self, references: Mapping[str, bytes]) -> None:
        """Call once every partition has caught up."""
        partitions, rebuilt = self.partitions.values(), self._status.rebuilding
        models = self._models_of({owned.partition for owned in partitions if owned.position.phase == "takeover"})
        shared = {model: references[model] for model in sorted(self._status.unready_models & references.keys())}
        command = TakeOver(self._writer.recorder.clock(), sorted(models), shared)
        self._execute(command, {owned: replace(owned.position, phase="live") for owned in partitions})
        self.update_status()
        self._say(logging.INFO, f"caught up with partitions {sorted(rebuilt)}")

    def _models_of(self, partitions: Collection[int]) -> set[str]:
        return {model for owned in self.partitions.values() if owned.partition in partitions for model in owned.models}

    def _old_topic_times(self, topics: Mapping[str, Topic]) -> dict[str, float]:
        """For whole topics, since a copy may spread its records over the partitions in another way."""
        times: dict[str, float] = {}
        for owned in self.partitions.values():
            position = owned.position
            latest = position.latest_time if position.topic_id != topics[owned.topic].id else -math.inf
            times[owned.topic] = max(times.get(owned.topic, -math.inf), position.old_topic_time, latest)
        return times

    def _execute(self, command: Command, positions: Mapping[OwnedPartition, PartitionPosition]) -> None:
        rows: Positions = {}
        for owned, position in positions.items():
            rows |= position_rows(owned.id, position)
        self._writer.recorder.execute(command, rows)
        for owned, position in positions.items():
            owned.position = position


def position_rows(id_: PartitionId, position: PartitionPosition, models: dict[str, float] | None = None) -> Positions:
    rows: Positions = {_row_name(id_): encode(position)}
    return rows | {_row_name(id_, "/models"): msgpack.encode(models)} if models else rows


def _row_name(id_: PartitionId, part: str = "") -> tuple[str, str]:
    return _SOURCE, f"{id_.topic}/{id_.partition}{part}"
