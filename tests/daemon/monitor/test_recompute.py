"""After a change of mind, the figures are those of `replay`; and what the history lacks is left alone."""

import json
import logging
import threading
from operator import itemgetter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from aucsketch.pairs import Pairs
from aucwatch.decode import check
from aucwatch.export.report import Report
from aucwatch.export.view import View
from aucwatch.monitor.commands import ClearSignals, Forget, SetReference
from aucwatch.monitor.recompute import Recompute, _Unmatched
from aucwatch.monitor.signals.timeline import rfc3339
from tests.support.daemon import START, json_lines
from tests.support.rig import DAY, HOUR, MINUTE, Rig, seconds

ON_LABEL = {"wait": "30d", "release": "on_label", "missing": "drop", "cohort": "month"}
MATURING = ON_LABEL | {"wait": "20d", "release": "on_maturity", "cohort": "week"}
USUAL = {"windows": [500, "10d"], "segments": ["shop"], "reference": {"first": 1000}, "labels": ON_LABEL}


def traffic(count=4000, days=100, falls_from=0.8, seed=0):
    """Scores and labels up to START, in the order of their times. Two versions share them, and the last are noise."""
    rng, events = np.random.default_rng(seed), []
    for n, time in enumerate(np.sort(rng.uniform(START - days * DAY, START, count)).tolist()):
        label, shop = int(rng.random() < 0.4), "ab"[rng.integers(2)]
        score = round(rng.normal(2 * label * (n < falls_from * count)), 2)
        events.append({"id": f"{seed}-{n}", "score": score, "time": time, "shop": shop, "version": str(n % 2)})
        if (known := time + rng.exponential(5 * DAY) % (25 * DAY)) < START:
            events.append({"id": f"{seed}-{n}", "label": label, "time": known})
    return sorted(events, key=itemgetter("time"))


def send_as_they_happen(rig, events, parts=25):
    for part in np.array_split(events, parts):
        rig.now = part[-1]["time"]
        rig.send(*part)
        rig.advance(0)


def figures(report, cohorts):
    firing = {
        name: [(*itemgetter("model", "segment")(row), row.get("version"), row["firing"]) for row in report[name]]
        for name in ("signals", "model_signals")
    }
    counts = itemgetter(
        "version", "predictions", "labelled_predictions", "unlabelled_predictions", "pending_predictions"
    )
    same = {name: report[name] for name in ("windows", "models", "references", "horizons")}
    return firing | same | {"versions": list(map(counts, report["versions"])), "cohorts": cohorts}


def assert_same(found, expected, name):
    """Row by row, so that a failure names what differs."""
    for row, wanted in zip(found, expected, strict=True):
        assert row == wanted, name


def assert_is_what_replay_gives(rig, events):
    rig.advance(11 * MINUTE)
    rig.advance(MINUTE)
    (file := rig.folder / "events.jsonl").write_bytes(json_lines(events))
    replayed = aucwatch.replay(file, config=rig.folder / "aucwatch.yaml", until=rfc3339(rig.now)).to_dict()
    found, expected = json.loads(
        json.dumps([figures(rig.report(), rig.cohorts()), figures(replayed, replayed["cohorts"])])
    )
    assert expected["cohorts"] and expected["windows"][0]["auc"]
    for name in expected:
        assert_same(found[name], expected[name], name)


@pytest.fixture
def rig_from(tmp_path):
    """As `rig_with`, but its clock starts so many days ago."""
    rigs = []

    def make(days, limits=None, **defaults):
        rigs.append(Rig(tmp_path, {"defaults": defaults, "limits": limits or {}}, START - days * DAY))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


def reload(rig, limits=None, **defaults):
    rig.reload({"defaults": defaults, "limits": limits or {}})


def firing(rig):
    return any(any(row["firing"].values()) for row in rig.report()["signals"])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"labels": ON_LABEL | {"wait": "7d"}}, {}),
        ({}, {"labels": MATURING | {"missing": "negative"}}),
        ({"labels": MATURING}, {}),
        ({"windows": [10], "segments": [], "tags": ["shop"]}, {}),
    ],
    ids=["wait", "to maturity", "from maturity", "windows and segments"],
)
def test_a_reload_gives_what_replay_gives(rig_from, before, after):
    rig, events = rig_from(100, **USUAL | before), traffic()
    send_as_they_happen(rig, events)
    rig.now = START
    reload(rig, **USUAL | after)
    assert_is_what_replay_gives(rig, events)


