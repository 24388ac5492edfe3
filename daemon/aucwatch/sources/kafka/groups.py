"""From the config's Kafka sources to consumer groups."""

import re
from collections.abc import Iterable

from msgspec import Struct

from aucwatch.config.model import FieldMapping, KafkaSource
from aucwatch.errors import ConfigError

FIXED_OPTIONS = {
    "allow.auto.create.topics": "false",
    "auto.offset.reset": "error",
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "enable.partition.eof": "true",
    "group.protocol": "classic",
    "isolation.level": "read_committed",
    # The one assignor that gives a member the same partition numbers of every topic.
    "partition.assignment.strategy": "range",
}
TOKEN_FILE = "sasl.oauthbearer.token.location"
"""The one option that is ours and not librdkafka's. Like every `.location`, it is relative to the config."""


class Group(Struct, frozen=True):
    """The sources of one group share one consumer, so that their partitions move together."""

    group: str
    brokers: str
    options: dict[str, str]
    mappings: dict[str, FieldMapping]
    """By topic."""

    @property
    def references_topic(self) -> str:
        return re.sub(r"[^A-Za-z0-9._-]", "_", self.group)[:230] + "-references"


def groups_of(sources: Iterable[object]) -> list[Group]:
    groups: dict[str, Group] = {}
    for source in sources:
        if not isinstance(source, KafkaSource):
            continue
        if again := [topic for topic in source.topics if any(topic in other.mappings for other in groups.values())]:
            raise ConfigError(f"two Kafka sources name the topic {again[0]!r}; run a daemon for each cluster")
        group = groups.setdefault(source.group, Group(source.group, source.brokers, source.options, {}))
        if (group.brokers, group.options) != (source.brokers, source.options):
            raise ConfigError(
                f"the Kafka sources of the group {source.group!r} share one consumer; "
                "give them the same brokers and options, or each a group of its own"
            )
        group.mappings.update(dict.fromkeys(source.topics, source.mapping))
    return list(groups.values())
