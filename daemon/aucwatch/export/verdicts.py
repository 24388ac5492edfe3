"""The validation report's verdict, in sentences. Its colour is about ranking; the other findings only inform."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from aucwatch.export.validation import COLOURS, FEWEST, Gini, Subject, latest_judged, worst
from aucwatch.monitor.signals.incidents import FALLS

NOT_JUDGED = "not judged"
WORST_FIRST = ("red", "amber", NOT_JUDGED, "green")
PSI_MOVED, PSI_SHIFTED = 0.10, 0.25
BAND_TEST = 0.05


class Verdict(Struct):
    rating: str
    headline: str
    findings: list[str] = []


def verdict_on(subject: Subject) -> Verdict:
    judged = list(_judged(subject))
    falling = [name for name in subject.firing if name in FALLS]
    findings = [_sentence(where, row, subject) for where, row in judged]
    if falling:
        findings.append(f"Signals that are firing for a fall in AUC: {', '.join(falling)}.")
    deciding = worst(row for _, row in judged)
    if deciding and deciding.rating == "red":
        rating = "red"
        against = "guessing" if (deciding.upper or 0) < 0 else "its reference"
        headline = f"The model ranks clearly worse than {against}."
    elif falling or any(row.rating == "amber" and not row.by_chance for _, row in judged):
        rating, headline = "amber", "The model ranks worse than its reference."
    elif deciding and deciding.rating == "amber":
        rating, headline = "amber", "The model may rank worse than its reference, but the fall could be chance."
    elif deciding:
        rating, headline = "green", "The model's Gini is within the thresholds of its reference."
    else:
        rating, (headline, why) = NOT_JUDGED, _why_not_judged(subject)
        findings.append(why)
    return Verdict(rating, headline, [*findings, *_other_findings(subject)])


def verdict_on_all(verdicts: Sequence[Verdict]) -> Verdict:
    ratings = [verdict.rating for verdict in verdicts]
    counts = [f"{count:,} {rating}" for rating in WORST_FIRST if (count := ratings.count(rating))]
    return Verdict(min(ratings, key=WORST_FIRST.index), f"Of {len(ratings):,} models or classes: {', '.join(counts)}.")


def _judged(subject: Subject) -> Iterator[tuple[str, Gini]]:
    """The latest vintage, each version's first window that can be judged, and any clear fall at a younger age."""
    for horizon in subject.vintages.horizons[-1:]:
        if row := latest_judged(subject.vintages.at(horizon)):
            yield f"the latest vintage that can be judged, {row.name}{f' at {horizon}' if horizon else ''}", row
    first = {row.version: row for row in reversed(subject.windows) if row.rating in COLOURS}
    if row := worst(first.values()):
        yield _window(row), row
    for horizon in subject.ages.horizons[:-1]:
        if (row := latest_judged(subject.ages.at(horizon))) and row.rating != "green" and not row.by_chance:
            yield f"the vintage {row.name} at {horizon}", row


def _window(row: Gini) -> str:
    return f"the window {row.name!r} ({row.positives + row.negatives:,} pairs)"


def _sentence(where: str, row: Gini, subject: Subject) -> str:
    version = f" of version {row.version!r}" if subject.version_count > 1 else ""
    text = f"In {where}, the Gini{version} is {row.gini:.3f} (95% interval {row.lower:.3f} to {row.upper:.3f})"
    if row.reference is not None:
        text += f", against a reference of {row.reference:.3f}"
    return text + (f": {row.rating}." if row.rating in COLOURS else ".")


def _why_not_judged(subject: Subject) -> tuple[str, str]:
    enough = [row for row in subject.windows if row.rating == "no reference"]
    fullest = max(enough or subject.windows, key=lambda row: (row.positives + row.negatives, row.name == "all"))
    if not enough:
        held = f"The fullest window holds {fullest.positives:,} positive and {fullest.negatives:,} negative pairs."
        return "There is too little data to judge the model.", f"{held} A verdict needs {FEWEST} of each."
    learning = f"The reference is {int(100 * subject.reference.progress)}% learned. " if subject.reference else ""
    advice = f"{learning}To give one, set reference in the config, or use replay --reference FILE."
    return (
        "There is no reference to judge the model against.",
        f"{_sentence(_window(fullest), fullest, subject)} {advice}",
    )


def _other_findings(subject: Subject) -> Iterator[str]:
    vintages = subject.vintages
    if young := len({row.name for row in vintages.rows if row.rating == "incomplete"}):
        yield f"Vintages shown as incomplete, and not judged: {young:,}."
    if sum(band.positives for band in subject.bands):
        tests = [band.p_value for band in subject.bands if band.p_value is not None]
        # Bonferroni's level, or a sound model would be named in most reports.
        for side, word in ((tests, "more"), ([1 - p for p in tests], "fewer")):
            if off := sum(p < BAND_TEST / 2 / len(tests) for p in side):
                yield f"Clearly {word} positives came than the scores predict, in {off} of {len(tests)} score bands."
    if (subject.score_psi or 0) >= PSI_MOVED:
        yield f"The distribution of the scores has moved: its PSI is {subject.score_psi:.2f}."
    if moved := [f"{row['feature']} ({row['psi']:.2f})" for row in subject.features if (row["psi"] or 0) >= PSI_MOVED]:
        yield f"Features that have moved, with their PSI: {', '.join(moved)}."
    for row in subject.challengers:
        lower, upper = row["champion_difference_lower"], row["champion_difference_upper"]
        if lower is not None and (lower > 0 or upper < 0):
            yield f"Version {row['version']!r} ranks {'better' if lower > 0 else 'worse'} than the champion."
