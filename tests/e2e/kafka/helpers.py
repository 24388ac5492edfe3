"""Configs and events for daemons that read from Kafka, and what they and the broker then show."""

import random

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)
from sklearn.metrics import roc_auc_score

from tests.support.outside import eventually

QUICK = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "300"}
HOUR = 3600


def mapping(kafka, group, *topics, **defaults):
    source = {"type": "kafka", "brokers": kafka.address, "topics": list(topics), "group": group, "options": QUICK}
    return {"sources": [source], "defaults": {"windows": ["7d"]} | defaults}


def pairs(model, count, seed, separation=1.0):
    rng = random.Random(f"{model}{seed}")
    labels = [int(rng.random() < 0.3) for _ in range(count)]
    return [{"model": model, "score": round(rng.gauss(separation * label, 1), 2), "label": label} for label in labels]


def truth(events):
    labels = [event["label"] for event in events]
    auc = roc_auc_score(labels, [event["score"] for event in events])
    return sum(labels), len(labels) - sum(labels), pytest.approx(auc, abs=1e-12)


def exported(*daemons, window="7d"):
    """By model: (positives, negatives, AUC) from each daemon that shows it."""
    found = {}
    for daemon in daemons:
        for row in daemon.report(f"window={window}&segment=")["windows"]:
            found.setdefault(row["model"], []).append((row["positives"], row["negatives"], row["auc"]))
    return found


def settles(found, expected):
    try:
        eventually(lambda: found() == expected, 20)
    except AssertionError:
        assert found() == expected


def are_exact(daemons, events_by_model, window="7d"):
    expected = {model: [truth(events)] for model, events in events_by_model.items()}
    settles(lambda: exported(*daemons, window=window), expected)


def committed(kafka, group):
    (future,) = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]).values()
    return sum(partition.offset for partition in future.result().topic_partitions)


def delete_records(kafka, topic, *partitions, before=-1):
    for future in kafka.admin.delete_records([TopicPartition(topic, at, before) for at in partitions]).values():
        future.result()


def allow_reading(kafka, user, name):
    """The topic and the group of this name."""
    grants = [
        AclBinding(
            kind, name, ResourcePatternType.LITERAL, f"User:{user}", "*", AclOperation.READ, AclPermissionType.ALLOW
        )
        for kind in (ResourceType.TOPIC, ResourceType.GROUP)
    ]
    for future in kafka.admin.create_acls(grants).values():
        future.result()


def shared_records(kafka, topic):
    if topic not in kafka.admin.list_topics(timeout=10).topics:
        return 0
    (future,) = kafka.admin.list_offsets({TopicPartition(topic, 0): OffsetSpec.latest()}).values()
    return future.result().offset
