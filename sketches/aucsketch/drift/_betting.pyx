# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The compiled twin of `betting.plain_bet`."""

from libc.math cimport pow


def bet(
    const double[:] auc,
    const double[:] deposits,
    const double[:] divisors,
    bets,
    capital,
    streaks,
    clearing,
    double recovery,
):
    cdef double[3] floor = bets[0], stake = bets[1], money = capital, streak = streaks
    cdef Py_ssize_t[3] began = [0, 0, 0]
    cdef Py_ssize_t taken = 0, row, which
    cdef double pivot = clearing[0], rate = clearing[1], factor
    if not auc.shape[0] == deposits.shape[0] == divisors.shape[0]:
        raise ValueError("the columns differ in length")
    for row in range(auc.shape[0]):
        taken += 1
        for which in range(3):
            factor = 1 + stake[which] * (floor[which] - auc[row])
            if divisors[row] != 1:
                factor = pow(factor, 1 / divisors[row])
            money[which] = (money[which] + deposits[row]) * factor
            streak[which] *= factor
            if streak[which] <= 1:
                streak[which], began[which] = 1.0, taken
        recovery = max(recovery + rate * (auc[row] - pivot) / divisors[row], 0.0)
        if money[0] + money[1] + money[2] >= 3 or recovery >= 1:
            break
    return (
        taken,
        (money[0], money[1], money[2]),
        (streak[0], streak[1], streak[2]),
        (began[0], began[1], began[2]),
        recovery,
    )
