"""Made-up traffic with a known answer, for the slices and the gate."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from aucsketch.figures.slices import Tagged
from aucsketch.pairs import Pairs
from tests.support.daemon import START


def separation(auc):
    """How far apart two unit normals must be for this AUC."""
    return 2**0.5 * norm.ppf(auc)


def arm(rng, count, auc, rate=0.1):
    label = rng.random(count) < rate
    return Pairs(rng.standard_normal(count) + separation(auc) * label, label, np.zeros(count))


def sample(rng, count, auc, fields=20, values=4, rate=0.05):
    """`auc` gives each pair's true AUC from the fields' codes."""
    codes = list(rng.integers(0, values, (fields, count), np.uint8))
    return Tagged(arm(rng, count, auc(codes), rate), codes)


def with_inputs(rng, count, noise=0.0, lost=0.0):
    """The fields are the bins of three inputs that make the score. The first is missing in the share `lost`."""
    inputs, missing = rng.standard_normal((3, count)), rng.random(count) < lost
    label = inputs.sum(axis=0) - 2 + rng.logistic(size=count) > 0
    codes = (20 * norm.cdf(inputs)).astype(int)
    inputs[0, missing], codes[0, missing] = 0, 20
    return Tagged(Pairs(inputs.sum(axis=0) + noise * rng.standard_normal(count), label, np.zeros(count)), list(codes))


def sound(codes):
    return 0.85


def broken_in(where, auc=0.65):
    return lambda codes: np.where(np.logical_and.reduce([codes[field] == code for field, code in where]), auc, 0.85)


def payments(count, seed=0, auc=0.85, broken_from=None, broken_to=0.5, start=START - 40 * 86_400, step=60):
    """A frame of pairs. From the row `broken_from` on, those of mobiles in Germany have the AUC `broken_to`."""
    rng = np.random.default_rng(seed)
    fields = {"country": rng.choice(["DE", "FR", "GB"], count), "device": rng.choice(["mobile", "desktop"], count)}
    late = np.arange(count) >= (count if broken_from is None else broken_from)
    pairs = arm(
        rng, count, np.where(late & (fields["country"] == "DE") & (fields["device"] == "mobile"), broken_to, auc), 0.3
    )
    own = {"id": [f"{seed}-{number}" for number in range(count)], "time": start + step * np.arange(count)}
    return pd.DataFrame(own | {"score": pairs.score, "label": pairs.label.astype(int)} | fields)


def as_csv(frame):
    return frame.to_csv(index=False).encode()
