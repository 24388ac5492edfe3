import weakref

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from aucwatch.commit.memory import no_collections
from aucwatch.errors import ConfigError
from tests.support.rig import DAY, HOUR, MINUTE


def pairs(*scored, **fields):
    return [{"score": score, "label": label} | fields for score, label in scored]


RIGHT, BACKWARDS = [(0.9, 1), (0.1, 0)], [(0.9, 0), (0.1, 1)]


def test_each_segment_has_its_own_figure_and_fields_are_not_crossed(rig_with):
    rig = rig_with(segments=["country", "channel"], windows=[100])
    rig.send(*pairs(*RIGHT, country="DE", channel="web"), *pairs(*BACKWARDS, country="FR"))
    found = {window["segment"]: window["auc"] for window in rig.report()["windows"]}
    assert found == {"": 0.5, "country=DE": 1, "country=FR": 0, "channel=web": 1}


def test_a_time_window_takes_equal_and_disordered_times_and_drains(rig_with):
    rig = rig_with(windows=["1h"])
    rig.send(*pairs(*RIGHT, time=rig.now), *pairs((0.95, 0), time=rig.now - 50 * MINUTE))
    rig.send(*pairs((0.99, 0), time=rig.now - HOUR))
    assert rig.window()["auc"] == 0.5
    rig.advance(10 * MINUTE)
    assert rig.window()["auc"] == 1
    rig.advance(50 * MINUTE)
    assert (rig.counts(), rig.window()["auc"]) == ((0, 0), None)


def test_a_scorecard_is_read_backwards(rig_with):
    rig = rig_with(higher_score="negative", threshold=0.6)
    scored = [(0.2, 1), (0.6, 1), (0.5, 0), (0.9, 0)]
    rig.send(*pairs(*scored))
    window = rig.window()
    assert (window["auc"], window["tpr"], window["fpr"]) == (0.75, 0.5, 0.5)
    assert window["brier"] == pytest.approx(brier_score_loss([1, 1, 0, 0], [1 - score for score, _ in scored]))


def test_multiclass_scores_survive_the_join_and_a_restart(rig_with):
    rig = rig_with(classes=["cat", "dog", "fox"], segments=["site"], windows=[500])
    rng = np.random.default_rng(3)
    scores, truth = rng.dirichlet([1, 1, 1], 200), rng.integers(0, 3, 200)
    rig.send(*({"id": n, "score": row.tolist(), "site": "a"} for n, row in enumerate(scores)))
    rig.restart(checkpoint=True)
    rig.send(*({"id": n, "label": ["Cat", "dog", "fox"][label]} for n, label in enumerate(truth)))
    rig.restart(checkpoint=True)
    for segment in ("", "site=a"):
        window = rig.window(segment=segment)
        assert window["auc"] == pytest.approx(roc_auc_score(truth, scores, multi_class="ovr"), abs=1e-12)
        assert window["auc_ovo"] == pytest.approx(roc_auc_score(truth, scores, multi_class="ovo"), abs=1e-12)
    assert rig.window(segment="class=dog")["auc"] == pytest.approx(roc_auc_score(truth == 1, scores[:, 1]), abs=1e-12)


def test_many_classes_share_one_copy_of_their_scores_through_corrections_and_a_restart(rig_with):
    names, count = [f"c{n}" for n in range(12)], 9000
    rig = rig_with({"defaults": {"classes": names, "windows": [8500, "1h"]}, "limits": {"window_pairs": 12 * 8200}})
    rng = np.random.default_rng(5)
    scores, truth = rng.dirichlet([1] * 12, count).round(4), rng.integers(0, 12, count)
    rig.send(*({"id": n, "score": scores[n].tolist(), "label": names[truth[n]]} for n in range(count)))
    truth[5000:5020] = 3
    rig.send(*({"id": n, "label": "c3", "replace": True} for n in range(5000, 5020)))
    for _ in range(2):
        for window, size in ("8500", 8500), ("1h", 8200):
            expected = roc_auc_score(truth[-size:] == 3, scores[-size:, 3])
            assert rig.window(segment="class=c3", window=window)["auc"] == pytest.approx(expected, abs=1e-12)
        assert rig.window(segment="", window="1h")["truncated"] == 1
        whole, *classes = (stream.log.blocks(5000, 5001)[0].columns for stream in rig.engine.catalog.streams.values())
        assert [np.shares_memory(each.score, whole.score) for each in classes] == [True] * 12
        rig.restart(checkpoint=True)


