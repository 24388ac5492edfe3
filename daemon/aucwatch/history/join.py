"""Apply one batch to the history: first its scores, then its labels.

Events whose id is new, and a prediction's first label, need no deciding and are taken a column at a time. Every other
event is put to the `rules`, one by one.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys, groups, pick, picker
from aucwatch.clock import Clock
from aucwatch.config.model import DEFAULT_MODEL, HOUR, Labels, Settings
from aucwatch.events import NO_OUTCOME, Batch, Texts, outcomes
from aucwatch.history import rules
from aucwatch.history.history import STRAYS, History
from aucwatch.history.index import keys_of, spread
from aucwatch.history.rules import CORRECTS, DATED, FROM_PAIR, NAMES_MODEL, NAMES_VERSION, WAITS, Label, Use, Uses
from aucwatch.history.snapshot import FIELD, Predictions, Standing, Words, padded, texts_of, words_of
from aucwatch.history.table import Columns, column

_MOST_INHERITED = 64
"""Of the labels of one prediction, the latest so many are offered to a new one with its id."""


class Known(NamedTuple):
    """The predictions that have the ids of some events."""

    group: Ints
    """Which id: events with one id are one group."""
    version: Ints
    number: Ints
    time: Floats
    arrival: Floats
    score: Floats
    is_pair: Flags

    def at(self, rows: Ints | Flags) -> "Known":
        return _taken(self, rows)


_NO_INTS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)
_NOTHING_KNOWN = Known(_NO_INTS, _NO_INTS, _NO_INTS, _NO_FLOATS, _NO_FLOATS, _NO_FLOATS, np.empty(0, np.bool_))


class Found(NamedTuple):
    group: Ints
    """Of each event."""
    known: Known
    strays: Predictions
    stray_group: Ints


@dataclass(slots=True)
class Sent:
    """Labels, as they were sent."""

    event: Ints
    group: Ints
    model: Texts
    version: Texts
    spelling: Texts
    known: Floats
    flags: Ints
    weight: Floats


class Offers(NamedTuple):
    """Labels that have found a prediction of one model."""

    event: Ints
    number: Ints
    time: Floats
    arrival: Floats
    is_pair: Flags
    meaning: Ints
    known: Floats
    flags: Ints
    weight: Floats


Stack = TypeVar("Stack", Known, Offers)


_Scope = tuple[int, bytes, bytes]
"""A label's id, by its group; and the model and the version that it names."""


def _overlap(one: _Scope, other: _Scope) -> bool:
    return all(left == right or b"" in (left, right) for left, right in zip(one, other, strict=True))


def rules_of(settings: Settings, model: str | None) -> Labels:
    """A label that names no model may be for any, so it gets the most generous of their rules."""
    if model is not None:
        return settings.of(model).labels
    every = [each.labels for each in settings.every_model]
    release = max(each.release for each in every)  # `on_maturity` keeps more.
    return Labels(max(each.wait for each in every), release, sample=max(each.sample for each in every))


