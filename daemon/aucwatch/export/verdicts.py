"""Each model's verdict, for the validation report, the terminal and `verdicts` in the JSON.

Green must be fit to sign unread. So it needs a Gini that is near its reference and clear of guessing, no signal that
sees a fall, no red window, and no doubt about what the scores mean. Calibration, PSI and the past only inform.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from aucwatch.export import cautions
from aucwatch.export.cautions import some_of
from aucwatch.export.figures import WindowFigures
from aucwatch.export.validation import COLOURS, FEWEST, GUESSING, Gini, Subject, latest_judged, read_subjects, worst
from aucwatch.export.view import View
from aucwatch.history.health import NOTHING_JOINS
from aucwatch.monitor.signals import DriftEvent
from aucwatch.monitor.signals.incidents import FALLS, Incident, incidents_of
from aucwatch.monitor.stream import ALL_VERSIONS, Stream, StreamKey

Rating = Literal["red", "amber", "not_judged", "green"]
WORST_FIRST: tuple[Rating, ...] = ("red", "amber", "not_judged", "green")
PSI_MOVED, PSI_SHIFTED = 0.10, 0.25
BAND_TEST = 0.05
_TOLD_CLASSES = _TOLD_INCIDENTS = 3


class Verdict(Struct):
    model: str
    rating: Rating
    findings: list[str]
    """The first is the conclusion."""


class _Conclusion(NamedTuple):
    rating: Rating
    sentence: str

    @property
    def rank(self) -> int:
        return WORST_FIRST.index(self.rating)


@dataclass
class Validation:
    verdicts: list[Verdict]
    subjects: list[Subject]
    """Both are worst first."""

    @property
    def tally(self) -> str:
        return f"Of {len(self.verdicts):,} models: {_tally(each.rating for each in self.verdicts)}."


def validate(view: View, periods: Sequence[WindowFigures] | None = None) -> Validation:
    """`read_subjects` explains the arguments."""
    judged = [(_conclude(each), each) for each in read_subjects(view, periods)]
    judged.sort(key=lambda both: (both[0].rank, 1 if (gini := both[1].fullest.gini) is None else gini))
    subjects = defaultdict[str, list[tuple[_Conclusion, Subject]]](list)
    for conclusion, subject in judged:
        subjects[subject.model].append((conclusion, subject))
    incidents, streams = defaultdict[str, list[Incident]](list), {stream.key: stream for stream in view.streams}
    for incident in incidents_of(view.drift()):
        incidents[incident.lead.model].append(incident)
    doubts = _doubts(view)
    verdicts = [_verdict(view, streams, own, incidents[model], doubts[model]) for model, own in subjects.items()]
    verdicts.sort(key=lambda verdict: WORST_FIRST.index(verdict.rating))
    # Each model's weakest class comes before any model's second weakest, so that one model cannot take every table.
    turns = {id(each): turn for own in subjects.values() for turn, (_, each) in enumerate(own)}
    places = {verdict.model: place for place, verdict in enumerate(verdicts)}
    return Validation(verdicts, sorted((each for _, each in judged), key=lambda s: (turns[id(s)], places[s.model])))


def spelled(rating: str) -> str:
    return rating.replace("_", " ")


def stability(psi: float | None) -> str:
    if psi is None:
        return "unknown"
    return "shifted" if psi >= PSI_SHIFTED else "moved" if psi >= PSI_MOVED else "stable"


def _tally(ratings: Iterable[Rating]) -> str:
    counts = Counter(ratings)
    return ", ".join(f"{counts[rating]:,} {spelled(rating)}" for rating in WORST_FIRST if counts[rating])


def _verdict(
    view: View,
    streams: dict[StreamKey, Stream],
    own: list[tuple[_Conclusion, Subject]],
    incidents: Sequence[Incident],
    doubts: Sequence[str],
) -> Verdict:
    """`own` is the model, or each of its classes, weakest first."""
    conclusion, weakest = own[0]
    model, versions = weakest.model, [each for each in view.versions.values() if each.model == weakest.model]
    in_use = {each.name for each in versions if each.serial not in view.superseded}
    in_use |= {ALL_VERSIONS, *(row.version for _, each in own for row in each.windows)}
    fires = (episode.fire for incident in incidents for episode in incident.episodes if not episode.clear)
    falls = [fire for fire in fires if fire.signal in FALLS and fire.version in in_use]
    if falls and conclusion.rating != "red":
        conclusion = _Conclusion("amber", f"A signal sees a fall in the AUC of {_place(min(falls, key=_breadth))}.")
    elif doubts and conclusion.rating in ("green", "not_judged"):
        conclusion = _Conclusion("not_judged", "The figures may be wrong, until the warning below is settled.")

    findings = [conclusion.sentence, *doubts]
    if weakest.segment:
        findings.append(f"Of {len(own):,} classes: {_tally(each.rating for each, _ in own)}.")
    told = own[:1] + [both for both in own[1:_TOLD_CLASSES] if both[0].rating in ("red", "amber")]
    for _, subject in told:
        findings += _of_class(subject, _evidence(subject))
    if falls:
        places = defaultdict[str, list[str]](list)
        for fire in sorted(falls, key=_breadth):
            places[_place(fire)].append(fire.signal)
        seen = [f"{' and '.join(names)} for {place}" for place, names in places.items()]
        findings.append(f"Firing: {some_of(seen)}.")
    findings += _incident_findings(incidents)
    windows = [(streams[StreamKey(model, row.version, weakest.segment)], row.name) for row in weakest.windows]
    silence = cautions.silence(versions, view.now)
    findings += filter(
        None,
        [
            cautions.how_labels_count(view, model),
            cautions.coverage(view, windows, "The windows"),
            f"No score has come for {cautions.duration(silence)}." if silence else None,
            cautions.unwatched({each.segment: each.statuses for _, each in own}),
            *_of_class(weakest, _remarks(weakest)),
        ],
    )
    return Verdict(model, conclusion.rating, findings)


def _of_class(subject: Subject, findings: Iterable[str]) -> list[str]:
    return [f"{subject.segment}: {text}" if subject.segment else text for text in findings]


def _doubts(view: View) -> defaultdict[str, list[str]]:
    """For each model, the warnings that its scores or labels are not what the config says."""
    versions = defaultdict[tuple[str, str], list[str]](list)
    for (model, version), warnings in view.warnings().items():
        for warning in warnings:
            versions[model, warning] += [repr(version)] * bool(version)
    found = defaultdict[str, list[str]](list)
    for (model, warning), names in versions.items():
        found[model].append(f"Version {some_of(names)}: {warning}" if names else warning)
    for model, failing in cautions.unjoined(view.join_failures, view.versions.values()).items():
        found[model] += [NOTHING_JOINS] * failing
    return found


def _breadth(fire: DriftEvent) -> tuple[bool, bool]:
    return bool(fire.segment), fire.version != ALL_VERSIONS


def _place(fire: DriftEvent) -> str:
    version = "" if fire.version in ("", ALL_VERSIONS) else f"version {fire.version!r}"
    return " in ".join(filter(None, [fire.segment, version])) or "the model"


def _conclude(subject: Subject) -> _Conclusion:
    """By the ratings alone."""
    row = worst(row for _, row in _deciding(subject))
    who = f"The class {subject.segment.removeprefix('class=')!r}" if subject.segment else "The model"
    if row and subject.version_count > 1 and row.rating != "green":
        who = f"{who}, in version {row.version!r},"
    if row and row.is_clearly_low:
        how = row.remark or f"{'clearly ' * (row.rating == 'red')}worse than its reference"
        return _Conclusion("red" if row.rating == "red" else "amber", f"{who} ranks {how}.")
    if rival := _failing_rival(subject):
        how = rival.remark or "clearly worse than the reference"
        return _Conclusion("amber", f"The challenger, version {rival.version!r}, ranks {how}.")
    if red := _red_window(subject):
        return _Conclusion("amber", f"The latest pairs show no clear fall, but {_window(red)} is red.")
    fullest = subject.fullest
    if row is None and fullest.rating != "no reference":
        return _Conclusion("not_judged", f"{who} has too few labelled pairs to be judged.")
    if row is None and (fullest.lower or 0) > GUESSING:
        return _Conclusion("not_judged", f"{who} has no reference to be judged against.")
    if row is None or row.remark == "could be guessing":
        return _Conclusion("amber", f"{who} does not rank clearly better than guessing.")
    if row.rating == "amber":
        return _Conclusion("amber", f"{who} may rank worse than its reference, but the fall could be chance.")
    who = "Every class" if subject.segment else who
    origin = subject.window_age.origin if subject.window_age.reference is not None else "from the first vintages"
    return _Conclusion("green", f"{who} ranks within the thresholds of its reference, {origin}.")


def _deciding(subject: Subject) -> Iterator[tuple[str, Gini]]:
    """The latest vintage, each version's first window that can be rated, and any clear fall at another age."""
    window = worst(_first_rated(subject.windows))
    if subject.vintages.decide or not window:
        row = latest_judged(subject.vintages.at(subject.vintages.main))
        # A vintage that is too small to tell from guessing is no evidence against a window that is large enough.
        if row and not (window and row.remark == "could be guessing"):
            yield f"the latest vintage that can be rated, {_vintage(row)}", row
    if window:
        yield _window(window), window
    for age in subject.ages.ages if subject.ages.decide else ():
        if age != subject.ages.main and (row := latest_judged(subject.ages.at(age))) and row.is_clearly_low:
            yield f"the vintage {_vintage(row)}", row


