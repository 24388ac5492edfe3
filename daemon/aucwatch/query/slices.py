"""Where some pairs fell against the reference. The search itself is `aucsketch.figures.slices`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Ints, Keys
from aucsketch.figures.slices import Search, Tagged, find_slices
from aucwatch.history.table import BLOCK
from aucwatch.monitor.signals.records import FallenSlice
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.query.fields import Bins
from aucwatch.query.question import Question
from aucwatch.query.records import Cases, Records, thinned

MOST_OF_A_CLASS = 250_000
"""On each side. Past that, an even sample is searched."""
FIRST_PAIRS = 100_000
"""They stand in for a reference that has no rows of its own."""

_NAME_FIELDS = "Only the version is kept; name other fields under `tags`, or for files with --tag."

Place = tuple[float, float]
"""A point among the predictions: a time, and a row number, which orders those that have the same time or none."""

FIRST: Place = (-math.inf, 0)
LAST: Place = (math.inf, 0)


def slices(records: Records, question: Question, since: Place | None = None, until: Place = LAST) -> dict[str, Any]:
    """`since` and `until` cut finer than the question's times can."""
    records.scan(question)
    fields = searched_fields(records)
    since = since or (None if question.start is None else (question.start, 0))
    until = min(until, (question.span[1], 0))
    notes = records.notes(replace(question, start=records.reference_since))
    answer: dict[str, Any] = {"model": records.model, "slices": [], "auc": None, "reference_auc": None, "notes": notes}
    if not fields:
        return answer | {"summary": f"There is no field to search. {_NAME_FIELDS}"}

    # A new version is judged against those before it.
    where = {name: values for name, values in question.where.items() if name != "version"}
    if supplied := records.reference_rows:
        as_history = replace(records, snapshot=supplied.as_history(records.model))
        earlier, boundary = as_history.scan(Question(where=where), fields), FIRST
    else:
        boundary = reference_end(records, question, since)
        of_reference = replace(question, version=records.settings.champion, where=where)
        earlier = _between(records, of_reference, fields, (records.reference_since, 0), boundary)
    own = replace(question, version=records.settings.champion) if question.version is None else question
    later, later_thinned = thinned(_between(records, own, fields, since or boundary, until), MOST_OF_A_CLASS)
    reference, reference_thinned = thinned(earlier, MOST_OF_A_CLASS)
    if later_thinned or reference_thinned:
        notes.append(f"The figures are of an even sample of at most {MOST_OF_A_CLASS:,} pairs of each class.")

    presumes = records.unlabelled_are_negatives
    if later.awaited.any() and records.settings.watches_early and not supplied:
        # As `early` sees them. Quick labels are unlike slow ones, so the reference gets only as long as these had.
        ages = np.sort(np.nan_to_num(records.reached - later.pairs.time, nan=math.inf))
        reference = reference.at_age(ages[(reference.draw * len(ages)).astype(np.intp)])
        presumes |= later.pairs.score.ndim == 1 and records.settings.labels.unlabelled_are_negative
        notes.append("Labels are still coming, so the reference is taken with the labels that it had at the same age.")
    later, reference = later.counted(presumes), reference.counted(presumes)
    if supplied:
        reference.keys["version"][:] = 0

    # Every value of a field that the reference lacks would seem new.
    fields = [name for name in fields if _is_known(records, name, reference.keys[name])]
    values = [np.unique(later.keys[name], return_index=True) for name in fields]
    sides = (
        Tagged(
            each.pairs,
            [_codes(own, each.keys[name]) for name, (own, _) in zip(fields, values, strict=True)],
            each.scale,
        )
        for each in (later, reference)
    )
    search = find_slices(*sides)
    for found in search.slices:
        examples = {fields[field]: later.number[values[field][1][[code]]] for field, code in found.where}
        named = {name: records.texts(name, number)[0] for name, number in examples.items()}
        answer["slices"].append(FallenSlice(named, found.pairs, found.auc, found.reference_auc, found.share_of_drop))
    if not supplied and len(reference) and (last := rfc3339(float(reference.pairs.time.max()))):
        notes.append(f"The reference is {len(reference):,} pairs scored up to {last}.")
    return answer | {
        "auc": search.auc,
        "reference_auc": search.reference_auc,
        "summary": _summary(search, answer["slices"]) + f" {_NAME_FIELDS}" * (len(records.fields) == 1),
    }


