"""What a daemon keeps of a partition that has moved, and what a new owner is told."""

import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from msgspec import json, msgpack

from aucwatch.monitor.signals.references.shared import unpack
from tests.e2e.kafka.helpers import (
    HOUR,
    are_exact,
    committed,
    delete_records,
    exported,
    mapping,
    pairs,
    settles,
    shared_records,
    truth,
)
from tests.support.daemon import json_lines
from tests.support.outside import eventually
from tests.support.rig import DAY


def shared(kafka, group, kind):
    """The latest record of this kind for the model `m`."""
    if not (count := shared_records(kafka, f"{group}-references")):
        return None
    with closing(Consumer(kafka.client(group_id="reader"))) as consumer:
        consumer.assign([TopicPartition(f"{group}-references", 0, 0)])
        return {each.key(): each.value() for each in consumer.consume(count, 10)}.get(json.encode([kind, "m"]))


def shared_auc(kafka, group):
    return (record := shared(kafka, group, "reference")) and unpack(record).segments[""].reference.auc


def test_a_partition_that_returns_is_resumed_unless_its_history_holds_less_than_the_topic(kafka, start):
    kafka.create(shelf=2)
    config, began = mapping(kafka, "shelf", "shelf", labels={"wait": "1d"}), time.time() - 5 * HOUR
    events = {model: pairs(model, 900, 0) for model in "ab"}

    def produce(first, last):
        """Each label comes 100 scores after its own."""
        for number, (model, own) in enumerate(events.items()):
            for at in range(first, last):
                scores = [{"id": at, "score": own[at]["score"]}] if at < len(own) else []
                labels = [{"id": at - 100, "label": own[at - 100]["label"]}] if at >= 100 else []
                yield "shelf", number, json_lines(each | {"model": model} for each in scores + labels), began + at

    def gone_to_another():
        second = start("second", config, flags=["--in-memory"])
        settles(lambda: (len(exported(first)), len(exported(second))), (1, 1))
        return second, next(iter(exported(second)))

    first = start("first", config)
    kafka.produce(produce(0, 300))
    are_exact([first], {model: own[:200] for model, own in events.items()})
    second, moved = gone_to_another()
    assert f'model="{moved}"' not in first.get("/metrics").text
    assert first.metric("kafka_hidden_models") == 0

    # What it has kept outlives a kill, and the records that it came from.
    first.kill()
    first.start()
    kafka.produce(produce(300, 600))
    are_exact([first, second], {model: own[:500] for model, own in events.items()})
    delete_records(kafka, "shelf", 0, 1, before=300)
    second.stop()
    assert eventually(lambda: exported(first).get(moved)) == [truth(events[moved][:500])]
    are_exact([first], {model: own[:500] for model, own in events.items()})
    assert first.metric("history_start_timestamp_seconds", model=moved) == pytest.approx(began, abs=0.01)

    # A new owner has only what is left. The history that it leaves behind is the first to be evicted.
    second, moved = gone_to_another()
    assert exported(second) == {moved: [truth(events[moved][300:500])]}
    assert second.metric("history_start_timestamp_seconds", model=moved) == pytest.approx(began + 300, abs=0.01)
    assert first.reload(config | {"limits": {"ids": 1200}}).status == 200
    assert first.post([{"model": "other", "id": at, "score": 0.5} for at in range(500)]).json["accepted"] == 500
    assert first.reload(config).status == 200
    second.stop()
    kept = events.keys() - {moved}
    expected = {model: [truth(events[model][:500])] for model in kept} | {moved: [truth(events[moved][300:500])]}
    settles(lambda: {model: found for model, found in exported(first).items() if model != "other"}, expected)


def test_a_new_owner_keeps_the_label_policy_that_its_own_records_could_not_show(kafka, start):
    """Only positives are reported, within 20 days. The topic then keeps 5."""
    kafka.create(policy=1)
    config, now, records = mapping(kafka, "policy", "policy", windows=[100_000]), time.time(), []
    for at, event in enumerate(pairs("m", 9000, 0)):
        records.append(({"id": at, "score": event["score"]}, made := now - (90 - at / 100) * DAY))
        if event["label"] and (came := made + (at % 20 + 0.5) * DAY) < now:
            records.append(({"id": at, "label": 1}, came))
    records.sort(key=lambda record: record[1])
    kafka.produce(("policy", 0, event | {"model": "m"}, when) for event, when in records)
    sentence = "Only positives are reported, so a prediction counts once it is 21 days old"

    old = start("old", config, flags=["--in-memory"])
    eventually(lambda: sentence in old.get("/v1/report").text)
    settles(lambda: committed(kafka, "policy"), len(records))
    settles(lambda: msgpack.decode(shared(kafka, "policy", "policy") or b"\x80").get("wait"), 21 * DAY)
    old.stop()
    delete_records(kafka, "policy", 0, before=sum(when < now - 5 * DAY for _, when in records))

    new = start("new", config)
    report = eventually(lambda: (found := new.get("/v1/report")).json["versions"] and found)
    assert sentence in report.text
    assert report.json["versions"][0]["pending_predictions"] == report.json["versions"][0]["predictions"]


def test_a_recomputed_reference_takes_the_place_of_the_shared_one(kafka, start):
    kafka.create(revised=1)
    config, began = mapping(kafka, "revised", "revised", reference={"first": 1000}), time.time() - 20 * HOUR
    earlier, later = pairs("m", 1000, 0, 2.0), pairs("m", 1000, 1, 1.0)
    kafka.produce(("revised", 0, event, began + 10 * HOUR + at) for at, event in enumerate(later))
    old = start("old", config, flags=["--in-memory"])
    settles(lambda: shared_auc(kafka, "revised"), truth(later)[2])

    kafka.produce(("revised", 0, event | {"time": began + at}) for at, event in enumerate(earlier))
    settles(lambda: shared_auc(kafka, "revised"), truth(earlier)[2])
    assert old.metric("reference_auc") == truth(earlier)[2]
