"""Pooled figures against scikit-learn, and against one daemon that got all the traffic."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.support.daemon import START

CLASSES = ["a", "b", "c"]
MODELS = {
    "binary": {"threshold": 0.5},
    "weighted": {"threshold": 0.5, "weighted": True, "max_fpr": 0.3},
    "scorecard": {"threshold": 0.5, "higher_score": "negative"},
    "points": {"higher_score": "negative", "alert_rate": 0.2, "scorecard": {"points": 0.5, "odds": 2, "pdo": 0.1}},
    "weighted scorecard": {"threshold": 0.5, "higher_score": "negative", "weighted": True},
    "multiclass": {"classes": CLASSES},
    "weighted multiclass": {"classes": CLASSES, "weighted": True},
}


def pairs(*rows, **fields):
    return [{"score": score, "label": label} | fields for score, label in rows]


def test_two_perfect_replicas_are_not_perfect_together(replica, pool_of):
    one, two = replica(pairs((0.4, 1), (0.1, 0))), replica(pairs((0.9, 1), (0.6, 0)))
    assert one.window()["auc"] == two.window()["auc"] == 1
    report = pool_of(one, two).look()
    assert (report["windows"][0]["auc"], report["accepted"], report["pool"]["complete"]) == (0.75, 4, True)


@pytest.mark.parametrize("kind", MODELS)
def test_the_pool_is_one_daemon_with_all_the_traffic(replica, pool_of, kind):
    settings = MODELS[kind] | {"windows": [1000, "1h"], "segments": ["country"], "drift": {"enabled": False}}
    rng, count = np.random.default_rng(1), 600
    if "classes" in settings:
        label, score = rng.choice(CLASSES, count), rng.multinomial(16, [0.5, 0.3, 0.2], count) / 16
    else:
        score = rng.random(count).round(2)
        label = (rng.random(count) < score).astype(int)
    weight = rng.lognormal(size=count) if "weighted" in settings else np.ones(count)
    # The first replica's events state no weight, and the last replica's are all too old for the time window.
    weight[:100] = 1
    events = [
        {"score": score[i].tolist(), "label": label[i].item(), "country": "DE" if i % 3 or i < 100 else "FR"}
        | {"time": START - (i if i < 450 else 7200)}
        | ({"weight": weight[i]} if weight[i] != 1 else {})
        for i in range(count)
    ]
    shares = [events[:100], [], events[100:450], events[450:]]
    report = pool_of(*(replica(share, **settings) for share in shares)).look()

    assert report["pool"]["complete"]
    for pooled, whole in zip(report["windows"], replica(events, **settings).report()["windows"], strict=True):
        for key, value in whole.items():
            assert pooled[key] == (pytest.approx(value, rel=1e-12, abs=1e-12) if type(value) is float else value), key
    found = report["windows"][0]
    ranked = -score if "higher_score" in settings else score
    assert found["auc"] == pytest.approx(roc_auc_score(label, ranked, sample_weight=weight, multi_class="ovr"), 1e-12)
    if "classes" not in settings:
        assert found["average_precision"] == pytest.approx(average_precision_score(label, ranked, sample_weight=weight))


def test_a_count_window_is_the_union_of_each_replicas_last_pairs(replica, pool_of):
    busy = replica(pairs((0.0, 1), (1.0, 0), (0.4, 1), (0.1, 0)), windows=[2])
    (window,) = pool_of(busy, replica(pairs((0.9, 1), (0.6, 0)), windows=[2])).look()["windows"]
    assert (window["positives"], window["negatives"], window["auc"], window["replicas"]) == (2, 2, 0.75, 2)


@pytest.mark.parametrize("ties", [255, 256, 65_536])
def test_many_pairs_at_one_score(replica, pool_of, ties):
    daemon = replica(pairs((0.5, 1)) * ties + pairs((0.1, 0)), windows=["1h"], drift={"enabled": False})
    assert pool_of(daemon).look()["windows"][0]["positives"] == ties


def test_time_windows_drain_and_one_truncated_replica_truncates_the_pool(replica, pool_of):
    events = pairs((0.5, 1), (0.1, 0)) * 600
    full, other = replica(events, {"window_pairs": 1000}, windows=["1h"]), replica(events[:2], windows=["1h"])
    pool = pool_of(full, other)
    (window,) = pool.look()["windows"]
    assert (window["truncated"], window["positives"]) == (1, 501)
    full.advance(7200)
    (window,) = pool.look()["windows"]
    assert (window["truncated"], window["positives"]) == (0, 1)
