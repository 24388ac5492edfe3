"""One daemon reads its topics, through restarts and trouble."""

import base64
import json
import signal
import time

from confluent_kafka import Producer

from tests.e2e.kafka.helpers import (
    allow_reading,
    are_exact,
    committed,
    delete_records,
    exported,
    mapping,
    pairs,
    settles,
    truth,
)
from tests.support.kafka import PASSWORD, USER
from tests.support.outside import eventually


def test_a_lone_daemon_resumes_from_its_own_offsets(kafka, start):
    kafka.create(lone=2)
    config, events = mapping(kafka, "lone", "lone"), pairs("m", 90_000, 0)
    kafka.produce(("lone", None, event) for event in events[:60_000])
    daemon = start("daemon", config)
    eventually(lambda: daemon.report()["accepted"])
    daemon.kill()
    daemon.start()
    are_exact([daemon], {"m": events[:60_000]})

    # It is given no chance to rebuild: the records that it has read are deleted.
    assert daemon.stop() == 0
    delete_records(kafka, "lone", 0, 1)
    kafka.produce(("lone", None, event) for event in events[60_000:80_000])
    daemon.start()
    are_exact([daemon], {"m": events[:80_000]})
    assert "catching up" not in daemon.log

    config["sources"][0]["group"] = "lone-renamed"
    assert daemon.reload(config).status == 200
    kafka.produce(("lone", None, event) for event in events[80_000:])
    are_exact([daemon], {"m": events})
    assert daemon.report()["accepted"] == len(events)
    assert daemon.metric("kafka_lost_offsets_total") == 0
    eventually(lambda: [daemon.metric("kafka_lag_records", partition=number) for number in "01"] == [0, 0])
    settles(lambda: committed(kafka, "lone-renamed"), len(events))


def test_bad_records_lost_offsets_and_a_full_disk_are_reported_and_survived(kafka, start):
    kafka.create(rough=1)
    config, events = mapping(kafka, "rough", "rough"), pairs("m", 300, 0)
    daemon = start("daemon", config)
    producer = Producer(kafka.client(transactional_id="rough"))
    producer.init_transactions()
    for end, own in ((producer.commit_transaction, events[:100]), (producer.abort_transaction, pairs("m", 50, 1))):
        producer.begin_transaction()
        for event in own:
            producer.produce("rough", json.dumps(event))
        producer.flush()
        end()
    are_exact([daemon], {"m": events[:100]})
    settles(lambda: daemon.metric("kafka_lag_records"), 0)

    reply = {"model_name": "served", "id": "r", "outputs": [{"name": "p", "shape": [1], "data": [0.4]}]}
    kafka.produce(("rough", 0, value) for value in (b"\x00\x01avro", None, {"score": "high", "label": 1}, reply))
    settles(lambda: daemon.report()["rejected_by_reason"], {"bad_syntax": 1, "bad_score": 1})
    assert "topic rough, partition 0, offset 152: bad_syntax" in daemon.log
    assert "topic rough, partition 0, offset 154: " in daemon.log
    assert daemon.metric("pending_predictions", model="served") == 1
    assert daemon.request("DELETE", "/v1/streams?model=served").status == 200

    assert daemon.reload(config | {"limits": {"free_disk_bytes": 2**60}}).status == 200
    kafka.produce(("rough", 0, event) for event in events[100:200])
    settles(lambda: daemon.metric("kafka_lag_records"), 100)
    assert daemon.metric("accepting_writes") == 0
    assert exported(daemon) == {"m": [truth(events[:100])]}
    assert daemon.reload(config).status == 200
    are_exact([daemon], {"m": events[:200]})
    assert daemon.log.count("reading partitions") == 1

    daemon.stop()
    kafka.produce(("rough", 0, event) for event in events[200:])
    delete_records(kafka, "rough", 0, before=256 + 30)
    daemon.start()
    are_exact([daemon], {"m": events[:200] + events[230:]})
    assert daemon.metric("kafka_lost_offsets_total", topic="rough") == 30


def test_a_user_who_may_only_read_is_served_and_its_password_is_never_logged(kafka, start, monkeypatch):
    kafka.create(guarded=1)
    allow_reading(kafka, USER, "guarded")
    kafka.produce(("guarded", 0, event) for event in pairs("m", 100, 0))
    config = mapping(kafka, "guarded", "guarded")
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": USER}
    config["sources"][0] |= {"brokers": kafka.guarded, "options": login | {"sasl.password": {"env": "PASSWORD"}}}

    monkeypatch.setenv("PASSWORD", PASSWORD + "-mistyped")
    refused = start("refused", config)
    monkeypatch.setenv("PASSWORD", PASSWORD)
    daemon = start("daemon", config)
    are_exact([daemon], {"m": pairs("m", 100, 0)})
    eventually(lambda: "guarded-references" in daemon.log)
    assert daemon.metric("kafka_references_shared") == 0
    eventually(lambda: "Authentication failed" in refused.log)
    assert refused.metric("kafka_up") == 0
    assert PASSWORD not in refused.log + daemon.log + daemon.get("/metrics").text


def unsigned_token(expires_in):
    parts = {"alg": "none"}, {"sub": USER, "iat": time.time() - 900, "exp": time.time() + expires_in}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def test_an_oauth_token_is_read_anew_from_its_file_and_never_logged(kafka, start, tmp_path):
    kafka.create(oauth=1)
    allow_reading(kafka, USER, "oauth")
    kafka.produce(("oauth", 0, event) for event in pairs("m", 100, 0))
    config, expired, valid = mapping(kafka, "oauth", "oauth"), unsigned_token(-600), unsigned_token(600)
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
    config["sources"][0] |= {
        "brokers": kafka.guarded,
        "options": login | {"sasl.oauthbearer.token.location": "../token"},
    }
    (tmp_path / "token").write_text(expired)
    daemon = start("daemon", config)
    eventually(lambda: "invalid_token" in daemon.log)
    assert (daemon.metric("kafka_up"), daemon.metric("source_backlog")) == (0, 1)

    (tmp_path / "token").write_text(valid + "\n")
    are_exact([daemon], {"m": pairs("m", 100, 0)})
    (tmp_path / "token").unlink()
    eventually(lambda: "keeping the last token" in daemon.log)
    assert daemon.metric("kafka_up") == 1
    assert daemon.stop() == 0
    assert not any(token.split(".")[1] in daemon.log for token in (expired, valid))


def test_without_its_broker_a_daemon_stops_cleanly_and_exports_nothing_that_may_have_moved(kafka, start):
    kafka.create(frozen=1)
    kafka.produce(("frozen", 0, event) for event in pairs("m", 100, 0))
    daemon = start("daemon", mapping(kafka, "frozen", "frozen"))
    are_exact([daemon], {"m": pairs("m", 100, 0)})
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        daemon.process.terminate()
        assert daemon.process.wait(10) == 0
        daemon.start()
        assert daemon.metric("kafka_hidden_models") == 1
        assert 'model="m"' not in daemon.get("/metrics").text
        assert (daemon.report()["versions"], daemon.get("/v1/curves").json["curves"]) == ([], [])
        assert daemon.get("/-/page/overview").json["streams"] == []
        assert daemon.get("/-/page/detail?model=m").json is None
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    are_exact([daemon], {"m": pairs("m", 100, 0)})
