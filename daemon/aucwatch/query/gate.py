"""May a candidate take a baseline's place? Both are judged on the same cases, or the same span, at the same age."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Keys
from aucsketch.figures.champion import shared_rows
from aucsketch.figures.gate import FEWEST, Comparison, compare
from aucwatch.config.model import Horizon
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import options_of
from aucwatch.query.figures import figures_of
from aucwatch.query.question import Question
from aucwatch.query.records import Cases, Records

_REPORTED = ("positives", "negatives", "auc", "grouped_auc", "calibration_ratio")


def gate(records: Records, question: Question) -> dict[str, Any]:
    candidate, baseline = _read(records, question)
    scored = len(candidate)
    candidate, baseline, paired = _comparable(candidate, baseline)
    overlap = len(candidate) and len(baseline)

    # A canary's share grows, so its predictions are the younger, and would be judged by the quick labels alone.
    labels, age = records.settings.labels, records.maturity(question)
    by_age = question.horizon is not None or labels.release == "on_maturity" or records.unlabelled_are_negatives
    if by_age := by_age and bool(candidate.awaited.any() or baseline.awaited.any()):
        candidate, baseline = (
            each[each.pairs.time + age <= records.reached].at_age(age) for each in (candidate, baseline)
        )
    arms = [each.counted(records.unlabelled_are_negatives) for each in (candidate, baseline)]
    if paired:
        arms = [each[rows] for each, rows in zip(arms, shared_rows(arms[0].pairs, arms[1].pairs), strict=True)]

    found = compare(arms[0].pairs, arms[1].pairs, paired)
    lower, upper = (found and found.interval) or (None, None)
    figures = [figures_of(each.pairs, each.scale, options_of(records.settings), _REPORTED) for each in arms]
    if not scored:
        reason = "The candidate has no prediction that matches the filters."
    elif not overlap:
        reason = "The versions share no ids, and did not score at the same time."
    elif found is None or found.interval is None:
        reason = f"Each version needs {FEWEST} pairs of each class." + _why_young(age) * by_age
    else:
        reason = _reason(found, question.margin) + _within_groups(records, figures, question.margin)
    first, last = _span(Cases.concat(arms))
    return {
        "model": records.model,
        "verdict": found.verdict(question.margin) if found else "wait",
        "difference": found and found.difference,
        "lower": lower,
        "upper": upper,
        "margin": question.margin,
        "paired": paired,
        "reason": reason,
        "start": rfc3339(first),
        "end": rfc3339(last),
        **{
            side: {"version": getattr(question, side)} | {key: own.get(key) for key in _REPORTED}
            for side, own in zip(("candidate", "baseline"), figures, strict=True)
        },
        "notes": records.notes(replace(question, start=first)),
    }


def _read(records: Records, question: Question) -> tuple[Cases, Cases]:
    """Of the baseline, which may have served for years, only what could be compared."""
    ours, theirs = (replace(question, version=name) for name in (question.candidate, question.baseline))
    records.field("version").keys_for(question.baseline)
    candidate = records.gather(records.scan(ours, ids=True))
    first, last = _span(candidate)
    ids, (start, end), slack = _ids(candidate), question.span, records.settings.labels.retry_span
    if first <= last and not np.isnan(candidate.pairs.time).any():
        theirs = replace(theirs, start=max(start, first - slack), end=min(end, last + slack))
    pieces = records.scan(theirs, ids=True)
    near = (each[_within(each, first, last) | _has(ids, each) | _at_the_edge(each)] for each in pieces)
    return candidate, records.gather(near)


def _comparable(candidate: Cases, baseline: Cases) -> tuple[Cases, Cases, bool]:
    """The ids that both scored, if those are most of the smaller side. Otherwise the span in which both scored."""
    shared = _has(_ids(baseline), candidate), _has(_ids(candidate), baseline)
    if 2 * shared[0].sum() > min(len(candidate), len(baseline)):
        return candidate[shared[0]], baseline[shared[1]], True
    (our_first, our_last), (their_first, their_last) = _span(candidate), _span(baseline)
    first, last = max(our_first, their_first), min(our_last, their_last)
    return candidate[_within(candidate, first, last)], baseline[_within(baseline, first, last)], False


def _span(cases: Cases) -> tuple[float, float]:
    time = cases.pairs.time
    return float(np.fmin.reduce(time, initial=math.inf)), float(np.fmax.reduce(time, initial=-math.inf))


def _within(cases: Cases, first: float, last: float) -> Flags:
    """Predictions with no time are within any span."""
    return ~((cases.pairs.time < first) | (cases.pairs.time > last))


def _at_the_edge(cases: Cases) -> Flags:
    """The earliest and the latest, which show how long the baseline served."""
    return np.isin(cases.pairs.time, _span(cases))


def _ids(cases: Cases) -> Keys:
    return np.unique(np.zeros(0, np.uint64) if cases.pairs.key is None else cases.pairs.key[cases.pairs.key != 0])


def _has(ids: Keys, cases: Cases) -> Flags:
    if cases.pairs.key is None or not len(ids):
        return np.zeros(len(cases), np.bool_)
    found: Flags = ids.take(ids.searchsorted(cases.pairs.key), mode="clip") == cases.pairs.key
    return found


def _why_young(age: float) -> str:
    if age == math.inf:
        return " How long labels take is not yet known; horizon judges by those that come sooner."
    return f" Predictions count once they are {Horizon.of(age).name} old; a shorter horizon judges sooner."


def _reason(found: Comparison, margin: float) -> str:
    assert found.interval
    outcome = {
        "pass": f"It is not worse by the margin of {margin:g}.",
        "fail": "It is worse.",
        "wait": f"It may be as good, or worse by the margin of {margin:g}; more pairs will tell.",
    }[found.verdict(margin)]
    lower, upper = found.interval
    return (
        f"The candidate's AUC less the baseline's is {found.difference:+.3f} ({lower:+.3f} to {upper:+.3f}). {outcome}"
    )


def _within_groups(records: Records, figures: list[dict[str, float]], margin: float) -> str:
    ours, theirs = (each.get("grouped_auc") for each in figures)
    if ours is None or theirs is None or ours >= theirs - margin:
        return ""
    return (
        f" Within each {records.settings.group} it ranks worse, which is not tested: {ours:.3f} against {theirs:.3f}."
    )
