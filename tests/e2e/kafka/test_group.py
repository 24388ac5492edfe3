"""Several daemons share partitions, and hand them over."""

import random
import shutil
import signal
import time

from confluent_kafka.admin import (
    ConfigResource,
    ResourceType,
)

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


def test_eight_models_stay_exact_through_a_kill_a_join_and_a_broker_restart(kafka, start):
    kafka.create(scores=6, labels=6)
    config, rounds, size = mapping(kafka, "fleet", "scores", "labels"), 5, 1500
    events = {f"model-{number}": pairs(f"model-{number}", rounds * size, 0, number / 4) for number in range(8)}

    def records(round_):
        """The round's scores, and the labels of the round before."""
        for model, own in events.items():
            for at in range(round_ * size, min(len(own), (round_ + 1) * size)):
                yield "scores", None, {"model": model, "id": at, "score": own[at]["score"]}
            for at in range(max(0, round_ - 1) * size, round_ * size):
                yield "labels", None, {"model": model, "id": at, "label": own[at]["label"]}

    def killing(records):
        for number, record in enumerate(records):
            if number == 8 * size:
                first.kill()
            yield record

    first, second = start("first", config), start("second", config)
    kafka.produce([*records(0), *records(1)])
    eventually(lambda: exported(first) and exported(second))
    are_exact([first, second], {model: own[:size] for model, own in events.items()})

    kafka.produce(killing(records(2)))
    third = start("third", config)
    kafka.produce(records(3))
    eventually(lambda: exported(third))
    kafka.stop()
    try:
        eventually(lambda: second.metric("kafka_up") == third.metric("kafka_up") == 0)
        eventually(lambda: second.metric("source_backlog") == 1)
        assert second.post(pairs("by-http", 10, 0)).json["accepted"] == 10
    finally:
        kafka.start()
    kafka.produce([*records(4), *records(5)])

    are_exact([second, third], events | {"by-http": pairs("by-http", 10, 0)})
    assert exported(third)
    versions = [version for daemon in (second, third) for version in daemon.report()["versions"]]
    assert sorted(version["predictions"] for version in versions) == [10] + [rounds * size] * 8
    assert [version["pending_predictions"] for version in versions] == [0] * 9

    # The first comes back with what it knew when it died.
    first.start()
    eventually(lambda: first.metric("kafka_up") == 1 and first.metric("kafka_rebuilding_partitions") == 0)
    are_exact([first, second, third], events | {"by-http": pairs("by-http", 10, 0)})


def test_a_new_owner_keeps_the_reference_and_does_not_repeat_old_episodes(kafka, start):
    kafka.create(aging=1)
    config = mapping(kafka, "aging", "aging", windows=[4000], reference={"first": 10_000})
    healthy, degraded, recovered = pairs("m", 12_000, 0, 1.5), pairs("m", 12_000, 1, 0.3), pairs("m", 8000, 2, 1.5)
    old = start("old", config)
    kafka.produce(("aging", 0, event) for event in healthy + degraded + recovered)
    are_exact([old], {"m": recovered[-4000:]}, "4000")
    reference = old.metric("reference_auc")
    assert reference == truth(healthy[:10_000])[2]
    assert old.report()["drift"]
    eventually(lambda: shared_records(kafka, "aging-references") >= 2)
    settles(lambda: committed(kafka, "aging"), 32_000)
    topic = ConfigResource(ResourceType.TOPIC, "aging-references")
    assert kafka.admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == "compact"

    # Frozen, it loses the partition without knowing. What is retained begins with the bad spell.
    old.process.send_signal(signal.SIGSTOP)
    delete_records(kafka, "aging", 0, before=len(healthy))
    new = start("new", config)
    first_seen = eventually(lambda: (report := new.report())["windows"] and report)
    window = first_seen["windows"][0]
    assert (window["positives"], window["negatives"], window["auc"]) == truth(recovered[-4000:])
    assert window["reference_auc"] == reference
    assert first_seen["drift"] == []
    assert not any(first_seen["signals"][0]["firing"].values())

    # Its scores are judged by the healthy baseline too, which the records that are left could not have taught.
    kafka.produce(("aging", 0, event) for event in healthy[:4000])
    are_exact([new], {"m": healthy[:4000]}, "4000")
    assert new.metric("score_psi") < 0.02

    kafka.produce(("aging", 0, event) for event in degraded)
    eventually(lambda: new.metric("drift_firing", signal="sequential") == 1)
    old.process.send_signal(signal.SIGCONT)
    eventually(lambda: old.metric("kafka_lag_records") != 0 or old.metric("kafka_hidden_models") == 1)
    eventually(lambda: all(d.metric("kafka_up") == 1 and not d.metric("kafka_hidden_models") for d in (old, new)))
    are_exact([old, new], {"m": degraded[-4000:]}, "4000")

    # Behind a load balancer, a request may reach either.
    owner, other = (old, new) if exported(old, window="4000") else (new, old)
    assert other.request("PUT", "/v1/reference?model=m", json_lines(recovered)).status == 200
    settles(lambda: owner.metric("reference_auc"), truth(recovered)[2])
    settles(lambda: other.report()["references"], [])
    assert other.request("DELETE", "/v1/reference?model=m").status == 200
    settles(lambda: owner.metric("reference_auc"), None)
    owner.kill()
    are_exact([other], {"m": degraded[-4000:]}, "4000")
    assert other.metric("reference_auc") is None


