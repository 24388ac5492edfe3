"""The history of a model that another daemon serves."""

import pytest

from aucwatch.monitor.commands import Shelve, TakeOver


@pytest.fixture
def rig(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1d"}}, "limits": {"ids": 320, "versions": 2}})
    rig.send(*({"model": "moved", "id": n, "score": n} for n in range(100)))
    rig.send(*({"model": "moved", "id": n, "label": int(n > 4)} for n in range(10)))
    rig.recorder.execute(Shelve(["moved"]))
    return rig


def resumed(rig):
    rig.recorder.execute(TakeOver(rig.recorder.clock(), resumed=["moved"]))
    return rig.version(model="moved")["predictions"], rig.counts(model="moved")


@pytest.mark.parametrize("checkpoint", [False, True])
def test_it_shows_nowhere_and_returns_with_the_labels_that_came_meanwhile(rig, checkpoint):
    rig.send({"model": "moved", "id": 50, "label": 1})
    rig.restart(checkpoint=checkpoint)
    rig.advance(60)
    assert (rig.report()["versions"], rig.view().histories) == ([], {})
    assert resumed(rig) == (100, (6, 5))


def test_it_gives_way_to_the_models_that_are_served(rig):
    assert rig.send(*({"model": "ab"[n % 2], "id": n, "score": n, "label": 1} for n in range(300))).accepted == 300
    assert rig.view().evicted == {"a": 0, "b": 0}
    assert rig.engine.history.manifest.evicted == {"moved": 80}


def test_a_score_from_elsewhere_starts_the_model_afresh(rig):
    rig.send({"model": "moved", "id": 1, "score": 1, "label": 1})
    rig.reload({"defaults": {"windows": [5]}})
    assert (rig.version()["predictions"], rig.counts()) == (1, (1, 0))


def test_it_does_not_stand_in_the_way_of_a_change_of_meaning(rig):
    rig.reload({"defaults": {"higher_score": "negative"}})
    assert "moved" not in rig.engine.history.models
