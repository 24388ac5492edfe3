"""Share references, and which models each partition carries, through the group's compacted topic.

A key is JSON: `["reference", MODEL]` or `["models", TOPIC, PARTITION]`. A value is MessagePack.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from msgspec import DecodeError, json, msgpack

from aucwatch.config.model import DAY
from aucwatch.decode.raw import listed
from aucwatch.engine.commands import Forget, TakeOver
from aucwatch.errors import WritesRefused
from aucwatch.signals.handover import shared_references
from aucwatch.signals.references.shared import SharedReferences, pack, unpack
from aucwatch.sources.kafka.cluster import Cluster, KafkaProblem
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.owned import OwnedPartitions
from aucwatch.sources.kafka.partitions import PartitionId
from aucwatch.sources.kafka.status import Status
from aucwatch.writer.thread import Writer

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1.0
_RETRY_SECONDS = 3.0
_PATIENCE = 10.0


class StateTopic:
    """Runs in a thread of its own while it is entered. If the topic cannot be used, the source goes on without it."""

    def __init__(self, group: Group, cluster: Cluster, owned: OwnedPartitions, writer: Writer, status: Status) -> None:
        self._group, self._cluster, self._clients = group, cluster, cluster.clients
        self._owned, self._writer, self._status = owned, writer, status
        self._topic = group.references_topic
        self.references: dict[str, bytes] = {}
        self.looked_at = -math.inf
        """The monotonic time before which all that the topic holds has been read, or could not be."""
        self._theirs: dict[str, SharedReferences] = {}
        self._carried: dict[PartitionId, dict[str, float]] = {}
        self._set_here: dict[str, SharedReferences] = {}
        """References that were put or deleted on this daemon, whether or not it owns the model."""
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-references", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(1)

    def note_own(self) -> dict[str, SharedReferences]:
        """In the writer's thread. Call before models are forgotten, or an upload that is yet unsent would be lost."""
        engine = self._writer.recorder.engine
        with engine.caught_up():
            own = shared_references(engine.signals)
        self._set_here |= {model: mine for model, mine in own.items() if mine.set_at}
        return own

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._follow()
            except (KafkaProblem, KafkaException, BufferError) as problem:
                if self._status.up and not self._stop.is_set():
                    self._clients.warn(
                        "references",
                        f"{self._clients.words(problem)}; until that is mended, a daemon that takes over a model "
                        "learns its reference from the oldest records that are left",
                    )
            except Exception:
                log.exception("sharing references failed; it will be started again")
            self._status.sharing_references, self.looked_at = False, time.monotonic()
            self._notice_splits()
            self._stop.wait(_RETRY_SECONDS)

    def _follow(self) -> None:
        count = self._cluster.compacted_topic(self._topic).partitions
        read = dict.fromkeys((PartitionId(self._topic, number) for number in range(count)), 0)
        consumer, producer = self._clients.consumer(), self._clients.producer()
        try:
            consumer.assign([TopicPartition(*key, OFFSET_BEGINNING) for key in read])
            while True:
                began = time.monotonic()
                self._read_to_end(consumer, read)
                self.looked_at = began
                with suppress(WritesRefused):
                    self._send(producer, self._writer.call(self._reconcile).result())
                self._status.sharing_references = True
                self._notice_splits()
                if self._stop.wait(_ROUND_SECONDS):
                    return
        finally:
            consumer.close()

    def _read_to_end(self, consumer: Consumer, read: dict[PartitionId, int]) -> None:
        ends, deadline = self._cluster.offsets(self._cluster.ask_offsets(read)), time.monotonic() + _PATIENCE
        while True:
            for message in consumer.consume(1000, 0.02):
                self._take(message, read)
                deadline = time.monotonic() + _PATIENCE
            if all(read[key] >= end for key, end in ends.items()):
                return
            if self._stop.is_set() or time.monotonic() > deadline:
                raise KafkaProblem(f"cannot read the topic {self._topic!r} to its end")

    def _take(self, message: Message, read: dict[PartitionId, int]) -> None:
        error, key = message.error(), PartitionId(self._topic, message.partition() or 0)
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaProblem(f"cannot read the topic {self._topic!r}: {self._clients.words(error)}")
        read[key] = (message.offset() or 0) + (error is None)
        if error is not None:
            return
        value = message.value()
        try:
            match json.decode(message.key() or b""):
                case ["reference", str(model)] if value is None:
                    self._theirs.pop(model, None)
                    self.references.pop(model, None)
                case ["reference", str(model)] if value is not None:
                    self._theirs[model] = unpack(value)
                    self.references[model] = value
                case ["models", str(topic), int(number)] if topic in self._group.mappings:
                    self._carried[PartitionId(topic, number)] = msgpack.decode(value or b"\x80", type=dict[str, float])
        except (DecodeError, UnicodeError) as fault:
            self._clients.warn("unreadable", f"passing over {key}, offset {message.offset()}: {fault}")

    def _reconcile(self) -> dict[bytes, bytes]:
        """In the writer's thread. Adopt what the topic knows better, and return the records that it lacks."""
        recorder, status, own = self._writer.recorder, self._status, self.note_own()
        owned = {model: own[model] for model in status.models - status.hidden() if model in own}
        wanted = {model: self.references[model] for model, mine in owned.items() if mine.lacks(self._theirs.get(model))}
        if wanted:
            recorder.execute(TakeOver(recorder.clock(), references=wanted))
        self._set_here = {
            model: mine for model, mine in self._set_here.items() if mine.is_newer(self._theirs.get(model))
        }
        # What was put here for another daemon's model has reached the topic, and is not to be exported twice.
        passed_on = {model for model, mine in own.items() if mine.set_at} - status.models - self._set_here.keys()
        passed_on -= {version.model for version in recorder.engine.catalog.versions.values()}
        if passed_on := {model for model in passed_on if any(model in names for names in self._carried.values())}:
            recorder.execute(Forget(sorted(passed_on)))

        records = {
            json.encode(["reference", model]): pack(merged)
            for model, mine in (self._set_here | owned).items()
            if (merged := mine.news(self._theirs.get(model)))
        }
        for key, partition in self._owned.partitions.items():
            if status.up and partition.position.phase == "live" and partition.models != self._carried.get(key, {}):
                records[json.encode(["models", *key])] = msgpack.encode(partition.models)
        return records

    def _send(self, producer: Producer, records: Mapping[bytes, bytes]) -> None:
        failures: list[KafkaError | None] = []
        for key, value in records.items():
            producer.produce(self._topic, value, key, on_delivery=lambda error, _: failures.append(error))
        while producer.flush(0.1) and not self._stop.is_set():
            pass
        producer.poll(0)
        if failure := next(filter(None, failures), None):
            raise KafkaProblem(f"cannot write to the topic {self._topic!r}: {self._clients.words(failure)}")

    def _notice_splits(self) -> None:
        since, numbers = self._writer.recorder.clock().now - DAY, defaultdict(set)
        for key, models in (
            self._carried | {at: partition.models for at, partition in self._owned.partitions.items()}
        ).items():
            for model, last in models.items():
                if last >= since:
                    numbers[model].add(key.number)
        split = frozenset(model for model, found in numbers.items() if len(found) > 1)
        if new := sorted(split - self._status.split_models):
            log.warning(
                "Kafka group %r: these models come on several partitions, so daemons that share the group each see "
                "a part: %s. Key scores and labels by model, with one partitioner in every producer",
                self._group.group,
                listed(new),
            )
        self._status.split_models = split
