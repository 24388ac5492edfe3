"""Hand joined rows to their versions' counts and their streams' logs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from aucsketch.arrays import Flags, Ints, groups, pick, picker
from aucsketch.windows import Correction, correct
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.joined import (
    ABSENT,
    LABELLED,
    PENDING,
    TAKEN_OUT,
    UNLABELLED,
    JoinedRows,
    by_segment,
    one_against_rest,
)
from aucwatch.monitor.stream import Stream, StreamKey, StreamUpdate
from aucwatch.monitor.version import Version
from aucwatch.priority import giving_way

_COUNTS = {"ignored": TAKEN_OUT, "labelled": LABELLED, "unlabelled": UNLABELLED}


@dataclass
class Routed:
    updates: list[StreamUpdate] = field(default_factory=list)
    unsegmented: int = 0
    """How often `limits.segments` kept a score out of a segment."""
    displaced: list[StreamKey] = field(default_factory=list)
    """Streams that had to make room for others."""


def route(joined: JoinedRows, catalog: Catalog, corrects: bool) -> Routed:
    """`corrects` says that every row corrects the past. Otherwise none does. A retired version's are passed over."""
    shares: list[tuple[StreamKey, Ints]] = []
    routed, begins = Routed(), joined.before == ABSENT
    values = sum(len(column.values) for column in joined.segments.values())
    for serial, rows in groups(joined.version):
        if not (version := catalog.versions.get(serial)):
            continue
        _count(version, joined, rows)
        key_of = partial(StreamKey, version.model, version.name)
        settings, has_stream = catalog.settings.of(version.model), lambda name: key_of(name) in catalog.streams  # noqa: B023
        # One more than fits, so that the catalog gets to say that its limit is reached.
        room = catalog.room_for(version, values) + 1 if settings.segments else 0
        for segment, found in by_segment(joined.segments, settings, rows, has_stream, room):
            if segment is None:
                routed.unsegmented += int(begins[found].sum())
            else:
                shares.append((key_of(segment), found))

    # By first row, so that the limit admits the same segments however the events were cut into batches.
    for key, rows in giving_way(sorted(shares, key=lambda share: share[1][0])):
        if not (stream := catalog.admit_stream(key, routed.displaced)):
            routed.unsegmented += int(begins[rows].sum())
            continue
        stream.state.pending = _pending_after(stream.state.pending, joined, picker(rows))
        if corrects:
            _correct(stream, joined, rows, catalog)
        else:
            routed.updates += _update(stream, joined, rows, catalog)
    return routed


def _those(rows: Ints, chosen: Flags) -> Ints:
    """`rows` itself if all are chosen, as they are of complete pairs, so that their columns are picked out once."""
    return rows if chosen.all() else rows.take(np.flatnonzero(chosen))


def _count(version: Version, joined: JoinedRows, rows: Ints) -> None:
    before, after = pick(joined.before, at := picker(rows)), pick(joined.after, at)
    for name, state in _COUNTS.items():
        count, gains, losses = getattr(version, name), after == state, before == state
        if losses.any():
            highest = count + int((gains.astype(np.int64) - losses).cumsum().max())
            version.peaks[name] = max(version.counter(name), highest)
        setattr(version, name, count + int(np.count_nonzero(gains)) - int(np.count_nonzero(losses)))
    if joined.delay is not None and len(met := _those(rows, ~np.isnan(pick(joined.delay, at)))):
        version.note_labels(joined.moment.item(met[-1]), joined.delay.take(met))
    if not len(scored := _those(rows, before == ABSENT)):
        return
    at = picker(scored)
    version.note_times(pick(joined.predicted, at), pick(joined.moment, at))
    version.predictions += len(scored)
    version.last_event = max(version.last_event, version.last_score_arrival)
    if len(pairs := _those(scored, pick(joined.after, at) != PENDING)):
        version.last_label = max(version.last_label, float(joined.moment[pairs[-1]]))
    if joined.class_scores is not None and not np.isnan(joined.class_scores[scored[0], 0]):
        version.graded = True
    else:
        version.note_scores(pick(joined.score, at))


def _pending_after(pending: int, joined: JoinedRows, rows: Ints | slice) -> int:
    change = (pick(joined.after, rows) == PENDING).view(np.int8) - (pick(joined.before, rows) == PENDING).view(np.int8)
    if (ends := int(np.count_nonzero(change < 0))) > pending:
        # A wait may have begun before its segment had a stream. Its end must not cancel one that begins later.
        pending = max(pending, -int(change.cumsum().min()))
    return pending + int(np.count_nonzero(change)) - 2 * ends


def _update(stream: Stream, joined: JoinedRows, rows: Ints, catalog: Catalog) -> Iterator[StreamUpdate]:
    settings, at = stream.settings, picker(rows)
    scored, released = _those(rows, pick(joined.before, at) == ABSENT), _those(rows, pick(joined.outcome, at) >= 0)
    stream.state.last_active = float(joined.moment[rows[-1]])

    pairs, pair_moment = joined.pairs(settings, at := picker(released)), pick(joined.moment, at)
    if stream.key.segment:
        pairs.group = None
    scores, score_moment, score_time = pairs.score, pair_moment, pairs.time
    if scored is not released:
        scores = joined.scores(settings, begun := picker(scored))
        score_moment, score_time = pick(joined.moment, begun), pick(joined.predicted, begun)
    has_features = joined.features is not None and settings.features and not stream.key.segment
    features = (joined.features[at], joined.features[scored]) if has_features else ()  # type: ignore[index]
    for each, index in catalog.with_classes(stream):
        own_pairs, own_scores = (pairs, scores) if index is None else (one_against_rest(pairs, index), scores[:, index])
        if len(own_pairs):
            each.log.append(own_pairs)
            if index is not None:
                each.log.borrow(stream.log, index, each.log.end - len(own_pairs))
        each.due = -math.inf
        if each.binary:
            source = each.key, settings, each, joined.version.item(rows[0])
            yield StreamUpdate(
                *source, own_pairs, released, pair_moment, own_scores, scored, score_moment, score_time, *features
            )


def _correct(stream: Stream, joined: JoinedRows, rows: Ints, catalog: Catalog) -> None:
    """Change the pairs that a stream holds, as if the right label had come first."""
    assert joined.was is not None
    was, outcome = joined.was[rows], joined.outcome[rows]
    changes = ((was >= 0) | (outcome >= 0)) & ((was != outcome) | stream.settings.weighted)
    if not changes.any():
        return
    was, outcome, new = was[changes], outcome[changes], joined.pairs(stream.settings, rows[changes])
    kinds = np.select([was < 0, outcome < 0], [Correction.INSERT, Correction.REMOVE], Correction.RELABEL)
    old = replace(new, label=was.astype(new.label.dtype))
    for each, index in catalog.with_classes(stream):
        each.advance(joined.moment.item(rows[-1]))
        both = (old, new) if index is None else (one_against_rest(old, index), one_against_rest(new, index))
        correct(each.log, list(each.windows.values()), kinds, *both)
        if index is not None:
            each.log.borrow(stream.log, index)
        each.due = -np.inf
