"""A quiet model's traffic: 200 pairs a day, 5% positive, with an AUC of 0.80."""

import numpy as np
import pandas as pd

from aucsketch.pairs import Pairs
from aucwatch.config.model import DAY
from tests.support.drifting import simulate

START, A_DAY, FALLS_ON = 1.6e9, 200, 90


def quiet_pairs(rng, days, drop=0.0):
    """The AUC falls by `drop` on day 90."""
    before = min(days, FALLS_ON)
    parts = [simulate(rng, A_DAY * length, auc, 0.05) for length, auc in ((before, 0.8), (days - before, 0.8 - drop))]
    pairs = Pairs.concat(parts)
    pairs.time = START + np.arange(len(pairs)) * DAY / A_DAY
    return pairs


def weekly_versions(pairs):
    return ((pairs.time - START) // (7 * DAY)).astype(int).astype(str)


def frame_of(pairs, **columns):
    return pd.DataFrame({"score": pairs.score, "label": pairs.label.astype(int), "time": pairs.time} | columns)
