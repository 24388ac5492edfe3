"""The one way to change your mind: play a model's history into a fresh monitor, catch up, and swap.

It is made, and swapped in, on the step thread. `run`, which does the work, may go on in any thread meanwhile.

The history is bounded, so it is not the only truth. These stay as they are:

- What is older than the history: pairs in windows, the figures of cohorts, finished references, and the signals'
  evidence, until the history holds enough to take its place.
- What the operator did. An uploaded reference stands, and a reset or a clear keeps its place among the events.
- Past episodes. A swap opens or closes those that differ now, and no more.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from aucsketch.arrays import Flags, Keys, groups
from aucsketch.pairs import Pairs
from aucwatch.clock import Clock
from aucwatch.history.history import Scorer
from aucwatch.history.snapshot import Snapshot
from aucwatch.monitor.changes import ChangeTracker
from aucwatch.monitor.cohorts import Periods
from aucwatch.monitor.follower import Arrived, Follower, view
from aucwatch.monitor.joined import ABSENT, NO_ROWS, PENDING, JoinedRows, by_segment, one_against_rest
from aucwatch.monitor.monitor import Monitor
from aucwatch.monitor.playback import Playback
from aucwatch.monitor.policy import judges_alike
from aucwatch.monitor.signals import DriftEvent, Signals
from aucwatch.monitor.signals.episodes import episodes_of
from aucwatch.monitor.signals.kinds import SIGNALS
from aucwatch.monitor.signals.step import Counters
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.steps import in_steps, step_rows
from aucwatch.monitor.stream import StreamKey
from aucwatch.monitor.version import SUPERSEDED_AFTER, Version
from aucwatch.priority import give_way

_ENOUGH_EVIDENCE = 100_000
"""A history of so many predictions can stand for the evidence from before it."""
_MOST_ROUNDS = 10
RELEARNED = "its reference is learned anew, since the label policy has changed and the rows that it came from are gone"


Evictions = deque[tuple[Snapshot, float]]
"""The history just before each part that has left since a recompute began, and up to when labels were in."""


class Recompute:
    def __init__(
        self,
        old: Monitor,
        follower: Follower,
        snapshot: Snapshot,
        clock: Clock,
        labelled_at: float,
        evictions: Evictions,
    ) -> None:
        """`follower` is a copy of the one whose steps `old` has taken. `labelled_at` is when the last label arrived."""
        self.model, self._snapshot, self._clock = snapshot.model, snapshot, clock
        self._old_follower, self._evictions = follower, evictions
        self.has_missed_rows = False
        """It was paused when some left, so its figures must not be used."""
        settings, catalog = old.catalog.settings, old.catalog
        self._settings, self.fresh = settings.of(self.model), Monitor(settings, catalog.serials)
        own = {key: stream for key, stream in catalog.streams.items() if key.model == self.model}
        others = catalog.segment_streams - sum(map(catalog.is_segment, own))
        models = len({self.model, *(key.model for key in catalog.streams if catalog.is_segment(key))})
        self.fresh.catalog.segment_streams = min(others, settings.limits.segments * (models - 1) // models)

        # Under the old policy, waits may have ended whose labels are not in.
        reached = min(follower.cursor.reached, snapshot.labelled_until(self._settings.labels, clock.now))
        before = replace(follower, labels=self._settings.labels, cursor=replace(follower.cursor, reached=reached))
        before.find_backfill(snapshot, labelled_at)
        self._playback = Playback(snapshot, self._settings, before.allowed(snapshot, clock), clock.now)
        self.follower = self._playback.follower
        self.follower.reset_at, self.follower.cleared_at = follower.reset_at, follower.cleared_at
        self.follower.taken_over_at = follower.taken_over_at

        has_evicted, same_policy = snapshot.since > -math.inf, judges_alike(follower.labels, self._settings.labels)
        self.follower.adopted, self.follower.backfill = follower.adopted and same_policy, before.backfill
        self._older = (
            {key: _older(stream.held(clock.now), snapshot) for key, stream in own.items()} if has_evicted else {}
        )
        self._keeps_references = (has_evicted or follower.adopted) and same_policy
        self._keeps_evidence = self._keeps_references and len(snapshot) < _ENOUGH_EVIDENCE
        learned = old.signals.references.segments
        self.relearns = (
            has_evicted
            and not same_policy
            and any(
                learned.states[key].origin == "learned" and not learned.states[key].learning
                for key in learned.of_model(self.model)
            )
        )
        _carry(old.signals, self.fresh.signals, self.model, self._keeps_references)
        self._early = {} if not same_policy else _states(old.signals.detectors.of["model-early"], self.model)
        self._early = deepcopy(self._early)
        for key, rows in _states(old.cohorts.earlier, self.model).items():
            self.fresh.cohorts.earlier.put(key, rows)
            self.fresh.cohorts.periods_of(self.model).outdated[float(key[3])] = None
        self._cohorts = {
            key: deepcopy(held)
            for key, held in _states(old.cohorts.tracker, self.model).items()
            if held.cohort.start <= snapshot.periods_since and catalog.allows(self.model, key[1])
        }

    def run(self, latest: Callable[[], tuple[Snapshot, float]], stopped: Callable[[], bool] = bool) -> None:
        """`latest` gives the model's history as it has grown since, and the time."""
        with closing(self._playback):
            for _ in self._play():
                if stopped():
                    return
                give_way()
        self._join_older()
        for _ in range(_MOST_ROUNDS):
            if stopped() or self._catch_up(*latest()) < step_rows(len(self.fresh.catalog.streams)):
                return

    def _play(self) -> Iterator[None]:
        fresh, playback, snapshot, old = self.fresh, self._playback, self._snapshot, self._old_follower
        owners = dict.fromkeys(snapshot.versions, snapshot)
        acts: list[tuple[float, Callable[[], object]]] = [(math.inf, bool)]
        if old.reset_at is not None and not self._keeps_references:
            acts.append((old.reset_at, lambda: _reset(fresh.signals, self.model)))
        for moment in old.cleared_at, old.taken_over_at:
            if moment is not None:
                acts.append((moment, partial(fresh.signals.clear, self.model, moment)))
        retired_at = -math.inf
        for moment, act in sorted(acts, key=lambda each: each[0]):
            for joined in in_steps(playback.until(moment), fresh.catalog.streams):
                fresh.step(joined, now := joined.moment.item(-1), owners)
                # Only as far as there were events, or a backfill of last year would retire at once.
                if (
                    active := joined.moment[joined.before == ABSENT]
                ).size and now > retired_at + self._settings.retire_after / 8:
                    fresh.retire(retired_at := active.item(-1))
                yield
            act()
        fresh.step(NO_ROWS, self._clock.now, owners)
        for key, held in self._cohorts.items():
            fresh.cohorts.put(key, held)
            if not held.cohort.closed:
                fresh.cohorts.periods_of(self.model).open.add(held.cohort.start)
        early = fresh.signals.detectors.of["model-early"]
        for key, state in self._early.items() if self._settings.watches_early else ():
            # It works its evidence out afresh at each look, and needs only to know where its episode stands.
            if not self._keeps_references:
                state.detector = replace(
                    type(state.detector)(),
                    since=state.detector.since,
                    judged_since=state.detector.judged_since,
                    onset=state.detector.onset,
                )
            early.put(key, state)
        if old.cleared_at is not None and not self._early:
            self._look()
            fresh.signals.detectors.reset(early.of_model(self.model), ["model-early"], cleared_at=old.cleared_at)
        for start, _ in fresh.cohorts.outdated(snapshot, fresh.catalog.settings, self._clock.reached):
            fresh.cohorts.refresh(snapshot, fresh.catalog.settings, self._clock.reached, start)
            yield
        self._look()

    def _look(self) -> None:
        self.fresh.look([self._snapshot], self._clock.reached, math.inf)

    def _join_older(self) -> None:
        """Put the pairs from before the history back into their windows. Some that are as old may be in it, too."""
        snapshot, settings, catalog, now = self._snapshot, self._settings, self.fresh.catalog, self._clock.now
        if not (older := {key: _Unmatched(pairs) for key, pairs in self._older.items() if len(pairs)}):
            return
        was, cursor = replace(settings, labels=self._old_follower.labels), self._old_follower.cursor
        for predictions in snapshot.scan(end=math.nextafter(snapshot.since, math.inf)):
            labels = predictions.labels(was.labels.cutoff)
            ended = cursor.has_ended(predictions.numbers, predictions.time + was.labels.wait)
            ended |= labels.given & (predictions.is_pair | (was.labels.release == "on_label"))
            joined = view(predictions, labels, PENDING, ended, was, now)
            for serial, rows in groups(joined.version):
                for segment, at in by_segment(joined.segments, settings, rows):
                    key = StreamKey(self.model, snapshot.versions[serial], segment or "")
                    own = {key: (pairs := joined.pairs(settings, at))}
                    for n, name in enumerate(settings.classes or ()) if not segment else ():
                        own[key._replace(segment=f"class={name}")] = one_against_rest(pairs, n)
                    for each in own.keys() & older.keys():
                        older[each].strike(own[each], joined.outcome[at] >= 0)
        serials = {name: serial for serial, name in snapshot.versions.items()}
        for key, unmatched in sorted(older.items()):
            if len(pairs := unmatched.left()):
                catalog.admit_version(key.model, key.version, serials[key.version])
                if stream := catalog.admit_stream(key, []):
                    stream.advance(now)
                    catalog.rebuild(key, _in_time_order(pairs, [piece for _, piece in stream.log.pieces(0)]), now)

    def _catch_up(self, snapshot: Snapshot, now: float) -> int:
        return self._take(self.new_rows(snapshot, now), snapshot, now)

    def new_rows(self, snapshot: Snapshot, now: float) -> Iterator[JoinedRows]:
        """Those that have come since. Any that have gone again are taken first."""
        follower = self.follower
        while self._evictions and self._evictions[0][0].predictions.first < snapshot.predictions.first:
            before, reached = self._evictions.popleft()
            self._take(follower.follow([Arrived(before, now)], self._settings), before, now)
            self.has_missed_rows |= follower.is_behind(before, self._settings.labels)
            self._take(follower.abandon(before, self._settings, now), before, now)
            self.fresh.last_figures(before, reached)
        return follower.follow([Arrived(snapshot, now)], self._settings)

    def _take(self, parts: Iterable[JoinedRows], snapshot: Snapshot, now: float) -> int:
        count, owners = 0, dict.fromkeys(snapshot.versions, snapshot)
        for joined in in_steps(parts, self.fresh.catalog.streams):
            self.fresh.step(joined, now, owners)
            count += len(joined)
        return count

    def swap(
        self, old: Monitor, rest: list[JoinedRows], snapshot: Snapshot, scorers: Mapping[int, Scorer], now: float
    ) -> None:
        """The fresh monitor takes the last of the `new_rows`, and its figures take the place of the old one's."""
        self._take(rest, snapshot, now)
        model, fresh, catalog = self.model, self.fresh, old.catalog
        versions = {each.serial: each for each in catalog.versions.values() if each.model == model}
        streams = {key: stream for key, stream in catalog.streams.items() if key.model == model}
        catalog.drop_versions(lambda version: version.model == model)
        # A stream that was gone, and whose traffic has stopped, comes back with its figures but pages nobody.
        latest = max((stream.state.last_active for stream in fresh.catalog.streams.values()), default=now)
        idle = {
            key: (key.version, key.segment, each.state.last_active)
            for key, each in fresh.catalog.streams.items()
            if each.state.last_active + SUPERSEDED_AFTER < latest
        }
        back = [key for key in idle if key not in streams or idle[key] in self._old_follower.came_back]
        fresh.signals.detectors.reset(back, SIGNALS, cleared_at=now)
        self.follower.came_back = {idle[key] for key in back}
        for serial, version in fresh.catalog.versions.items():
            catalog.add_version(_with_its_past(version, versions.get(serial), scorers[serial], self._snapshot))
        for key, stream in fresh.catalog.streams.items():
            scorer = scorers[fresh.catalog.version(model, key.version).serial]  # type: ignore[union-attr]
            # A stream is idle by when its events arrived, however old they were.
            arrived = streams[key].state.last_active if key.segment and key in streams else scorer.last_score
            stream.state.last_active = max(stream.state.last_active, arrived)
            catalog.add_stream(stream)
            stream.advance(now)

        old.cohorts.drop(model)
        for name, held in _states(fresh.cohorts.tracker, model).items():
            old.cohorts.put(name, held)
        old.cohorts.periods.put((model,), fresh.cohorts.periods.states.get((model,)) or Periods())
        self._swap_signals(old.signals, [key for key in streams if key not in catalog.streams], now)

    def _swap_signals(self, old: Signals, gone: list[StreamKey], now: float) -> None:
        model, fresh = self.model, self.fresh.signals
        known = old.references.models.states.get((model,))
        segments = {key[1] for key in old.references.segments.of_model(model)} if self._keeps_evidence else set()
        trackers = zip(_of_the_past(old), _of_the_past(fresh), strict=True)
        for place, (theirs, ours) in enumerate(trackers):
            for key in {*theirs.of_model(model), *ours.of_model(model)}:
                if key[-1] in segments and ours is not fresh.detectors.of["model-early"] and place:
                    continue
                if place == 0 and segments:
                    continue
                theirs.remove(key)
                if key in ours.states:
                    theirs.put(key, ours.states[key])
        if known and (model,) in old.references.models.states:
            state = old.references.models.edit((model,))
            state.set_at, state.cohorts_since = known.set_at, known.cohorts_since
        if segments:
            old.drop(gone)

        def open_fires(signals: Signals) -> dict[tuple[str, ...], DriftEvent]:
            events = (event for event in signals.episodes.events() if event.model == model)
            return {episode.fire.source: episode.fire for episode in episodes_of(events) if not episode.clear}

        firing = {
            (*key, signal.name): key
            for name, signal in SIGNALS.items()
            for key, state in _states(old.detectors.of[name], model).items()
            if state.firing
        }
        were_open, are_open = open_fires(old), open_fires(fresh)
        for source in sorted(were_open.keys() - firing.keys()):
            old.episodes.add(DriftEvent(*StreamKey(*source[:3]), source[3], "clear", 0, rfc3339(now), None))
        for source, fire in are_open.items():
            if source in firing and source not in were_open:
                old.episodes.add(fire)


