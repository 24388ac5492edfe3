"""The partitions that this daemon has state for. Each change of state is one commit with the positions that it moves.

The state always holds a partition's records up to its stored offset. So a daemon that gets a partition back goes on
from there, however far others have read meanwhile. One that loses it shelves the histories with the offsets, and
where those cannot serve, forgets both together.
"""

import logging
import math
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import msgpack
from msgspec.structs import replace

from aucwatch.codec import decode, encode
from aucwatch.commit import Positions
from aucwatch.commit.submission import Submission
from aucwatch.commit.writer import Writer
from aucwatch.monitor.commands import Command, Forget, Shelve, TakeOver
from aucwatch.monitor.policy import Policy
from aucwatch.sources.kafka.clients import Clients
from aucwatch.sources.kafka.cluster import Offsets, Topic
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.partitions import OwnedPartition, PartitionId, PartitionPosition, Phase
from aucwatch.sources.kafka.status import Status

# Offsets belong to a topic, so they are not stored by group: renaming the group must not read all again.
_SOURCE = "kafka"
_INSTANCE = "instance"
_NO_OLD_TOPIC = -math.inf, frozenset[bytes]()


class Assignment:
    """`give_up`, `forget`, `take` and `go_live` run in the writer's thread."""

    def __init__(self, group: Group, clients: Clients, writer: Writer, status: Status) -> None:
        self._say, self._writer, self._status = clients.say, writer, status
        self.partitions: dict[PartitionId, OwnedPartition] = {}
        """Replaced whole, in the writer's thread."""
        self._shelved: dict[PartitionId, OwnedPartition] = {}
        self._has_policies = False
        stored = writer.positions(_SOURCE)
        for name, value in stored.items():
            topic, _, partition = name.partition("/")
            if topic in group.mappings and partition.isdigit():
                id_, models = PartitionId(topic, int(partition)), msgpack.decode(stored.get(f"{name}/models", b"\x80"))
                owned = OwnedPartition(id_, decode(value, PartitionPosition), models)
                (self._shelved if owned.position.phase == "shelved" else self.partitions)[id_] = owned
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

    def history_starts(self, ids: Collection[PartitionId]) -> dict[PartitionId, float]:
        """For those that are shelved and whose histories are not whole, the time from which they are."""
        history = self._writer.recorder.engine.history
        starts = {
            id_: max((history.snapshot(model).since for model in owned.models), default=-math.inf)
            for id_, owned in self._shelved.items()
        }
        return {id_: start for id_, start in starts.items() if id_ in ids and start > -math.inf}

    def outdated(
        self,
        topics: Mapping[str, Topic],
        offsets: Mapping[PartitionId, Offsets],
        committed: Mapping[PartitionId, int],
        history_offsets: Mapping[PartitionId, int],
    ) -> set[PartitionId]:
        """Where a rebuild is truer than the state: that has a gap, or is a history which holds less than the topic."""
        known = self.partitions | self._shelved
        return {
            id_
            for id_ in offsets.keys() & known.keys()
            if known[id_].position.offset < min(offsets[id_].start, committed[id_])
            or (id_ in self._shelved and known[id_].position.topic_id != topics[id_.topic].id)
            or (id_ in history_offsets and history_offsets[id_] != offsets[id_].start < offsets[id_].end)
        }

    def give_up(self, assigned: Collection[PartitionId], outdated: Collection[PartitionId]) -> None:
        """Shelve the partitions that are no longer assigned, and forget those that cannot be carried on."""
        shelf = self._writer.recorder.engine.history.manifest.shelved
        shelving, going = list[OwnedPartition](), list[PartitionId]()
        for bound in _bound_together((self.partitions | self._shelved).values()):
            ids, owned = {each.id for each in bound}, [each for each in bound if each.id in self.partitions]
            is_whole = shelf.issuperset(_models(each for each in bound if each not in owned))
            if ids.isdisjoint(assigned) and (is_whole or not owned):
                shelving += owned
            elif not (is_whole and ids.issubset(assigned) and ids.isdisjoint(outdated)):
                going += ids
        self.forget(going)
        if shelving:
            models, numbers = _models(shelving), sorted({owned.partition for owned in shelving})
            self._execute(Shelve(models), {owned: replace(owned.position, phase="shelved") for owned in shelving})
            self._shelved |= {each.id: OwnedPartition(each.id, each.position, each.models) for each in shelving}
            self.partitions = {id_: owned for id_, owned in self.partitions.items() if id_ not in self._shelved}
            self._say(logging.INFO, f"gave up partitions {numbers}; the histories of {len(models):,} models are kept")

    def forget(self, ids: Collection[PartitionId]) -> None:
        """With all the events of their models, so that they are read again from the start."""
        if ids:
            models = _models(owned for id_, owned in (self.partitions | self._shelved).items() if id_ in ids)
            rows = [_row_name(id_, part) for id_ in ids for part in ("", "/models")]
            self._writer.recorder.execute(Forget(models), dict.fromkeys(rows))
            self.partitions = {id_: owned for id_, owned in self.partitions.items() if id_ not in ids}
            self._shelved = {id_: owned for id_, owned in self._shelved.items() if id_ not in ids}
            numbers = sorted({id_.partition for id_ in ids})
            self._say(logging.INFO, f"forgot partitions {numbers}, and all events of {len(models):,} models")

    def take(
        self, topics: Mapping[str, Topic], offsets: Mapping[PartitionId, Offsets], committed: Mapping[PartitionId, int]
    ) -> None:
        """Choose where each assigned partition is read from."""
        partitions, moved, lost = {}, {}, {}
        replaced = self._replaced(topics)
        for id_, (start, stable, _) in offsets.items():
            topic_id, before = topics[id_.topic].id, self.partitions.get(id_) or self._shelved.get(id_)
            if before and before.position.topic_id == topic_id:
                offset = before.position.offset
                others_have_read = committed[id_] > offset or id_ in self._shelved
                phase: Phase = "takeover" if others_have_read else before.position.phase
                position = replace(before.position, offset=min(max(offset, start), offsets[id_].end), phase=phase)
                lost[id_] = start - max(offset, committed[id_])
                if position.offset < offset:
                    self._say(logging.WARNING, f"{id_} now ends before offset {offset}; going back")
            else:
                old_time, old_tails = replaced.get(id_.topic, _NO_OLD_TOPIC)
                position = PartitionPosition(
                    topic_id,
                    start,
                    "takeover" if committed[id_] >= 0 else "first",
                    first_checksum=before.position.first_checksum if before else None,
                    old_topic_time=old_time,
                    old_tails=old_tails,
                    truncated=start > 0 and before is None,
                )
                lost[id_] = start - committed[id_] if committed[id_] >= 0 else 0
            owned = partitions[id_] = OwnedPartition(id_, position, before.models if before else {})
            owned.stable, owned.committed = stable, committed[id_]
            if before is None or before.position != position:
                moved[owned] = position
        if moved:
            resumed = _models(self._shelved[id_] for id_ in self._shelved.keys() & partitions)
            self._execute(TakeOver(self._writer.recorder.clock(), resumed=resumed), moved)
        self._shelved = {id_: owned for id_, owned in self._shelved.items() if id_ not in partitions}
        for topic in {
            id_.topic for id_, old in self.partitions.items() if old.position.topic_id != topics[id_.topic].id
        }:
            self._say(
                logging.WARNING,
                f"the topic {topic!r} has a new id, and is read from its start. Its models will be rebuilt if it holds "
                "copies of old records",
            )
        self.partitions, self._has_policies = partitions, False
        self.update_status()
        for id_, count in lost.items():
            if count > 0:
                self._say(logging.ERROR, f"{id_}: {count:,} offsets were deleted unread; lengthen its retention")
                counts = self._status.lost_offsets
                self._status.lost_offsets = counts | {id_.topic: counts[id_.topic] + count}
        if rebuilding := self._status.rebuilding:
            self._say(logging.INFO, f"catching up with partitions {sorted(rebuilding)}; their models are hidden")

    def go_live(self, references: Mapping[str, bytes], policies: Mapping[str, Policy]) -> None:
        """Call once every partition has caught up, and again until none is rebuilding: recomputes come in between."""
        recorder, partitions, rebuilt = self._writer.recorder, self.partitions.values(), self._status.rebuilding
        unready = sorted(self._status.unready_models)

        def awaits_recompute() -> bool:
            return any((follower := recorder.engine.followers.get(model)) and follower.paused for model in unready)

        if not self._has_policies:  # Only once, since this daemon may then choose another.
            truncated = sorted((o for o in partitions if o.position.truncated), key=lambda o: o.position.first_time)
            starts = {model: o.position.first_time for o in truncated for model in self._models_of({o.partition})}
            theirs = {model: policies[model] for model in unready if model in policies}
            recorder.execute(TakeOver(recorder.clock(), policies=theirs, history_starts=starts))
            self._has_policies = True
        if awaits_recompute():
            return
        taken = {owned.partition for owned in partitions if owned.position.phase == "takeover"}
        shared = {model: references[model] for model in unready if model in references}
        recorder.execute(TakeOver(recorder.clock(), self._models_of(taken), shared))
        if awaits_recompute():
            return
        self._execute(
            TakeOver(recorder.clock()), {owned: replace(owned.position, phase="live") for owned in partitions}
        )
        self.update_status()
        self._say(logging.INFO, f"caught up with partitions {sorted(rebuilt)}")

    def _models_of(self, numbers: Collection[int]) -> list[str]:
        return _models(owned for owned in self.partitions.values() if owned.partition in numbers)

    def _replaced(self, topics: Mapping[str, Topic]) -> dict[str, tuple[float, frozenset[bytes]]]:
        """The latest time and the tails of whole topics, since a copy may put records in other partitions."""
        found: dict[str, tuple[float, frozenset[bytes]]] = {}
        for owned in self.partitions.values():
            position, (time, tails) = owned.position, found.get(owned.topic, _NO_OLD_TOPIC)
            time, tails = max(time, position.old_topic_time), tails | position.old_tails
            if position.topic_id != topics[owned.topic].id:
                time = max(time, position.latest_time)
                tails |= {position.tail} if position.has_full_tail else set()
            found[owned.topic] = time, tails
        return found

    def _execute(self, command: Command, positions: Mapping[OwnedPartition, PartitionPosition]) -> None:
        rows: Positions = {}
        for owned, position in positions.items():
            rows |= position_rows(owned.id, position)
        self._writer.recorder.execute(command, rows)
        for owned, position in positions.items():
            owned.position = position


def _models(partitions: Iterable[OwnedPartition]) -> list[str]:
    return sorted({model for owned in partitions for model in owned.models})


def _bound_together(partitions: Iterable[OwnedPartition]) -> Iterator[list[OwnedPartition]]:
    """A model cannot be kept in part. So partitions that share one stay or go together, as do those of one number."""
    left = list(partitions)
    while left:
        bound = joining = [left.pop()]
        while joining:
            numbers, models = {owned.partition for owned in joining}, set(_models(joining))
            joining = [owned for owned in left if owned.partition in numbers or not models.isdisjoint(owned.models)]
            bound, left = bound + joining, [owned for owned in left if owned not in joining]
        yield bound


def position_rows(id_: PartitionId, position: PartitionPosition, models: dict[str, float] | None = None) -> Positions:
    rows: Positions = {_row_name(id_): encode(position)}
    return rows | {_row_name(id_, "/models"): msgpack.encode(models)} if models else rows


def _row_name(id_: PartitionId, part: str = "") -> tuple[str, str]:
    return _SOURCE, f"{id_.topic}/{id_.partition}{part}"