def test_predictions_that_matured_while_it_was_down_count_though_they_are_evicted_within_the_grace(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1h", "missing": "negative"}}, "limits": {"ids": 64}})
    rig.send(*({"id": n, "score": n} for n in range(64)), {"id": 0, "label": 1})
    rig.restart(after=2 * HOUR)
    assert rig.send(*({"id": n, "score": n} for n in range(64, 128))).accepted == 64
    assert rig.counts() == (1, 63)


def test_a_recompute_puts_evicted_pairs_back_among_those_of_the_history(rig_with):
    config = {"defaults": {"windows": [9000, "1d"]}, "limits": {"ids": 8000}}
    rig, rng = rig_with(config), np.random.default_rng(6)
    scores, truth, times = rng.random(12_000), rng.integers(0, 2, 12_000), rig.now - rng.random(12_000) * HOUR
    times[:4000].sort()
    for part in np.split(np.arange(12_000), [8000]):
        rig.send(*({"id": int(n), "score": scores[n], "label": int(truth[n]), "time": times[n]} for n in part))
        rig.advance(5)
        rig.reload(config | {"defaults": config["defaults"] | {"drift": {"min_drop": len(part) / 100_000}}})
        rig.advance(5)
    assert rig.view().evicted == {"default": 4000}
    for window, rows in ("9000", times.argsort()[-9000:]), ("1d", slice(None)):
        assert rig.window(window=window)["auc"] == pytest.approx(roc_auc_score(truth[rows], scores[rows]), abs=1e-12)


def test_a_challenger_is_compared_on_the_ids_it_shares_with_the_champion(rig_with):
    rig = rig_with(champion="1", windows=[500])
    rng = np.random.default_rng(4)
    truth = rng.integers(0, 2, 100)
    old, new = truth + rng.normal(size=100), 2 * truth + rng.normal(size=100)
    rig.send(*({"id": n, "version": "1", "score": old[n]} for n in range(100)))
    rig.send(*({"id": n, "version": "2", "score": new[n]} for n in range(60)))
    rig.send(*({"id": n, "label": int(truth[n])} for n in range(100)))
    window = rig.window(version="2")
    expected = roc_auc_score(truth[:60], new[:60]) - roc_auc_score(truth[:60], old[:60])
    assert (window["champion_auc_difference"], window["champion_shared_ids"]) == (pytest.approx(expected), 60)
    assert rig.window(version="1")["champion_p_value"] is None


def test_past_the_limit_a_new_version_is_rejected_alone(rig_with):
    rig = rig_with({"limits": {"versions": 2}})
    receipt = rig.send(*({"score": 0.5, "label": 1, "version": name} for name in "baca"))
    [rejection] = receipt.errors
    assert (receipt.accepted, rejection.line, rejection.reason) == (3, 3, "too_many_versions")
    assert "limits.versions" in rejection.message


def test_past_the_limit_a_new_segment_counts_in_the_whole_stream_only(rig_with):
    rig = rig_with({"defaults": {"segments": ["c"], "windows": [9]}, "limits": {"segments": 2}})
    assert rig.send(*({"score": 0.5, "label": 1, "c": name} for name in "zyxz")).accepted == 4
    report = rig.report()
    assert {w["segment"]: w["positives"] for w in report["windows"]} == {"": 4, "c=z": 2, "c=y": 1}
    assert (report["unsegmented"], report["rejected"]) == (1, 0)


def test_past_the_limit_a_time_window_drops_its_oldest_and_says_so(rig_with):
    rig = rig_with({"defaults": {"windows": ["1h"]}, "limits": {"window_pairs": 2}})
    rig.send(*pairs(*RIGHT), *pairs((0.99, 0), time=rig.now - 1))
    rig.restart(checkpoint=True)
    assert (rig.window()["auc"], rig.window()["truncated"]) == (1, 1)


def test_a_version_is_superseded_after_an_hour_and_serves_again_on_rollback(rig_with):
    rig = rig_with()

    def serving():
        return [version["serving"] for version in rig.report()["versions"]]

    rig.send(*pairs(*RIGHT, version="1"))
    rig.advance(59 * MINUTE)
    rig.send(*pairs(*RIGHT, version="2"))
    assert serving() == [True, True]
    rig.advance(DAY)
    assert serving() == [False, True]
    rig.send(*pairs(*RIGHT, version="1"))
    assert serving() == [True, False]


def test_idle_versions_and_segments_retire_once_nothing_waits(rig_with):
    rig = rig_with(segments=["c"], retire_after="2d", labels={"wait": "3d"})

    def streams():
        return {(window["version"], window["segment"]) for window in rig.report()["windows"]}

    rig.send(*pairs(*RIGHT, version="0"), {"id": "a", "score": 0.5, "version": "1"})
    rig.advance(MINUTE)
    rig.send(*pairs(*RIGHT, version="2", c="idle"), {"id": "a", "score": 0.5, "version": "2", "c": "waiting"})
    rig.advance(2 * DAY)
    assert streams() == {("1", ""), ("2", ""), ("2", "c=waiting")}
    rig.advance(DAY)
    rig.advance(2 * DAY)
    rig.restart()
    assert streams() == {("2", "")}


def test_new_windows_are_filled_from_the_history(rig_with):
    rig = rig_with(windows=[4])
    rig.send(*pairs(*BACKWARDS, *RIGHT, *RIGHT))
    rig.reload({"defaults": {"windows": [100, "1h"]}})
    assert [(w["positives"], w["auc"]) for w in rig.report()["windows"]] == [(3, 2 / 3), (3, 2 / 3)]
    rig.restart(config={"defaults": {"windows": [2]}})
    assert [(w["window"], w["positives"]) for w in rig.report()["windows"]] == [("2", 1)]


def test_a_recompute_leaves_corrected_pairs_in_their_places_among_those_of_one_upload(rig_with):
    rig = rig_with(windows=[10])
    rig.send(*({"id": n, "score": n % 2} for n in range(100)), *({"id": n, "label": n % 2} for n in range(100)))
    rig.advance(MINUTE)
    for label in 0, 1:
        rig.send(*({"id": n, "label": label, "replace": True} for n in range(20)))
    assert (rig.counts(), rig.window()["auc"]) == ((5, 5), 1)
    assert rig.recorder.recomputes.swaps


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"higher_score": "negative"}, "higher_score"),
        ({"positive_label": 0, "negative_label": 1}, "positive_label"),
        ({"positive_label": "churned", "negative_label": 0}, "positive_label"),
        ({"weighted": True}, "weighted"),
        ({"classes": ["a", "b", "c"]}, "classes"),
    ],
)
def test_a_change_of_meaning_is_refused(rig_with, change, named):
    rig = rig_with()
    rig.send(*pairs(*RIGHT))
    with pytest.raises(ConfigError, match=named):
        rig.reload({"defaults": change})
    assert rig.window()["auc"] == 1
    rig.reload({"models": {"unseen": change}})