def _states(tracker: ChangeTracker[Any], model: str) -> dict[tuple[str, ...], Any]:
    return {key: tracker.states[key] for key in tracker.of_model(model)}


def _of_the_past(signals: Signals) -> list[ChangeTracker[Any]]:
    """What is worked out from the rows. The first is by model; the keys of the others end with a segment."""
    references, detectors = signals.references, signals.detectors
    return [
        references.models,
        references.segments,
        references.pooled,
        references.own,
        detectors.counters,
        *detectors.of.values(),
    ]


def _carry(old: Signals, fresh: Signals, model: str, learned_too: bool) -> None:
    """Give a fresh monitor the references that its rows cannot give it."""
    fresh.references.files.states.update(old.references.files.states)
    fresh.features.files.states.update(old.features.files.states)
    fresh.features.own.states.update(_states(old.features.own, model))
    if (known := old.references.models.states.get((model,))) is None:
        return
    segments = _states(old.references.segments, model)
    fresh.references.start_anew(model, _uploaded(old, model))
    fresh.references.models.edit((model,)).cohorts_since = known.cohorts_since
    if not learned_too:
        return
    fresh.references.models.edit((model,)).first_version = known.first_version
    for key, state in segments.items():
        if not state.learning:
            fresh.references.segments.put(key, replace(state, grown=None))
    for theirs, ours in zip(_of_the_past(old)[2:4], _of_the_past(fresh)[2:4], strict=True):
        for key, state in _states(theirs, model).items():
            if state.learner is None:
                ours.put(key, deepcopy(state))
    for name in "scores", "model-features":
        for key, state in _states(old.detectors.of[name], model).items():
            if name != "scores" or state.baseline:
                kept: Any = SIGNALS[name].cleared(deepcopy(state), Counters(), 0.0)
                fresh.detectors.of[name].put(key, replace(kept, seen=0) if name == "scores" else kept)


