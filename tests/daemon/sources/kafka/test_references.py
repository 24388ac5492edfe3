import numpy as np
import pytest
from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from aucsketch.drift.goal import Goal
from aucsketch.drift.reference import Reference
from aucsketch.drift.scores import Scores
from aucwatch.config.model import DAY, Labels, ModelSettings, ReferenceSpec
from aucwatch.monitor.policy import Policy
from aucwatch.monitor.signals.references.basis import Basis
from aucwatch.monitor.signals.references.shared import Finished, SharedReferences, pack, unpack


def shared_with(set_at=0.0, spec=None, **aucs):
    segments = {name: auc and Finished("learned", Reference(auc)) for name, auc in aucs.items()}
    return SharedReferences(Basis.of(ModelSettings(reference=spec or ReferenceSpec()), {}), set_at, segments, {})


def test_what_was_shared_first_stands_and_new_segments_are_added():
    mine, shared = shared_with(a=0.6, b=0.7, c=None), shared_with(a=0.9, rare=0.8)
    assert mine.lacks(shared)
    assert mine.news(shared) == shared_with(a=0.9, b=0.7, rare=0.8)

    settled, shared = shared_with(a=0.9, b=0.7, c=None), mine.news(shared)
    assert not settled.lacks(shared)
    assert settled.news(shared) is None


def test_a_later_deletion_outranks_what_was_learned():
    learned, deleted = shared_with(a=0.9), shared_with(5.0, a=None)
    assert deleted.news(learned) == shared_with(5.0)
    assert not deleted.lacks(learned)
    assert learned.lacks(shared_with(5.0))
    assert learned.news(shared_with(5.0)) is None


def test_a_reference_made_under_another_config_is_replaced():
    mine, shared = shared_with(a=0.6), shared_with(9.0, ReferenceSpec(first_pairs=10), a=0.9)
    assert not mine.lacks(shared)
    assert mine.news(shared) == mine


@pytest.mark.parametrize(
    ("theirs", "ours", "holds"),
    [
        (Policy("positives", 30 * DAY, True), Policy("positives", 45 * DAY, True), True),
        (Policy("alike", 30 * DAY, True), Policy("positives", 30 * DAY, True), False),
        (None, Policy("alike", 30 * DAY, True), True),
        (None, Policy("biased", 30 * DAY, True), False),
    ],
)
def test_a_learned_reference_holds_only_under_a_policy_that_judges_alike(theirs, ours, holds):
    """A record of an earlier release names no policy."""
    mine = replace(shared_with(a=0.6), labels=ours.over(Labels(), True))
    shared = unpack(pack(replace(shared_with(a=0.9), labels=theirs and theirs.over(Labels(), True))))
    assert (mine.lacks(shared), mine.news(shared)) == ((True, None) if holds else (False, mine))
    uploaded = replace(shared, set_at=5.0, segments={"a": Finished("uploaded", Reference(0.9))})
    assert mine.lacks(uploaded) and mine.usable(uploaded).segments == uploaded.segments


def test_the_bytes_are_checked():
    good = pack(shared_with(a=0.9))
    assert unpack(good) == shared_with(a=0.9)
    for bad in (good[:-3], pack(shared_with(a=1.5)), msgpack.encode(msgpack.decode(good) | {"format": 2})):
        with pytest.raises(DecodeError):
            unpack(bad)


@pytest.mark.parametrize(("shift", "fires"), [(0, False), (1, True)])
def test_a_shared_baseline_is_watched_from_the_first_score(shift, fires):
    rng, first, mine = np.random.default_rng(0), Scores(), shared_with()
    first.update(rng.normal(size=50_000), np.zeros(50_000), Goal())
    mine.baselines.update({("7", f"shop={n}"): first.baseline for n in range(500)} | {("7", ""): first.baseline})
    shared = unpack(data := pack(mine.news(None)))
    assert len(data) < 500_000
    assert mine.news(shared) is None

    second = Scores.against(shared.baselines["7", ""], seen=0)
    changes = second.update(rng.normal(shift, size=30_000), np.zeros(30_000), Goal())
    assert [change.kind for change in changes] == ["fire"] * fires
