"""Two credit models whose AUC falls for different reasons: `loans` loses an input, and `cards` raises its cut-off."""

import numpy as np

from aucsketch.arrays import Floats
from aucwatch.commands.demo.scoring import NO_GRACE, Event
from aucwatch.config.model import Drift, Feature, ModelSettings, ReferenceSpec, WindowSpec

NO_INCOME = range(45, 65)
RAISED_CUT_OFF = range(60, 80)
"""Both are seconds of each cycle."""

_CARDS = ModelSettings(
    (WindowSpec("5000", pairs=5_000),),
    labels=NO_GRACE,
    reference=ReferenceSpec(first_pairs=12_000),
    drift=Drift(min_drop=0.04),
)
_LOANS = ModelSettings(
    _CARDS.windows,
    labels=NO_GRACE,
    reference=_CARDS.reference,
    drift=_CARDS.drift,
    features=(Feature("income"), Feature("debt"), Feature("channel")),
)
SETTINGS = {"loans": _LOANS, "cards": _CARDS}

_APPLICANTS = 500
_HIGHEST_APPROVED_RISK = 0.25


def loans(random: np.random.Generator, broken: bool) -> list[Event]:
    income, debt = random.standard_normal((2, _APPLICANTS))
    risk = _risk(0.9 * debt - 1.4 * income)
    # The model makes up an income that it lacks. So its scores keep their spread, and the mix explains nothing.
    seen = _risk(0.9 * debt - 1.4 * random.standard_normal(_APPLICANTS)) if broken else risk
    columns = {
        "income": [None] * _APPLICANTS if broken else (40_000 * np.exp(0.4 * income)).round().tolist(),
        "debt": (8_000 * np.exp(0.6 * debt)).round().tolist(),
        "channel": random.choice(["web", "branch", "broker"], _APPLICANTS).tolist(),
    }
    return [
        pair | {name: column[row] for name, column in columns.items()}
        for row, pair in enumerate(_pairs(random, "loans", seen, risk))
    ]


def cards(random: np.random.Generator, strict: bool) -> list[Event]:
    risk = _risk(1.7 * random.standard_normal(3 * _APPLICANTS))
    approved = (risk[risk < _HIGHEST_APPROVED_RISK] if strict else risk)[:_APPLICANTS]
    return _pairs(random, "cards", approved, approved)


def _risk(evidence: Floats) -> Floats:
    risk: Floats = 1 / (1 + np.exp(1 - evidence))
    return risk


def _pairs(random: np.random.Generator, model: str, scores: Floats, risk: Floats) -> list[Event]:
    defaulted = random.random(len(risk)) < risk
    return [
        {"model": model, "version": "1", "score": score, "label": label}
        for score, label in zip(scores.round(4).tolist(), defaulted.tolist(), strict=True)
    ]