def _uploaded(signals: Signals, model: str) -> dict[str, Any]:
    segments = _states(signals.references.segments, model)
    return {key[1]: state.reference for key, state in segments.items() if state.origin == "uploaded"}


def _reset(signals: Signals, model: str) -> None:
    """The features' bins stay, since the rows were put in them as they came."""
    if uploaded := _uploaded(signals, model):
        signals.start_anew(model, uploaded, keep_baselines=True)
        return
    bins = _states(signals.features.own, model)
    signals.set_reference(model, None)
    signals.features.own.states.update(bins)


def _older(pairs: Pairs, snapshot: Snapshot) -> Pairs:
    return pairs[pairs.prediction_time <= snapshot.since]


def _in_time_order(older: Pairs, pieces: list[Pairs]) -> list[Pairs]:
    """Older pairs that are in order stay as they came. Only the pieces that they reach into are copied."""
    times = np.fmax.accumulate(older.time)
    count = max((n for n, piece in enumerate(pieces, 1) if (piece.time < times[-1]).any()), default=0)
    if not count:
        return [older, *pieces]
    order = np.concatenate([times, *(piece.time for piece in pieces[:count])]).argsort(kind="stable")
    return [Pairs.concat([older, *pieces[:count]])[order], *pieces[count:]]


def _prints(pairs: Pairs, by_id: bool = True) -> Keys:
    """What tells pairs apart: their score and time, with their id or, for those that have kept none, their label."""
    score = (pairs.score if pairs.score.ndim == 1 else pairs.score[:, 0]) + 0.0
    name = pairs.label.astype(np.uint64) << np.uint64(52)
    name = np.where(pairs.key != 0, pairs.key, name) if by_id and pairs.key is not None else name
    mixed = score.view(np.uint64) * np.uint64(0x9E37_79B9_7F4A_7C15) ^ np.array(pairs.prediction_time).view(np.uint64)
    prints: Keys = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E37_79B9_7F4A_7C15) ^ name
    return prints