def _first_rated(windows: Sequence[Gini]) -> Iterable[Gini]:
    """Of each version. One that is too small to tell from guessing gives way to a later one."""
    rated = [row for row in reversed(windows) if row.rating in COLOURS]
    rated.sort(key=lambda row: row.remark != "could be guessing")
    return {row.version: row for row in rated}.values()


def _red_window(subject: Subject) -> Gini | None:
    return worst(row for row in subject.windows if row.rating == "red")


def _failing_rival(subject: Subject) -> Gini | None:
    return worst(row for row in _first_rated(subject.rival_windows) if row.rating == "red")


def _window(row: Gini) -> str:
    return f"the window {row.name!r} ({row.pairs:,} pairs)"


def _vintage(row: Gini) -> str:
    return f"{row.name} at {row.horizon}" if row.horizon else row.name


def _evidence(subject: Subject) -> Iterator[str]:
    """The figures behind the rating, or what is lacking for one."""
    rows = list(_deciding(subject))
    decided = bool(rows)
    if (red := _red_window(subject)) and not any(row.rating == "red" for _, row in rows):
        rows.append((_window(red), red))
    if rival := _failing_rival(subject):
        rows.append((_window(rival), rival))
    yield from (_sentence(where, row, subject) for where, row in rows)
    fullest = subject.fullest
    if not decided and fullest.rating == "no reference":
        learning = f"The reference is {int(100 * subject.reference.progress)}% learned. " if subject.reference else ""
        yield _sentence(_window(fullest), fullest, subject)
        yield f"{learning}To give one, set reference in the config, or use replay --reference FILE."
    elif not decided and fullest.pairs:
        held = f"{fullest.positives:,} positive and {fullest.negatives:,} negative pairs"
        yield f"The fullest window holds {held}. A rating needs {FEWEST} of each."
    rated = {row.version for row in subject.windows if row.rating in COLOURS}
    if rated and (young := sorted({repr(row.version) for row in subject.windows if row.version not in rated})):
        yield f"Serving, but with too few labelled pairs to be rated: version {some_of(young)}."
    vintages = subject.vintages.at(subject.vintages.main) if subject.vintages.decide else []
    told = {row.name for _, row in rows}
    if past := sorted({row.name for row in vintages if row.rating == "red"} - told, reverse=True):
        yield f"Earlier vintages that are red: {some_of(past)}."


