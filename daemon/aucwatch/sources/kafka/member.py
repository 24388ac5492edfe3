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
from aucwatch.sources.kafka.cluster import Cluster, Trouble
from aucwatch.sources.kafka.delivery import deliver
from aucwatch.sources.kafka.exchange import Exchange
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.holdings import Holdings, Offsets
from aucwatch.sources.kafka.lanes import Place
from aucwatch.sources.kafka.status import Status
from aucwatch.sources.kafka.writing import Writer

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_ASK_EVERY = 0.5
_RETRY_SECONDS = 2.0
_CAUGHT_UP_WITHIN = 10.0
_BATCH_BYTES = 4 * MIB
_HELD_BYTES = 16 * MIB


class Unfit(Trouble):
    """The member must leave the group."""


class Member:
    """Made before the daemon is ready, so that stored models are hidden until the group says that they are its own."""

    def __init__(self, group: Group, name: str, writer: Writer) -> None:
        self._group, self._name, self._writer = group, name, writer
        self.status = Status(lost_offsets=dict.fromkeys(group.readings, 0))
        self._holdings = Holdings(group, writer, self.status)
        self._clients = Clients(group)
        self._fenced = False
        self._offered: set[Place] | None = None
        """An assignment that has yet to be taken up."""
        self._asked: dict[Place, Future[Any]] | None = None
        self._asked_at = self._next_question = self._retry_at = self._settled_at = -math.inf

    def run(self, stop: threading.Event) -> None:
        self._cluster = Cluster(self._clients, stop)
        with Exchange(self._group, self._cluster, self._holdings, self._writer, self.status) as self._exchange:
            while not stop.is_set():
                try:
                    self._attend(stop)
                except (Trouble, KafkaException) as trouble:
                    if not stop.is_set():
                        self._clients.warn(type(trouble).__name__, self._clients.words(trouble))
                    stop.wait(_RETRY_SECONDS)

    def _attend(self, stop: threading.Event) -> None:
        topics = self._cluster.co_partitioned(self._group.readings)
        instance, self._fenced = self._holdings.instance(renew=self._fenced), False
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
        self.status.owning, self._offered = False, {Place(each.topic, each.partition) for each in partitions}
        self._retry_at = -math.inf
        self._holdings.show(self._offered)

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        """Every rebalance revokes all, and most partitions come back. So state is kept until the next assignment."""
        self.status.owning, self._offered = False, None

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_revoke(consumer, partitions)
        self.status.up, self.status.behind, self.status.lease, self.status.lag = False, True, -math.inf, {}

    def _turn(self) -> None:
        lanes = self._holdings.lanes.values()
        largest = max((lane.record_bytes for lane in lanes), default=0) or _BATCH_BYTES // 100
        self._sort(self._consumer.consume(max(1, _BATCH_BYTES // largest), _POLL_SECONDS))
        if self.status.owning:
            self.status.lease = time.monotonic() + self._clients.session_seconds
            self._follow_ends()
        if time.monotonic() >= self._retry_at:
            try:
                self._advance()
            except Unfit:
                raise
            except (Trouble, WritesRefused) as trouble:
                # Polling goes on meanwhile, or the group would take the partitions away.
                self._retry_at = time.monotonic() + _RETRY_SECONDS / 4
                self._clients.warn("paused", f"paused: {trouble}")
        if self.status.owning:
            self._throttle()

    def _advance(self) -> None:
        if self._offered is not None:
            self._settle(self._offered)
        elif self.status.owning:
            try:
                deliver(self._group, self._holdings, self._writer)
            finally:
                self._report()
            if self.status.rebuilding and not self.status.behind and self._exchange.looked_at > self._settled_at:
                self._writer.call(lambda: self._holdings.go_live(self._exchange.references.copy())).result()

    def _sort(self, messages: list[Message]) -> None:
        start = 0
        for at in compress(count(), map(Message.error, messages)):
            self._hold(messages[start:at])
            self._heed(cast(KafkaError, messages[at].error()), messages[at])
            start = at + 1
        self._hold(messages[start:])

    def _hold(self, messages: list[Message]) -> None:
        """What came before a rebalance is dropped, and fetched again from the stored offset."""
        for partition, of_partition in groupby(messages if self.status.owning else (), Message.partition):
            for topic, of_lane in groupby(of_partition, Message.topic):
                self._holdings.lanes[Place(topic, partition)].add(list(of_lane))  # type: ignore[arg-type]

    def _heed(self, error: KafkaError, message: Message) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            if self.status.owning:
                lane = self._holdings.lanes[Place(message.topic(), message.partition())]  # type: ignore[arg-type]
                lane.fetched = max(lane.fetched, cast(int, message.offset()))
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if self.status.owning:
                self._on_assign(self._consumer, [TopicPartition(*place) for place in self._holdings.lanes])
        elif error.fatal() or error.code() == KafkaError._FATAL:
            self._fenced = "fenced" in error.str().lower()
            cause = "another daemon has joined with a copy of this state, or its group.instance.id; " * self._fenced
            raise Unfit(f"{cause}joining again after: {self._clients.words(error)}")
        else:
            self._clients.warn(error.name(), self._clients.words(error))

    def _settle(self, places: set[Place]) -> None:
        cluster, holdings = self._cluster, self._holdings
        topics = cluster.topics(self._group.readings)
        whole = {Place(topic, place.partition) for place in places for topic in topics}
        if places != whole or len({topic.partitions for topic in topics.values()}) > 1:
            raise Unfit("the topics were not co-partitioned; all members need the same topics, of equal partitions")
        committed = self._committed(places)
        starts, ends = (cluster.offsets(cluster.ask_offsets(places, ends)) for ends in (False, True))
        offsets = {place: Offsets(starts[place], ends[place], committed[place]) for place in sorted(places)}

        def take_up() -> None:
            self._exchange.note_own()
            holdings.give_up_all_but(places - holdings.outdated(offsets))
            holdings.take(topics, offsets)

        self._writer.call(take_up).result()
        partitions = [TopicPartition(*place, lane.position.offset) for place, lane in holdings.lanes.items()]
        self._consumer.assign(partitions)
        self._consumer.resume(partitions)
        self.status.owning, self._offered, self._asked, self._settled_at = True, None, None, time.monotonic()
        self._next_question = -math.inf
        self._report()

    def _committed(self, places: set[Place]) -> dict[Place, int]:
        """Negative where the group has committed nothing."""
        try:
            found = self._consumer.committed([TopicPartition(*place) for place in places], 2) if places else []
        except KafkaException as error:
            raise Trouble(f"cannot read the group's offsets: {self._clients.words(error)}") from None
        return {Place(each.topic, each.partition): each.offset for each in found}

    def _follow_ends(self) -> None:
        """Ask where the partitions end, which also shows whether the brokers are there, and commit to the group."""
        lanes, status = self._holdings.lanes, self.status
        if self._asked is None and time.monotonic() >= self._next_question:
            self._asked_at = self._writer.recorder.clock().now
            self._asked, self._next_question = self._cluster.ask_offsets(lanes), time.monotonic() + _ASK_EVERY
        if self._asked is None or not all(future.done() for future in self._asked.values()):
            return
        asked, self._asked = self._asked, None
        try:
            ends = self._cluster.offsets(asked)
        except Trouble as trouble:
            status.up = False
            self._clients.warn("down", f"{trouble}; waits are held until the brokers are back")
            return
        if not status.up:
            log.info("Kafka group %r: reading partitions %s", self._group.group, sorted({p.partition for p in lanes}))
        status.up = True
        for place, end in ends.items():
            lanes[place].note_end(end, self._asked_at)
        status.lag = {place: max(0, lane.end - lane.position.offset) for place, lane in lanes.items()}
        # The group's offset also tells the next owner that these records have been seen, so it does not go back.
        moved = [
            lane
            for lane in lanes.values()
            if lane.position.phase != "takeover" and lane.position.offset != lane.committed
        ]
        if moved:
            with suppress(KafkaException):
                self._consumer.commit(offsets=[TopicPartition(*lane.place, lane.position.offset) for lane in moved])
                for lane in moved:
                    lane.committed = lane.position.offset

    def _report(self) -> None:
        lanes = self._holdings.lanes.values()
        self._writer.report_backlog(self._name, min((lane.reached() for lane in lanes), default=None))
        recently = self._writer.recorder.clock().now - _CAUGHT_UP_WITHIN
        self.status.behind = not self.status.up or any(lane.caught_up_at < recently for lane in lanes)

    def _throttle(self) -> None:
        """Stop fetching the lanes that are ahead of their partners, or that cannot be written."""
        lanes = self._holdings.lanes.values()
        for lane in lanes:
            share = lane.held_bytes * len(lanes) / _HELD_BYTES
            if share < 0.5 if lane.paused else share > 1:
                lane.paused = not lane.paused
                (self._consumer.pause if lane.paused else self._consumer.resume)([TopicPartition(*lane.place)])