def test_spellings_may_be_added_and_are_free_until_a_label_is_read(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "score": 0.9})
    rig.reload({"defaults": {"positive_label": "fraud", "negative_label": "legit"}})
    rig.send({"id": "a", "label": "fraud"})
    rig.reload({"defaults": {"positive_label": ["fraud", "chargeback"], "negative_label": "legit"}})
    assert rig.counts() == (1, 0)


def test_class_labels_sent_as_scores_are_pointed_out(rig_with, caplog):
    rig = rig_with()
    rig.send(*pairs((1, 1), (0, 0)) * 10)
    assert "predict_proba" in rig.version()["warnings"][0]
    rig.advance(1)
    assert "predict_proba" in caplog.text
    rig.send(*pairs((0.5, 1)))
    assert rig.version()["warnings"] == []


def test_classes_can_be_set_for_a_version_whose_scores_were_all_sampled_out(rig_with):
    rig = rig_with(labels={"sample": 1e-9})
    rig.send({"id": "a", "score": 0.1})
    rig.reload({"defaults": {"classes": ["a", "b", "c"]}})
    rig.send({"score": [3, 2, 1], "label": "a"}, {"score": [1, 2, 3], "label": "c"})
    assert rig.window()["auc"] == 1


def test_a_wait_from_before_a_segment_does_not_let_it_retire_with_another_waiting(rig_with):
    by_shop = {"defaults": {"segments": ["shop"], "retire_after": "1h"}}
    rig = rig_with(by_shop)
    rig.send({"id": "old", "score": 0.1, "shop": "a"})
    rig.reload({})
    rig.reload(by_shop)
    rig.send({"id": "old", "label": 0}, {"id": "new", "score": 0.9, "shop": "a"})
    rig.advance(2 * HOUR)
    rig.send({"id": "new", "label": 1})
    assert rig.counts(segment="shop=a") == (1, 1)


def test_what_a_recompute_replaces_is_freed_without_a_collection(rig_with):
    rig = rig_with()
    rig.send(*pairs(*RIGHT))
    streams = []
    with no_collections():
        for size in 5, 6, 7:
            rig.reload({"defaults": {"windows": [size]}})
            rig.advance(5)
            streams.append(weakref.ref(*rig.engine.catalog.streams.values()))
        assert [stream() is None for stream in streams] == [True, True, False]