@pytest.mark.parametrize(
    ("order", "release"),
    [
        ("newest first", "on_label"),
        ("shuffled", "on_maturity"),
        ("labels first", "on_label"),
        ("scores first", "on_maturity"),
        ("last year's last", "on_label"),
    ],
)
def test_a_backfill_in_any_order_gives_what_replay_gives(rig_with, order, release):
    rig, events = rig_with(**USUAL | {"labels": ON_LABEL | {"release": release}}), traffic(2000)
    sent = {
        "newest first": events[::-1],
        "shuffled": np.random.default_rng(0).permutation(events),
        "labels first": sorted(events, key=lambda event: "score" in event),
        "scores first": sorted(events, key=lambda event: "label" in event),
        "last year's last": events[1500:] + events[:1500],
    }[order]
    for part in np.array_split(sent, 6):
        rig.send(*part)
        rig.advance(1)
    assert_is_what_replay_gives(rig, events)


def test_a_few_old_pairs_after_todays_do_not_take_the_count_window(rig_with):
    rig = rig_with(windows=[2])
    rig.send({"score": 0.9, "label": 1}, {"score": 0.1, "label": 0})
    rig.send(*({"score": 0.9 - label, "label": label, "time": START - 365 * DAY} for label in (0, 1)))
    assert rig.window()["auc"] == 1


def test_a_bulk_correction_gives_what_replay_gives_and_ends_the_incident(rig_from):
    rig, right = rig_from(100, **USUAL), traffic(falls_from=1)
    wrong = [
        each | {"label": 1 - each["label"]} if "label" in each and n > 6000 else each for n, each in enumerate(right)
    ]
    send_as_they_happen(rig, wrong)
    rig.now, paged = START, rig.report()["drift"]
    assert firing(rig)
    rig.send(*({"id": each["id"], "label": each["label"], "replace": True} for each in right[6001:] if "label" in each))
    assert_is_what_replay_gives(rig, right)
    assert not firing(rig)
    assert not any(incident["open"] for incident in rig.report()["incidents"])
    record = itemgetter("version", "segment", "signal", "kind", "time", "onset_time")
    assert {*map(record, paged)} < {*map(record, rig.report()["drift"])}


@pytest.mark.parametrize("crash", [False, True])
def test_writes_go_on_and_the_old_figures_are_served_while_a_recompute_runs(rig_from, monkeypatch, crash):
    rig, events = rig_from(100, **USUAL | {"labels": ON_LABEL | {"wait": "3d"}}), traffic()
    send_as_they_happen(rig, events[:6000])
    old, may_go_on, play = rig.report()["windows"], threading.Semaphore(0), Recompute._play

    def in_step(recompute):
        for _ in play(recompute):
            assert may_go_on.acquire(timeout=60)
            yield

    monkeypatch.setattr(Recompute, "_play", in_step)
    reload(rig, **USUAL)
    rig.recorder.recompute(hurry=True)
    assert Report(View(rig.engine)).as_json()["windows"] == old
    may_go_on.release()
    for part in np.array_split(events[6000:], 6):
        rig.now = part[-1]["time"]
        assert rig.send(*part).accepted == len(part)
        rig.recorder.tick()
        rig.store.checkpoint()
    assert Report(View(rig.engine)).as_json()["recomputing"] == ["default"]
    may_go_on.release(10_000)
    if crash:
        rig.restart()
    rig.now = START
    assert_is_what_replay_gives(rig, events)


def test_a_mistyped_segment_field_that_is_undone_loses_nothing(rig_with, caplog):
    rig = rig_with(**USUAL)
    rig.send(*traffic(500))
    rig.advance(HOUR)
    before = figures(rig.report(), rig.cohorts())
    with caplog.at_level(logging.WARNING):
        reload(rig, **USUAL | {"segments": ["shpo"]})
    assert "'shop'" in caplog.text
    assert {window["segment"] for window in rig.report()["windows"]} == {""}
    rig.restart(checkpoint=True, config={"defaults": USUAL})
    assert figures(rig.report(), rig.cohorts()) == before


def test_predictions_that_are_sent_again_take_a_new_field(rig_with):
    rig, events = rig_with(**USUAL | {"segments": []}), traffic(500)
    rig.send(*events)
    reload(rig, **USUAL, tags=["device"])
    scores = [each | {"device": "phone"} for each in events if "score" in each]
    assert rig.send(*scores).duplicates == 500
    rig.restart(checkpoint=True)
    assert_is_what_replay_gives(rig, events)
    assert [set(rows.field("device")) for rows in rig.view().histories["default"].scan()] == [{b"phone"}]


