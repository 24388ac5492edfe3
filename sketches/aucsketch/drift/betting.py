"""The loop over blocks in `sequential`. `_betting.pyx` is its compiled twin."""

from aucsketch.arrays import Floats
from aucsketch.drift.growth import Three

Outcome = tuple[int, Three, Three, tuple[int, int, int], float]


def plain_bet(
    auc: Floats,
    deposits: Floats,
    divisors: Floats,
    bets: tuple[Three, Three],
    capital: Three,
    streaks: Three,
    clearing: tuple[float, float],
    recovery: float,
) -> Outcome:
    """Take blocks until the mean capital or the recovery reaches 1, or none is left.

    Gives the blocks taken, the capital, the streaks, the blocks taken when each streak last began anew (0 if it did
    not), and the recovery. `clearing` is the AUC over which the recovery gains, and its gain per unit of AUC.
    """
    money, streak, began, (pivot, rate), taken = list(capital), list(streaks), [0, 0, 0], clearing, 0
    for block, deposit, divisor in zip(auc.tolist(), deposits.tolist(), divisors.tolist(), strict=True):
        taken += 1
        for which, (floor, stake) in enumerate(zip(*bets, strict=True)):
            factor = (1 + stake * (floor - block)) ** (1 / divisor)
            money[which] = (money[which] + deposit) * factor
            streak[which] *= factor
            if streak[which] <= 1:
                streak[which], began[which] = 1.0, taken
        recovery = max(recovery + rate * (block - pivot) / divisor, 0.0)
        if money[0] + money[1] + money[2] >= 3 or recovery >= 1:
            break
    return (
        taken,
        (money[0], money[1], money[2]),
        (streak[0], streak[1], streak[2]),
        (began[0], began[1], began[2]),
        recovery,
    )


try:
    from aucsketch.drift._betting import bet
except ImportError:
    bet = plain_bet

__all__ = ["bet", "plain_bet"]
