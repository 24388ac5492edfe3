"""How long rows are kept, which go first, and that the files are private, checked, and erased on request."""

import stat
from contextlib import closing

import pytest

from aucwatch.commit.folder import back_up
from aucwatch.commit.memory import no_collections
from aucwatch.commit.repair import repair
from aucwatch.config.load import load_config
from aucwatch.errors import Failure
from aucwatch.monitor.commands import Forget
from aucwatch.service.daemon import Daemon
from tests.support.rig import DAY, HOUR, MINUTE, Rig


def held(rig, model="default"):
    return [id.decode() for rows in rig.engine.history.snapshot(model).scan() for id in rows.id]


def pairs(name, count, **more):
    return [{"id": f"{name}-{n}", "score": n % 10 + n % 2, "label": n % 2} | more for n in range(count)]


def scores(name, count, **more):
    return [pair | {"label": None} for pair in pairs(name, count, **more)]


def pass_days(rig, days):
    for _ in range(days):
        for step in DAY - 4 * HOUR, 2 * HOUR, 2 * HOUR:
            rig.advance(step)


@pytest.mark.parametrize(
    ("labels", "days"), [({"wait": "1d"}, 4), ({"wait": "6d"}, 6), ({"wait": "3d", "correct_for": "5d"}, 8)]
)
def test_rows_are_kept_from_their_arrival_for_retention_and_at_least_their_wait(rig_with, labels, days):
    rig = rig_with(retention="4d", labels=labels)
    rig.send(*pairs("old", 2, time=rig.now - 900 * DAY), {"id": "stray", "label": 1})
    pass_days(rig, days - 1)
    rig.send(*pairs("new", 2))
    assert held(rig) == ["old-0", "old-1", "new-0", "new-1"]
    pass_days(rig, 2)
    rig.restart(checkpoint=True)
    assert (held(rig), rig.counts()) == (["new-0", "new-1"], (2, 2))
    assert (rig.engine.history.manifest.evicted, len(list(rig.state.glob("history/*")))) == ({"default": 2}, 1)


