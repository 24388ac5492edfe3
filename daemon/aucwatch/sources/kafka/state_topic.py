"""Share references, label policies and which models each partition carries, through the group's compacted topic.

A key is JSON: `["reference", MODEL]`, `["policy", MODEL]` or `["models", TOPIC, PARTITION]`. A value is MessagePack.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from msgspec import DecodeError, json, msgpack

from aucwatch.commit.writer import Writer
from aucwatch.config.model import DAY, MINUTE
from aucwatch.decode.raw import listed
from aucwatch.errors import WritesRefused
from aucwatch.monitor.commands import Forget, Shelve, TakeOver
from aucwatch.monitor.follower import Follower
from aucwatch.monitor.policy import LADDER, Policy
from aucwatch.monitor.signals.handover import shared_references
from aucwatch.monitor.signals.references.shared import SharedReferences, pack, unpack
from aucwatch.sources.kafka.assignment import Assignment
from aucwatch.sources.kafka.cluster import Cluster, KafkaProblem
from aucwatch.sources.kafka.groups import Group
from aucwatch.sources.kafka.partitions import PartitionId
from aucwatch.sources.kafka.status import Status

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1.0
_RETRY_SECONDS = 3.0
_READ_TIMEOUT = 10.0
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class StateTopic:
    """Runs in a thread of its own while it is entered. If the topic cannot be used, the source goes on without it."""

    def __init__(self, group: Group, cluster: Cluster, assignment: Assignment, writer: Writer, status: Status) -> None:
        self._group, self._cluster, self._clients = group, cluster, cluster.clients
        self._assignment, self._writer, self._status = assignment, writer, status
        self._topic = group.references_topic
        self.references: dict[str, bytes] = {}
        self.read_at = -math.inf
        """The monotonic time before which all that the topic holds has been read, or could not be."""
        self._in_topic: dict[str, SharedReferences] = {}
        self._partition_models: dict[PartitionId, dict[str, float]] = {}
        self._set_here: dict[str, SharedReferences] = {}
        """References that were put or deleted on this daemon, whether or not it owns the model."""
        self._policies: dict[str, Policy] = {}
        self._policies_kept: dict[str, Policy] = {}
        self._policies_told: dict[str, Policy] = {}
        """Each is sent once, or the owners of a split model would overwrite each other for good."""
        self._followers: dict[str, Follower] = {}
        self._recomputed: set[str] = set()
        """A recompute gives a model a new follower. Its references then take the place of those in the topic."""
        self._too_large: dict[bytes, float] = {}
        """The keys of refused records, each with the monotonic time at which it is tried again."""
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

    def keep_own(self) -> None:
        """In the writer's thread. Call before a rebuild, as the topic of a new cluster has no references yet."""
        for model, mine in self.note_own().items():
            if finished := mine.news(None):
                self.references.setdefault(model, pack(finished))
        self._policies_kept = self._writer.recorder.engine.progress.policies.copy()

    @property
    def policies(self) -> dict[str, Policy]:
        return self._policies_kept | self._policies

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._follow()
            except (KafkaProblem, KafkaException, BufferError) as problem:
                if self._status.up and not self._stop.is_set():
                    self._clients.warn(
                        "references",
                        f"{self._clients.redact(problem)}; until that is fixed, a daemon that takes over a model "
                        "learns its reference from the oldest records that are left",
                    )
            except Exception:
                log.exception("sharing references failed; it will be started again")
            self._status.sharing_references, self.read_at = False, time.monotonic()
            self._find_split_models()
            self._stop.wait(_RETRY_SECONDS)

    def _follow(self) -> None:
        count = self._cluster.compacted_topic(self._topic).partitions
        read = dict.fromkeys((PartitionId(self._topic, partition) for partition in range(count)), 0)
        consumer, producer = self._clients.consumer(), self._clients.producer()
        try:
            consumer.assign([TopicPartition(*id_, OFFSET_BEGINNING) for id_ in read])
            while True:
                began = time.monotonic()
                self._read_to_end(consumer, read)
                self.read_at = began
                with suppress(WritesRefused):
                    self._send(producer, self._writer.call(self._reconcile).result())
                self._status.sharing_references = not self._too_large
                self._find_split_models()
                if self._stop.wait(_ROUND_SECONDS):
                    return
        finally:
            consumer.close()

    def _read_to_end(self, consumer: Consumer, read: dict[PartitionId, int]) -> None:
        ends, deadline = self._cluster.offsets(read), time.monotonic() + _READ_TIMEOUT
        while True:
            for message in consumer.consume(1000, 0.02):
                self._read_record(message, read)
                deadline = time.monotonic() + _READ_TIMEOUT
            if all(read[id_] >= offsets.stable for id_, offsets in ends.items()):
                return
            if self._stop.is_set() or time.monotonic() > deadline:
                raise KafkaProblem(f"cannot read the topic {self._topic!r} to its end")

    def _read_record(self, message: Message, read: dict[PartitionId, int]) -> None:
        error, id_ = message.error(), PartitionId(self._topic, message.partition() or 0)
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaProblem(f"cannot read the topic {self._topic!r}: {self._clients.redact(error)}")
        read[id_] = (message.offset() or 0) + (error is None)
        if error is not None:
            return
        value = message.value()
        try:
            match json.decode(message.key() or b""):
                case ["reference", str(model)] if value is None:
                    self._in_topic.pop(model, None)
                    self.references.pop(model, None)
                case ["reference", str(model)] if value is not None:
                    self._in_topic[model] = unpack(value)
                    self.references[model] = value
                case ["policy", str(model)] if value is None:
                    self._policies.pop(model, None)
                case ["policy", str(model)] if value is not None:
                    if not 0 <= (policy := msgpack.decode(value, type=Policy)).wait <= LADDER[-1]:
                        raise DecodeError("the wait is out of range")
                    self._policies[model] = policy
                case ["models", str(topic), int(partition)] if topic in self._group.mappings:
                    models = msgpack.decode(value or b"\x80", type=dict[str, float])
                    self._partition_models[PartitionId(topic, partition)] = models
        except (DecodeError, UnicodeError) as fault:
            self._clients.warn("unreadable", f"passing over {id_}, offset {message.offset()}: {fault}")

    def _reconcile(self) -> dict[bytes, bytes]:
        """In the writer's thread. Adopt what the topic knows better, and return the records that it lacks."""
        recorder, status, own = self._writer.recorder, self._status, self.note_own()
        engine, served = recorder.engine, status.models - status.hidden()
        followers = {model: engine.followers[model] for model in served & engine.followers.keys()}
        self._recomputed |= {model for model, each in followers.items() if self._followers.get(model, each) is not each}
        # Those of a paused model are still of the policy or the config that it had before.
        shown = {model: own[model] for model, each in followers.items() if model in own and not each.paused}
        revised = {
            model: revision
            for model in self._recomputed & shown.keys()
            if (revision := shown[model].revision(self._in_topic.get(model)))
        }
        self._followers, self._recomputed = followers, set(revised)
        wanted = {
            model: self.references[model]
            for model, mine in shown.items()
            if model not in revised and mine.lacks(self._in_topic.get(model))
        }
        if wanted:
            recorder.execute(TakeOver(recorder.clock(), references=wanted))
        self._set_here = {
            model: mine for model, mine in self._set_here.items() if mine.is_newer(self._in_topic.get(model))
        }
        # What was put here for another daemon's model has reached the topic, and is not to be exported twice.
        passed_on = {model for model, mine in own.items() if mine.set_at} - status.models - self._set_here.keys()
        passed_on -= {version.model for version in engine.catalog.versions.values()}
        if passed_on := {
            model for model in passed_on if any(model in names for names in self._partition_models.values())
        }:
            if shelved := passed_on & engine.history.manifest.shelved:
                recorder.execute(Shelve(sorted(shelved)))
            if passed_on - shelved:
                recorder.execute(Forget(sorted(passed_on - shelved)))

        records = {
            json.encode(["reference", model]): pack(merged)
            for model, mine in (self._set_here | shown).items()
            if (merged := revised.get(model) or mine.news(self._in_topic.get(model)))
        }
        for model in served & engine.progress.policies.keys():
            if (policy := engine.progress.policies[model]) == self._policies.get(model):
                self._policies_told[model] = policy
            elif policy != self._policies_told.get(model):
                records[json.encode(["policy", model])] = msgpack.encode(policy)
        for id_, owned in self._assignment.partitions.items():
            if status.up and owned.position.phase == "live" and owned.models != self._partition_models.get(id_, {}):
                records[json.encode(["models", *id_])] = msgpack.encode(owned.models)
        return records

    def _send(self, producer: Producer, records: Mapping[bytes, bytes]) -> None:
        """A record that is too large holds up no other, and is tried again each minute."""
        now, errors = time.monotonic(), dict[bytes, KafkaError]()

        def note(key: bytes, error: KafkaError | None, _: object = None) -> None:
            if error:
                errors[key] = error

        self._too_large = {
            key: retry_at for key, retry_at in self._too_large.items() if key in records and now < retry_at
        }
        for key in records.keys() - self._too_large.keys():
            try:
                producer.produce(self._topic, records[key], key, on_delivery=partial(note, key))
            except KafkaException as refusal:
                note(key, refusal.args[0])
        while producer.flush(0.1) and not self._stop.is_set():
            pass
        producer.poll(0)
        for key, error in errors.items():
            if error.code() not in _TOO_LARGE:
                raise KafkaProblem(f"cannot write to the topic {self._topic!r}: {self._clients.redact(error)}")
            self._too_large[key] = now + MINUTE
            self._clients.say(
                logging.WARNING,
                f"the record {json.decode(key)!r} is not shared, as its {len(records[key]):,} bytes are too many for "
                f"{self._topic!r}; raise the topic's max.message.bytes and the option message.max.bytes",
            )

    def _find_split_models(self) -> None:
        since, partitions = self._writer.recorder.clock().now - DAY, defaultdict(set)
        own = {id_: owned.models for id_, owned in self._assignment.partitions.items()}
        for id_, models in (self._partition_models | own).items():
            for model, last in models.items():
                if last >= since:
                    partitions[model].add(id_.partition)
        split = frozenset(model for model, found in partitions.items() if len(found) > 1)
        if new := sorted(split - self._status.split_models):
            self._clients.say(
                logging.WARNING,
                "these models come on several partitions, so daemons that share the group each see a part: "
                f"{listed(new)}. Key scores and labels by model, with one partitioner in every producer",
            )
        self._status.split_models = split
