"""What qualifies a model's figures: how old they are, whether a fall would fire, and what was left out of them.

These sentences are worded here alone, for the page, the validation report and the terminal.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from aucwatch.config.model import DAY, HOUR, MINUTE, ModelSettings
from aucwatch.export.view import View
from aucwatch.history.health import JoinFailure
from aucwatch.monitor.policy import explained
from aucwatch.monitor.signals import ReferenceStatus
from aucwatch.monitor.signals.incidents import FALLS
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import Stream
from aucwatch.monitor.version import Version

FEW_OF_A_CLASS = 10
BLIND = "It follows the spread of the scores, and is blind to a change in what the scores mean."
"""Of the expected AUC."""
_NAMED = 3
_UNITS = ("days", DAY), ("hours", HOUR)
_ORIGINS = {
    "learned": "learned from the first pairs",
    "file": "from the reference file",
    "stated": "stated in the config",
    "uploaded": "from uploaded pairs",
}

Status = tuple[Mapping[str, bool], Mapping[str, Unarmed]]
"""The signals that are armed, and those that are not."""


def is_whole(segment: str, settings: ModelSettings) -> bool:
    """Whether a binary stream has all of its version's traffic, as each class of a multiclass model has."""
    return segment.startswith("class=") if settings.classes else not segment


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)


def duration(seconds: float) -> str:
    name, length = next(((name, size) for name, size in _UNITS if seconds >= 2 * size), ("minutes", MINUTE))
    return f"{seconds / length:,.0f} {name}"


def minute(time: float | str) -> str:
    """Of Unix time or RFC 3339."""
    text = time if isinstance(time, str) else rfc3339(time) or ""
    return f"{text[:10]} {text[11:16]} UTC"


def origin_of(reference: ReferenceStatus) -> str:
    return _ORIGINS[reference.origin]


def newest_prediction(view: View, windows: Iterable[tuple[Stream, str]]) -> float | None:
    times = view.copies(windows, lambda found: found[0].windows[found[1]].newest_prediction())
    return max((time for time in times if time is not None), default=None)


def coverage(view: View, windows: Sequence[tuple[Stream, str]], what: str = "These figures") -> str | None:
    """Which predictions some windows of one model cover or, before there are any, when the first is due."""
    if not windows:
        return None
    labels = windows[0][0].settings.labels
    versions = list({stream.key.version: view.versions[stream.key[:2]] for stream, _ in windows}.values())
    matures = labels.release == "on_maturity" and any(version.pending for version in versions)
    if (newest := newest_prediction(view, windows)) is not None:
        age = f", and the newest is {duration(view.now - newest)} old" * (view.now - newest >= HOUR)
        return f"{what} cover predictions made up to {minute(newest)}{age}."
    if matures and labels.undecided:
        return "An AUC of the labels so far would mislead, so until the wait is known there is only the AUC by age."
    if any(version.labelled or version.unlabelled for version in versions) or not any(v.pending for v in versions):
        return None
    if not matures:
        return "No prediction has a label yet. Each waits for one with its id."
    first = min(version.first_scored for version in versions)
    due = f" The first AUC is due about {minute(first + labels.wait)}." if math.isfinite(first) else ""
    return f"No prediction has matured yet.{due}"


def how_labels_count(view: View, model: str) -> str | None:
    """Nothing needs saying of a model whose labels all come with their scores."""
    if not labels_lag(each for each in view.versions.values() if each.model == model):
        return None
    return explained(view.settings.of(model).labels, view.policies.get(model))


def silence(versions: Iterable[Version], now: float) -> float | None:
    """How long a model has sent no score, if that is unusual for it. The alert on stopped events has the same rule."""
    timed = [each for each in versions if math.isfinite(each.last_score_arrival)]
    timed.sort(key=lambda each: each.last_score_arrival)
    if not timed:
        return None
    last = timed[-1].last_score_arrival
    pauses = [(each.usual_pause, each.last_score_arrival) for each in timed]
    # A job that brings a new version with each run pauses only between versions.
    pauses += [
        (later.first_scored - earlier.last_scored, later.last_score_arrival)
        for earlier, later in pairwise(timed)
        if math.isfinite(later.first_scored - earlier.last_scored)
    ]
    usual = max(pause - (last - since) / 10 for pause, since in pauses)
    return now - last if now - last > 2 * usual + HOUR else None


def unjoined(failures: Iterable[JoinFailure], versions: Iterable[Version]) -> dict[str, bool]:
    """For each model whose predictions wait, whether its labels miss them. Labels that name none may be anyone's."""
    failing, waiting = {each.model for each in failures}, dict.fromkeys(v.model for v in versions if v.pending)
    return {model: model in failing or bool(failing - waiting.keys()) for model in waiting}


def armed_falls(statuses: Iterable[Status]) -> list[str]:
    armed = {signal for firing, _ in statuses for signal in firing}
    return [signal for signal in FALLS if signal in armed]


def why_unarmed(why: Unarmed) -> str:
    return why.reason.rstrip(".") + (f"; expected about {minute(why.ready)}" if why.ready else "")


def unwatched(by_class: Mapping[str, Sequence[Status]]) -> str | None:
    """Why no signal would fire on a fall, or None if one would. A binary model has the one class ""."""
    idle = [name for name, statuses in by_class.items() if not armed_falls(statuses)]
    if not idle:
        return None
    whose = "" if len(idle) == len(by_class) else f" of {some_of(idle)}"
    waiting = [each for _, unarmed in by_class[idle[0]] for each in unarmed.items() if each[0] in FALLS]
    if not waiting:
        return f"No signal would fire on a fall in the AUC{whose}: the config turns them off."
    signal, why = min(waiting, key=lambda each: (each[1].ready is None, each[1].ready))
    return f"No signal would fire yet on a fall in the AUC{whose}: {signal} is not armed, because {why_unarmed(why)}."


def window_cautions(figures: Mapping[str, float | None], pairs: int, classes: int) -> Iterator[str]:
    """Why the AUC of a window that holds pairs is missing, or may mislead."""
    positives = figures["positives"] or 0
    if figures.get("auc") is None:
        held = "one class" if classes else "positives" if positives else "negatives"
        yield f"The AUC is undefined, because this window holds only {held}. It needs pairs of another class too."
    elif missing := figures.get("missing_classes"):
        yield f"This window lacks {missing:.0f} of the {classes} classes. The averages leave out what is missing."
    elif not classes and min(positives, pairs - positives) < FEW_OF_A_CLASS:
        yield f"This window has under {FEW_OF_A_CLASS} pairs of one class, so its AUC is largely luck."
    if figures.get("truncated"):
        yield "This window is at limits.window_pairs, so it covers less time than its name says."


def labels_lag(versions: Iterable[Version]) -> bool:
    """Whether age makes any difference. It makes none where every label comes with its score."""
    return any(each.pending or each.unlabelled or any(each.delays) for each in versions)


def fate_of_unlabelled(settings: ModelSettings) -> str:
    """What became of the predictions whose wait ended with no label."""
    return "counted as negative" if settings.labels.missing == "negative" else "left out with no label"
