import msgspec
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.drift.goal import Goal
from aucsketch.features.binning import UNBINNED, Binning
from aucsketch.features.monitor import Features, Rows
from tests.support.drifting import cuts
from tests.support.featured import NAMES, World, binned, feed


def from_file(values, label=None, **kinds):
    binnings = {NAMES[i]: Binning.of(row, kind=kinds.get(NAMES[i])) for i, row in enumerate(values)}
    return Features.from_rows(binnings, binned(binnings.values(), values), label)


def kinds(outcome):
    return [change.kind for _, change in outcome.changes]


@pytest.mark.parametrize(
    ("fault", "column", "change", "before", "after"),
    [
        ("null", 3, "missing", 0, 1),
        ("unit", 1, "scale", 1000, 100_000),
        ("new category", 4, "new_category", 0, 0.1),
        ("shuffled", 5, "relationship", None, 0),
        ("shuffled", 8, "relationship", None, 0),
    ],
)
def test_a_fault_is_named_without_labels_and_clears_when_mended(fault, column, change, before, after):
    world = World(1)
    features = world.learned(20_000)
    assert (kinds(feed(features, world.draw(5500)[0])), features.causes) == ([], [])
    outcome = feed(features, world.draw(6000, fault, column)[0])
    ((row, fire),) = outcome.changes
    assert abs(fire.onset - 25_500) < 1000
    assert fire.event == 25_501 + row < 29_000
    assert [(cause.feature, cause.change) for cause in outcome.causes_at(row)] == [(NAMES[column], change)]
    assert outcome.causes_at(0) == []
    (cause,) = features.causes
    assert cause.before > 0.2 if before is None else cause.before == pytest.approx(before, rel=0.1, abs=0.01)
    assert cause.after == pytest.approx(after, rel=0.25, abs=0.06 if before is None else 0)
    assert (kinds(feed(features, world.draw(8000)[0])), features.causes) == (["clear"], [])


def test_a_shuffled_feature_that_has_no_partners_needs_labels():
    world = World(2)
    features = world.learned()
    assert kinds(feed(features, world.draw(10_000, "shuffled", 17)[0])) == []
    assert kinds(feed(features, *world.draw(10_000, "shuffled", 17))) == ["fire"]
    (cause,) = features.causes
    assert (cause.feature, cause.change) == ("x17", "own_auc")
    assert abs(cause.after - 0.5) < 0.04 < abs(cause.before - 0.5)
    assert kinds(feed(features, *world.draw(20_000))) == ["clear"]


def test_labels_tell_which_of_a_pair_was_shuffled():
    rng = np.random.default_rng(3)
    hidden = rng.standard_normal(30_000)
    values, label = hidden + rng.standard_normal((2, 30_000)) * [[0.3], [1]], hidden + rng.logistic(size=30_000) > 1
    features = from_file(values[:, :10_000], label[:10_000])
    rng.shuffle(values[1, 10_000:])
    feed(features, values[:, 10_000:20_000])
    assert {cause.feature for cause in features.causes} == {"x0", "x1"}
    feed(features, values[:, 20_000:], label[20_000:])
    assert features.causes[0].feature == "x1"


def test_results_do_not_depend_on_batches_or_saves():
    world, goal = World(4), Goal(6000, 300)
    parts = [world.draw(12_000), world.draw(5000, "shuffled", 6), world.draw(5000, "null", 0), world.draw(15_007)]
    binnings = world.binnings()
    codes, label = binned(binnings.values(), np.hstack([part[0] for part in parts])), np.hstack([p[1] for p in parts])
    codes[:1234] = UNBINNED
    order = np.arange(len(codes))

    def run(slices):
        features, found = Features.learning(binnings), []
        for rows in slices:
            late = order[rows][order[rows] >= 2500]
            pairs = Rows(codes[late - 2500], late * 1.0, late - rows.start, label[late - 2500])
            outcome = features.update(Rows(codes[rows], order[rows] * 1.0, order[rows] - rows.start), pairs, goal)
            found += [(row + rows.start, change, outcome.causes_at(row)) for row, change in outcome.changes]
            features = msgspec.msgpack.decode(msgspec.msgpack.encode(features), type=Features)
        return found, features, features.figures()

    whole = run([slice(0, len(codes))])
    assert [change.kind for _, change, _ in whole[0]] == ["fire", "clear"]
    assert whole == run(cuts(world.rng, len(codes), 4000))
    assert len(msgspec.msgpack.encode(whole[1])) < 150_000