def test_a_rebuild_from_old_records_joins_as_the_live_owner_did(kafka, start):
    """Ids are used again every three hours, and labels are few, so their topic is fetched far ahead and must pause."""
    kafka.create(old_scores=6, old_labels=6)
    rng, began, records, expected = random.Random(0), time.time() - 30 * HOUR, [], []
    for at in range(60_000):
        when, score, name = began + at * 1.5, round(rng.random(), 3), at % 7200
        delay = rng.uniform(0, 1.3 * HOUR) if rng.random() < score / 5 else None
        records.append(("old_scores", 0, {"model": "m", "id": name, "score": score, "padding": "x" * 200}, when))
        if delay is not None:
            records.append(("old_labels", 0, {"ref": name, "padding": "x" * 1000}, when + round(delay) + 0.5))
        expected.append({"score": score, "label": int(delay is not None and round(delay) < HOUR)})
    kafka.produce(sorted(records, key=lambda record: record[3]))

    labels = {"wait": "1h", "release": "on_maturity", "missing": "negative"}
    config = mapping(kafka, "old", "old_scores", windows=["7d", 1000], labels=labels | {"grace": "0s"})
    config["sources"].append(
        config["sources"][0] | {"topics": ["old_labels"], "fields": {"id": "ref"}, "set": {"model": "m", "label": 1}}
    )
    first = start("first", config)
    are_exact([first], {"m": expected})
    settles(lambda: committed(kafka, "old"), len(records))
    first.kill()

    # A new owner does not sit out the ten minutes' grace, with windows that lack what has long matured.
    config["defaults"]["labels"] = labels
    second = start("second", config)
    assert eventually(lambda: exported(second)) == {"m": [truth(expected)]}
    assert exported(second, window="1000") == {"m": [truth(expected[-1000:])]}


def test_topics_of_unequal_partitions_are_refused(kafka, start):
    kafka.create(three=3, four=4)
    kafka.produce(("three", None, event) for event in pairs("m", 10, 0))
    daemon = start("daemon", mapping(kafka, "unequal", "three", "four"))
    eventually(lambda: "cannot be co-partitioned" in daemon.log)
    assert "'three' has 3, 'four' has 4" in daemon.log
    assert (daemon.metric("kafka_up"), daemon.report()["accepted"]) == (0, 0)


def test_a_model_on_several_partitions_is_noticed_and_never_doubled(kafka, start):
    kafka.create(split=2)
    config, halves = mapping(kafka, "split", "split"), [pairs("m", 500, seed) for seed in range(2)]
    kafka.produce(("split", number, event) for number, half in enumerate(halves) for event in half)
    first = start("first", config)
    are_exact([first], {"m": halves[0] + halves[1]})
    second = start("second", config)
    settles(lambda: sorted(exported(first, second).get("m", [])), sorted(map(truth, halves), key=lambda t: t[:2]))
    for daemon in (first, second):
        eventually(lambda daemon=daemon: daemon.metric("kafka_split_models") == 1)
        assert "come on several partitions" in daemon.log


def test_a_daemon_that_was_dead_while_another_read_on_rebuilds_if_its_place_is_gone(kafka, start):
    kafka.create(gap=1)
    config, events = mapping(kafka, "gap", "gap"), pairs("m", 300, 0)
    kafka.produce(("gap", 0, event) for event in events[:100])
    dead = start("dead", config)
    are_exact([dead], {"m": events[:100]})
    dead.kill()
    # A copy of the state joins under the same name, and so at once.
    shutil.copytree(dead.folder, dead.folder.with_name("copy"))
    copy = start("copy", config)
    kafka.produce(("gap", 0, event) for event in events[100:])
    settles(lambda: committed(kafka, "gap"), 300)
    copy.kill()
    delete_records(kafka, "gap", 0, before=200)
    dead.start()
    assert eventually(lambda: exported(dead)) == {"m": [truth(events[200:])]}

    # Both at once: the one that is shut out takes a new name.
    copy.start()
    eventually(lambda: "a copy of this state" in dead.log)
    eventually(lambda: all(d.metric("kafka_up") == 1 and not d.metric("kafka_hidden_models") for d in (dead, copy)))
    settles(lambda: len(exported(dead, copy).get("m", [])), 1)
