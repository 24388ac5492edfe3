"""Hand joined rows to their versions' counts and their streams' logs."""

import logging
import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from aucsketch.arrays import Flags, Ints
from aucwatch.events import IGNORED
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.joined import JoinedRows, groups, one_against_rest
from aucwatch.streams.stream import Stream, StreamKey, StreamUpdate
from aucwatch.streams.version import SCORES_ARE_LABELS, Version

log = logging.getLogger(__name__)


@dataclass
class Routed:
    updates: list[StreamUpdate] = field(default_factory=list)
    unsegmented: int = 0
    """How often `limits.segments` kept a score out of a segment."""


def route(joined: JoinedRows, catalog: Catalog) -> Routed:
    shares: list[tuple[StreamKey, Ints]] = []
    # One more than fits, so that the catalog gets to say that its limit is reached.
    routed, room = Routed(), max(catalog.settings.limits.segments - catalog.segment_streams, 0) + 1
    for serial, rows in groups(joined.version):
        version = catalog.versions[serial]
        _count(version, joined, rows)
        if not len(rows := _those(rows, joined.begins[rows] | joined.ends[rows])):
            continue
        key_of = partial(StreamKey, version.model, version.name)
        settings, has_stream = catalog.settings.of(version.model), lambda name: key_of(name) in catalog.streams  # noqa: B023
        for segment, found in joined.by_segment(settings, rows, has_stream, room):
            if segment is None:
                routed.unsegmented += int(joined.begins[found].sum())
            else:
                shares.append((key_of(segment), found))

    # By first row, so that the limit admits the same segments however the events were cut into batches.
    for key, rows in sorted(shares, key=lambda share: share[1][0]):
        if stream := catalog.admit_stream(key):
            _update(stream, joined, rows, catalog, routed)
        else:
            routed.unsegmented += int(joined.begins[rows].sum())
    return routed


def _those(rows: Ints, chosen: Flags) -> Ints:
    """`rows` itself if all are chosen, as they are of complete pairs, so that their columns are picked out once."""
    return rows if chosen.all() else rows[chosen]


def _picker(rows: Ints) -> Ints | slice:
    """An unbroken run of rows is picked out with no copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] + 1 == len(rows) else rows


def _count(version: Version, joined: JoinedRows, rows: Ints) -> None:
    begins, ends, labelled = joined.begins[rows], joined.ends[rows], joined.labelled[rows]
    ignored = int(np.count_nonzero(ends & (joined.outcome[rows] == IGNORED)))
    version.ignored += ignored
    version.labelled += int(np.count_nonzero(ends & labelled)) - ignored
    version.unlabelled += int(np.count_nonzero(ends & ~labelled))
    if len(met := rows[joined.meets[rows]]):
        version.note_labels(joined.moment.item(met[-1]), joined.time[met] - joined.predicted[met])
    if not len(scored := rows[begins]):
        return
    was_warned = version.scores_are_labels
    version.predictions += len(scored)
    version.last_scored = float(np.fmax.reduce(joined.predicted[scored], initial=version.last_scored))
    version.last_score_arrival = max(version.last_score_arrival, float(joined.moment[scored[-1]]))
    version.last_event = max(version.last_event, version.last_score_arrival)
    if len(pairs := rows[begins & labelled]):
        version.last_label = max(version.last_label, float(joined.moment[pairs[-1]]))
    if not version.graded:
        multiclass = joined.class_scores is not None and joined.class_scores[scored[0]] is not None
        version.graded = multiclass or not np.isin(joined.score[scored], (0.0, 1.0)).all()
    if version.scores_are_labels and not was_warned:
        log.warning("model %r, version %r: %s", version.model, version.name, SCORES_ARE_LABELS)


def _pending_after(pending: int, joined: JoinedRows, rows: Ints, scored: Ints) -> int:
    begun, ended = int(np.count_nonzero(~joined.labelled[scored])), len(rows) - len(scored)
    if ended > pending:
        # A wait may have begun before its segment had a stream. Its end must not cancel one that begins later.
        running = np.where(joined.begins[rows], ~joined.labelled[rows], -1).cumsum()
        pending = max(pending, -int(running.min()))
    return pending + begun - ended


def _update(stream: Stream, joined: JoinedRows, rows: Ints, catalog: Catalog, routed: Routed) -> None:
    settings, state = stream.settings, stream.state
    scored, released = _those(rows, joined.begins[rows]), _those(rows, joined.outcome[rows] >= 0)
    state.pending = _pending_after(state.pending, joined, rows, scored)
    state.last_active = float(joined.moment[rows[-1]])

    pairs, pair_moment = joined.pairs(settings, at := _picker(released)), joined.moment[at]
    scores, score_moment, score_time = pairs.score, pair_moment, pairs.time
    if scored is not released:
        scores, score_moment, score_time = (
            joined.scores(settings, scored),
            joined.moment[scored],
            joined.predicted[scored],
        )
    takers = [(stream, pairs, scores)]
    if not stream.key.segment:
        for index, name in enumerate(settings.classes or ()):
            if of_class := catalog.admit_stream(stream.key._replace(segment=f"class={name}")):
                takers.append((of_class, one_against_rest(pairs, index), scores[:, index]))
    for taker, its_pairs, its_scores in takers:
        if len(its_pairs):
            taker.log.append(its_pairs)
        taker.due = -math.inf
        if taker.binary:
            routed.updates.append(
                StreamUpdate(taker, its_pairs, released, pair_moment, its_scores, scored, score_moment, score_time)
            )
