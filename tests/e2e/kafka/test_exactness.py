"""What producers and operators do to topics must not make a figure wrong without a word."""

import json
import time

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from tests.e2e.kafka.helpers import HOUR, are_exact, exported, mapping, pairs, settles, truth
from tests.support.daemon import ClockedDaemon, json_lines
from tests.support.outside import eventually


def test_an_open_transaction_holds_waits_back_and_shows_as_lag(kafka, tmp_path, caplog):
    kafka.create(tx_scores=1, tx_labels=1)
    labels = {"wait": "6s", "grace": "0s", "missing": "negative", "release": "on_maturity"}
    events = pairs("m", 300, 0)
    positives = [at for at, event in enumerate(events) if event["label"]]
    producer = Producer(kafka.client(transactional_id="labels"))
    producer.init_transactions()
    daemon = ClockedDaemon(tmp_path, mapping(kafka, "tx", "tx_scores", "tx_labels", labels=labels))
    daemon.now = time.time()
    with daemon:
        eventually(lambda: daemon.metric("source_backlog") == 0)
        producer.begin_transaction()
        for at in positives:
            label = json.dumps({"model": "m", "id": at, "label": 1})
            producer.produce("tx_labels", label, timestamp=int(daemon.now * 1000))
        producer.flush()
        settles(lambda: daemon.metric("kafka_lag_records", topic="tx_labels"), len(positives))
        scores = [{"model": "m", "id": at, "score": event["score"]} for at, event in enumerate(events)]
        kafka.produce(("tx_scores", 0, score, daemon.now) for score in scores)
        settles(lambda: daemon.metric("pending_predictions"), len(events))

        daemon.advance(30)
        eventually(lambda: "topic tx_labels, partition 0: a producer's transaction has been open" in caplog.text)
        eventually(lambda: daemon.metric("source_backlog") == 1)
        daemon.advance(1)
        assert daemon.metric("pending_predictions") == len(events)

        producer.commit_transaction()
        are_exact([daemon], {"m": events})
        settles(
            lambda: (daemon.metric("source_backlog"), daemon.metric("kafka_lag_records", topic="tx_labels")), (0, 0)
        )


def test_a_replaced_topic_is_read_on_if_it_is_new_and_rebuilt_if_it_is_a_copy(kafka, start):
    def records(events, partition, first_time):
        return [("moved", partition, event, first_time + at) for at, event in enumerate(events)]

    kafka.create(moved=1)
    events, began = pairs("m", 900, 0), time.time() - 5 * HOUR
    kafka.produce(records(events[:300], 0, began))
    config = mapping(kafka, "moved", "moved", reference={"first": 200})
    # A running consumer finds a new partition only when it next asks, which is otherwise up to a minute later.
    config["sources"][0]["options"] = config["sources"][0]["options"] | {"topic.metadata.refresh.interval.ms": 1000}
    daemon = start("daemon", config)
    are_exact([daemon], {"m": events[:300]})
    reference = eventually(lambda: daemon.metric("reference_auc"))

    # While it runs, the topic makes way for one with later records only, and more of them than its offset.
    kafka.replace(moved=1)
    kafka.produce(records(events[300:700], 0, began + 300))
    are_exact([daemon], {"m": events[:700]})
    assert "repeats records" not in daemon.log

    # The same records are sent again, so they have new times.
    kafka.replace(moved=1)
    kafka.produce(records(events[300:800], 0, began + HOUR))
    are_exact([daemon], {"m": events[300:800]})
    assert "repeats records" in daemon.log

    # They are copied with new times once more, to another partition, and the oldest have expired.
    kafka.replace(moved=2)
    kafka.produce(records(events[400:800], 1, began + 2 * HOUR))
    are_exact([daemon], {"m": events[400:800]})

    # A new cluster has no references and more partitions, and a mirror fills it only after the daemon has looked.
    daemon.kill()
    kafka.replace(**{"moved": 3, "moved-references": 1})
    daemon.start()
    eventually(lambda: "has a new id" in daemon.log)
    kafka.produce(records(events[500:], 2, began + 2 * HOUR + 100))
    settles(lambda: exported(daemon), {"m": [truth(events[500:])]})
    assert daemon.metric("reference_auc") == reference


def test_a_reference_past_the_message_limit_is_logged_and_holds_up_no_other(kafka, start):
    """The broker refuses the one of `large`, and the client itself that of `huge`."""
    kafka.create(sizes=1)
    limited = NewTopic("sizes-references", 1, config={"cleanup.policy": "compact", "max.message.bytes": "20000"})
    kafka.admin.create_topics([limited])["sizes-references"].result()
    config = mapping(kafka, "sizes", "sizes", segments=["shop"])
    config["sources"][0]["options"] = config["sources"][0]["options"] | {"message.max.bytes": 60_000}
    daemon = start("daemon", config)
    for model, shops in {"huge": 400, "large": 120, "small": 1}.items():
        events = [each | {"shop": f"{shop:0200}"} for shop in range(shops) for each in pairs(model, 200, 0)]
        assert daemon.request("PUT", f"/v1/reference?model={model}", json_lines(events)).status == 200

    eventually(lambda: all(f"['reference', '{model}'] is not shared" in daemon.log for model in ("huge", "large")), 20)
    consumer = Consumer(kafka.client(group_id="sizes-reader"))
    try:
        consumer.assign([TopicPartition("sizes-references", 0, 0)])
        assert json.loads(consumer.poll(20).key()) == ["reference", "small"]
    finally:
        consumer.close()
    assert daemon.metric("kafka_references_shared") == 0
    assert daemon.log.count("is not shared") == 2
