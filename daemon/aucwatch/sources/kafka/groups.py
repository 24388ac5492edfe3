"""From the config's Kafka sources to consumer groups, refusing what could not be exact."""

import re
from collections.abc import Iterable
from importlib.util import find_spec

from msgspec import Struct

from aucwatch.config.model import KafkaSource, Reading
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
# Other spellings of those, and settings that would lose references or errors.
_REFUSED_OPTIONS = re.compile(
    r"topic\.(?!metadata\.).*|auto\.commit\..*|offset\.store\..*|group\.(protocol\.type|remote\.assignor)"
    r"|acks|request\.required\.acks|transactional\.id|delivery\.report\..*|partitioner|test\..*"
)
_LOGGING_OPTIONS = re.compile(r"debug|logger|log\.queue|.*_cb")


class Group(Struct, frozen=True):
    """The sources of one group share one consumer, so that their partitions move together."""

    group: str
    brokers: str
    options: dict[str, str]
    readings: dict[str, Reading]
    """By topic."""

    @property
    def references_topic(self) -> str:
        return re.sub(r"[^A-Za-z0-9._-]", "_", self.group)[:230] + "-references"


def groups_of(sources: Iterable[object]) -> list[Group]:
    groups: dict[str, Group] = {}
    for source in sources:
        if not isinstance(source, KafkaSource):
            continue
        if again := [topic for topic in source.topics if any(topic in other.readings for other in groups.values())]:
            raise ConfigError(f"two Kafka sources name the topic {again[0]!r}; run a daemon for each cluster")
        group = groups.setdefault(source.group, Group(source.group, source.brokers, source.options, {}))
        if (group.brokers, group.options) != (source.brokers, source.options):
            raise ConfigError(
                f"the Kafka sources of the group {source.group!r} share one consumer; "
                "give them the same brokers and options, or each a group of its own"
            )
        group.readings.update(dict.fromkeys(source.topics, source.reading))
    return list(groups.values())


def check_kafka(sources: Iterable[object]) -> None:
    """Raise `ConfigError` unless the Kafka sources can run. No broker is asked."""
    for group in groups_of(sources):
        if find_spec("confluent_kafka") is None:
            raise ConfigError("a Kafka source needs confluent-kafka; install it with: pip install 'aucwatch[kafka]'")
        for topic in group.readings:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
                raise ConfigError(f"{topic!r} is no Kafka topic name; list each in full, as in [scores, labels]")
            if topic == group.references_topic:
                raise ConfigError(f"the group keeps its references in {topic!r}, so that cannot be one of its topics")
        for name, value in group.options.items():
            if FIXED_OPTIONS.get(name, value.lower()) != value.lower() or _REFUSED_OPTIONS.fullmatch(name):
                raise ConfigError(f"the Kafka option {name} could lose or double events, so it cannot be set")
            if _LOGGING_OPTIONS.fullmatch(name):
                raise ConfigError(f"the Kafka option {name} could put secrets in the log, so it cannot be set")

        from aucwatch.sources.kafka.clients import Clients

        Clients(group).check_options()
