"""The beta distribution, without the memory that importing SciPy would take."""

import math

_TINY = 1e-300


def beta_cdf(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (Lentz's method). O(sqrt(a + b)) steps."""
    if not 0 < x < 1:
        return float(x >= 1)
    scale = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x))
    # The fraction converges quickly only to the left of the peak.
    if x < (a + 1) / (a + b + 2):
        return scale / (a * _fraction(x, a, b))
    return 1 - scale / (b * _fraction(1 - x, b, a))


def _fraction(x: float, a: float, b: float) -> float:
    value, upper, lower = 1.0, 1.0, 0.0
    for m in range(100 + int(10 * math.sqrt(a + b))):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        before = value
        for term in (odd, even):
            upper = (1 + term / upper) or _TINY
            lower = 1 / ((1 + term * lower) or _TINY)
            value *= upper * lower
        if abs(value - before) <= 1e-15 * abs(value):
            break
    return value
