"""Simulated payments whose fraud comes to light over months, as plain columns, and `early` watching them."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np
from scipy import special

from aucsketch.cohorts.cohort import Cohort
from aucsketch.cohorts.periods import DAY, period_starts
from aucsketch.cohorts.pooling import Tally
from aucsketch.cohorts.profile import Profile
from aucsketch.drift.early import Early
from aucsketch.drift.goal import Goal
from aucsketch.table import ScoreTable

FIRST_DAY = 1_767_571_200.0
"""A Monday."""
WAIT = 90 * DAY
DELAYS = {
    "log-normal": lambda normal: 25 * np.exp(0.8 * normal),
    "gamma": lambda normal: 15 * special.gammaincinv(2, special.ndtr(normal)),
    "Weibull": lambda normal: 33 * (-special.log_ndtr(-normal)) ** (1 / 1.3),
}
"""Days, from a standard normal: median 25 and sigma 0.8; shape 2 and mean 30; shape 1.3 and scale 33."""


@dataclass(frozen=True)
class Traffic:
    payments: int = 20_000
    prevalence: float = 0.01
    auc: float = 0.9
    delays: str = "log-normal"
    slowness: float = 1.0
    weekly_versions: bool = False
    """Each on a scale of its own."""
    distinct: int | None = None
    """Round the scores to this many values."""
    weekdays: bool = False
    """Weekends have half the payments, twice the prevalence, an AUC 0.02 lower, and their labels wait for Monday."""
    monthly: bool = False
    """Labels arrive on the first of the next month."""
    outage: tuple[int, int] | None = None
    """The labels of these days arrive when they are over."""
    stamped_on_arrival: bool = False
    """A label that arrives late does not carry its true time."""


@dataclass(frozen=True)
class Day:
    """A day's payments, and the chargebacks that they will ever get."""

    start: float
    version: str
    time: np.ndarray
    score: np.ndarray
    fraud: np.ndarray
    """Rows of `score`. The columns below have a value for each."""
    label_time: np.ndarray
    arrival: np.ndarray

    @cached_property
    def ascending(self):
        return np.sort(self.score)


@cache
def _spread_over_a_day(payments):
    return np.arange(payments) * (DAY / payments)


def simulate_day(rng, number, traffic):
    if traffic.weekdays and number % 7 >= 5:
        traffic = replace(
            traffic, payments=traffic.payments // 2, prevalence=traffic.prevalence * 2, auc=traffic.auc - 0.02
        )
    start = FIRST_DAY + number * DAY
    time, score = start + _spread_over_a_day(traffic.payments), rng.standard_normal(traffic.payments)
    fraud = rng.choice(traffic.payments, rng.binomial(traffic.payments, traffic.prevalence), replace=False)
    # Frauds that score high come to light somewhat sooner.
    lateness = -0.35 * score[fraud] + 0.937 * rng.standard_normal(len(fraud))
    label_time = time[fraud] + DELAYS[traffic.delays](lateness) * traffic.slowness * DAY
    score[fraud] += 2**0.5 * NormalDist().inv_cdf(traffic.auc)
    if traffic.distinct:
        score = np.clip(np.floor((score + 2) * traffic.distinct / 5), 0, traffic.distinct - 1)
    week = number // 7 if traffic.weekly_versions else 0
    score = score * 10.0 ** (week % 3) + 7 * (week % 5)
    arrival = _arrival(label_time, traffic)
    return Day(start, f"v{week}", time, score, fraud, arrival if traffic.stamped_on_arrival else label_time, arrival)


def _arrival(time, traffic):
    if traffic.weekdays:
        monday = period_starts(time, "week")
        time = np.where(time - monday >= 5 * DAY, monday + 7 * DAY, time)
    if traffic.monthly:
        time = period_starts(period_starts(time, "month") + 32 * DAY, "month")
    if traffic.outage:
        stop, resume = (FIRST_DAY + day * DAY for day in traffic.outage)
        time = np.where((time >= stop) & (time < resume), resume, time)
    return time


def cohort_of(day, now):
    """The day's cohort, from the labels that have arrived by now. Only a closed one has a tally, to save time."""
    end, delay = day.start + DAY, day.label_time - day.time[day.fraud]
    known = (day.arrival < min(now, end + WAIT)) & (delay <= WAIT)
    order = day.score[day.fraud[known]].argsort()
    profile = Profile.of(day.ascending, day.score[day.fraud[known]][order], delay[known][order], WAIT)
    if now < end + WAIT:
        return Cohort(day.version, day.start, end, [], profile)
    label = np.zeros(len(day.score), bool)
    label[day.fraud[known]] = True
    tally = Tally.of(ScoreTable.from_pairs(day.score, label))
    return Cohort(day.version, day.start, end, [(WAIT, tally)], profile, closed=True)


class Watcher:
    """Works out daily cohorts as the daemon would. `cohorts` has them as of the last look."""

    def __init__(self, goal=None):
        self.goal = goal or Goal(0, 0, 60 * DAY)
        self.early, self.cohorts, self.now = Early(), [], FIRST_DAY
        self.open_days = []

    def add(self, day):
        self.open_days.append(day)
        self.now = day.start + DAY

    def look(self, min_drop=0.02, budget=90 * DAY):
        fresh = [cohort_of(day, self.now) for day in self.open_days]
        self.cohorts = [cohort for cohort in self.cohorts if cohort.closed] + fresh
        self.open_days = [day for day, cohort in zip(self.open_days, fresh, strict=True) if not cohort.closed]
        return self.early.look(self.cohorts, self.now, WAIT, self.goal, min_drop, budget)
