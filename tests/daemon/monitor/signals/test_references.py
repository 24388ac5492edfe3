import numpy as np
from pytest import approx
from sklearn.metrics import roc_auc_score

from aucwatch.config.model import DAY, HOUR, Drift, ReferenceSpec
from aucwatch.monitor.commands import Forget, SetReference
from tests.support.drifting import simulate

FIRST = ReferenceSpec(first_pairs=20_000)


def auc_of(pairs):
    return approx(roc_auc_score(pairs.label, pairs.score), abs=1e-12)


def at(pairs, time):
    pairs.time[:] = 1e9 + time
    return pairs


def test_auto_learns_from_the_first_50000(rig, rng):
    watched, pairs = rig(), simulate(rng, 60_000)
    watched.send(pairs[:20_000])
    [status] = watched.references()
    assert (status.progress, status.auc, watched.firing()) == (0.4, None, {})
    watched.send(pairs[20_000:])
    [status] = watched.references()
    assert (status.progress, status.auc, status.warnings) == (1, auc_of(pairs[:50_000]), [])
    assert watched.firing() == {"sequential": False, "level": False, "scores": False, "expected": False}


def test_a_bad_new_version_is_judged_by_the_old_standard(rig, rng):
    watched = rig(reference=FIRST)
    watched.send(simulate(rng, 20_000), "old")
    watched.engine.apply(Forget(["m"], "old"))
    watched.send(simulate(rng, 25_000, 0.72), "new")
    assert watched.firing("new") == {"sequential": True, "level": True, "scores": False, "expected": False}
    assert watched.events("sequential")[0].event < 3000


def test_the_champion_teaches_though_it_comes_second(rig, rng):
    watched, champion = rig(reference=FIRST, champion="2"), simulate(rng, 20_000)
    watched.send(simulate(rng, 30_000, 0.7), "1")
    assert "champion, version '2'" in watched.references()[0].warnings[0]
    watched.send(champion, "2")
    assert watched.signals.references.auc("m", "") == auc_of(champion)


def test_the_next_version_teaches_only_once_the_first_is_superseded(rig, rng):
    watched, later = rig(reference=FIRST), at(simulate(rng, 20_000, 0.8), 2 * HOUR)
    watched.send(at(simulate(rng, 5000), 0), "1")
    watched.send(at(simulate(rng, 30_000, 0.7), HOUR / 2), "2")
    assert watched.references()[0].progress == 0.25
    watched.send(later, "2")
    assert watched.signals.references.auc("m", "") == auc_of(later)
    assert "under a day" in watched.references()[0].warnings[-1]


def test_a_span_of_days(rig, rng):
    watched = rig(reference=ReferenceSpec(first_seconds=7 * DAY))
    pairs = at(simulate(rng, 12_000), 60.0 * np.arange(12_000))
    watched.send(pairs)
    assert watched.signals.references.auc("m", "") == auc_of(pairs[:10_081])
    assert "scores" in watched.firing()


def test_a_stated_auc_is_the_whole_streams_alone(rig, rng):
    watched = rig(reference=ReferenceSpec(auc=0.95), segments=("shop",))
    batch = watched.batch(simulate(rng, 15_000), shop=np.repeat("a", 15_000))
    watched.send(batch[:3000])
    assert watched.firing() == {"level": True}
    watched.send(batch[3000:])
    assert watched.firing() == {"sequential": True, "level": True}
    assert [(status.origin, status.auc) for status in watched.references()] == [
        ("stated", 0.95),
        ("learned", None),
    ]


def test_a_file_an_upload_and_their_undoing(rig, rng):
    good, poor, spec = simulate(rng, 20_000), simulate(rng, 20_000, 0.7), ReferenceSpec(file="validation.csv")
    watched = rig(rig.batch(good), reference=spec)
    watched.send(poor)
    assert watched.firing() == {"sequential": True, "level": True, "scores": False, "expected": False}

    watched.engine.apply(SetReference("m", rig.batch(poor)))
    assert [event.kind for event in watched.events("level")] == ["fire", "clear"]
    watched.engine.apply(SetReference("m", rig.batch(good[good.label])))
    watched.restart()
    watched.configure(rig.batch(good), reference=spec)
    watched.configure(reference=spec)
    watched.send(poor)
    assert (watched.signals.references.auc("m", ""), any(watched.firing().values())) == (auc_of(poor), False)

    watched.engine.apply(SetReference("m", None))
    assert watched.signals.references.auc("m", "") == auc_of(good)
    watched.configure(rig.batch(good[:9000]), reference=spec)
    assert watched.signals.references.auc("m", "") == auc_of(good[:9000])


def test_forgetting_accepts_a_new_normal(rig, rng):
    watched, shifted = rig(reference=FIRST), simulate(rng, 50_000, 0.7)
    shifted.score += 1
    watched.send(simulate(rng, 20_000))
    watched.send(shifted[:10_000])
    assert watched.firing() == {"sequential": True, "level": True, "scores": True, "expected": False}
    watched.engine.apply(SetReference("m", None))
    watched.send(shifted[10_000:])
    assert watched.signals.references.auc("m", "") == auc_of(shifted[10_000:30_000])
    assert watched.firing() == {"sequential": False, "level": False, "scores": False, "expected": False}


def test_small_or_useless_references_say_so(rig, rng):
    for size, words in ((500, "sequential signal is off"), (3000, "misses drops under")):
        watched = rig(reference=ReferenceSpec(first_pairs=size))
        watched.send(simulate(rng, 4000))
        assert words in watched.references()[0].warnings[0]
        assert ("sequential" in watched.firing()) == (size == 3000)
    watched = rig(rig.batch(simulate(rng, 100, prevalence=0)), reference=ReferenceSpec(file="one_class.csv"))
    watched.send(simulate(rng, 100))
    assert "two pairs of each class" in watched.references()[0].warnings[0]


def test_signals_can_be_turned_off(rig, rng):
    watched = rig(reference=FIRST)
    watched.send(simulate(rng, 20_000))
    watched.configure(reference=FIRST, drift=Drift(scores=False))
    watched.send(simulate(rng, 20_000))
    assert watched.firing().keys() == {"sequential", "level", "expected"}
    watched.configure(reference=FIRST, drift=Drift(enabled=False))
    watched.send(simulate(rng, 20_000))
    assert (watched.firing(), watched.references()) == ({}, [])
    watched.configure(reference=FIRST)
    watched.send(simulate(rng, 20_000))
    watched.send(simulate(rng, 5000, 0.6))
    assert 80_000 < watched.events("sequential")[0].event < 82_000
