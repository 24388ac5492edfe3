"""The AUC and the score table by their definitions."""

from collections import Counter

import numpy as np
import pytest


def btree(**options):
    return pytest.importorskip("aucsketch.core._btree", reason="needs the compiled core").BTree(**options)


def brute_auc(labels, scores):
    labels, scores = np.asarray(labels, bool), np.asarray(scores, float)
    positive, negative = scores[labels][:, None], scores[~labels]
    if not positive.size or not negative.size:
        return None
    return (2 * int((positive > negative).sum()) + int((positive == negative).sum())) / (
        2 * positive.size * negative.size
    )


def assert_holds(ranking, labels, scores):
    """A core or window has exactly the figures of these pairs."""
    counts = Counter(zip(map(bool, labels), map(float, scores), strict=True))
    distinct = sorted({score for _, score in counts})
    table = ranking.table()
    assert table.score.tolist() == distinct
    assert not np.signbit(table.score[table.score == 0]).any()
    assert table.positive.tolist() == [counts[True, score] for score in distinct]
    assert table.negative.tolist() == [counts[False, score] for score in distinct]
    assert ranking.positives == table.positives == np.count_nonzero(labels)
    assert ranking.negatives == table.negatives == len(labels) - np.count_nonzero(labels)
    assert ranking.auc == brute_auc(labels, scores)