def searched_fields(records: Records) -> list[str]:
    """Not the group, unless it is a tag too: its values are people, and would be named in alerts."""
    settings = records.settings
    names = [name for name in records.fields if name != settings.group or name in (*settings.segments, *settings.tags)]
    return names if len(records.snapshot.versions) > 1 else names[1:]


def reference_end(records: Records, question: Question, since: Place | None) -> Place:
    """A learned reference is the first pairs, so many of them."""
    whole = Question(version=records.settings.champion, start=records.reference_since, horizon=question.horizon)
    if since is not None:
        whole = replace(whole, end=math.nextafter(since[0], math.inf))
    wanted = records.reference_pairs or FIRST_PAIRS
    places = first_places(records, whole, wanted if since or records.reference_pairs else 2 * wanted)
    if since is None and records.reference_pairs is None:
        wanted = len(places) // 2
    end = after(places[wanted - 1]) if 0 < wanted <= len(places) else LAST
    return min(end, since or LAST)


def first_places(records: Records, question: Question, count: int) -> np.typing.NDArray[np.void]:
    """Of the earliest pairs that match, in order. It reads little more of the history than holds them."""
    (start, end), ends = question.span, np.sort(records.snapshot.predictions.zones()[:, 1])
    ends, blocks = ends[ends >= start], count // BLOCK + 1
    while True:
        stop = min(end, math.nextafter(ends[blocks], math.inf)) if blocks < len(ends) else end
        held = np.empty(0, [("time", np.float64), ("number", np.int64)])
        for piece in records.scan(replace(question, end=stop)):
            piece = piece.counted(records.unlabelled_are_negatives)
            places = np.empty(len(piece), held.dtype)
            places["time"], places["number"] = np.fmax(piece.pairs.time, -math.inf), piece.number
            held = np.concatenate([held, places])
            held = held[held["time"].argsort(kind="stable")[:count]]
        if len(held) == count or stop == end:
            return held
        blocks *= 4


def after(place: np.void) -> Place:
    return float(place["time"]), int(place["number"]) + 1


def _between(records: Records, question: Question, fields: list[str], since: Place, until: Place) -> Iterator[Cases]:
    def reached(cases: Cases, place: Place) -> Flags:
        time = np.fmax(cases.pairs.time, -math.inf)
        found: Flags = (time > place[0]) | ((time == place[0]) & (cases.number >= place[1]))
        return found

    pieces = records.scan(replace(question, start=since[0], end=math.nextafter(until[0], math.inf)), fields)
    return (each[reached(each, since) & ~reached(each, until)] for each in pieces)


def _is_known(records: Records, name: str, keys: Keys) -> bool:
    return bool(((keys != 0) & (keys != Bins.UNKNOWN if isinstance(records.fields[name], Bins) else True)).any())


def _codes(values: Keys, keys: Keys) -> Ints:
    """Each key's place among the values, or one past the last."""
    places = values.searchsorted(keys)
    return np.where(values.take(places, mode="clip") == keys, places, len(values)) if len(values) else places


def _summary(search: Search, found: list[FallenSlice]) -> str:
    if found:
        return f"It fell most where {found[0].name}."
    if search.auc is None:
        return "There are no pairs of both classes to search, after the reference's own."
    if search.reference_auc is None:
        return "The history holds no earlier pairs of both classes to compare with."
    if not search.tried:
        return "No narrower slice has enough pairs to be judged."
    if search.fell:
        return "No slice stands out: all fell alike, as far as their pairs can tell."
    return "No slice stands out, and the whole has not clearly fallen."
