"""The simulated models, a second at a time.

`fraud` has a champion and a challenger, whose labels come late. The champion degrades and recovers in a cycle.
`churn` sends complete pairs, and stays well. The others are in `early` and `causes`.
"""

from collections import defaultdict

import numpy as np

from aucwatch.commands.demo import causes, early
from aucwatch.commands.demo.scoring import NO_GRACE, Event, scores
from aucwatch.config.model import Drift, Labels, ModelSettings, ReferenceSpec, Settings, WindowSpec

CYCLE = 120
DEGRADED = range(30, 60)
"""The seconds of each cycle in which the champion is worse."""
PAST = 12
"""The demo starts with this many seconds behind it, so that no panel starts empty."""

_WINDOWS = WindowSpec("5000", pairs=5_000), WindowSpec("30s", seconds=30)
_DRIFT = Drift(min_drop=0.04)
SETTINGS = Settings(
    defaults=ModelSettings(labels=NO_GRACE),
    models={
        "fraud": ModelSettings(
            _WINDOWS,
            segments=("country",),
            threshold=0.5,
            champion="1",
            labels=Labels(wait=10, grace=0, auto=()),
            reference=ReferenceSpec(first_pairs=10_000),
            drift=_DRIFT,
        ),
        "churn": ModelSettings(
            _WINDOWS,
            segments=("plan",),
            threshold=0.5,
            labels=NO_GRACE,
            reference=ReferenceSpec(first_pairs=4_000),
            drift=_DRIFT,
        ),
        early.NAME: early.SETTINGS,
        **causes.SETTINGS,
    },
)

_PAYMENTS, _CUSTOMERS = 1000, 240
_FRAUD_RATE, _CHURN_RATE = 0.2, 0.3
_COUNTRIES, _COUNTRY_SHARES = np.array(["DE", "FR", "BR"]), [0.4, 0.3, 0.3]
_SIGNAL_LEFT = np.array([1.0, 0.7, 0.15])
"""By country: how much of the gap between the classes a degraded champion still sees.

None is only a little under 1, because a mild shift of scores that keeps returning stays one open episode.
"""
_LONGEST_DELAY, _NEVER_LABELLED = 6, 0.04
_BAD_EVENTS: list[Event] = [
    {"model": "fraud", "version": "1", "id": "tx-broken", "score": "n/a"},
    {"model": "churn", "version": "2026-03", "score": 0.4, "label": "maybe"},
]
_BAD_EVERY = 10


class Traffic:
    def __init__(self, now: float, seed: int = 1) -> None:
        self._random = np.random.default_rng(seed)
        self._credit_random, slow_random = self._random.spawn(2)
        self.chargebacks = early.Chargebacks(slow_random, now - PAST)
        self._second = -PAST
        self._labels_due: dict[int, list[Event]] = defaultdict(list)

    def next_second(self, now: float) -> list[Event]:
        """The events of the second that ends at `now`."""
        second = self._second
        events = [*self._payments(), *self._labels_due.pop(second, []), *self._customers()]
        events.append({"model": "fraud", "id": f"unknown-{second + PAST}", "label": 1})
        if second % _BAD_EVERY == 0:
            events.append(_BAD_EVENTS[second // _BAD_EVERY % len(_BAD_EVENTS)])
        of_cycle = max(second, 0) % CYCLE
        events += causes.loans(self._credit_random, broken=of_cycle in causes.NO_INCOME)
        events += causes.cards(self._credit_random, strict=of_cycle in causes.RAISED_CUT_OFF)
        self._second += 1
        return [event | {"time": now} for event in events] + self.chargebacks.events(second, now)

    def _payments(self) -> list[Event]:
        random, second = self._random, self._second
        ids = [f"tx-{second + PAST}-{number}" for number in range(_PAYMENTS)]
        fraud = random.random(_PAYMENTS) < _FRAUD_RATE
        country = random.choice(len(_COUNTRIES), _PAYMENTS, p=_COUNTRY_SHARES)
        for name, label in zip(ids, fraud.tolist(), strict=True):
            if random.random() >= _NEVER_LABELLED:
                due = second + int(random.integers(1, _LONGEST_DELAY + 1))
                self._labels_due[due].append({"model": "fraud", "id": name, "label": label})

        # The versions share most of their noise, as two models of the same features do.
        noise = random.standard_normal(_PAYMENTS)
        other_noise = 0.8 * noise + 0.6 * random.standard_normal(_PAYMENTS)
        if second >= 0 and second % CYCLE in DEGRADED:
            left = _SIGNAL_LEFT[country]
            champion = scores(fraud, _FRAUD_RATE, 1.7, noise + 2.5 * (1 - left), left)
        else:
            champion = scores(fraud, _FRAUD_RATE, 1.7, noise)
        return [
            {"model": "fraud", "version": version, "id": name, "score": score, "country": place}
            for version, own in (("1", champion), ("2", scores(fraud, _FRAUD_RATE, 1.8, other_noise)))
            for name, score, place in zip(ids, own, _COUNTRIES[country].tolist(), strict=True)
        ]

    def _customers(self) -> list[Event]:
        churned = self._random.random(_CUSTOMERS) < _CHURN_RATE
        scored = scores(churned, _CHURN_RATE, 1.1, self._random.standard_normal(_CUSTOMERS))
        plans = self._random.choice(["monthly", "yearly"], _CUSTOMERS).tolist()
        return [
            {"model": "churn", "version": "2026-03", "score": score, "label": label, "plan": plan}
            for score, label, plan in zip(scored, churned.tolist(), plans, strict=True)
        ]