class Join:
    def __init__(
        self,
        history: History,
        batch: Batch,
        clock: Clock | None,
        arrival: Floats | float = math.nan,
        now: float = -math.inf,
    ) -> None:
        """Without a clock, each event arrives at its own time or, if it has none, at `arrival`."""
        self._history, self._settings, self._batch, self._clock = history, history.settings, batch, clock
        self._now = math.inf if clock is None else clock.now
        self._stamp = now if clock is None else clock.now
        self._time = np.where(np.isnan(batch.time), clock.now if clock else arrival, batch.time)
        self._corrects = np.zeros(len(batch), np.bool_) if batch.replace is None else batch.replace
        self._weight = np.zeros(len(batch)) if batch.weight is None else np.nan_to_num(batch.weight)
        self._score = batch.score
        if batch.class_scores is not None:
            self._classes = batch.class_scores
            self._score = batch.score + fingerprints(self._classes)
        self.keys, self._ids = _keyed(batch)
        self._offers: dict[str, list[Offers]] = defaultdict(list)
        self._new: dict[str, tuple[Ints, Ints]] = {}
        """By model, the events that became rows, and the end of its table before the first and after each."""

        self.touched: set[str] = set()
        self.amended: set[str] = set()
        """The models that have new rows, and those whose old predictions have taken new fields."""
        self.unmatched = self.strays = self.claimed = np.empty(0, np.int64)
        """The events that began to wait for a prediction; the new strays; and those that have found theirs."""

    def apply(self, statuses: Ints, version: Ints, features: Words | None) -> None:
        """Decide each event that is still a `NEW_SCORE`. `version` is the serial number of those that have a score."""
        self.statuses, self._version, self._features = statuses, version, features
        scores = np.flatnonzero((statuses == rules.NEW_SCORE) & (version != 0))
        labels = np.flatnonzero((statuses == rules.NEW_SCORE) & (version == 0))
        statuses[labels] = rules.STATUSES  # Each prediction that a label finds can only lower it.
        self._add_scores(scores)
        if len(labels):
            sent, found = self._sent(labels), self._find(labels)
            sent.group = found.group
            served = np.zeros(len(labels), np.bool_)
            served[self._offer(sent, found.known, fresh=True)[0]] = True
        spare = [self._apply_offers(model, offers) for model, offers in self._offers.items()]
        if len(labels):
            self._keep_strays(sent, found, served, np.isin(labels, np.concatenate([labels[:0], *spare])))

    def _find(self, events: Ints) -> Found:
        keys, ids = self.keys.take(events), self._ids.take(events)
        order = keys.argsort()
        keys, ids = keys.take(order), ids.take(order)
        is_first = np.append(True, keys[1:] != keys[:-1])
        if not is_first.all():
            if (ids[1:] != ids[:-1])[~is_first[1:]].any():  # Two ids share a hash.
                order = order[again := np.lexsort((ids, keys))]
                ids = ids[again]
                is_first = np.append(True, ids[1:] != ids[:-1])
            keys, ids = keys[is_first], ids[is_first]
        group = np.empty(len(events), np.int64)
        group[order] = is_first.cumsum() - 1

        parts, strays = [], self._history.snapshot(STRAYS)
        found = Found(group, _NOTHING_KNOWN, strays.read(group[:0]), group[:0])
        for owner, places, numbers in self._history.index.find(keys):
            rows = self._history.models[model := self._history.names[owner]].read(numbers)
            if not (same := _equal(rows.id, ids.take(places))).all():
                rows, places = rows[np.flatnonzero(same)], places[same]
            if model == STRAYS:
                by_age = rows.numbers.argsort()
                found = found._replace(strays=rows[by_age], stray_group=places[by_age])
            else:
                serials = rows.version.astype(np.int64)
                parts.append(Known(places, serials, rows.numbers, rows.time, rows.arrival, rows.score, rows.is_pair))
        return found._replace(known=_stacked(parts)) if parts else found

    # Scores.

    def _add_scores(self, events: Ints) -> None:
        statuses, version, found = self.statuses, self._version, None
        for serial, at in groups(version.take(events)) if self._batch.id else ():
            own = events.take(at)
            statuses[own[self._is_sampled_out(own, self._model(serial))]] = rules.SAMPLED_OUT
        with_ids = events[(self.keys.take(events) != 0) & (statuses.take(events) == rules.NEW_SCORE)]
        repeats: list[tuple[int, int]] = []
        if len(with_ids):
            found = self._find(with_ids)
            repeats = self._decide_scores(with_ids, found)
        events = events[statuses.take(events) == rules.NEW_SCORE]
        events = self._within_bounds(events)

        numbers, by_model = np.full(len(statuses), -1), defaultdict(list)
        for serial, at in groups(version.take(events)):
            (scorer := self._history.manifest.scorers[serial]).scored += len(at)
            scorer.last_score = self._stamp
            by_model[scorer.model].append(events.take(at))
        for model, parts in by_model.items():
            own, end = parts[0] if len(parts) == 1 else np.sort(np.concatenate(parts)), self._end(model)
            numbers[own] = self._append(model, own)
            self._new[model] = own, np.append(end, numbers[own] + 1)
        if found is None:
            return
        is_new = numbers[with_ids] >= 0
        if repeats or len(found.known.group) or len(found.strays):
            time, is_pair = self._time[with_ids], ~self._batch.label[with_ids].among({None})
            arrival = time if self._clock is None else np.full(len(time), self._now)
            own_rows = Known(
                found.group, version[with_ids], numbers[with_ids], time, arrival, self._score[with_ids], is_pair
            )
            every = _stacked([found.known, own_rows])
            self._inherit(with_ids[is_new], own_rows.at(is_new), found)
            if repeats:
                again, places = np.array(repeats).T
                self._repeat(again, every.at(places))

    def _decide_scores(self, events: Ints, found: Found) -> list[tuple[int, int]]:
        """Those whose version has their id already. Returns each that is about an earlier one, with its place.

        The places are of the known predictions, and then of these events.
        """
        known, own = found.known, found.group << 32 | self._version.take(events)
        if not len(known.group) and found.group.max() + 1 == len(events):
            return []
        series = np.sort(np.concatenate([own, theirs := known.group << 32 | known.version]))
        if not len(repeated := series[1:][series[1:] == series[:-1]]):
            return []
        uses: dict[int, Uses] = defaultdict(Uses)
        earlier = np.flatnonzero(np.isin(theirs, repeated) & np.isin(theirs, own))
        earlier = earlier[known.number[earlier].argsort()]
        is_pair = ~self._batch.label.among({None}) | self._corrects
        until = self._takes_pairs_until(known.at(earlier)) if is_pair.any() else np.full(len(earlier), np.nan)
        columns = theirs[earlier], np.fmax(known.time[earlier], -np.inf), known.score[earlier], until, earlier
        for name, *use in zip(*(each.tolist() for each in columns), strict=True):
            uses[name].add(Use(*use))

        at, repeats = np.flatnonzero(np.isin(own, repeated)), []
        chosen, times = events[at], np.fmax(self._time[events[at]], -np.inf)
        waits = {serial: self._labels(serial) for serial in set(self._version[chosen].tolist())}
        cells = (
            chosen,
            own[at],
            at + len(known.group),
            times,
            self._score[chosen],
            is_pair[chosen],
            self._corrects[chosen],
        )
        for event, name, place, time, score, pair, corrects in zip(*(each.tolist() for each in cells), strict=True):
            labels = waits[name & 0xFFFF_FFFF]
            if pair:
                use = uses[name].labelled_by_pair(time, score, labels.retry_span, corrects)
                status = rules.STATUSES if use else rules.NEW_SCORE
            else:
                status, use = uses[name].judge_prediction(time, score, labels.retry_span)
            self.statuses[event] = status
            if use:
                repeats.append((event, use.place))
            elif status == rules.NEW_SCORE:
                until_then = math.nan if pair else math.inf if time == -math.inf else time + labels.wait
                uses[name].add(Use(time, score, until_then, place))
        return repeats

    def _takes_pairs_until(self, known: Known) -> Floats:
        until = np.full(len(known.group), np.nan)
        for serial, at in groups(known.version):
            labels, standing = self._labels(serial), self._read(serial, known.number[at]).labels()
            waiting = ~standing.given | (standing.flags & FROM_PAIR != 0) | (labels.release == "on_maturity")
            ends = np.nan_to_num(known.time[at] + labels.wait, nan=np.inf, posinf=np.inf)
            until[at] = np.where(waiting & ~known.is_pair[at], ends, np.nan)
        return until

    def _within_bounds(self, events: Ints) -> Ints:
        """Refuse the scores for which no room can be made."""
        if self._clock is None or not len(events):
            return events
        size = 48 + self._ids.itemsize + (0 if self._batch.class_scores is None else self._classes[0].nbytes)
        ids, waiting, pairs = self._history.vacancies(len(events), size * len(events), self._clock)
        if ids == math.inf:
            return events
        waits, taken = self._batch.label[events].among({None}), size * np.arange(1, len(events) + 1)
        refused = np.where(waits, (waits.cumsum() > ids) | (taken > waiting), taken > pairs)
        self.statuses[events[refused]] = rules.NO_ROOM_FOR_ID
        return events[~refused]

    def _append(self, model: str, events: Ints) -> Ints:
        batch, settings, at = self._batch, self._settings.of(model), picker(events)
        meaning = self._meanings(model, batch.label[at])
        columns: dict[str, NDArray[Any]] = {
            "time": pick(self._time, at),
            "score": pick(self._score, at),
            "version": pick(self._version, at).astype(np.uint32),
        }
        if self._clock and not np.isnan(pick(batch.time, at)).all():
            columns["arrival"] = np.full(len(events), self._now)
        if settings.classes:
            columns["classes"] = self._classes[at, : len(settings.classes)]
        optional: Columns = {
            "key": pick(self.keys, at),
            "weight": pick(self._weight, at),
            "meaning": meaning.astype(np.uint16),
        }
        columns |= {name: cells for name, cells in optional.items() if cells.any()}
        if "key" in columns:
            columns["id"] = pick(self._ids, at)
        if self._features is not None and settings.features:
            columns["features"] = pick(self._features, at)
        self.touched.add(model)
        if "meaning" in columns:
            self._note_labels(self._version[events[meaning != 0]])
        return self._history.append(model, columns | self._fields(model, at), meaning == 0, self._stamp)

    def _fields(self, model: str, events: Ints | slice) -> dict[str, Words]:
        names, given = self._settings.of(model).kept_fields, self._batch.segments
        return {FIELD + name: words_of(given[name][events]) for name in names if name in given}

    def _repeat(self, events: Ints, earlier: Known) -> None:
        """These events are about earlier predictions, which take the fields that they lack, and the pairs' labels."""
        refused = earlier.number < 0
        self.statuses[events[refused]] = rules.NO_ROOM_FOR_ID
        events, earlier = events[~refused], earlier.at(~refused)
        for serial, at in groups(earlier.version):
            model, own, same = self._model(serial), events[at], earlier.score[at] == self._score[events[at]]
            if (fields := self._fields(model, own[same])) and same.any():
                stored = self._read(serial, earlier.number[at][same])
                old = {name: stored.field(name.removeprefix(FIELD)) for name in fields}
                gains = np.any([(old[name] == b"") & (fields[name] != b"") for name in fields], axis=0)
                if gains.any():
                    kept = {name: stored.rows[name] for name in stored.rows.dtype.names or () if name.startswith(FIELD)}
                    kept |= {name: np.where(old[name] == b"", fields[name], old[name]) for name in fields}
                    added = {name: cells[gains] for name, cells in kept.items()}
                    self._history.note(model, "additions", stored.numbers[gains], added, self._stamp)
                    self.amended.add(model)
            if len(pairs := at[self.statuses[own] == rules.STATUSES]):
                sent, targets = self._sent(events[pairs]), earlier.at(pairs)
                flags = sent.flags & ~NAMES_MODEL | FROM_PAIR | NAMES_MODEL * (model != DEFAULT_MODEL)
                # The time of a retry says nothing new about its label.
                known = np.where(targets.is_pair & ~self._corrects[sent.event], targets.time, sent.known)
                self._add_offers(
                    model, sent.event, targets, self._meanings(model, sent.spelling), known, flags, sent.weight
                )

    def _inherit(self, events: Ints, new: Known, found: Found) -> None:
        """New predictions take the labels that their ids have already: strays, and those of other predictions."""
        if not len(events):
            return
        others = found.known.at(np.isin(found.known.group, new.group))
        every, event_of = _stacked([others, new]), np.append(np.full(len(others.group), -1), events)
        if len(strays := found.strays):
            rows, flags = strays.rows, strays.rows["flags"].astype(np.int64)
            model, version, spelling = (texts_of(rows[name]) for name in ("model", "version", "spelling"))
            names = Texts([name or "" for name in version.values], version.codes).where(
                flags & NAMES_VERSION != 0, version
            )
            sent = Sent(flags, found.stray_group, model, names, spelling, rows["known"], flags & ~WAITS, rows["weight"])
            taken = np.unique(self._offer(sent, every, event_of=event_of)[0])
            self._claim(taken[flags[taken] & WAITS != 0], strays)
        for serial, at in groups(others.version):
            theirs, scorer = self._read(serial, others.number[at]), self._history.manifest.scorers[serial]
            for labelled, standing in _every_label(theirs):
                named = [(standing.flags & flag != 0).astype(np.int32) for flag in (NAMES_MODEL, NAMES_VERSION)]
                spellings = Texts(
                    [text or None for text, _ in theirs.snapshot.meanings], standing.meaning.astype(np.int32)
                )
                scope = Texts([None, scorer.model], named[0]), Texts([None, scorer.name], named[1])
                group = others.group[at[labelled]]
                sent = Sent(group, group, *scope, spellings, standing.known, standing.flags, standing.weight)
                which, target = self._offer(sent, every, event_of=event_of)
                moves = (every.version[target] == serial) & (standing.flags[which] & DATED != 0)
                if len(moved := which[moves & (every.time[target] <= standing.known[which])]):
                    self._take_away(scorer.model, theirs[labelled[moved]], standing.known[moved])

    def _take_away(self, model: str, predictions: Predictions, from_time: Floats) -> None:
        """Their labels from these times on were for a later use of their ids, so the one before stands again."""
        predictions = self._history.models[model].read(predictions.numbers)
        for at, until in enumerate(from_time.tolist()):
            one = predictions[np.array([at])]
            if one.labels().known[0] >= until:
                stands = one.labels(until=math.nextafter(until, -math.inf))
                after = np.array([self._end(model)])
                self._add_labels(
                    model, one.numbers, after, stands.time, stands.known, stands.meaning, stands.flags, stands.weight
                )

    # Labels.

    def _sent(self, events: Ints) -> Sent:
        batch, at = self._batch, picker(events)
        model, version = batch.model[at], batch.version[at]
        flags = DATED * ~np.isnan(pick(batch.time, at)) + CORRECTS * pick(self._corrects, at)
        flags += NAMES_MODEL * ~model.among({None}) + NAMES_VERSION * ~version.among({None})
        return Sent(
            events, events, model, version, batch.label[at], pick(self._time, at), flags, pick(self._weight, at)
        )

    def _offer(self, sent: Sent, known: Known, fresh: bool = False, event_of: Ints | None = None) -> tuple[Ints, Ints]:
        """Offer each label to one prediction in each version that it may be for. Returns the places of both.

        With `event_of`, only to predictions that have an event there, since the others have had these labels before.
        """
        # A label that has just come with no time is for the latest prediction, even if that one's clock runs ahead.
        sought = np.where(np.isnan(sent.known) | (fresh & (sent.flags & DATED == 0)), np.inf, sent.known)
        which, target = _latest_before(sent.group, sought, known)
        if event_of is not None:
            # One with no time of its own stays with the prediction that it found in that version.
            series = known.group << 32 | known.version
            is_first = ~np.isin(series[target], series[event_of < 0])
            wanted = (event_of[target] >= 0) & (is_first | (sent.flags[which] & DATED != 0))
            which, target = which[wanted], target[wanted]
        taken = [which[:0]]
        for serial, at in groups(known.version.take(target)):
            scorer, own = self._history.manifest.scorers[serial], which.take(at)
            spelling, labels = sent.spelling[own], self._labels(serial)
            fits = sent.model[own].among({None, scorer.model}) & sent.version[own].among({None, scorer.name})
            fits &= spelling.among({None, *outcomes(self._settings.of(scorer.model))})
            fits &= ~(known.time.take(target.take(at)) > sought.take(own) + labels.retry_span)
            if not fits.all():
                at, own, spelling = at[fits], own[fits], spelling[fits]
            if len(at):
                events = sent.event.take(own) if event_of is None else event_of[target[at]]
                label = self._meanings(scorer.model, spelling), sent.known.take(own), sent.flags.take(own)
                # A label that was counted when it came must not decide the status of a score.
                events = events if fresh else ~events
                self._add_offers(scorer.model, events, known.at(target.take(at)), *label, sent.weight.take(own))
                taken.append(at)
        at = np.concatenate(taken)
        return which.take(at), target.take(at)

    def _add_offers(
        self, model: str, events: Ints, to: Known, meaning: Ints, known: Floats, flags: Ints, weight: Floats
    ) -> None:
        known = np.where(np.isnan(known), to.time, known)
        self._offers[model].append(
            Offers(events, to.number, to.time, to.arrival, to.is_pair, meaning, known, flags, weight)
        )
        self._note_labels(to.version)

    def _apply_offers(self, model: str, parts: list[Offers]) -> Ints:
        """Returns the events whose label was not added, and may be for a later use of its id."""
        offers, snapshot, labels = _stacked(parts), self._history.models[model], self._settings.of(model).labels
        place = np.where(offers.event < 0, ~offers.event, offers.event)
        if (offers.event < 0).any():
            # The labels that an id had already go first, even before one that precedes its score in this batch.
            events, ends = self._new[model]
            place = np.maximum(place, np.append(-1, events).take(ends.searchsorted(offers.number, "right")))
            order = np.lexsort((offers.event, place))
            offers, place = _taken(offers, order), place.take(order)
        elif (place[1:] < place[:-1]).any():
            order = place.argsort(kind="stable")
            offers, place = _taken(offers, order), place.take(order)
        start = np.where(offers.flags & DATED, offers.time, offers.arrival)
        time = np.fmax(offers.known, scored := np.minimum(offers.time, self._now))
        known = self._in_time(offers, labels) if (late := offers.known > start + labels.cutoff).any() else offers.known
        late &= (known > start + labels.cutoff) & (offers.flags & CORRECTS == 0)
        matured = np.minimum(time, self._now) > offers.time + labels.wait
        statuses = np.where(
            late, rules.LATE, np.where(matured & (offers.flags & CORRECTS != 0), rules.CORRECTED, rules.NEW_LABEL)
        )
        columns = [np.arange(len(place)), time, known, offers.meaning, offers.flags, offers.weight]

        ascending = np.sort(offers.number)
        decided = (
            (snapshot.labels.latest(offers.number, snapshot.predictions) >= 0) | offers.is_pair | (offers.meaning == 0)
        )
        decided |= np.isin(offers.number, ascending[1:][ascending[1:] == ascending[:-1]])
        spare: list[int] = []
        if len(at := np.flatnonzero(decided)):
            added = self._judge(model, offers, at, time, known, statuses, spare)
            columns = [
                np.append(each[~decided], [row[n] for row in added]).astype(each.dtype)
                for n, each in enumerate(columns)
            ]
            order = columns[0].argsort(kind="stable")
            columns = [each[order] for each in columns]
        own = offers.event >= 0
        np.minimum.at(self.statuses, offers.event[own], statuses[own])
        if len(at := columns[0]):
            events, ends = self._new.get(model, (place[:0], np.array([self._end(model)])))
            numbers = offers.number.take(at)
            after = np.maximum(ends.take(events.searchsorted(place.take(at), "right")), numbers + 1)
            time = np.fmax(np.fmin(columns[1], columns[2]), scored.take(at))
            self._add_labels(model, numbers, after, time, *columns[2:])
        return offers.event[spare]

    def _in_time(self, offers: Offers, labels: Labels) -> Floats:
        """A label with no time may have lain unread in a source, or been refused. Then it counts as just in time."""
        if (clock := self._clock) is None:
            return offers.known
        held_back = clock.watermark <= offers.time + labels.wait
        held_back |= clock.read <= np.maximum(offers.arrival, clock.started) + labels.grace
        latest = np.where(held_back & (offers.flags & DATED == 0), offers.arrival + labels.wait, np.inf)
        return np.minimum(offers.known, latest)

    def _judge(
        self, model: str, offers: Offers, at: Ints, time: Floats, known: Floats, statuses: Ints, spare: list[int]
    ) -> list[tuple[Any, ...]]:
        """Put some offers to the rule. Returns the labels to add, each after the place of its offer."""
        snapshot, labels = self._history.models[model], self._settings.of(model).labels
        predictions = snapshot.read(np.unique(offers.number[at]))
        standing = predictions.labels()
        before = Standing.of(predictions, standing.previous).each()
        cells = standing.each(), before, standing.time.tolist(), standing.is_late(labels.cutoff).tolist()
        state = dict(zip(predictions.numbers.tolist(), zip(*cells, strict=True), strict=True))
        outcome = np.array([outcome for _, outcome in snapshot.meanings])[offers.meaning[at]]
        new = map(
            Label,
            *(each.tolist() for each in (outcome, known[at], offers.flags[at], offers.weight[at], offers.meaning[at])),
        )
        added, undated_wins = [], labels.release == "on_maturity" and "release" not in labels.auto
        for place, number, label, moment in zip(
            at.tolist(), offers.number[at].tolist(), new, time[at].tolist(), strict=True
        ):
            stands, earlier, first_time, was_late = state[number]
            status, adding = rules.judge(stands, label, earlier, undated_wins)
            if status != rules.NEW_LABEL:
                statuses[place] = rules.CORRECTED if was_late and adding and label.flags & CORRECTS else status
            if stands and stands.outcome != NO_OUTCOME:
                moment = first_time
                spare += [place] * (not adding and label.flags & DATED and label.known > stands.known + HOUR)
            for each in adding:
                added.append((place, moment, each.known, each.meaning, each.flags, each.weight))
                state[number], stands = (each, stands, moment, statuses[place] == rules.LATE), each
        return added

    def _add_labels(
        self, model: str, to: Ints, after: Ints, time: Floats, known: Floats, meaning: Ints, flags: Ints, weight: Floats
    ) -> None:
        """`after` is where the model's predictions ended when each came, which gives the two tables one order."""
        columns: dict[str, NDArray[Any]] = {"after": after.astype(np.uint32), "time": time}
        columns |= {"meaning": meaning.astype(np.uint16), "flags": flags.astype(np.uint8)}
        optional = {"known": np.where(np.isnan(known) | (known == time), 0.0, known), "weight": weight}
        self._history.note(model, "labels", to, columns | {n: c for n, c in optional.items() if c.any()}, self._stamp)
        self.touched.add(model)

    def _keep_strays(self, sent: Sent, found: Found, served: Flags, spare: Flags) -> None:
        """Keep the labels that found no prediction, and those that a later use of their id may want."""
        for code, at in groups(sent.model.codes[alone := np.flatnonzero(~served)]):
            events = sent.event[alone[at]]
            self.statuses[events] = np.where(self._corrects[events], rules.WAITING_CORRECTION, rules.NEW_LABEL)
            self.statuses[events[self._is_sampled_out(events, sent.model.values[code])]] = rules.SAMPLED_OUT
        kept = spare | (~served & (self.statuses[sent.event] != rules.SAMPLED_OUT))
        if not kept.any():
            return
        waits, scope = kept & ~served, [words_of(each) for each in (sent.model, sent.version, sent.spelling)]
        contested = np.bincount(np.append(sent.group[kept], found.stray_group))
        if len(at := np.flatnonzero(kept & ((contested.take(sent.group, mode="clip") > 1) | (scope[2] == b"")))):
            self._judge_strays(sent, at, found, scope, served, kept, waits)
        at, self.unmatched = np.flatnonzero(kept), sent.event[waits]
        if len(at):
            events, models = sent.event[at], sent.model[at]
            wait = np.array([rules_of(self._settings, model).wait for model in models.values])[models.codes]
            columns = {"time": sent.known[at] + wait, "known": sent.known[at], "arrival": np.full(len(at), self._stamp)}
            columns |= {"key": self.keys[events], "id": self._ids[events], "weight": sent.weight[at]}
            columns |= {name: cells[at] for name, cells in zip(("model", "version", "spelling"), scope, strict=True)}
            columns["flags"] = (sent.flags[at] | WAITS * waits[at]).astype(np.uint8)
            self.strays = self._history.append(STRAYS, columns, waits[at], self._stamp)

    def _judge_strays(
        self, sent: Sent, at: Ints, found: Found, scope: list[Words], served: Flags, kept: Flags, waits: Flags
    ) -> None:
        """Strays of one id and scope follow the same rule among themselves. Only the first of them waits."""
        strays, seen, taken_back = found.strays, set(), []
        latest: dict[_Scope, tuple[Label, int | None]] = {}
        scopes: dict[int, dict[_Scope, None]] = defaultdict(dict)

        def read(model: bytes, spelling: bytes, known: float, flags: int, weight: float) -> Label:
            meant = outcomes(self._settings.of(model.decode() or DEFAULT_MODEL)).get(spelling.decode())
            outcome = NO_OUTCOME if not spelling else int.from_bytes(spelling) + 2**16 if meant is None else meant
            return Label(outcome, known, flags, weight, 0)

        names = "model", "version", "spelling", "known", "flags", "weight"
        stored = zip(found.stray_group.tolist(), *(column(strays.rows, name).tolist() for name in names), strict=True)
        for place, (group, model, version, *rest) in enumerate(stored):
            label, name = read(model, *rest), (group, model, version)
            first = place if label.flags & WAITS else latest.get(name, (None, None))[1]
            latest[name], scopes[group][name] = (label, first), None
            seen.add((name, label[:2]))
        columns = at, sent.group[at], *(each[at] for each in (*scope, sent.known, sent.flags, sent.weight))
        for place, group, model, version, *rest in zip(*(each.tolist() for each in columns), strict=True):
            label, name = read(model, *rest), (group, model, version)
            labels = rules_of(self._settings, model.decode() or None)
            stands, first = latest.get(name, (None, None))
            if label.outcome == NO_OUTCOME and not stands:  # It may name more or less than the label that it is for.
                stands = next((latest[each][0] for each in scopes[group] if _overlap(each, name)), None)
            if stands and (stands.outcome == NO_OUTCOME or label.known > stands.known + labels.retry_span):
                stands = first = None
            status, adding = rules.judge(stands, label, None, labels.release == "on_maturity")
            is_news = bool(label.flags & DATED) and (name, label[:2]) not in seen
            kept[place] = is_news if label.flags & DATED and not label.flags & CORRECTS else bool(adding)
            waits[place] &= kept[place] and stands is None
            if not served[place] and (stands or not adding):
                self.statuses[sent.event[place]] = status
            if adding and label.outcome == NO_OUTCOME and first is not None:
                if first >= 0:
                    taken_back.append(first)
                else:
                    waits[~first] = False
            if adding:
                latest[name], scopes[group][name] = (label, ~place if waits[place] else first), None
            seen.add((name, label[:2]))
        self._claim(np.array(taken_back, np.int64), strays)

    def _claim(self, places: Ints, strays: Predictions) -> None:
        """These strays wait no more."""
        now = self._history.snapshot(STRAYS)
        numbers = strays.numbers[places]
        if len(numbers := numbers[now.labels.latest(numbers, now.predictions) < 0]):
            self._history.note(STRAYS, "labels", numbers, {}, self._stamp)
            self.claimed = np.append(self.claimed, numbers)

    # Look-ups.

    def _model(self, serial: int) -> str:
        return self._history.manifest.scorers[serial].model

    def _labels(self, serial: int) -> Labels:
        return self._settings.of(self._model(serial)).labels

    def _read(self, serial: int, numbers: Ints) -> Predictions:
        return self._history.models[self._model(serial)].read(numbers)

    def _end(self, model: str) -> int:
        return self._history.models[model].predictions.end

    def _meanings(self, model: str, spellings: Texts) -> Ints:
        known = outcomes(self._settings.of(model))
        used = [spellings.values[code] for code in np.flatnonzero(np.bincount(spellings.codes)).tolist()]
        return spellings.numbered({s: self._history.meaning(model, s, known[s]) for s in used if s and s in known}, 0)

    def _note_labels(self, versions: Ints) -> None:
        for serial, _ in groups(versions):
            self._history.manifest.scorers[serial].last_label = self._stamp

    def _is_sampled_out(self, events: Ints, model: str | None) -> Flags:
        """By the lower half of the key, since the index spreads ids by the upper."""
        found: Flags = self.keys.take(events) & np.uint64(0xFFFF_FFFF) >= rules_of(self._settings, model).sample * 2**32
        return found


