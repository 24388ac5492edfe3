"""From the positives that young cohorts have so far to the AUC that they should show at maturity."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats
from aucsketch.cohorts.profile import AGES
from aucsketch.drift.early_reference import Columns, EarlyReference, Expectation
from aucsketch.figures.delong import Z

ENOUGH_POSITIVES = 400
FEWEST_POSITIVES = 30
MIN_SHARE_DUE = 0.15
"""A cohort that is younger has shown too little of itself to be spoken for."""
TILT = 0.25
"""By about this share, a fall may differ between positives whose delays are a standard deviation apart."""

_NORMAL = NormalDist()


class Projection(Struct, frozen=True):
    """For the predictions made from `start` up to `end`, with a 95% interval."""

    start: float
    end: float
    auc: float
    lower: float
    upper: float


def project(cohorts: Columns, reference: EarlyReference, onset: float | None) -> Projection | None:
    """For the immature cohorts since the onset or, without one, the latest that hold enough positives.

    None until a cohort of the reference is mature.
    """
    # Between two batches of labels a cohort shows nothing new, so its age counts only up to the latest label.
    latest = (cohorts.end[:, None] + AGES[:-1] * reference.wait)[cohorts.by_delay > 0].max(initial=cohorts.start[0])
    expected = reference.expect(replace(cohorts, known_until=np.minimum(cohorts.known_until, latest)))
    rows = (expected.share_due >= MIN_SHARE_DUE) & (cohorts.known_until < cohorts.end + reference.wait)
    rows = _latest(cohorts, rows) if onset is None else rows & (cohorts.start >= onset)
    if not reference.mature or cohorts.positives[rows].sum() < FEWEST_POSITIVES:
        return None
    # A positive stands for those of its cohort that are still to come, or the oldest days would speak for all.
    weight = 1 / expected.share_due[rows]
    shares = weight * cohorts.positives[rows] / (weight @ cohorts.positives[rows])
    seen = float(shares @ (cohorts.total[rows] / np.maximum(cohorts.positives[rows], 1)))
    usual, lowest, highest, error = (
        float(shares @ column[rows]) for column in (expected.usual, expected.lowest, expected.highest, expected.error)
    )
    variance = cohorts.variance(rows) * float(shares @ weight / (weight @ cohorts.positives[rows]))
    variance += reference.between / len(np.unique(cohorts.start[rows]))
    margin = Z * math.sqrt(variance + error**2 + reference.error[-1] ** 2)
    tilt, doubt = _tilt(cohorts, rows, weight, reference, seen, _probit(usual) - _probit(seen))
    below, above = _probit(seen) - _probit(seen - margin), _probit(seen + margin) - _probit(seen)
    return Projection(
        float(cohorts.start[rows].min()),
        float(cohorts.end[rows].max()),
        _matured(seen, usual, reference, tilt),
        _matured(seen, highest, reference, tilt - math.hypot(below, Z * doubt)),
        _matured(seen, lowest, reference, tilt + math.hypot(above, Z * doubt)),
    )


def _tilt(
    cohorts: Columns, rows: Flags, weight: Floats, reference: EarlyReference, seen: float, fall: float
) -> tuple[float, float]:
    """How much less the positives to come have fallen than those so far, on the probit scale, and its standard error.

    A fault may hit the blatant positives most, and those are labelled first. The trend of the placements with the delay
    shows that, but it is noisy, so it is shrunk towards the same fall at every delay.
    """
    due = np.array(reference.rate) / reference.rate[-1]
    lateness = np.array([_probit(share) for share in ((due[1:] + due[:-1]) / 2).clip(0.001, 0.999).tolist()])
    count, total = cohorts.by_delay[rows], cohorts.total_by_delay[rows]
    # Within cohorts, so that a fall which deepens from day to day does not pass for a trend.
    apart = lateness - (count @ lateness / np.maximum(count.sum(axis=1), 1))[:, None]
    ahead = -float(weight @ count @ lateness / (weight @ count).sum())
    prior = (TILT * fall * ahead) ** 2
    if (spread := float((count * apart**2).sum())) < 1 or not prior:
        return 0.0, math.sqrt(prior)
    scale = ahead / _NORMAL.pdf(_probit(seen))
    by_trend = _probit(seen) + scale * float((total * apart).sum()) / spread
    noise = scale**2 * cohorts.variance(rows) / spread
    trust = prior / (prior + noise)
    return trust * (by_trend - (_probit(reference.total[-1] / reference.rate[-1]) - fall)), math.sqrt(trust * noise)


def present_drop(cohorts: Columns, expected: Expectation, reference: EarlyReference, onset: float) -> float:
    """What the cohorts since the onset have lost or, if that is more, what the latest of them have beyond doubt."""
    if not (rows := (cohorts.start >= onset) & (cohorts.positives > 0)).any():
        return 0.0
    latest = _latest(cohorts, rows)
    margin = Z * math.sqrt(cohorts.variance(latest) / cohorts.positives[latest].sum())
    return max(
        estimated_drop(cohorts, expected, reference, rows),
        estimated_drop(cohorts, expected, reference, latest) - margin,
    )


def _latest(cohorts: Columns, rows: Flags) -> Flags:
    """The last of these cohorts that hold enough positives between them, or all."""
    from_here_on = (cohorts.positives * rows)[::-1].cumsum()[::-1]
    latest: Flags = rows & (cohorts.start >= cohorts.start[max(int((from_here_on >= ENOUGH_POSITIVES).sum()) - 1, 0)])
    return latest


def estimated_drop(cohorts: Columns, expected: Expectation, reference: EarlyReference, rows: Flags) -> float:
    """The AUC that these cohorts have lost. They must hold a positive."""
    seen, usual = float(cohorts.total[rows].sum() / cohorts.positives[rows].sum()), _mean(expected.usual, cohorts, rows)
    return _matured(usual, usual, reference) - _matured(seen, usual, reference)


def _mean(column: Floats, cohorts: Columns, rows: Flags) -> float:
    return float(np.average(column[rows], weights=cohorts.positives[rows]))


def _matured(seen: float, expected: float, reference: EarlyReference, shift: float = 0.0) -> float:
    """The earliest positives rank near the top, where a fall shows less. On the probit scale it shows in full."""
    prevalence = reference.prevalence
    healthy = _probit(reference.total[-1] / reference.rate[-1])
    placement = _NORMAL.cdf(healthy + _probit(seen) - _probit(expected) + shift)
    return min(max((placement - prevalence / 2) / (1 - prevalence), 0.0), 1.0)


def _probit(share: float) -> float:
    return _NORMAL.inv_cdf(min(max(share, 1e-6), 1 - 1e-6))
