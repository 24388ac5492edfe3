"""The partitions that this daemon has state for. Each change of state is one commit with the positions that it moves.

The state always holds a partition's records up to its stored offset. So a daemon that gets a partition back goes on
from there, however far others have read meanwhile, and one that gives it up forgets models and offsets together.
"""

import logging
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from aucwatch.engine.commands import Command, Forget, TakeOver
from aucwatch.schema.codec import decode, encode
from aucwatch.sources.kafka.cluster import Topic
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.partitions import Partition, PartitionId, PartitionPosition, Phase
from aucwatch.sources.kafka.status import Status
from aucwatch.store.store import Positions
from aucwatch.writer.submission import Submission
from aucwatch.writer.thread import Writer

log = logging.getLogger(__name__)

# Offsets belong to a topic, so they are not stored by group: renaming the group must not read all again.
_SOURCE = "kafka"
_INSTANCE = "instance"


class Offsets(NamedTuple):
    start: int
    end: int
    committed: int


class OwnedPartitions:
    def __init__(self, group: Group, writer: Writer, status: Status) -> None:
        self._group, self._writer, self._status = group, writer, status
        self.partitions: dict[PartitionId, Partition] = {}
        """Replaced whole, in the writer's thread."""
        stored = writer.positions(_SOURCE)
        for name, value in stored.items():
            topic, _, number = name.partition("/")
            if topic in group.mappings and number.isdigit():
                key, models = PartitionId(topic, int(number)), msgpack.decode(stored.get(f"{name}/models", b"\x80"))
                self.partitions[key] = Partition(key, decode(value, PartitionPosition), models)
        self._instance = stored.get(_INSTANCE, b"").decode()
        self.show()

    def instance(self, renew: bool) -> str | None:
        """A name that lasts as long as the state does."""
        recorder = self._writer.recorder
        if recorder.store.path and (renew or not self._instance):
            name = secrets.token_hex(8)
            self._writer.submit([Submission(_SOURCE, [], {(_SOURCE, _INSTANCE): name.encode()})]).result()
            self._instance = name
        return self._instance or None

    def show(
        self, assigned: Collection[PartitionId] | None = None, coming: Mapping[Partition, Iterable[str]] = {}
    ) -> None:
        """Hide the models that are unready. Those that are `coming` are hidden before their first event is applied."""
        partitions, status = self.partitions.values(), self._status
        rebuilding = {partition.key.number for partition in partitions if partition.position.phase != "live"}
        leaving = {key.number for key in self.partitions if assigned is not None and key not in assigned}
        models = {partition: {*partition.models, *coming.get(partition, ())} for partition in partitions}
        status.models = frozenset().union(*models.values())
        status.unready_models = frozenset().union(
            *(models[partition] for partition in partitions if partition.key.number in rebuilding | leaving)
        )
        status.rebuilding = frozenset(rebuilding)

    def _move(self, command: Command, positions: Mapping[Partition, PartitionPosition]) -> None:
        rows = [position_rows(partition.key, position) for partition, position in positions.items()]
        self._writer.recorder.execute(command, {name: value for part in rows for name, value in part.items()})
        for partition, position in positions.items():
            partition.position = position

    def outdated(self, offsets: Mapping[PartitionId, Offsets]) -> set[PartitionId]:
        """Where records that only another daemon has read are gone, a rebuild is truer than state with a gap."""
        return {
            key
            for key, found in offsets.items()
            if key in self.partitions and self.partitions[key].position.offset < min(found.start, found.committed)
        }

    def give_up_all_but(self, assigned: Collection[PartitionId]) -> None:
        """In the writer's thread.

        A model on several partitions cannot be forgotten in part. So a partition that stays, but shares a model with
        one that goes, is forgotten too, to be read again.
        """
        numbers = {key.number for key in self.partitions if key not in assigned}
        while True:
            going = [partition for key, partition in self.partitions.items() if key.number in numbers]
            models = {model for partition in going for model in partition.models}
            sharing = {
                key.number for key, partition in self.partitions.items() if not models.isdisjoint(partition.models)
            }
            if sharing <= numbers:
                break
            numbers |= sharing
        if going:
            rows = dict.fromkeys(_row_name(partition.key, part) for partition in going for part in ("", "/models"))
            self._writer.recorder.execute(Forget(sorted(models)), rows)
            self.partitions = {
                key: partition for key, partition in self.partitions.items() if key.number not in numbers
            }
            self._say(logging.INFO, f"gave up partitions {sorted(numbers)}, and all events of {len(models):,} models")

    def take(self, topics: Mapping[str, Topic], offsets: Mapping[PartitionId, Offsets]) -> None:
        """In the writer's thread. Choose where each assigned partition is read from."""
        partitions, moved, lost = {}, {}, {}
        for key, (start, end, committed) in offsets.items():
            topic_id, partition = topics[key.topic].id, self.partitions.get(key)
            if partition and partition.position.topic_id == topic_id:
                phase: Phase = "takeover" if committed > partition.position.offset else partition.position.phase
                position = PartitionPosition(topic_id, min(max(partition.position.offset, start), end), phase)
                lost[key] = start - max(partition.position.offset, committed)
                if partition.position.offset > end:
                    self._say(logging.WARNING, f"{key} now ends before offset {partition.position.offset}; going back")
            else:
                if partition:
                    self._say(logging.WARNING, f"{key} was made anew, and is read from its start")
                position = PartitionPosition(topic_id, start, "takeover" if committed >= 0 else "first")
                lost[key] = start - committed if committed >= 0 else 0
            partitions[key] = Partition(key, position, partition.models if partition else {})
            partitions[key].end, partitions[key].committed = end, committed
            if partition is None or partition.position != position:
                moved[partitions[key]] = position
        if moved:
            self._move(TakeOver(self._writer.recorder.clock()), moved)
        self.partitions = partitions
        self.show()
        for key, count in lost.items():
            if count > 0:
                self._say(logging.ERROR, f"{key}: {count:,} offsets were deleted unread; lengthen its retention")
                counts = self._status.lost_offsets
                self._status.lost_offsets = counts | {key.topic: counts[key.topic] + count}
        if rebuilding := self._status.rebuilding:
            self._say(logging.INFO, f"catching up with partitions {sorted(rebuilding)}; their models are hidden")

    def go_live(self, references: Mapping[str, bytes]) -> None:
        """In the writer's thread, once every partition has caught up."""
        partitions, numbers = self.partitions.values(), self._status.rebuilding
        taken_over = {partition.key.number for partition in partitions if partition.position.phase == "takeover"}
        models = sorted(
            {model for partition in partitions if partition.key.number in taken_over for model in partition.models}
        )
        shared = {model: references[model] for model in self._status.unready_models & references.keys()}
        command = TakeOver(self._writer.recorder.clock(), models, dict(sorted(shared.items())))
        self._move(command, {partition: replace(partition.position, phase="live") for partition in partitions})
        self.show()
        self._say(logging.INFO, f"caught up with partitions {sorted(numbers)}")

    def _say(self, level: int, text: str) -> None:
        log.log(level, "Kafka group %r: %s", self._group.group, text)


def position_rows(key: PartitionId, position: PartitionPosition, models: dict[str, float] | None = None) -> Positions:
    rows: Positions = {_row_name(key): encode(position, PartitionPosition)}
    return rows | {_row_name(key, "/models"): msgpack.encode(models)} if models else rows


def _row_name(key: PartitionId, part: str = "") -> tuple[str, str]:
    return _SOURCE, f"{key.topic}/{key.number}{part}"
