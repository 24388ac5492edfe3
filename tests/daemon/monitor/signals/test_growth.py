import numpy as np
import pytest

from aucwatch.config.model import ReferenceSpec
from aucwatch.monitor.commands import ClearSignals, SetReference
from aucwatch.monitor.signals.handover import shared_references
from tests.support.drifting import cuts, simulate

FIRST = ReferenceSpec(first_pairs=3000)


def grown(watched, version):
    return watched.signals.detectors.of["sequential"].states["m", version, ""].grown


def test_growth_narrows_the_margin_and_leaves_the_auc_and_what_is_shared(rig, rng):
    watched = rig(reference=FIRST)
    watched.send(simulate(rng, 3000))
    [before], shared = watched.references(), shared_references(watched.signals)
    watched.send(simulate(rng, 60_000))
    [after] = watched.references()
    assert after.auc == before.auc
    assert after.margin < before.margin
    assert shared_references(watched.signals) == shared


@pytest.mark.parametrize("origin", ["stated", "file", "uploaded"])
def test_the_users_own_reference_stays(rig, rng, origin):
    own = rig.batch(simulate(rng, 5000))
    specs = {"stated": ReferenceSpec(auc=0.85), "file": ReferenceSpec(file="f"), "uploaded": FIRST}
    watched = rig(own if origin == "file" else None, reference=specs[origin])
    if origin == "uploaded":
        watched.engine.apply(SetReference("m", own, 0.0))
    watched.send(simulate(rng, 12_000))
    [before] = watched.references()
    watched.send(simulate(rng, 40_000))
    assert (before.origin, watched.references(), grown(watched, "")) == (origin, [before], None)


def test_a_later_version_inherits_the_growth_and_has_no_say_in_it(rig, rng):
    watched = rig(reference=FIRST)
    watched.send(simulate(rng, 30_000), "old")
    before, inherited = watched.references(), grown(watched, "old")
    watched.send(simulate(rng, 100), "new")
    whole = watched.signals.detectors.of["model-sequential"].states["m", "*", ""].detector
    assert grown(watched, "new") == whole.grown == inherited
    watched.send(simulate(rng, 30_000, 0.847), "new")
    assert grown(watched, "new").blocks > inherited.blocks > 300
    assert watched.references() == before


def test_clearing_the_signals_keeps_the_growth_and_deleting_the_reference_drops_it(rig, rng):
    watched = rig(reference=FIRST)
    watched.send(simulate(rng, 30_000))
    before = grown(watched, "")
    watched.engine.apply(ClearSignals("m", 0.0))
    watched.send(simulate(rng, 100))
    assert grown(watched, "") == before
    watched.engine.apply(SetReference("m", None, 0.0))
    watched.send(simulate(rng, 3100))
    assert grown(watched, "").blocks < 70 < before.blocks


@pytest.mark.parametrize("newcomer", ["a", "z"])
def test_a_version_that_begins_within_a_step_inherits_what_there_was_then(rig, rng, newcomer):
    pairs, rows = simulate(rng, 24_000, prevalence=0.4), np.arange(24_000)
    versions = np.where((rows > 11_000) & (rows % 4 == 0), newcomer, "m")
    batch = rig.batch(pairs, versions, shop=rng.choice(["x", "y"], len(rows)))
    whole, pieces = (rig(reference=FIRST, segments=("shop",)) for _ in range(2))
    whole.send(batch)
    for part in cuts(rng, len(batch), 8000):
        pieces.send(batch[part])
        pieces.restart()
    found, expected = pieces.signals.detectors.of, whole.signals.detectors.of
    assert found["sequential"].states == expected["sequential"].states
    for key, state in expected["model-sequential"].states.items():
        assert found["model-sequential"].states[key].detector == state.detector
    assert pieces.signals.references.segments.states == whole.signals.references.segments.states
    assert whole.signals.references.of("m", "shop=x").grown
