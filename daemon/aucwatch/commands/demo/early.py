"""`chargebacks`: labels take weeks, there is a new version every week, and the latest one is bad.

Cohorts are days, so the model starts with two months behind it. The labels of the last week come while the demo runs.
"""

import heapq
import math
from collections.abc import Iterator

import numpy as np

from aucwatch.commands.demo.scoring import Event, scores
from aucwatch.config.model import DAY, Labels, ModelSettings, ReferenceSpec, WindowSpec

NAME = "chargebacks"
WAIT_DAYS, WEEKS = 30, 8
BAD_VERSION = f"week-{WEEKS}"
CATCHING_UP = range(10, 24)
"""The seconds in which the labels of the last week come."""
SETTINGS = ModelSettings(
    (WindowSpec("5000", pairs=5_000),),
    labels=Labels(wait=WAIT_DAYS * DAY, release="on_maturity", missing="negative", grace=0, auto=()),
    reference=ReferenceSpec(first_seconds=14 * DAY),
)

_WEEK = 7 * DAY
_A_DAY, _RATE, _MEDIAN_DELAY = 1440, 0.08, 8 * DAY
_GOOD_GAP, _BAD_GAP = 1.8, 0.9


class Chargebacks:
    def __init__(self, random: np.random.Generator, now: float) -> None:
        self._random, self._start, self._scored = random, now - WEEKS * _WEEK, 0
        self._labels: list[tuple[float, str]] = []

    def history(self) -> Iterator[list[Event]]:
        """A day at a time."""
        for day in range(1, 7 * WEEKS + 1):
            yield self._payments(self._start + day * DAY) + self._labels_until(self._start + (day - 7) * DAY)

    def events(self, second: int, now: float) -> list[Event]:
        behind = float(np.interp(second, [CATCHING_UP.start, CATCHING_UP.stop], [_WEEK, 0]))
        return self._payments(now) + (self._labels_until(now - behind) if second >= CATCHING_UP.start else [])

    def _payments(self, until: float) -> list[Event]:
        numbers = np.arange(self._scored, math.floor((until - self._start) * _A_DAY / DAY))
        self._scored += len(numbers)
        random, times = self._random, self._start + numbers * DAY / _A_DAY
        weeks = np.minimum(numbers // (7 * _A_DAY) + 1, WEEKS)
        fraud = random.random(len(numbers)) < _RATE
        delays = random.lognormal(math.log(_MEDIAN_DELAY), 0.7, len(numbers))
        reported = fraud & (delays < WAIT_DAYS * DAY)
        for number, time in zip(numbers[reported].tolist(), (times + delays)[reported].tolist(), strict=True):
            heapq.heappush(self._labels, (time, f"pay-{number}"))
        gap = np.where(weeks == WEEKS, _BAD_GAP, _GOOD_GAP)
        scored = scores(fraud, _RATE, _GOOD_GAP, random.standard_normal(len(numbers)), gap / _GOOD_GAP)
        return [
            {"model": NAME, "version": f"week-{week}", "id": f"pay-{number}", "score": score, "time": time}
            for number, week, score, time in zip(numbers.tolist(), weeks.tolist(), scored, times.tolist(), strict=True)
        ]

    def _labels_until(self, until: float) -> list[Event]:
        due = []
        while self._labels and self._labels[0][0] <= until:
            time, name = heapq.heappop(self._labels)
            due.append({"model": NAME, "id": name, "label": 1, "time": time})
        return due
