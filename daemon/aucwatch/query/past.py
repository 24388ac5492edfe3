"""What a model's windows would have shown at earlier times, had its events come as they happened."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from aucsketch.arrays import Ints, groups
from aucsketch.figures import Options
from aucwatch.config.model import WindowSpec
from aucwatch.monitor.stream import ALL_VERSIONS, StreamKey
from aucwatch.query.figures import figures_of
from aucwatch.query.question import Question
from aucwatch.query.records import CLASS, Cases, Records

_FEWEST_MOMENTS, _MOST_MOMENTS = 12, 120
_WORK = 30_000_000
"""The pairs that may be sorted in all, for the whole streams and again for the segments."""
_AT_ONCE = 1_000_000
_WANTED = ("auc", "auc_lower", "auc_upper")

Reading = tuple[StreamKey, str, float, int, dict[str, float]]
"""A stream, a window, a time, how many pairs the stream had had, and the window's figures."""


@dataclass(slots=True)
class _Tail:
    """A stream's latest pairs, each at the time when it counted."""

    parts: list[Cases] = field(default_factory=list)
    seen: int = 0


def readings(records: Records, streams: Collection[StreamKey], until: float) -> Iterator[Reading]:
    """At even steps from the history's start. One pass, with memory for the windows and the labels on their way."""
    zones = records.snapshot.predictions.zones()[:, 0]
    if not (first := float(zones[np.isfinite(zones)].min(initial=math.inf))) < until:
        return
    windows, size = records.settings.windows, len(records.snapshot)
    fields = {field for key in streams if (field := key.segment.partition("=")[0]) in records.fields}
    # Every pair is in one stream of each field, and a model as a whole has it again.
    cost = [sum(min(spec.pairs or size // _MOST_MOMENTS, size) for spec in windows) * 2, 0]
    cost[1] = min(cost[0] * len(streams), size * len(windows) * (len(fields) or len(records.settings.classes or ())))
    strides = [math.ceil(_MOST_MOMENTS / max(_WORK // max(each, 1), _FEWEST_MOMENTS)) for each in cost]

    tails = {key: _Tail() for key in streams}
    moments = np.linspace(first, until, _MOST_MOMENTS + 1)[1:].tolist()
    for step, (moment, cases) in enumerate(zip(moments, _released(records, fields, moments), strict=True), 1):
        for key, own in _by_stream(records, cases, fields, streams):
            tails[key].parts.append(own)
            tails[key].seen += len(own)
        for key, tail in tails.items():
            if tail.parts and not (_MOST_MOMENTS - step) % strides[bool(key.segment)]:
                held = Cases.concat(tail.parts)
                starts = [_start(held, spec, moment, records.most) for spec in windows]
                tail.parts = [held[min(starts) :]]
                for spec, start in zip(windows, starts, strict=True):
                    own = held[start:]
                    yield key, spec.name, moment, tail.seen, figures_of(own.pairs, own.scale, Options(), _WANTED)


def _start(held: Cases, spec: WindowSpec, moment: float, most: int) -> int:
    by_time = int(held.pairs.time.searchsorted(moment - spec.seconds, "right")) if spec.seconds else 0
    return max(by_time, len(held) - (spec.pairs or most))


def _released(records: Records, fields: Collection[str], moments: Sequence[float]) -> Iterator[Cases]:
    """For each moment, the pairs that have counted since the last, in order."""
    labels, waiting = records.settings.labels, list[Cases]()
    stride = max(len(moments) * _AT_ONCE // max(len(records.snapshot), 1), 1)
    start = -math.inf
    for at in range(0, len(moments), stride):
        own = moments[at : at + stride]
        for piece in records.scan(Question(start=start, end=(start := math.nextafter(own[-1], math.inf))), fields):
            piece = piece.counted(records.unlabelled_are_negatives)
            waits = np.isnan(piece.delay) | ((piece.delay > 0) & (labels.release == "on_maturity"))
            piece.pairs.time = piece.pairs.time + np.where(waits, labels.wait, piece.delay)
            piece.pairs.group = None
            waiting.append(piece)
        cases = Cases.concat(waiting)
        cases = cases[cases.pairs.time.argsort(kind="stable")]
        stops = cases.pairs.time.searchsorted(own, "right").tolist()
        yield from (cases[first:stop] for first, stop in pairwise([0, *stops]))
        waiting = [cases[stops[-1] :]]


def _by_stream(
    records: Records, cases: Cases, fields: Collection[str], streams: Collection[StreamKey]
) -> Iterator[tuple[StreamKey, Cases]]:
    def split(own: Cases, name: str) -> Iterator[tuple[str | None, Cases]]:
        codes: Ints = np.unique(own.keys[name], return_inverse=True)[1]
        members = [rows for _, rows in groups(codes)] if len(own) else []
        texts = records.texts(name, own.number[[rows[0] for rows in members]])
        return zip(texts, map(own.__getitem__, members), strict=True)

    versions, champion = dict(split(cases, "version")), records.settings.champion
    found = {
        StreamKey(records.model, ALL_VERSIONS, ""): cases if champion is None else versions.get(champion, cases[:0])
    }
    for version, own in versions.items():
        found[key := StreamKey(records.model, version or "", "")] = own
        for name in fields:
            found |= {key._replace(segment=f"{name}={value}"): some for value, some in split(own, name) if value}
        for index, name in enumerate(records.settings.classes or ()):
            pairs = replace(own.pairs, score=own.pairs.score[:, index], label=own.pairs.label == index)
            found[key._replace(segment=f"{CLASS}={name}")] = replace(own, pairs=pairs)
    return ((key, own) for key, own in found.items() if key in streams and len(own))