def _keyed(batch: Batch) -> tuple[Keys, Words]:
    if not batch.id:
        return np.zeros(len(batch), np.uint64), np.zeros(len(batch), "S1")
    try:
        words = list(map(str.encode, batch.id))  # type: ignore[arg-type]
    except TypeError:
        words = [(each or "").encode() for each in batch.id]
        return keys_of(words) * np.array(list(map(bool, words))), padded(words)
    return keys_of(words), padded(words)


def fingerprints(class_scores: Floats) -> Floats:
    """One number for each row, by which a retry is known. A running sum adds in one order, whatever the padding."""
    mixed: Floats = (np.nan_to_num(class_scores) * np.sqrt(np.arange(class_scores.shape[1]) + 2)).cumsum(axis=1)[:, -1]
    return mixed


def _equal(left: Words, right: Words) -> Flags:
    """Comparing all the bytes at once is ten times as fast as text by text, and mostly they are all equal."""
    if left.dtype == right.dtype and left.tobytes() == right.tobytes():
        return np.ones(len(left), np.bool_)
    found: Flags = left == right
    return found


def _taken(stack: Stack, rows: Ints | Flags) -> Stack:
    columns: Any = stack
    taken: Stack = columns._make(pick(each, rows) for each in columns)
    return taken


def _stacked(parts: list[Stack]) -> Stack:
    return parts[0] if len(parts) == 1 else type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def _latest_before(group: Ints, time: Floats, known: Known) -> tuple[Ints, Ints]:
    """For each label and each version that has its id, the latest prediction by its time, or else the first."""
    if not len(known.group) or not len(group):
        return group[:0], group[:0]
    places = np.full(max(group.max(), known.group.max()) + 1, -1)
    places[known.group] = np.arange(len(known.group))
    if np.count_nonzero(places >= 0) == len(known.group):  # Each id has been scored once.
        which = np.flatnonzero((target := places.take(group)) >= 0)
        return which, target.take(which)
    times = np.fmax(known.time, -np.inf)
    order = np.lexsort((known.number, times, series := known.group << 32 | known.version))
    starts = np.flatnonzero(is_first := np.diff(series[order], prepend=-1) != 0)
    ids = known.group[order[starts]]
    which, version = spread(ids.searchsorted(group), ids.searchsorted(group, "right"))
    # Complex numbers sort by their real part, and then by the other.
    held, sought = (is_first.cumsum() - 1).astype(np.complex128), version.astype(np.complex128)
    held.imag, sought.imag = times[order], time[which]
    return which, order[np.maximum(held.searchsorted(sought, "right") - 1, starts[version])]


def _every_label(predictions: Predictions) -> list[tuple[Ints, Standing]]:
    """The labels that they have had, oldest first, each with the places of the predictions. Not a pair's own."""
    at, found = np.arange(len(predictions)), list[tuple[Ints, Standing]]()
    numbers = predictions.snapshot.labels.latest(predictions.numbers, predictions.snapshot.predictions)
    while len(at := at[numbers >= 0]) and len(found) < _MOST_INHERITED:
        found.append((at, standing := Standing.of(predictions[at], numbers[numbers >= 0])))
        numbers = standing.previous
    return found[::-1]