def test_the_files_stay_within_history_bytes_and_the_windows_lose_nothing(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1h"}, "windows": [100_000]}, "limits": {"history_bytes": "1MiB"}})
    for turn in range(12):
        assert rig.send(*scores(turn, 3000)).accepted == 3000
        rig.send(*(pair | {"score": None} for pair in pairs(turn, 3000)))
        rig.advance(2 * HOUR)
        rig.store.checkpoint()
        assert sum(file.stat().st_size for file in rig.state.glob("history/*")) <= 2**20
    assert 10_000 < len(held(rig)) == 36_000 - rig.engine.history.manifest.evicted["default"] < 30_000
    assert (held(rig)[-1], rig.counts()) == ("11-2999", (18_000, 18_000))


def test_the_model_that_holds_most_gives_way(rig_with):
    rig = rig_with({"limits": {"ids": 640}})
    rig.send(*pairs("first", 100, model="small"))
    rig.send(*pairs("then", 2000, model="large"))
    assert (len(held(rig, "small")), held(rig, "large")) == (100, [f"then-{n}" for n in range(1460, 2000)])


def test_nothing_is_evicted_within_a_stated_wait_and_new_predictions_are_refused_instead(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1d"}}, "limits": {"ids": 64}})
    rig.send(*pairs("done", 64, model="other"))
    receipt = rig.send(*scores("waits", 65), {"id": "stranger", "label": 1})
    assert [(error.line, error.reason) for error in receipt.errors] == [(65, "too_many_ids")]
    assert "limits.ids" in receipt.errors[0].message
    assert rig.send({"id": "waits-3", "label": 1}, *pairs("pair", 1, model="other")).accepted == 2
    assert (len(held(rig)), rig.report()["rejected_by_reason"]) == (64, {"too_many_ids": 1})
    rig.advance(DAY + MINUTE)
    assert rig.send(*scores("later", 64)).accepted == 64


@pytest.mark.parametrize("restart", [False, True])
def test_a_prediction_that_is_evicted_as_its_wait_ends_still_gives_its_pair(rig_with, restart):
    config = {"defaults": {"labels": {"wait": "1d", "missing": "negative"}, "windows": [1000]}, "limits": {"ids": 64}}
    rig = rig_with(config)
    rig.send(*scores("old", 64), *({"id": f"old-{n}", "label": 1} for n in range(10)))
    rig.now += DAY + 1
    if restart:
        rig.restart()
    rig.send(*scores("new", 64))
    rig.advance(HOUR)
    assert rig.counts() == (10, 54)


def test_a_long_wait_does_not_pin_the_rows_of_a_short_one(rig_with):
    models = {"ads": {"labels": {"wait": "1h"}}, "loans": {"labels": {"wait": "90d"}}}
    rig = rig_with({"models": models, "limits": {"ids": 640}})
    rig.send(*scores("loan", 400, model="loans"))
    for turn in range(3):
        assert rig.send(*scores(turn, 200, model="ads")).accepted == 200
        rig.advance(2 * HOUR)
    assert len(held(rig, "loans")) == 400


def test_a_lower_limit_takes_no_more_than_it_must(rig_with):
    rig = rig_with({})
    rig.send(*pairs("old", 400))
    rig.reload({"limits": {"ids": 320}})
    rig.send(*pairs("new", 100))
    assert len(held(rig)) == 500
    rig.send(*pairs("newer", 200))
    assert len(held(rig)) == 300


@pytest.mark.parametrize("restart", [False, True])
def test_a_backfill_that_overfills_the_history_reaches_the_figures_whole(rig_with, restart):
    rig = rig_with({"defaults": {"windows": [5000]}, "limits": {"ids": 640}})
    for day in range(1, 31):
        rig.send(*pairs(day, 100, time=rig.now - day * DAY))
    if restart:
        rig.restart()
    assert len(held(rig)) <= 640
    assert rig.counts() == (1500, 1500)


def test_a_recompute_that_is_given_up_keeps_no_evicted_file(rig_with):
    rig = rig_with({"limits": {"ids": 640}})
    rig.send(*pairs("old", 600))
    rig.store.checkpoint()
    files = list(rig.state.rglob("*.rows"))
    with no_collections():
        rig.engine.begin_recompute("default", rig.recorder.clock()).result().run(None, stopped=lambda: True)
        rig.send(*pairs("new", 700))
        rig.store.checkpoint()
        assert files and not any(file.exists() for file in files)


@pytest.mark.parametrize("under_way", [False, True])
@pytest.mark.parametrize("release", ["on_label", "on_maturity"])
def test_what_comes_and_is_evicted_before_a_recompute_is_done_reaches_the_figures(rig_with, release, under_way):
    config = {"defaults": {"windows": [5000], "labels": {"wait": "1h", "release": release}}, "limits": {"ids": 640}}
    rig = rig_with(config)
    rig.send(*scores("old", 100))
    rig.engine.followers["default"].stale, rig.engine.followers["default"].paused = True, not under_way
    if under_way:
        recompute = rig.engine.begin_recompute("default", rig.recorder.clock()).result()
        recompute.run(lambda: (rig.engine.history.snapshot("default"), rig.now))
    rig.send(*({"id": each["id"], "label": each["label"]} for each in pairs("old", 80)))
    rig.now += 65 * MINUTE
    for turn in range(10 if under_way else 7):
        rig.send(*pairs(turn, 100))
    if under_way:
        rig.engine.swap(recompute)
        assert not rig.engine.stale
    assert len(held(rig)) <= 640
    assert (rig.counts(), rig.version()["pending_predictions"]) == ((540, 540) if under_way else (390, 390), 0)


@pytest.mark.parametrize("paused", ["never", "before the correction", "after the correction"])
def test_a_cohort_has_its_last_correction_when_it_is_evicted(rig_with, paused):
    rig = rig_with({"defaults": {"labels": {"wait": "1h", "cohort": "hour"}}, "limits": {"ids": 640}})
    rig.send(*scores("old", 100))
    rig.send(*({"id": each["id"], "label": each["label"]} for each in pairs("old", 100)))
    rig.advance(3 * HOUR)
    rig.send(*pairs("more", 500))
    assert [rig.cohorts()[0][key] for key in ("positives", "negatives")] == [50, 50]

    last, follower = pairs("old", 100)[-1], rig.engine.followers["default"]
    follower.paused = paused == "before the correction"
    rig.send({"id": last["id"], "label": 1 - last["label"], "replace": True, "time": rig.now - 3 * HOUR})
    rig.engine.catch_up()
    if paused != "never":
        follower.pause()
    rig.send(*pairs("evicting", 50))
    assert 600 < len(held(rig)) < 650
    assert [rig.cohorts()[0][key] for key in ("positives", "negatives")] == [[51, 49], [49, 51]][last["label"]]


def every_byte(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("version", [None, "1"])
def test_a_deleted_models_or_versions_ids_are_nowhere_in_the_folder(rig_with, version):
    rig, doomed = rig_with(segments=["shop"]), {"model": "fraud", "version": "1"}
    kept = {"model": "fraud", "version": "2"} if version else {"model": "other"}
    for turn in "checkpointed", "in the journal":
        rig.send(
            *(
                {"id": f"SECRET early {turn} {n}", "label": 1} | names
                for n, names in enumerate([{}, {"model": "fraud"}, doomed])
            )
        )
        rig.send(*({"id": f"SECRET early {turn} {n}", "score": 0.5} | doomed for n in range(3)))
        rig.send(*pairs(f"SECRET {turn}", 50, **doomed), *scores(f"SECRET waits {turn}", 50, **doomed))
        rig.send(*scores(f"KEPT {turn}", 50, **kept), {"id": f"SECRET stray {turn}", "label": 1} | doomed)
        rig.advance(2 * HOUR)
        rig.send({"id": f"SECRET {turn}-1", "label": 1, "time": rig.now}, {"id": "SECRET bad", "score": "x"} | doomed)
        rig.send(*pairs(f"SECRET {turn}", 5, shop="SECRET shop", **doomed))
        rig.report()
        if turn == "checkpointed":
            rig.store.checkpoint()
    assert b"SECRET" in every_byte(rig.state)
    being_read = rig.engine.history.snapshot("fraud")
    rig.recorder.execute(Forget(["fraud"], version))
    found = every_byte(rig.state)
    assert not any(b"SECRET" in id for rows in being_read.scan() for id in rows.id)
    assert found[max(at := found.find(b"SECRET"), 0) :][: 40 * (at >= 0)] == b""
    rig.restart()
    assert len(held(rig, kept["model"])) == 100
    assert rig.send(*pairs("SECRET checkpointed", 50, **doomed)).accepted == 50


def test_deleting_a_model_spares_the_correction_of_a_label_that_waits_for_another(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "label": 0}, {"id": "a", "label": 1, "replace": True}, *pairs("b", 1, model="other"))
    rig.recorder.execute(Forget(["other"]))
    rig.send({"id": "a", "score": 0.9})
    assert rig.counts() == (1, 0)


def test_the_state_and_its_backup_are_private_even_in_a_folder_that_is_not(tmp_path):
    (tmp_path / "aucwatch-data").mkdir(0o755)
    with closing(Rig(tmp_path)) as rig:
        rig.send(*pairs("a", 10))
        rig.store.checkpoint()
        back_up(rig.state, tmp_path / "copy")
        found = [*rig.state.rglob("*"), *(tmp_path / "copy").rglob("*")]
        assert sum(file.suffix == ".rows" for file in found) == 2
        assert {stat.S_IMODE(file.stat().st_mode) for file in found} == {0o600, 0o700}


def test_a_backup_of_a_running_daemon_has_its_history(rig_with, tmp_path):
    rig = rig_with()
    rig.send(*scores("a", 10))
    rig.store.checkpoint()
    rig.send(*scores("b", 10))
    back_up(rig.state, tmp_path / "copy/aucwatch-data")
    with closing(Rig(tmp_path / "copy")) as copy:
        copy.send(*(pair | {"score": None} for name in "ab" for pair in pairs(name, 10)))
        assert copy.counts() == (10, 10)


@pytest.mark.parametrize("damaged", ["ids", "labels", "pairs without ids"])
def test_one_flipped_bit_is_found_by_a_start_and_by_backup_and_cut_out_by_repair(tmp_path, damaged):
    with closing(Rig(tmp_path, {"defaults": {"windows": [10_000]}})) as rig:
        rig.send(*scores("hurt", 3000), *pairs("sound", 100, model="other"), *pairs("", 3000, model="bare", id=None))
        rig.send(*(pair | {"score": None} for pair in pairs("hurt", 2500)))
        rig.store.checkpoint()
        default, bare = map(rig.engine.history.snapshot, ["default", "bare"])
    table = {"ids": default.predictions, "labels": default.labels.table, "pairs without ids": bare.predictions}[damaged]
    data = bytearray((file := table.parts[0].path).read_bytes())
    data[data.index(b"hurt-1500") if damaged == "ids" else len(data) // 2] ^= 1
    file.write_bytes(data)

    with pytest.raises(Failure, match="aucwatch repair"):
        rig.start()
    with pytest.raises(Failure, match="aucwatch repair"):
        back_up(rig.state, tmp_path / "copy")
    assert not list((tmp_path / "copy").iterdir())
    assert "1,024 rows" in "".join(repair(rig.state, []))
    back_up(rig.state, tmp_path / "copy")
    rig.start()
    with closing(rig):
        rig.send(*(pair | {"score": None} for pair in pairs("hurt", 3000)[2500:]))
        assert (rig.counts(model="other"), rig.report()["rejected_by_reason"]) == ((50, 50), {"damaged": 1024})
        assert sum(rig.counts(model="default")) + sum(rig.counts(model="bare")) == 6000 - 1024


def test_a_start_with_no_config_is_refused_where_there_was_one(tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text("defaults: {segments: [shop]}")
    monkeypatch.chdir(tmp_path)
    (daemon := Daemon(lambda: load_config(tmp_path / "mine.yaml"))).start(print)
    daemon.stop()
    before = every_byte(tmp_path)
    with pytest.raises(Failure, match=r"mine\.yaml"):
        Daemon(lambda: load_config(None)).start(print)
    assert every_byte(tmp_path) == before
