"""The partitions that this daemon has state for. Each change of state is one commit with the positions that it moves.

State is always the result of a lane's records up to its stored offset. So a daemon that gets a partition back goes on
from there, however far others have read meanwhile, and one that gives it up forgets models and offsets together.
"""

import logging
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from aucsketch.arrays import Ints
from aucwatch.engine.commands import Command, Forget, TakeOver
from aucwatch.sources.kafka.cluster import Topic
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.lanes import Lane, Phase, Place, Position
from aucwatch.sources.kafka.status import Status
from aucwatch.sources.kafka.writing import Writer

log = logging.getLogger(__name__)

# Offsets belong to a topic, so they are not stored by group: renaming the group must not read all again.
_SOURCE = "kafka"
_INSTANCE = "instance"


class Offsets(NamedTuple):
    start: int
    end: int
    committed: int


class Holdings:
    def __init__(self, group: Group, writer: Writer, status: Status) -> None:
        self._group, self._writer, self._status = group, writer, status
        self.lanes: dict[Place, Lane] = {}
        """Replaced whole, in the writer's thread."""
        stored = writer.positions(_SOURCE)
        for name, value in stored.items():
            topic, _, partition = name.partition("/")
            if topic in group.readings and partition.isdigit():
                place, models = Place(topic, int(partition)), msgpack.decode(stored.get(f"{name}/models", b"\x80"))
                self.lanes[place] = Lane(place, msgpack.decode(value, type=Position), models)
        self._instance = stored.get(_INSTANCE, b"").decode()
        self.show()

    def instance(self, renew: bool) -> str | None:
        """A name that lasts as long as the state does."""
        recorder = self._writer.recorder
        if recorder.durable and (renew or not self._instance):
            name = secrets.token_hex(8)
            self._writer.deliver(_SOURCE, [], {_INSTANCE: name.encode()})
            self._instance = name
        return self._instance or None

    def show(self, assigned: Collection[Place] | None = None, coming: Mapping[Lane, Iterable[str]] = {}) -> None:
        """Hide the models that are unready. Those that are `coming` are hidden before their first event is applied."""
        lanes, status = self.lanes.values(), self._status
        rebuilding = {lane.place.partition for lane in lanes if lane.position.phase != "live"}
        leaving = {place.partition for place in self.lanes if assigned is not None and place not in assigned}
        models = {lane: {*lane.models, *coming.get(lane, ())} for lane in lanes}
        status.models = frozenset().union(*models.values())
        status.unready_models = frozenset().union(
            *(models[lane] for lane in lanes if lane.place.partition in rebuilding | leaving)
        )
        status.rebuilding = frozenset(rebuilding)

    def commit(
        self, command: Command, positions: Mapping[Lane, Position], models: Mapping[Lane, dict[str, float]] = {}
    ) -> Ints:
        """In the writer's thread."""
        rows = {_key(lane.place): msgpack.encode(position) for lane, position in positions.items()}
        rows |= {_key(lane.place, "/models"): msgpack.encode(names) for lane, names in models.items()}
        fates = self._writer.recorder.commit(command, rows)
        for lane, position in positions.items():
            lane.position = position
        for lane, names in models.items():
            lane.models = names
        return fates

    def outdated(self, offsets: Mapping[Place, Offsets]) -> set[Place]:
        """Where records that only another daemon has read are gone, a rebuild is truer than state with a gap."""
        return {
            place
            for place, found in offsets.items()
            if place in self.lanes and self.lanes[place].position.offset < min(found.start, found.committed)
        }

    def give_up_all_but(self, assigned: Collection[Place]) -> None:
        """In the writer's thread.

        A model on several partitions cannot be forgotten in part. So a partition that stays, but shares a model with
        one that goes, is forgotten too, to be read again.
        """
        numbers = {place.partition for place in self.lanes if place not in assigned}
        while True:
            going = [lane for place, lane in self.lanes.items() if place.partition in numbers]
            models = {model for lane in going for model in lane.models}
            sharing = {place.partition for place, lane in self.lanes.items() if not models.isdisjoint(lane.models)}
            if sharing <= numbers:
                break
            numbers |= sharing
        if going:
            rows = dict.fromkeys(_key(lane.place, part) for lane in going for part in ("", "/models"))
            self._writer.recorder.commit(Forget(sorted(models)), rows)
            self.lanes = {place: lane for place, lane in self.lanes.items() if place.partition not in numbers}
            self._say(logging.INFO, f"gave up partitions {sorted(numbers)}, and all events of {len(models):,} models")

    def take(self, topics: Mapping[str, Topic], offsets: Mapping[Place, Offsets]) -> None:
        """In the writer's thread. Choose where each assigned partition is read from."""
        lanes, moved, lost = {}, {}, {}
        for place, (start, end, committed) in offsets.items():
            topic_id, lane = topics[place.topic].id, self.lanes.get(place)
            if lane and lane.position.topic_id == topic_id:
                phase: Phase = "takeover" if committed > lane.position.offset else lane.position.phase
                position = Position(topic_id, min(max(lane.position.offset, start), end), phase)
                lost[place] = start - max(lane.position.offset, committed)
                if lane.position.offset > end:
                    self._say(logging.WARNING, f"{place} now ends before offset {lane.position.offset}; going back")
            else:
                if lane:
                    self._say(logging.WARNING, f"{place} was made anew, and is read from its start")
                position = Position(topic_id, start, "takeover" if committed >= 0 else "first")
                lost[place] = start - committed if committed >= 0 else 0
            lanes[place] = Lane(place, position, lane.models if lane else {})
            lanes[place].end, lanes[place].committed = end, committed
            if lane is None or lane.position != position:
                moved[lanes[place]] = position
        if moved:
            self.commit(TakeOver(self._writer.recorder.clock()), moved)
        self.lanes = lanes
        self.show()
        for place, count in lost.items():
            if count > 0:
                self._say(logging.ERROR, f"{place}: {count:,} offsets were deleted unread; lengthen its retention")
                counts = self._status.lost_offsets
                self._status.lost_offsets = counts | {place.topic: counts[place.topic] + count}
        if rebuilding := self._status.rebuilding:
            self._say(logging.INFO, f"catching up with partitions {sorted(rebuilding)}; their models are hidden")

    def go_live(self, references: Mapping[str, bytes]) -> None:
        """In the writer's thread, once every partition has caught up."""
        lanes, numbers = self.lanes.values(), self._status.rebuilding
        taken_over = {lane.place.partition for lane in lanes if lane.position.phase == "takeover"}
        models = sorted({model for lane in lanes if lane.place.partition in taken_over for model in lane.models})
        shared = {model: references[model] for model in self._status.unready_models & references.keys()}
        command = TakeOver(self._writer.recorder.clock(), models, dict(sorted(shared.items())))
        self.commit(command, {lane: replace(lane.position, phase="live") for lane in lanes})
        self.show()
        self._say(logging.INFO, f"caught up with partitions {sorted(numbers)}")

    def _say(self, level: int, text: str) -> None:
        log.log(level, "Kafka group %r: %s", self._group.group, text)


def _key(place: Place, part: str = "") -> tuple[str, str]:
    return _SOURCE, f"{place.topic}/{place.partition}{part}"