class _Unmatched:
    """Pairs, less those that the history has. Of several that are alike, it has the last."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, prints = pairs, _prints(pairs)
        self._order = prints.argsort(kind="stable")
        self._prints, self._struck = prints[self._order], np.zeros(len(pairs), np.int64)

    def strike(self, rows: Pairs, gave_pairs: Flags) -> None:
        """Rows of the history. Format 1 kept no id with a pair, so one that its id does not find is sought without.

        Nor did it correct a matured negative when its label came after all, which the history now has.
        """
        has_id = np.zeros(len(rows), np.bool_) if rows.key is None else rows.key != 0
        sought = gave_pairs & ~self._strike(_prints(rows), has_id)
        sought &= ~self._strike(_prints(rows, by_id=False), sought)
        as_negatives = Pairs(rows.score, np.zeros_like(rows.label), rows.time, rows.predicted)
        self._strike(_prints(as_negatives, by_id=False), sought & has_id)

    def _strike(self, prints: Keys, chosen: Flags) -> Flags:
        """Which of the chosen have found a pair that no other has."""
        at = np.flatnonzero(chosen)
        wanted = prints[at := at[prints[at].argsort()]]
        first, stop = self._prints.searchsorted(wanted), self._prints.searchsorted(wanted, "right")
        ahead = self._struck[stop - 1] + np.arange(len(at)) - wanted.searchsorted(wanted)
        found = np.zeros(len(prints), np.bool_)
        found[at] = has_one = ahead < stop - first
        np.add.at(self._struck, stop[has_one] - 1, 1)
        return found

    def left(self) -> Pairs:
        last = self._prints.searchsorted(self._prints, "right") - 1
        return self._pairs[np.sort(self._order[last - np.arange(len(last)) >= self._struck[last]])]


def _with_its_past(version: Version, old: Version | None, scorer: Scorer, snapshot: Snapshot) -> Version:
    """Counts include the predictions that have left the history, and Prometheus must not see them fall."""
    gone = scorer.scored - version.predictions if snapshot.since > -math.inf else 0
    version.predictions += gone
    for name in "labelled", "ignored", "unlabelled":
        before = getattr(old, name) if old else 0
        more = gone if name == "unlabelled" else min(gone, max(before - getattr(version, name), 0))
        setattr(version, name, getattr(version, name) + more)
        gone -= more
        if old and old.counter(name) > getattr(version, name):
            version.peaks[name] = old.counter(name)
    version.last_score_arrival, version.last_label = scorer.last_score, scorer.last_label
    version.last_event, version.pause_peak = (
        max(scorer.last_score, scorer.last_label),
        old.pause_peak if old else -math.inf,
    )
    if old and snapshot.since > -math.inf:
        version.first_scored, version.last_scored = old.first_scored, max(old.last_scored, version.last_scored)
        if sum(old.delays) > sum(version.delays):
            version.delays, version.delay_sum = old.delays, old.delay_sum
        if old.fractions + old.odd_scores >= version.fractions + version.odd_scores:
            for name in "graded", "lowest", "fractions", "odd_scores", "odd_score":
                setattr(version, name, getattr(old, name))
    return version
