"""Hand joined rows to their versions' counts and their streams' logs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from aucsketch.arrays import Flags, Ints
from aucwatch.events import IGNORED
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.cohorts import Cohorts, begin_cohorts
from aucwatch.monitor.corrections import correct_stream
from aucwatch.monitor.joined import JoinedRows, groups, one_against_rest, pick, picker
from aucwatch.monitor.stream import Stream, StreamKey, StreamUpdate
from aucwatch.monitor.version import Version
from aucwatch.priority import giving_way


@dataclass
class Routed:
    updates: list[StreamUpdate] = field(default_factory=list)
    unsegmented: int = 0
    """How often `limits.segments` kept a score out of a segment."""


def route(joined: JoinedRows, catalog: Catalog, cohorts: Cohorts, corrects: bool) -> Routed:
    """`corrects` says that every row corrects a prediction that has ended. Otherwise none does."""
    shares: list[tuple[StreamKey, Ints]] = []
    # One more than fits, so that the catalog gets to say that its limit is reached.
    routed, room = Routed(), max(catalog.settings.limits.segments - catalog.segment_streams, 0) + 1
    for serial, rows in groups(joined.version):
        version = catalog.versions[serial]
        begin_cohorts(version, joined, rows, catalog.settings.of(version.model).labels)
        _count(version, joined, rows, corrects)
        key_of = partial(StreamKey, version.model, version.name)
        settings, has_stream = catalog.settings.of(version.model), lambda name: key_of(name) in catalog.streams  # noqa: B023
        for segment, found in joined.by_segment(settings, rows, has_stream, room):
            if segment is None:
                routed.unsegmented += int(joined.begins[found].sum())
            else:
                shares.append((key_of(segment), found))

    # By first row, so that the limit admits the same segments however the events were cut into batches.
    for key, rows in giving_way(sorted(shares, key=lambda share: share[1][0])):
        if not (stream := catalog.admit_stream(key)):
            routed.unsegmented += int(joined.begins[rows].sum())
            continue
        if corrects:
            correct_stream(stream, joined, rows, catalog)
        else:
            routed.updates += _update(stream, joined, rows, catalog)
        if (since := catalog.versions[joined.version.item(rows[0])].cohorts_since) is not None:
            for each, index in catalog.with_classes(stream):
                if each.binary:
                    cohorts.take(each, index, joined, rows, since)
    return routed


def _those(rows: Ints, chosen: Flags) -> Ints:
    """`rows` itself if all are chosen, as they are of complete pairs, so that their columns are picked out once."""
    return rows if chosen.all() else rows[chosen]


def _endings(joined: JoinedRows, rows: Ints) -> dict[str, Flags]:
    ends, labelled = pick(joined.ends, at := picker(rows)), pick(joined.labelled, at)
    ignored = ends & (pick(joined.outcome, at) == IGNORED)
    return {"ignored": ignored, "labelled": ends & labelled & ~ignored, "unlabelled": ends & ~labelled}


def _count(version: Version, joined: JoinedRows, rows: Ints, corrects: bool) -> None:
    before = _endings(joined.as_replaced(), rows) if corrects else {}
    for name, ending in _endings(joined, rows).items():
        count = getattr(version, name)
        if corrects:
            running = (ending.astype(np.int64) - before[name]).cumsum()
            version.peaks[name] = max(version.counter(name), count + int(running.max()))
        setattr(version, name, count + int(running[-1] if corrects else np.count_nonzero(ending)))
    if len(met := _those(rows, pick(joined.meets, picker(rows)))):
        first = picker(_those(met, ~joined.replaces.take(met)))
        version.note_labels(joined.moment.item(met[-1]), pick(joined.time, first) - pick(joined.predicted, first))
    if not len(scored := _those(rows, pick(joined.begins, picker(rows)))):
        return
    at = picker(scored)
    version.note_times(pick(joined.predicted, at), pick(joined.moment, at))
    version.predictions += len(scored)
    version.last_event = max(version.last_event, version.last_score_arrival)
    if len(pairs := _those(scored, pick(joined.labelled, at))):
        version.last_label = max(version.last_label, float(joined.moment[pairs[-1]]))
    if joined.class_scores is not None and joined.class_scores[scored[0]] is not None:
        version.graded = True
    else:
        version.note_scores(pick(joined.score, at))


def _pending_after(pending: int, begins: Flags, ends: Flags) -> int:
    change = begins.view(np.int8) - ends.view(np.int8)
    if np.count_nonzero(change < 0) > pending:
        # A wait may have begun before its segment had a stream. Its end must not cancel one that begins later.
        pending = max(pending, -int(change.cumsum().min()))
    return pending + int(np.count_nonzero(begins)) - int(np.count_nonzero(ends))


def _update(stream: Stream, joined: JoinedRows, rows: Ints, catalog: Catalog) -> Iterator[StreamUpdate]:
    settings, state, at = stream.settings, stream.state, picker(rows)
    begins, ends = pick(joined.begins, at), pick(joined.ends, at)
    scored, released = _those(rows, begins), _those(rows, ends & (pick(joined.outcome, at) >= 0))
    state.pending = _pending_after(state.pending, begins, ends)
    state.last_active = float(joined.moment[rows[-1]])

    pairs, pair_moment = joined.pairs(settings, at := picker(released)), pick(joined.moment, at)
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
        each.due = -math.inf
        if each.binary:
            source = each.key, settings, each, joined.version.item(rows[0])
            yield StreamUpdate(
                *source, own_pairs, released, pair_moment, own_scores, scored, score_moment, score_time, *features
            )