def test_figures_match_their_definitions():
    rng = np.random.default_rng(5)
    label, rates = rng.random(22_500) < 0.3, np.array([2.0, 0, 3, 1])
    number = rng.standard_normal(22_500) - label + 0.4 * (np.arange(22_500) >= 20_000)
    rank = (rng.standard_normal(22_500) + label + 1.5).clip(0, 3).astype(int)
    values = np.array([number, rates[rank], np.where(rng.random(22_500) < 0.2, np.nan, number)])
    features = from_file(values[:, :20_000], label[:20_000], x1="category")
    feed(features, values[:, 20_000:], label[20_000:])
    plain, category, holed = features.figures()
    now = np.bincount(np.digitize(number[20_000:], np.quantile(number[:20_000], np.arange(1, 10) / 10))) / 2500
    assert plain.psi == pytest.approx(((now - 0.1) * np.log(now / 0.1)).sum(), rel=0.02)
    for figures, score in (plain, number), (category, rank):
        assert figures.reference_auc == pytest.approx(roc_auc_score(label[:20_000], score[:20_000]), abs=0.003)
        assert figures.auc == pytest.approx(roc_auc_score(label[20_000:], score[20_000:]), abs=0.003)
    assert (holed.reference_missing, holed.missing) == tuple(np.isnan(x).mean() for x in np.split(values[2], [20_000]))
    assert holed.auc == pytest.approx(plain.auc, abs=0.02)


@pytest.mark.parametrize("size", [100, 1000, 5000])
def test_a_small_sorted_file_of_noisy_categories_does_not_fire(size):
    rng = np.random.default_rng(size)
    for _ in range(3):
        values, label = (
            rng.integers(0, [[2], [20], [60], [1000]], (4, size + 30_000)) * 1.0,
            rng.random(size + 30_000) < 0.2,
        )
        rows = values[0, :size].argsort()
        features = from_file(values[:, rows], label[rows], x1="category", x2="category", x3="category")
        assert features.armed
        assert kinds(feed(features, values[:, size:], label[size:])) == []


def test_a_cycle_that_the_reference_held_is_no_change():
    hour = np.arange(200_000)[None] // 700 % 24 * 1.0
    features = Features.learning({"hour": Binning.of(hour[0, ::100])})
    assert kinds(feed(features, hour)) == []
    assert features.figures()[0].psi > 1


def test_it_says_what_it_waits_for():
    values, day = np.random.default_rng(6).random((1, 3000)), Goal(0, 0, 86_400)
    features = from_file(values[:, :99])
    assert msgspec.structs.astuple(features.figures()[0])[2:] == (None,) * 5
    feed(features, values[:, :1500], goal=Goal(3000))
    assert (features.armed, features.progress(Goal(3000))) == (False, 0.5)
    feed(features, values, goal=day)
    assert "no prediction has a time" in features.waiting_for(day)
    features.update(Rows(binned(features.binnings, values), np.arange(3000) * 60.0, np.arange(3000)), None, day)
    assert (features.armed, features.progress(day), features.waiting_for(day)) == (True, 1, None)


def test_limits():
    binning = Binning.of(np.arange(9.0))
    with pytest.raises(ValueError, match="1 to 64 features, not 65"):
        Features.learning({str(number): binning for number in range(65)})
    with pytest.raises(ValueError, match="expected 1 columns"):
        Features.learning({"a": binning}).update(
            Rows(np.zeros((1, 2), np.uint8), np.zeros(1), np.arange(1)), None, Goal()
        )
