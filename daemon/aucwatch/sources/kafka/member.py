"""One daemon's membership of a consumer group: fetch, deliver, and follow the group's assignments."""

import logging
import math
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from itertools import compress, count, groupby
from typing import Any, cast
from zlib import crc32

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from aucwatch.config.model import MIB
from aucwatch.errors import WritesRefused
from aucwatch.sources.kafka.clients import Clients, close_promptly
from aucwatch.sources.kafka.cluster import Cluster, KafkaProblem
from aucwatch.sources.kafka.delivery import deliver
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.owned import Offsets, OwnedPartitions
from aucwatch.sources.kafka.partitions import PartitionId
from aucwatch.sources.kafka.state_topic import StateTopic
from aucwatch.sources.kafka.status import Status
from aucwatch.writer.thread import Writer
from aucwatch.writer.watermark import Progress

log = logging.getLogger(__name__)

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
        self._owned = OwnedPartitions(group, writer, self.status)
        self._clients = Clients(group)
        self._fenced = False
        self._offered: set[PartitionId] | None = None
        """An assignment that has yet to be taken up."""
        self._asked: dict[PartitionId, Future[Any]] | None = None
        self._asked_at = self._next_question = self._retry_at = self._settled_at = -math.inf

    def run(self, stop: threading.Event) -> None:
        self._cluster = Cluster(self._clients, stop)
        with StateTopic(self._group, self._cluster, self._owned, self._writer, self.status) as self._state_topic:
            while not stop.is_set():
                try:
                    self._attend(stop)
                except (KafkaProblem, KafkaException) as problem:
                    if not stop.is_set():
                        self._clients.warn(type(problem).__name__, self._clients.words(problem))
                    stop.wait(_RETRY_SECONDS)

    def _attend(self, stop: threading.Event) -> None:
        topics = self._cluster.co_partitioned(self._group.mappings)
        instance, self._fenced = self._owned.instance(renew=self._fenced), False
        # A member that comes back under its name is given its old partitions, whatever it now asks for.
        layout = crc32(repr(sorted((name, topic.partitions) for name, topic in topics.items())).encode())
        consumer = self._consumer = self._clients.consumer(instance and f"aucwatch-{instance}-{layout:08x}")
        try:
            consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_lost)
            while not stop.is_set():
                self._turn()
        finally:
            self._on_lost(consumer, [])
            close_promptly(consumer.close)

    # These run inside `consume`. They only take note, so that whatever can fail or block happens in `_turn`.

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        self.status.owning, self._offered = False, {PartitionId(each.topic, each.partition) for each in partitions}
        self._retry_at = -math.inf
        self._owned.show(self._offered)

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        """Every rebalance revokes all, and most partitions come back. So state is kept until the next assignment."""
        self.status.owning, self._offered = False, None

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_revoke(consumer, partitions)
        self.status.up, self.status.behind, self.status.lease, self.status.lag = False, True, -math.inf, {}
        self._writer.report_progress(self._name, Progress())

    def _turn(self) -> None:
        partitions = self._owned.partitions.values()
        largest = max((partition.record_bytes for partition in partitions), default=0) or _BATCH_BYTES // 100
        self._sort(self._consumer.consume(max(1, _BATCH_BYTES // largest), _POLL_SECONDS))
        if self.status.owning:
            self.status.lease = time.monotonic() + self._clients.session_seconds
            self._follow_ends()
        if time.monotonic() >= self._retry_at:
            try:
                self._advance()
            except MustRejoin:
                raise
            except (KafkaProblem, WritesRefused) as problem:
                # Polling goes on meanwhile, or the group would take the partitions away.
                self._retry_at = time.monotonic() + _RETRY_SECONDS / 4
                self._clients.warn("paused", f"paused: {problem}")
        if self.status.owning:
            self._throttle()

    def _advance(self) -> None:
        if self._offered is not None:
            self._settle(self._offered)
        elif self.status.owning:
            try:
                deliver(self._group, self._owned, self._writer)
            finally:
                self._report()
            if self.status.rebuilding and not self.status.behind and self._state_topic.looked_at > self._settled_at:
                self._writer.call(lambda: self._owned.go_live(self._state_topic.references.copy())).result()

    def _sort(self, messages: list[Message]) -> None:
        start = 0
        for at in compress(count(), map(Message.error, messages)):
            self._hold(messages[start:at])
            self._heed(cast(KafkaError, messages[at].error()), messages[at])
            start = at + 1
        self._hold(messages[start:])

    def _hold(self, messages: list[Message]) -> None:
        """What came before a rebalance is dropped, and fetched again from the stored offset."""
        for number, of_partition in groupby(messages if self.status.owning else (), Message.partition):
            for topic, of_topic in groupby(of_partition, Message.topic):
                self._owned.partitions[PartitionId(topic, number)].add(list(of_topic))  # type: ignore[arg-type]

    def _heed(self, error: KafkaError, message: Message) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            if self.status.owning:
                partition = self._owned.partitions[PartitionId(message.topic(), message.partition())]  # type: ignore[arg-type]
                partition.fetched = max(partition.fetched, cast(int, message.offset()))
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if self.status.owning:
                self._on_assign(self._consumer, [TopicPartition(*key) for key in self._owned.partitions])
        elif error.fatal() or error.code() == KafkaError._FATAL:
            self._fenced = "fenced" in error.str().lower()
            cause = "another daemon has joined with a copy of this state, or its group.instance.id; " * self._fenced
            raise MustRejoin(f"{cause}joining again after: {self._clients.words(error)}")
        else:
            self._clients.warn(error.name(), self._clients.words(error))

    def _settle(self, keys: set[PartitionId]) -> None:
        cluster, owned = self._cluster, self._owned
        topics = cluster.topics(self._group.mappings)
        whole = {PartitionId(topic, key.number) for key in keys for topic in topics}
        if keys != whole or len({topic.partitions for topic in topics.values()}) > 1:
            raise MustRejoin(
                "the topics were not co-partitioned; all members need the same topics, of equal partitions"
            )
        committed = self._committed(keys)
        starts, ends = (cluster.offsets(cluster.ask_offsets(keys, ends)) for ends in (False, True))
        offsets = {key: Offsets(starts[key], ends[key], committed[key]) for key in sorted(keys)}

        def take_up() -> None:
            self._state_topic.note_own()
            owned.give_up_all_but(keys - owned.outdated(offsets))
            owned.take(topics, offsets)

        self._writer.call(take_up).result()
        assigned = [TopicPartition(*key, partition.position.offset) for key, partition in owned.partitions.items()]
        self._consumer.assign(assigned)
        self._consumer.resume(assigned)
        self.status.owning, self._offered, self._asked, self._settled_at = True, None, None, time.monotonic()
        self._next_question = -math.inf
        self._report()

    def _committed(self, keys: set[PartitionId]) -> dict[PartitionId, int]:
        """Negative where the group has committed nothing."""
        try:
            found = self._consumer.committed([TopicPartition(*key) for key in keys], 2) if keys else []
        except KafkaException as error:
            raise KafkaProblem(f"cannot read the group's offsets: {self._clients.words(error)}") from None
        return {PartitionId(each.topic, each.partition): each.offset for each in found}

    def _follow_ends(self) -> None:
        """Ask where the partitions end, which also shows whether the brokers are there, and commit to the group."""
        partitions, status = self._owned.partitions, self.status
        if self._asked is None and time.monotonic() >= self._next_question:
            self._asked_at = self._writer.recorder.clock().now
            self._asked, self._next_question = self._cluster.ask_offsets(partitions), time.monotonic() + _ASK_EVERY
        if self._asked is None or not all(future.done() for future in self._asked.values()):
            return
        asked, self._asked = self._asked, None
        try:
            ends = self._cluster.offsets(asked)
        except KafkaProblem as problem:
            status.up = False
            self._clients.warn("down", f"{problem}; waits are held until the brokers are back")
            return
        if not status.up:
            log.info("Kafka group %r: reading partitions %s", self._group.group, sorted({p.number for p in partitions}))
        status.up = True
        for key, end in ends.items():
            partitions[key].note_end(end, self._asked_at)
        status.lag = {key: max(0, partition.end - partition.position.offset) for key, partition in partitions.items()}
        # The group's offset also tells the next owner that these records have been seen, so it does not go back.
        moved = [
            partition
            for partition in partitions.values()
            if partition.position.phase != "takeover" and partition.position.offset != partition.committed
        ]
        if moved:
            with suppress(KafkaException):
                self._consumer.commit(
                    offsets=[TopicPartition(*partition.key, partition.position.offset) for partition in moved]
                )
                for partition in moved:
                    partition.committed = partition.position.offset

    def _report(self) -> None:
        partitions = self._owned.partitions.values()
        caught_up = min((partition.caught_up() for partition in partitions), default=math.inf)
        self.status.behind = not self.status.up or caught_up < self._writer.recorder.clock().now - _CAUGHT_UP_WITHIN
        reached = min((max(each.caught_up_at, each.event_time) for each in partitions), default=math.inf)
        self._writer.report_progress(self._name, Progress(caught_up, reached, self.status.behind))

    def _throttle(self) -> None:
        """Stop fetching the partitions that are ahead of their partners, or that cannot be written."""
        partitions = self._owned.partitions.values()
        for partition in partitions:
            share = partition.held_bytes * len(partitions) / _HELD_BYTES
            if share < 0.5 if partition.paused else share > 1:
                partition.paused = not partition.paused
                (self._consumer.pause if partition.paused else self._consumer.resume)([TopicPartition(*partition.key)])
