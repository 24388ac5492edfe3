import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from aucsketch.drift.blocks import Blocker
from aucsketch.drift.dependence import Dependence
from aucsketch.drift.thinned import Thinned
from tests.support.drifting import cuts, simulate


def blocks_one_pair_at_a_time(pairs):
    classes, start = ([], []), 0
    for stop, (score, label) in enumerate(zip(pairs.score, pairs.label.tolist(), strict=True), 1):
        classes[label].append(score)
        if min(map(len, classes)) == 5:
            down, up = (scores[-1024:] for scores in classes)
            yield mannwhitneyu(up, down, method="asymptotic").statistic / len(up) / len(down), stop - start, stop
            classes, start = ([], []), stop


@pytest.mark.parametrize(("prevalence", "size"), [(0.5, 2000), (0.1, 5000), (0.004, 30000), (0.997, 30000)])
@pytest.mark.parametrize("distinct", [None, 4])
@pytest.mark.parametrize("largest", [20, 50_000])
def test_blocks_match_the_definition(rng, restored, prevalence, size, distinct, largest):
    pairs, blocker, found = simulate(rng, size, 0.7, prevalence, distinct), Blocker(), []
    for rows in cuts(rng, size, largest):
        auc, taken, stops = blocker.cut(pairs.score[rows], pairs.label[rows])
        found += zip(auc, taken, stops + rows.start, strict=True)
        blocker = restored(blocker)
    expected = list(blocks_one_pair_at_a_time(pairs))
    assert len(expected) > 10
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_dependence_matches_the_definition(rng):
    auc = rng.random(700).repeat(3)
    groups, factors = auc.reshape(-1, 20), Dependence().update(auc)
    assert (factors[:200] == 1).all()
    recent = groups[60:100]
    steps = np.diff(groups[59:100].mean(axis=1))
    assert factors[2000] == pytest.approx(10 * (steps**2).sum() / recent.var(axis=1, ddof=1).sum())
    assert factors[2000] == pytest.approx(3, rel=0.4)


def test_thinning_keeps_an_even_sample(rng):
    kept = Thinned(100)
    for rows in cuts(rng, 1000, 700):
        kept.extend(np.arange(1000.0)[rows])
    assert kept.rows().tolist() == list(range(0, 1000, 16))
