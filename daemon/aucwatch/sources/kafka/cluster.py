"""Admin requests to the brokers. A wait for an answer ends as soon as the source is told to stop."""

import threading
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, OffsetSpec, ResourceType  # type: ignore[attr-defined]

from aucwatch.sources.kafka.clients import Clients
from aucwatch.sources.kafka.partitions import PartitionId

_TIMEOUT = 4


class KafkaProblem(Exception):
    """The source cannot go on for now. The message holds no secret."""


class NoSuchTopic(KafkaProblem):
    pass


class Topic(NamedTuple):
    id: str
    partitions: int


class Offsets(NamedTuple):
    start: int
    stable: int
    """Where the oldest open transaction begins, or else the end. Nothing can be read past it."""
    end: int


class Cluster:
    def __init__(self, clients: Clients, stop: threading.Event) -> None:
        self.clients, self._stop, self._admin = clients, stop, clients.admin()

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        topics = {}
        for name, future in self._admin.describe_topics(TopicCollection(list(names)), request_timeout=_TIMEOUT).items():
            found = self._result(future, f"cannot look up the topic {name!r}")
            topics[name] = Topic(str(found.topic_id), len(found.partitions))
        return topics

    def co_partitioned(self, names: Collection[str]) -> dict[str, Topic]:
        topics = self.topics(names)
        if len({topic.partitions for topic in topics.values()}) > 1:
            counts = ", ".join(f"{name!r} has {topic.partitions}" for name, topic in topics.items())
            raise KafkaProblem(
                f"the topics cannot be co-partitioned, so none is read: their numbers of partitions differ ({counts}). "
                "Give them the same number, and key their records by model"
            )
        return topics

    def offsets(self, ids: Collection[PartitionId]) -> dict[PartitionId, Offsets]:
        if not ids:
            return {}
        earliest, latest = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
        requests = [
            self._admin.list_offsets(
                {TopicPartition(*id_): spec for id_ in ids}, isolation_level=isolation, request_timeout=_TIMEOUT
            )
            for spec, isolation in (
                (earliest, IsolationLevel.READ_UNCOMMITTED),
                (latest, IsolationLevel.READ_COMMITTED),
                (latest, IsolationLevel.READ_UNCOMMITTED),
            )
        ]
        return {
            id_: Offsets(*(self._result(each[TopicPartition(*id_)], f"cannot reach {id_}").offset for each in requests))
            for id_ in ids
        }

    def first_from(self, times: Mapping[PartitionId, float]) -> dict[PartitionId, int]:
        """The offset of each partition's first record from its time on. Negative where none is."""
        specs = {
            TopicPartition(*id_): OffsetSpec.for_timestamp(max(0, int(time * 1000))) for id_, time in times.items()
        }
        found = self._admin.list_offsets(specs, request_timeout=_TIMEOUT) if specs else {}
        return {id_: self._result(found[TopicPartition(*id_)], f"cannot reach {id_}").offset for id_ in times}

    def compacted_topic(self, name: str) -> Topic:
        """The topic, created if it is missing."""
        try:
            topic = self.topics([name])[name]
        except NoSuchTopic:
            new = NewTopic(name, 1, config={"cleanup.policy": "compact"})
            future = self._admin.create_topics([new], request_timeout=_TIMEOUT)[name]
            self._result(future, f"cannot create the topic {name!r}, with cleanup.policy=compact")
            # Brokers learn of a topic a moment after it is made.
            self._stop.wait(0.5)
            return self.topics([name])[name]
        resource = ConfigResource(ResourceType.TOPIC, name)
        with suppress(KafkaProblem):  # Seeing its settings takes a right that the rest does not need.
            future = self._admin.describe_configs([resource], request_timeout=1)[resource]
            if self._result(future, name)["cleanup.policy"].value != "compact":
                self.clients.warn("compact", f"references will expire unless {name!r} gets cleanup.policy=compact")
        return topic

    def _result(self, future: Future[Any], failure: str) -> Any:
        while True:
            self._admin.poll(0)  # Serves its log and its requests for a token.
            if wait([future], 0.1).done:
                break
            if self._stop.is_set():
                raise KafkaProblem("the source is stopping")
        try:
            return future.result()
        except KafkaException as error:
            code = error.args[0].code()
            if code == KafkaError.TOPIC_ALREADY_EXISTS:
                return None
            kind = NoSuchTopic if code == KafkaError.UNKNOWN_TOPIC_OR_PART else KafkaProblem
            raise kind(f"{failure}: {self.clients.redact(error)}") from None