def test_every_segment_has_complete_cohorts(rig_with):
    labels = {"wait": "30d", "release": "on_maturity", "missing": "negative"}
    rig = rig_with({"defaults": {"segments": ["shop", "app"], "labels": labels}})
    rig.send(*({"id": n, "score": n // 60 % 2, "shop": n % 60, "app": n % 2} for n in range(1200)))
    rig.send(*({"id": n, "label": 1} for n in range(1200) if n // 60 % 2))
    rig.advance(32 * DAY)
    found = {row["segment"]: (row["complete"], row["auc"]) for row in rig.cohorts() if row["horizon"] == "30d"}
    assert (len(found), set(found.values())) == (63, {(True, 1)})


def test_the_serving_version_has_its_segments_and_their_cohorts_beside_idle_versions(rig_with):
    rig = rig_with({"defaults": {"segments": ["shop"], "labels": ON_LABEL}, "limits": {"segments": 120}})
    for day in range(6):
        rig.advance(DAY)
        rig.send(*({"id": f"{day}-{n}", "version": f"v{day}", "score": n, "shop": n % 50} for n in range(100)))
        rig.send(*({"id": f"{day}-{n}", "label": n >= 50} for n in range(100)))
    for _ in range(2):
        for rows in rig.report(version="v5")["windows"], rig.cohorts(version="v5"):
            assert len({row["segment"] for row in rows if row["auc"] == 1}) == 51
        reload(rig, {"segments": 120}, segments=["shop"], labels=ON_LABEL, windows=[500])


def test_a_model_with_too_many_segments_leaves_another_its_own(rig_with):
    rig = rig_with({"defaults": {"segments": ["shop"]}, "limits": {"segments": 40}})
    rig.send(*({"model": "wide", "score": n, "label": n % 2, "shop": n} for n in range(200)))
    rig.advance(MINUTE)
    rig.send(*({"model": "narrow", "score": n, "label": n % 2, "shop": n % 5} for n in range(20)))
    for _ in range(2):
        assert len({window["segment"] for window in rig.report(model="narrow")["windows"]}) == 6
        assert len({(window["model"], window["segment"]) for window in rig.report()["windows"]}) <= 42
        reload(rig, {"segments": 40}, segments=["shop"], windows=[500])


def test_a_segment_with_traffic_once_a_quarter_keeps_its_pairs(rig_with):
    rig = rig_with(segments=["shop"], windows=["365d"])
    for scores in (0.9, 0.2), (0.3, 0.6):
        rig.send({"score": scores[0], "label": 1, "shop": "rare"}, {"score": scores[1], "label": 0, "shop": "rare"})
        for _ in range(3):
            rig.advance(30 * DAY)
            rig.send({"score": 0.5, "label": 0, "shop": "busy"})
    assert rig.window(segment="shop=rare")["auc"] == 0.75
    reload(rig, segments=["shop"], windows=["365d", 10])
    assert rig.window(segment="shop=rare")["auc"] == 0.75


@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_that_jumps_a_year_ahead_and_comes_back_does_no_harm(rig_with, restart):
    rig = rig_with(windows=["60d"], retention="40d", labels={"wait": "30d", "missing": "negative"})
    rig.send({"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}, {"score": 0.5, "label": 0})
    rig.advance(HOUR)
    for step in 365 * DAY, 3, -365 * DAY:
        if restart:
            rig.restart(checkpoint=step == 3)
        rig.advance(step)
    assert (rig.counts(), rig.version()["pending_predictions"]) == ((0, 1), 2)
    assert rig.send({"id": "a", "label": 1}).late == 0
    rig.restart()
    rig.advance(30 * DAY)
    assert (rig.counts(), rig.window()["auc"]) == ((1, 2), 1)


# What a recompute leaves alone.

FEW_IDS = {"ids": 1024}
AT_ONCE = {"windows": [1500, "3d"], "reference": {"first": 1000}, "segments": ["shop"], "labels": ON_LABEL}


def send_pairs(rig, gaps):
    """A day of 500 pairs for each gap between the classes."""
    for gap in gaps:
        rng = np.random.default_rng(day := int(rig.now // DAY))
        pairs = [{"score": rng.normal(gap * (n % 2)), "label": n % 2, "shop": "ab"[n // 2 % 2]} for n in range(500)]
        rig.send(*(pair | {"id": f"{day}-{n}"} for n, pair in enumerate(pairs)))
        rig.advance(DAY)


def recomputed(rig, limits=None, **changes):
    """The report after a reload that adds a window, less that window."""
    swaps = rig.recorder.recomputes.swaps
    reload(rig, limits, **AT_ONCE | {"windows": [*AT_ONCE["windows"], 7]} | changes)
    report = rig.report()
    assert rig.recorder.recomputes.swaps > swaps
    return report | {name: [row for row in report[name] if row["window"] != "7"] for name in ("windows", "models")}


@pytest.mark.parametrize("limits", [{}, FEW_IDS], ids=["whole", "partial"])
@pytest.mark.parametrize(
    "gaps", [[2] * 10, [2] * 4 + [0] * 6, [2] * 4 + [0] * 2 + [2] * 14], ids=["well", "ill", "cured"]
)
def test_a_recompute_that_changes_nothing_keeps_the_figures_and_pages_nobody(rig_with, limits, gaps):
    rig = rig_with({"defaults": AT_ONCE, "limits": limits})
    send_pairs(rig, gaps)
    before = rig.report()
    assert (firing(rig), bool(before["drift"])) == (gaps[-1] == 0, 0 in gaps)
    after = recomputed(rig, limits)
    for name in "windows", "models", "references", "versions", "drift", "signals":
        assert_same(after[name], before[name], name)
    assert [each["open"] for each in after["incidents"]] == [each["open"] for each in before["incidents"]]


def test_a_fall_that_began_and_ended_in_the_past_pages_nobody(rig_with):
    rig = rig_with({"defaults": AT_ONCE | {"drift": {"enabled": False}}})
    send_pairs(rig, [2] * 4 + [0] * 2 + [2] * 14)
    assert recomputed(rig)["drift"] == []


def test_a_fall_that_goes_on_pages_once_it_is_looked_for(rig_with):
    rig = rig_with({"defaults": AT_ONCE | {"drift": {"enabled": False}}})
    send_pairs(rig, [2] * 4 + [0] * 3)
    assert [incident["open"] for incident in recomputed(rig)["incidents"]] == [True]


def test_a_reference_whose_rows_are_gone_is_learned_anew_under_another_policy_and_the_report_says_so(rig_with):
    rig = rig_with({"defaults": AT_ONCE, "limits": FEW_IDS})
    send_pairs(rig, [3] * 3 + [1] * 3)
    assert rig.report()["references"][0]["auc"] > 0.95
    report = recomputed(rig, FEW_IDS, labels=ON_LABEL | {"release": "on_maturity"})
    assert report["references"][0]["auc"] < 0.8
    assert any("learned anew" in warning for warning in report["warnings"])


@pytest.mark.parametrize("limits", [{}, FEW_IDS], ids=["whole", "partial"])
@pytest.mark.parametrize("act", ["upload", "reset", "clear", "delete"])
def test_what_the_operator_did_stands(rig_with, limits, act):
    rig = rig_with({"defaults": AT_ONCE, "limits": limits})
    send_pairs(rig, [2] * 4 + [0.5] * 2)
    assert firing(rig)
    validation = rig.submission([{"score": n % 7 + n % 2, "label": n % 2} for n in range(2000)])
    commands = {
        "upload": SetReference("default", check(validation.events, rig.config.settings, None).batch, rig.now),
        "reset": SetReference("default", None, rig.now),
        "clear": ClearSignals("default", rig.now),
        "delete": Forget(["default"], ""),
    }
    rig.recorder.execute(commands[act])
    rig.advance(MINUTE)
    send_pairs(rig, [2 if act == "clear" else 0.5] * 3)
    before = rig.report()
    rig.restart(checkpoint=True)
    after = recomputed(rig, limits)
    for name in "windows", "references", "drift", "signals":
        assert_same(after[name], before[name], name)


def test_cohorts_whose_rows_are_gone_keep_their_figures(rig_from):
    usual = USUAL | {"labels": ON_LABEL | {"wait": "3d", "cohort": "week"}}
    rig, events = rig_from(100, {"ids": 1500}, **usual), traffic()
    send_as_they_happen(rig, events, parts=50)
    before, scores = rig.cohorts(), {each["id"]: each for each in events if "score" in each}
    assert rig.engine.history.snapshot("default").since > START - 50 * DAY
    reload(rig, {"ids": 1500}, **usual | {"windows": [100]})
    assert rig.cohorts() == before
    for row in rig.cohorts(segment="", version="0"):
        pairs = [
            (each["label"], score["score"])
            for each in events
            if "label" in each and (score := scores[each["id"]])["version"] == "0"
            if 0 <= score["time"] - seconds(row["start"]) < 7 * DAY and each["time"] - score["time"] <= 3 * DAY
        ]
        if row["horizon"] == "3d" and len(pairs) > 20:
            assert row["auc"] == pytest.approx(roc_auc_score(*zip(*pairs, strict=True)))


def test_a_pair_with_no_id_is_known_for_the_historys_own_even_if_it_never_got_its_label():
    """Format 1 left these: four pairs alike but for their labels, of which the history has three, two as positives."""
    same = np.full(4, 0.5), np.array([True, False, False, False]), np.full(4, START)
    unmatched = _Unmatched(Pairs(*same))
    rows = Pairs(same[0][:3], np.array([True, True, False]), same[2][:3], key=np.arange(1, 4, dtype=np.uint64))
    unmatched.strike(rows, np.ones(3, np.bool_))
    assert unmatched.left().label.tolist() == [False]
