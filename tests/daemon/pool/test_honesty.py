"""What the pool says when labels go astray, a replica loses its state, or the model gets worse."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.pool.joins import JoinHistory
from aucwatch.pool.sketch.format import MAGIC, WORD, Header, Joins
from aucwatch.pool.sketch.offer import sketch_pieces
from aucwatch.pool.targets import parse_targets
from tests.daemon.pool.sketches import SOUND, signed
from tests.support.daemon import START, ClockedDaemon


def pairs(count, seed=0, shift=1.5):
    rng = np.random.default_rng(seed)
    label = rng.random(count) < 0.4
    return [{"score": s, "label": y} for s, y in zip(rng.normal(shift * label).tolist(), label.tolist(), strict=True)]


def auc_of(events):
    return roc_auc_score([event["label"] for event in events], [event["score"] for event in events])


def apart(count, prefix):
    events = list(enumerate(pairs(count)))
    return ([{"id": f"{prefix}{n}", key: event[key]} for n, event in events] for key in ("score", "label"))


def watch(pool, *daemons):
    pool.targets = parse_targets([daemon.url for daemon in daemons])
    return pool.look()


def partial(report):
    return {window["window"] for window in report["windows"] if window["partial"]}


def test_unmatched_labels_make_a_window_partial_until_it_has_turned_over(replica, pool_of, caplog):
    one, two = (replica(windows=[200, 2000]) for _ in range(2))
    pool = pool_of(one, two)
    scores, labels = apart(600, "a")
    one.post(scores + labels[:300])
    two.post(labels[300:])
    for _ in range(2):
        report = pool.look()
    assert (report["pool"]["unmatched_ratio"], report["pending_labels"], report["labels"]) == (0.5, 300, 600)
    assert (report["pool"]["complete"], partial(report)) == (False, {"200", "2000"})
    assert caplog.text.count("labels found no prediction") == 1

    for daemon, prefix, count, left in ((one, "b", 500, {"2000"}), (two, "c", 2000, {"2000"}), (one, "d", 2100, set())):
        daemon.post([event for part in apart(count, prefix) for event in part])
        assert partial(report := pool.look()) == left
    assert report["pool"]["complete"]
    assert 'aucwatch_pool_events_total{kind="label"} 4600.0' in pool.metrics()


def test_labels_that_only_came_early_leave_no_mark(replica, pool_of):
    scores, labels = apart(300, "a")
    daemon = replica(labels)
    pool = pool_of(daemon)
    assert (pool.look()["pool"]["unmatched_ratio"], pool.current().complete) == (1, False)
    daemon.post(scores)
    assert (pool.look()["pool"]["unmatched_ratio"], pool.current().complete) == (0, True)


def test_labels_whose_wait_has_ended_still_count_and_a_few_do_no_harm(replica, pool_of):
    scores, labels = apart(1000, "a")
    for orphans, complete in ((30, True), (100, False)):
        daemon = replica(scores[orphans:] + labels, labels={"wait": "1h"})
        daemon.advance(7200)
        report = pool_of(daemon).look()
        assert (report["unmatched_labels"], report["pool"]["complete"]) == (orphans, complete)
        assert report["pool"]["unmatched_ratio"] == pytest.approx(orphans / 1000)


def test_a_fetch_in_the_middle_of_a_batch_does_not_skew_the_share():
    history, before = JoinHistory(), None
    for labels, pending in ((0, 0), (0, 600), (1000, 600)):
        header = Header("one", "1", labels, 0, 0, {}, joins=Joins(labels=labels, pending_labels=pending))
        history.update([(before, header)])
        before = header
    assert history.unmatched_share(400) == 0.6


def test_late_labels_came_to_the_right_replica(replica, pool_of):
    scores, labels = apart(300, "a")
    daemon = replica(scores, labels={"wait": "1h", "correct_for": "1d"})
    daemon.advance(7200)
    daemon.post(labels)
    report = pool_of(daemon).look()
    assert (report["late"], report["pool"]["unmatched_ratio"]) == (300, 0)


def test_each_window_is_partial_for_as_long_as_it_would_hold_the_lost_pairs(replica, pool_of):
    clock, windows = [START], [100, "1h"]
    kept, lost, new = (replica(events, windows=windows) for events in (pairs(100), pairs(100, 1), ()))
    pool = pool_of(kept, lost, now=lambda: clock[0])
    assert pool.look()["pool"]["complete"]
    report = watch(pool, kept, new)
    assert report["pool"]["lost"] == [{"replica": lost.url, "since": START, "windows": ["100", "1h"]}]
    new.post(pairs(99))
    assert partial(pool.look()) == {"100", "1h"}
    new.post(pairs(1))
    clock[0] += 3599
    assert (partial(pool.look()), pool.current().complete) == ({"1h"}, False)
    clock[0] += 1
    assert pool.look()["pool"]["complete"]


def test_a_replacement_that_has_already_taken_more_is_still_no_restart(replica, pool_of):
    old, new = replica(pairs(10), windows=["1h"]), replica(windows=["1h"])
    new.advance(5)
    new.post(pairs(500))
    pool = pool_of(old)
    pool.look()
    assert partial(watch(pool, new)) == {"1h"}


def test_a_restart_at_another_address_a_return_and_a_newcomer_lose_nothing(tmp_path, stack, replica, pool_of):
    durable = stack.enter_context(ClockedDaemon(tmp_path / "durable", {"defaults": {"windows": [1000]}}))
    durable.post(pairs(50))
    other = replica(pairs(70))
    pool = pool_of(durable, other)
    pool.look()
    durable.restart(after=60)
    durable.post(pairs(5))
    assert watch(pool, durable, other)["pool"]["complete"]
    assert not watch(pool, durable)["pool"]["complete"]
    assert 'aucwatch_pool_events_total{kind="pair"} 5.0' in pool.metrics()
    assert watch(pool, durable, other, replica())["pool"]["complete"]


def test_what_kafka_rebuilds_is_not_lost(replica, stand_in, pool_of):
    sketch = b"".join(sketch_pieces(replica(pairs(10)).daemon.view, "gone", "1", from_kafka=lambda _: True))
    pool = pool_of(stand_in(sketch))
    pool.look()
    assert watch(pool, replica())["pool"]["complete"]


def test_without_a_reference_the_signal_says_that_it_is_not_armed(replica, pool_of, caplog):
    pool = pool_of(replica(pairs(100)))
    (signal,) = pool.look()["signals"]
    assert (signal["firing"], list(signal["unarmed"])) == ({}, ["level"])
    assert "not armed" in caplog.text
    assert 'aucwatch_model_watched{model="default"} 0.0' in pool.metrics()
    assert "aucwatch_drift_firing{" not in pool.metrics()


@pytest.mark.parametrize("weighted", [False, True])
def test_level_fires_on_a_fall_from_a_stated_reference_and_clears(replica, pool_of, weighted):
    daemons = [replica(pairs(1000, seed), reference={"auc": 0.855}, weighted=weighted) for seed in range(3)]
    pool = pool_of(*daemons)
    for shift, firing in ((1.5, False), (1.0, True), (1.0, True), (1.5, False)):
        shares = [pairs(1000, seed, shift) for seed in range(3)]
        for daemon, share in zip(daemons, shares, strict=True):
            daemon.post(share)
        report = pool.look()
        assert report["signals"][0]["firing"] == {"level": firing}
        assert report["windows"][0]["auc_drift"] == pytest.approx(auc_of([e for s in shares for e in s]) - 0.855)


def test_a_learned_reference_outlasts_the_pods_but_not_a_reset(replica, pool_of):
    shares = [pairs(1000, seed) for seed in range(2)]
    pool = pool_of(*(replica(share, reference={"first": 1000}) for share in shares))
    learned = pytest.approx(np.mean([auc_of(share) for share in shares]))
    assert pool.look()["windows"][0]["reference_auc"] == learned

    late = replica(reference={"first": 1000})
    late.advance(60)
    late.post(pairs(1000, shift=0.5))
    report = watch(pool, late)
    assert (report["references"][0]["auc"], report["signals"][0]["firing"]) == (learned, {"level": True})

    assert late.request("DELETE", "/v1/streams?model=default").status == 200
    assert pool.look()["references"] == []


def test_a_correction_shows(replica, pool_of):
    daemon = replica([{"id": str(n), "score": n / 4, "label": n // 2} for n in range(4)])
    pool = pool_of(daemon, replica([{"score": 0.1, "label": 0}]))
    assert pool.look()["windows"][0]["auc"] == 1
    daemon.post([{"id": "3", "label": 0}], "/v1/events?replace=true")
    report = pool.look()
    assert (report["windows"][0]["auc"], report["corrected"], report["pool"]["complete"]) == (0.75, 1, True)
    assert "aucwatch_pool_corrected_labels_total 1.0" in pool.metrics()


def test_a_sketch_with_only_the_first_releases_keys_is_refused_with_the_remedy(stand_in, pool_of):
    start = len(MAGIC) + 2 * WORD.size
    end = start + WORD.unpack_from(SOUND[0], start - WORD.size)[0]
    header = json.loads(SOUND[0][start:end])
    del header["joins"]
    keys = ("versions", "meaning", "windows", "segments", "threshold", "max_fpr")
    text = json.dumps(header | {"models": {"m": {key: header["models"]["m"][key] for key in keys}}}).encode()
    old = signed(MAGIC + WORD.pack(1) + WORD.pack(len(text)) + text + SOUND[0][end : -WORD.size])
    (replica,) = pool_of(stand_in(old)).look()["pool"]["replicas"]
    assert replica.state == "bad_answer"
    assert "older than 0.2 must be upgraded" in replica.detail
