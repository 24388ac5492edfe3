"""The runbook's ways to end a page, and the log's warnings, on a running daemon."""

import pytest

from aucwatch.config.model import HOUR
from tests.support.daemon import ClockedDaemon, json_lines
from tests.support.drifting import simulate

REFERENCE = "/v1/reference?model=default"


def events(rng, size, auc=0.9, **fields):
    pairs = simulate(rng, size, auc, prevalence=0.3)
    return [{"score": s, "label": int(y), **fields} for s, y in zip(pairs.score.tolist(), pairs.label, strict=True)]


def config(**defaults):
    return {"defaults": {"windows": [1000], "reference": {"first": 3000}, "drift": {"scores": False}} | defaults}


def firing(daemon):
    return {found["segment"] for found in daemon.report()["signals"] if any(found["firing"].values())}


@pytest.mark.parametrize("upload", [False, True])
@pytest.mark.parametrize("kind", ["auc", "file"])
def test_accepting_a_new_level_under_a_reference_from_the_config(tmp_path, rng, kind, upload):
    file = tmp_path / "r.jsonl"
    file.write_bytes(json_lines(events(rng, 3000, model="default")))
    with ClockedDaemon(tmp_path, config(reference={kind: 0.9 if kind == "auc" else str(file)})) as daemon:
        for _ in range(2):
            daemon.post(events(rng, 3000, 0.7))
            assert firing(daemon)
            daemon.request("DELETE", REFERENCE)
        recent = json_lines(events(rng, 3000, 0.7))
        if upload:
            daemon.request("PUT", REFERENCE, recent)
        else:
            file.write_bytes(recent)
            daemon.reload(config(reference={kind: 0.7 if kind == "auc" else str(file)}))
        daemon.restart()
        daemon.post(events(rng, 5000, 0.7))
        assert not firing(daemon)
        assert daemon.report()["references"][0]["auc"] == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("waiting", [False, True])
def test_dropping_a_segment_that_was_switched_off(tmp_path, rng, waiting):
    usual = config(segments=["shop"])
    with ClockedDaemon(tmp_path, usual) as daemon:
        daemon.post(events(rng, 3000, shop="b") + events(rng, 1000, 0.5, shop="b"))
        daemon.post([{"id": "late", "score": 0.5, "shop": "b"}] * waiting)
        daemon.advance(2 * HOUR)
        daemon.post(events(rng, 20_000, 0.93, shop="a"))
        assert firing(daemon) == {"shop=b"}
        whole = daemon.window()

        daemon.reload(config(segments=["shop"], retire_after="1h"))
        daemon.advance(60)
        assert bool(firing(daemon)) == waiting
        if waiting:
            daemon.reload(config())
        daemon.reload(usual)
        assert (firing(daemon), daemon.window()) == (set(), whole)
        assert daemon.window("segment=shop=a")["auc"] == whole["auc"]
        for size in 2000, 3000:  # Each recompute finds the fall again in the history.
            daemon.reload(config(segments=["shop"], windows=[size]))
            assert not firing(daemon)
            daemon.restart()


def test_a_wrong_champion_is_logged_once(tmp_path, rng, caplog):
    with ClockedDaemon(tmp_path, config(champion="v1")) as daemon:
        for _ in range(3):
            daemon.post(events(rng, 100, version="1"))
            daemon.report()
    assert caplog.text.count("The AUC is not watched: it waits for labelled pairs of the champion") == 1


def test_uploads_that_are_small_or_for_another_model(tmp_path, rng, caplog):
    with ClockedDaemon(tmp_path, config()) as daemon:
        refused = daemon.request("PUT", REFERENCE, json_lines(events(rng, 60, model="fraud")))
        assert (refused.status, "the rows name fraud" in refused.text) == (400, True)
        daemon.request("PUT", REFERENCE, json_lines(events(rng, 60)))
        assert caplog.text.count("the sequential signal is off") == 1
        # The documented query finds such a reference by just this.
        assert (daemon.metric("reference_progress_ratio"), daemon.metric("reference_margin")) == (1, None)


def test_a_model_that_leaves_the_file_loses_its_rows(tmp_path, rng):
    file = tmp_path / "r.jsonl"
    file.write_bytes(json_lines(events(rng, 100, model="a")))
    with ClockedDaemon(tmp_path, settings := config(reference={"file": str(file)})) as daemon:
        daemon.post(events(rng, 10, model="a") + events(rng, 10, model="b"))
        assert [found["origin"] for found in daemon.report()["references"]] == ["file", "learned"]
        file.write_bytes(json_lines(events(rng, 100, model="b")))
        daemon.reload(settings)
        daemon.post(events(rng, 10, model="a"))
        assert [found["origin"] for found in daemon.report()["references"]] == ["learned", "file"]