def _sentence(where: str, row: Gini, subject: Subject) -> str:
    version = f" of version {row.version!r}" if subject.version_count > 1 else ""
    text = f"In {where}, the Gini{version} is {row.gini:.3f} (95% interval {row.lower:.3f} to {row.upper:.3f})"
    if row.reference is not None:
        text += f", against a reference of {row.reference:.3f}"
    return text + (f": {', '.join(filter(None, [row.rating, row.remark]))}." if row.rating in COLOURS else ".")


def _incident_findings(incidents: Sequence[Incident]) -> Iterator[str]:
    """Those that are open, and then the latest."""
    told = sorted(incidents, key=lambda incident: incident.ended is None)[::-1][:_TOLD_INCIDENTS]
    for incident in told:
        fired, ended = incident.episodes[0].fire.time, incident.ended and incident.ended.time
        since = f" from {cautions.minute(fired)}" if fired else ""
        until = f" to {cautions.minute(ended)}" if fired and ended else ""
        state = f"There was an incident{since}{until}" if incident.ended else f"An incident is open{since}"
        place = f", in {_place(incident.lead)}" * (_place(incident.lead) != "the model")
        yield f"{state}{place}. {incident.title}."
    if len(incidents) > len(told):
        yield f"There were {len(incidents):,} incidents in all."


def _remarks(subject: Subject) -> Iterator[str]:
    if sum(band.positives for band in subject.bands):
        tests = [band.p_value for band in subject.bands if band.p_value is not None]
        # Bonferroni's level, or a sound model would be named in most reports.
        sides = {"low": tests, "high": [1 - p for p in tests]}
        off = {word: sum(p < BAND_TEST / 2 / len(tests) for p in side) for word, side in sides.items()}
        if told := " and ".join(f"too {word} in {count}" for word, count in off.items() if count):
            yield f"Read as probabilities, the scores are clearly {told} of {len(tests)} bands."
    if (subject.score_psi or 0) >= PSI_MOVED:
        yield f"The distribution of the scores has {stability(subject.score_psi)}: its PSI is {subject.score_psi:.2f}."
    if moved := [f"{row['feature']} ({row['psi']:.2f})" for row in subject.features if (row["psi"] or 0) >= PSI_MOVED]:
        yield f"Features that have moved, with their PSI: {', '.join(moved)}."
    for row in subject.challengers:
        if row["standing"] in ("better", "worse"):
            yield f"Version {row['version']!r} ranks {row['standing']} than the champion."
