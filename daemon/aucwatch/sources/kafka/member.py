"""One daemon's membership of a consumer group: fetch, deliver, and follow the group's assignments."""

import logging
import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import compress, count, groupby
from typing import cast
from zlib import crc32

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from aucwatch.commit.watermark import Progress
from aucwatch.commit.writer import Writer
from aucwatch.config.model import MIB
from aucwatch.errors import WritesRefused
from aucwatch.sources.kafka.assignment import Assignment
from aucwatch.sources.kafka.clients import Clients, close_promptly
from aucwatch.sources.kafka.cluster import Cluster, KafkaProblem, Offsets
from aucwatch.sources.kafka.delivery import deliver
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.partitions import PartitionId
from aucwatch.sources.kafka.state_topic import StateTopic
from aucwatch.sources.kafka.status import Status

_POLL_SECONDS = 0.1
_ASK_EVERY = 0.5
_RETRY_SECONDS = 2.0
_CAUGHT_UP_WITHIN = 10.0
_BATCH_BYTES = 4 * MIB
_HELD_BYTES = 16 * MIB


class MustRejoin(KafkaProblem):
    """The member must leave the group."""


class Member:
    """Made before the daemon is ready, so that stored models are hidden until the group says that they are its own."""

    def __init__(self, group: Group, name: str, writer: Writer) -> None:
        self._group, self._name, self._writer = group, name, writer
        self.status = Status(lost_offsets=dict.fromkeys(group.mappings, 0))
        self._clients = Clients(group)
        self._assignment = Assignment(group, self._clients, writer, self.status)
        self._fenced = False
        self._offered: set[PartitionId] | None = None
        """An assignment that has yet to be taken up."""
        self._ends: Future[dict[PartitionId, Offsets]] | None = None
        self._asked_at = self._ask_again_at = self._retry_at = self._assigned_at = -math.inf

    def run(self, stop: threading.Event) -> None:
        self._cluster = Cluster(self._clients, stop)
        self._state_topic = StateTopic(self._group, self._cluster, self._assignment, self._writer, self.status)
        with self._state_topic, ThreadPoolExecutor(1, "kafka-ends") as self._background:
            while not stop.is_set():
                try:
                    self._join_and_read(stop)
                except (KafkaProblem, KafkaException) as problem:
                    if not stop.is_set():
                        self._clients.warn(type(problem).__name__, self._clients.redact(problem))
                    stop.wait(_RETRY_SECONDS)

    def _join_and_read(self, stop: threading.Event) -> None:
        topics = self._cluster.co_partitioned(self._group.mappings)
        instance, self._fenced = self._assignment.instance(renew=self._fenced), False
        # A member that comes back under its name is given its old partitions, whatever it now asks for.
        layout = crc32(repr(sorted((name, topic.partitions) for name, topic in topics.items())).encode())
        consumer = self._consumer = self._clients.consumer(instance and f"aucwatch-{instance}-{layout:08x}")
        try:
            consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_lost)
            while not stop.is_set():
                self._poll()
        finally:
            self._on_lost(consumer, [])
            close_promptly(consumer.close)

    # These run inside `consume`. They only take note, so that whatever can fail or block happens in `_poll`.

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._offer(PartitionId(each.topic, each.partition) for each in partitions)

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        """Every rebalance revokes all, and most partitions come back. So state is kept until the next assignment."""
        self.status.owning, self._offered = False, None

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_revoke(consumer, partitions)
        self.status.up, self.status.behind, self.status.lease, self.status.lag = False, True, -math.inf, {}
        self._writer.report_progress(self._name, Progress())

    def _offer(self, ids: Iterable[PartitionId]) -> None:
        """Stop fetching until `_take_up` has chosen where to read these from."""
        self._consumer.assign([])
        self.status.owning, self._offered, self._retry_at = False, set(ids), -math.inf
        self._assignment.update_status(self._offered)

    def _poll(self) -> None:
        largest = max((owned.record_bytes for owned in self._assignment.partitions.values()), default=0)
        self._receive(self._consumer.consume(max(1, _BATCH_BYTES // largest) if largest else 100, _POLL_SECONDS))
        if self.status.owning:
            self.status.lease = time.monotonic() + self._clients.session_seconds
            self._track_ends()
        if time.monotonic() >= self._retry_at:
            try:
                if self._offered is not None:
                    self._take_up(self._offered)
                elif self.status.owning:
                    self._apply_held()
            except MustRejoin:
                raise
            except (KafkaProblem, WritesRefused) as problem:
                # Polling goes on meanwhile, or the group would take the partitions away.
                self._retry_at = time.monotonic() + _RETRY_SECONDS / 4
                self._clients.warn("paused", f"paused: {problem}")
        if self.status.owning:
            self._throttle()

    def _receive(self, messages: list[Message]) -> None:
        start = 0
        for at in compress(count(), map(Message.error, messages)):
            self._hold(messages[start:at])
            self._handle_error(cast(KafkaError, messages[at].error()), messages[at])
            start = at + 1
        self._hold(messages[start:])

    def _hold(self, messages: list[Message]) -> None:
        """What came before a rebalance is dropped, and fetched again from the stored offset."""
        for partition, of_partition in groupby(messages if self.status.owning else (), Message.partition):
            for topic, of_topic in groupby(of_partition, Message.topic):
                self._assignment.partitions[PartitionId(topic, partition)].add(list(of_topic))  # type: ignore[arg-type]

    def _handle_error(self, error: KafkaError, message: Message) -> None:
        partitions = self._assignment.partitions
        if error.code() == KafkaError._PARTITION_EOF:
            if self.status.owning:
                owned = partitions[PartitionId(message.topic(), message.partition())]  # type: ignore[arg-type]
                owned.fetched = max(owned.fetched, cast(int, message.offset()))
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if self.status.owning:
                self._offer(partitions)
        elif error.fatal() or error.code() == KafkaError._FATAL:
            self._fenced = "fenced" in error.str().lower()
            cause = "another daemon has joined with a copy of this state, or its group.instance.id; " * self._fenced
            raise MustRejoin(f"{cause}joining again after: {self._clients.redact(error)}")
        else:
            self._clients.warn(error.name(), self._clients.redact(error))

    def _take_up(self, ids: set[PartitionId]) -> None:
        assignment, topics = self._assignment, self._cluster.topics(self._group.mappings)
        whole = {PartitionId(topic, id_.partition) for id_ in ids for topic in topics}
        if ids != whole or len({topic.partitions for topic in topics.values()}) > 1:
            raise MustRejoin("all members of the group need the same topics, with equal numbers of partitions")
        committed, offsets = self._committed(ids), self._cluster.offsets(sorted(ids))
        history_offsets = self._cluster.first_from(assignment.history_starts(ids))

        def change_state() -> None:
            self._state_topic.note_own()
            assignment.give_up(ids, assignment.outdated(topics, offsets, committed, history_offsets))
            assignment.take(topics, offsets, committed)
            self._report_progress()  # Before a recompute can end the waits of a model that has been resumed.

        self._writer.call(change_state).result()
        assigned = [TopicPartition(*id_, owned.position.offset) for id_, owned in assignment.partitions.items()]
        self._consumer.assign(assigned)
        self._consumer.resume(assigned)
        self.status.owning, self._offered, self._assigned_at = True, None, time.monotonic()
        self._ends, self._ask_again_at = None, -math.inf

    def _apply_held(self) -> None:
        assignment, status = self._assignment, self.status
        if copied := next((owned.topic for owned in assignment.partitions.values() if owned.holds_copies()), None):
            self._rebuild(f"the topic {copied!r} repeats records that were read under its old id")
            return
        try:
            deliver(self._group, assignment, self._writer)
        finally:
            self._report_progress()
        if status.rebuilding and not status.behind and self._state_topic.read_at > self._assigned_at:
            shared = self._state_topic
            self._writer.call(lambda: assignment.go_live(shared.references.copy(), shared.policies)).result()

    def _rebuild(self, reason: str) -> None:
        ids = set(self._assignment.partitions)

        def forget() -> None:
            self._state_topic.keep_own()
            self._assignment.forget(ids)

        self._writer.call(forget).result()
        self._writer.report_progress(self._name, Progress())
        self._clients.say(logging.WARNING, f"{reason}; rebuilding the group's models from what the topics now hold")
        self._offer(ids)

    def _committed(self, ids: set[PartitionId]) -> dict[PartitionId, int]:
        """Negative where the group has committed nothing."""
        try:
            found = self._consumer.committed([TopicPartition(*id_) for id_ in ids], 2) if ids else []
        except KafkaException as error:
            raise KafkaProblem(f"cannot read the group's offsets: {self._clients.redact(error)}") from None
        return {PartitionId(each.topic, each.partition): each.offset for each in found}

    def _track_ends(self) -> None:
        """Ask where the partitions end, which also shows whether the brokers are there."""
        partitions, status = self._assignment.partitions, self.status
        if self._ends is None and time.monotonic() >= self._ask_again_at:
            self._asked_at, self._ask_again_at = self._writer.recorder.clock().now, time.monotonic() + _ASK_EVERY
            topic_ids = {id_: owned.position.topic_id for id_, owned in partitions.items()}
            self._ends = self._background.submit(self._ask_ends, topic_ids)
        if self._ends is None or not self._ends.done():
            return
        answer, self._ends = self._ends, None
        try:
            ends = answer.result()
        except MustRejoin:
            raise
        except KafkaProblem as problem:
            status.up = False
            self._clients.warn("down", f"{problem}; waits are held until the brokers are back")
            return
        if not status.up:
            self._clients.say(logging.INFO, f"reading partitions {sorted({id_.partition for id_ in partitions})}")
        status.up = True
        status.lag = {id_: max(0, ends[id_].end - owned.position.offset) for id_, owned in partitions.items()}
        for id_, owned in partitions.items():
            owned.note_end(ends[id_].stable, ends[id_].end, self._asked_at)
            if (seconds := owned.blocked_for(self._asked_at)) >= _CAUGHT_UP_WITHIN:
                self._clients.warn(
                    "transaction",
                    f"{id_}: a producer's transaction has been open at offset {owned.stable} for {seconds:.0f} s or "
                    "more; waits are held until it ends",
                )
        self._commit()

    def _ask_ends(self, topic_ids: dict[PartitionId, str]) -> dict[PartitionId, Offsets]:
        """In the background thread. The topics are looked up last, so the offsets cannot be those of a newer one."""
        offsets, topics = self._cluster.offsets(topic_ids), self._cluster.topics(self._group.mappings)
        for id_, topic_id in topic_ids.items():
            if topics[id_.topic].id != topic_id:
                raise MustRejoin(f"the topic {id_.topic!r} was replaced; joining again")
        return offsets

    def _commit(self) -> None:
        """The group's offset also tells the next owner that these records have been seen, so it does not go back."""
        moved = [
            owned
            for owned in self._assignment.partitions.values()
            if owned.position.phase != "takeover" and owned.position.offset != owned.committed
        ]
        if moved:
            with suppress(KafkaException):
                self._consumer.commit(offsets=[TopicPartition(*owned.id, owned.position.offset) for owned in moved])
                for owned in moved:
                    owned.committed = owned.position.offset

    def _report_progress(self) -> None:
        partitions = self._assignment.partitions.values()
        caught_up = min((owned.caught_up() for owned in partitions), default=math.inf)
        self.status.behind = not self.status.up or caught_up < self._writer.recorder.clock().now - _CAUGHT_UP_WITHIN
        reached = min((max(owned.caught_up_at, owned.event_time) for owned in partitions), default=math.inf)
        self._writer.report_progress(self._name, Progress(caught_up, reached, self.status.behind))

    def _throttle(self) -> None:
        """Stop fetching the partitions that are ahead of the other topics, or that cannot be written."""
        partitions = self._assignment.partitions.values()
        for owned in partitions:
            share = owned.held_bytes * len(partitions) / _HELD_BYTES
            if share < 0.5 if owned.paused else share > 1:
                owned.paused = not owned.paused
                (self._consumer.pause if owned.paused else self._consumer.resume)([TopicPartition(*owned.id)])
