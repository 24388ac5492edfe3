from datetime import datetime

import numpy as np
import pytest
from pytest import approx

from aucsketch.pairs import Pairs
from aucwatch.config.model import HOUR, Drift, ReferenceSpec, WindowSpec
from aucwatch.events import Texts
from aucwatch.monitor.commands import Forget
from aucwatch.monitor.signals import episodes as episode_log
from tests.support.drifting import cuts, simulate

FIRST = ReferenceSpec(first_pairs=8000)
COUNT, TIME = WindowSpec("3000", pairs=3000), WindowSpec("1h", seconds=HOUR)


def eventful(rig, rng):
    """Version 0 gives way to 1 and 2 while it is teaching. From row 60,000 to 80,000, shop b goes wrong."""
    rows = np.arange(130_000)
    pairs, shop = simulate(rng, len(rows), prevalence=0.4), rng.choice(["a", "b", "c"], len(rows), p=[0.6, 0.3, 0.1])
    broken = (shop == "b") & (rows >= 60_000) & (rows < 80_000)
    pairs.score[broken] = rng.standard_normal(broken.sum()) + 2
    pairs.time = 1e9 + rows / 2
    return rig.batch(pairs, np.where(rows < 3000, "0", rng.choice(["1", "2"], len(rows))), shop=shop)


@pytest.mark.parametrize("windows", [(COUNT,), (TIME,), (COUNT, TIME)])
def test_cuts_and_restarts_change_nothing(rig, rng, windows):
    batch = eventful(rig, rng)
    whole, pieces = (rig(reference=FIRST, segments=("shop",), windows=windows) for _ in range(2))
    whole.send(batch)
    for rows in cuts(rng, len(batch), 6000):
        pieces.send(batch[rows])
        pieces.restart() if rng.random() < 0.5 else pieces.save()
    assert len({(event.signal, event.kind) for event in whole.signals.episodes.events()}) == 8
    assert pieces.signals.episodes.events() == whole.signals.episodes.events()
    assert pieces.references() == whole.references()
    whole.save()
    pieces.save()
    assert pieces.stored == whole.stored


def test_an_episode_says_when_how_much_and_where(rig, rng):
    watched = rig(reference=FIRST, segments=("shop",))
    watched.send(eventful(rig, rng))
    fire = next(event for event in watched.events("sequential") if event.version != "*")
    assert datetime.fromisoformat(fire.onset_time).timestamp() == approx(1e9 + 30_000, abs=400)
    assert fire.onset_time < fire.time
    assert fire.drop == approx(0.15, abs=0.06)
    assert watched.events("sequential", "shop=b")
    assert not watched.events("sequential", "shop=a")


def test_twenty_segments_share_one_budget(rig, rng):
    """Each segment runs at its floor, where alarms are as frequent as the budget lets them be."""
    budget, size = 50_000, 400_000
    file = simulate(rng, 40_000, prevalence=0.5)[np.arange(800_000) // 20]
    shops = np.arange(800_000) % 20
    settings = {"reference": ReferenceSpec(file="f"), "drift": Drift(false_alarm_pairs=budget)}
    watched = rig(rig.batch(file, shop=shops.astype(str)), segments=("shop",), **settings)
    watched.send(rig.batch(file[:1], shop=shops[:1].astype(str)))
    status = watched.references()[-1]
    live = simulate(rng, size, status.auc - status.margin, 0.5)
    watched.send(rig.batch(live, shop=shops[:size].astype(str)))
    fires = [e for e in watched.signals.episodes.events() if e.segment and (e.signal, e.kind) == ("sequential", "fire")]
    assert 1 <= len(fires) <= size / budget


def test_scores_needs_no_labels(rig, rng):
    watched, pairs = rig(reference=FIRST), simulate(rng, 15_000)
    pairs.score[10_000:] += 0.5
    batch = rig.batch(pairs)
    batch.label, batch.id = Texts.same(None, len(pairs)), np.arange(len(pairs)).astype("S8")
    watched.send(batch)
    assert watched.firing() == {"scores": True}
    [fire] = watched.signals.episodes.events()
    assert 10_000 < fire.event < 12_000
    assert fire.psi >= 0.04


def test_each_class_of_a_multiclass_model_is_watched(rig, rng):
    label = rng.integers(3, size=15_000)
    scores = rng.standard_normal((15_000, 3)) + 1.5 * np.eye(3)[label]
    scores[10_000:, 2] = rng.standard_normal(5000)
    batch = rig.batch(Pairs(np.zeros(15_000), label, np.full(15_000, np.nan)))
    batch.class_scores = scores
    watched = rig(reference=FIRST, classes=("0", "1", "2"))
    watched.send(batch)
    assert [watched.firing(segment=f"class={name}")["sequential"] for name in "012"] == [False, False, True]


def test_history_is_bounded_and_goes_with_its_model(rig, rng, monkeypatch):
    monkeypatch.setattr(episode_log, "KEPT", 3)
    watched = rig(reference=FIRST)
    watched.send(Pairs.concat([simulate(rng, 10_000, auc, 0.5) for auc in (0.85, 0.6, 0.9, 0.6, 0.9, 0.6)]))
    assert len(watched.signals.episodes.events()) == 3
    assert watched.signals.episodes.events()[-1].event > 50_000
    watched.save()
    watched.engine.apply(Forget(["m"]))
    watched.save()
    assert (watched.stored, watched.signals.episodes.events()) == ({}, [])


def test_a_save_writes_little(rig, rng):
    watched = rig()
    watched.send(simulate(rng, 45_000))
    assert watched.save() > 400_000
    watched.send(simulate(rng, 100))
    assert watched.save() < 70_000
    watched.send(simulate(rng, 100_000))
    watched.save()
    assert sum(map(len, watched.stored.values())) < 12_000
    assert watched.save() == 0
