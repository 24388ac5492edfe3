"""A pool over a group whose members each hold a part of one model."""

from tests.e2e.kafka.helpers import exported, mapping, pairs, settles, truth
from tests.support.outside import eventually


def test_the_pool_is_partial_until_a_killed_member_has_its_part_again(kafka, start):
    kafka.create(hot=2)
    config, events = mapping(kafka, "hot", "hot"), pairs("hot", 2000, 0)
    config["sources"][0]["options"] = {"session.timeout.ms": "8000", "heartbeat.interval.ms": "300"}
    kafka.produce(("hot", at % 2, event) for at, event in enumerate(events))
    first, second = (start(name, config, flags=["--in-memory"]) for name in ("first", "second"))
    pool = start("pool", {}, command=("pool", first.url, second.url), flags=("--interval", "0.1s"))
    eventually(lambda: len(exported(first, second).get("hot", ())) == 2)
    settles(lambda: exported(pool), {"hot": [truth(events)]})

    second.kill()
    eventually(lambda: pool.metric("pool_replicas_up") == 1)
    again = start("again", config, flags=["--in-memory"], listen=second.url.removeprefix("http://"))
    eventually(lambda: pool.metric("pool_model_withheld", model="", replica=again.url) == 1)
    window = eventually(lambda: (report := pool.report())["pool"]["complete"] and report)["windows"][0]
    assert (window["positives"], window["negatives"], window["auc"]) == truth(events)
