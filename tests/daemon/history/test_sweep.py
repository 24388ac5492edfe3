"""Waits that end at once do so in portions, in the order that a sort gives."""

import random

import pytest

from aucsketch.windows import held_pairs
from aucwatch.commit import checkpoint, recorder
from aucwatch.history import ledger
from tests.support.daemon import START
from tests.support.rig import HOUR

MATURING = {"wait": "1h", "grace": "0s", "release": "on_maturity", "missing": "negative", "correct_for": "1d"}
COUNT = 600


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    for module, name, value in (ledger, "CHUNK", 16), (checkpoint, "CHUNK", 16), (recorder, "_PORTION", 40):
        monkeypatch.setattr(module, name, value)


def released(rig):
    with rig.engine.caught_up():
        [stream] = rig.engine.catalog.streams.values()
        pairs = held_pairs(stream.log, list(stream.windows.values()))
    return list(zip(pairs.score.tolist(), pairs.label.tolist(), strict=True))


@pytest.mark.parametrize(("pace", "disorder", "largest"), [(0, 0, 40), (1, 0, 40), (1, 30, 40), (0, 500, COUNT // 4)])
def test_portions_keep_the_order_of_the_predictions_through_crashes(rig_with, pace, disorder, largest):
    rng, rig = random.Random(1), rig_with(windows=[COUNT], labels=MATURING)
    times = [START - 2000 + pace * n + rng.randint(0, disorder) for n in range(COUNT)]
    rig.send(*({"id": n, "score": n, "time": time} for n, time in enumerate(times)))
    rig.send(*({"id": n, "label": 1} for n in range(0, COUNT, 7)))
    rig.advance(0)
    rig.now += 2 * HOUR
    rig.recorder.tick()
    expected, done = [(n, n % 7 == 0) for n in sorted(range(COUNT), key=times.__getitem__)], 0
    while done < COUNT:
        before, done = done, len(found := released(rig))
        assert found == expected[:done]
        assert 0 < done - before <= largest
        assert rig.recorder.has_chores or done == COUNT
        if rng.random() < 0.3:
            rig.restart(checkpoint=rng.random() < 0.5)
            assert released(rig) == found
        rig.recorder.tick()


def test_a_label_is_late_once_the_wait_is_over_though_its_prediction_has_yet_to_be_released(rig_with):
    rig = rig_with(windows=[COUNT], labels=MATURING)
    rig.send(*({"id": n, "score": n} for n in range(COUNT)))
    rig.advance(0)
    rig.now += 2 * HOUR
    rig.recorder.tick()
    assert rig.counts() == (0, 40)
    assert rig.send(*({"id": n, "label": 1} for n in range(COUNT))).late == COUNT
    assert rig.send(*({"id": n, "label": 1, "replace": True} for n in (0, COUNT - 1))).accepted == 2
    while rig.recorder.has_chores:
        rig.recorder.do_chores()
    assert rig.counts() == (2, COUNT - 2)
