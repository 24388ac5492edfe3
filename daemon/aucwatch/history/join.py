"""Apply one batch to the history: first its scores, here, and then its `labels`.

A score whose id is new needs no deciding, and is taken a column at a time. Any other is put to `rules.Uses`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints, groups, pick, picker
from aucwatch.events import Rows, Words
from aucwatch.history import rules
from aucwatch.history.arrivals import Arrivals, Found, Known, stacked
from aucwatch.history.labels import Labelling
from aucwatch.history.rules import FROM_PAIR, Use, Uses
from aucwatch.history.snapshot import FIELD, words_of


class Join:
    def __init__(self, arrivals: Arrivals, version: Ints, features: Words | None = None) -> None:
        """`version` is the serial number of each event that has a score, and 0 for a label."""
        self._in, self._version, self._features = arrivals, version, features
        self.labelling = Labelling(arrivals)
        self.amended: set[str] = set()
        """The models whose old predictions have taken new fields."""

    def apply(self) -> None:
        undecided, is_score = self._in.statuses == rules.NEW_SCORE, self._version != 0
        labels = np.flatnonzero(undecided & ~is_score)
        self._in.statuses[labels] = rules.STATUSES  # Each prediction that a label finds can only lower it.
        if len(scores := np.flatnonzero(undecided & is_score)):
            self._add_scores(scores)
        self.labelling.finish(labels)

    def _add_scores(self, events: Ints) -> None:
        statuses, version, found = self._in.statuses, self._version, None
        for serial, at in groups(version.take(events)) if self._in.batch.id is not None else ():
            own = events.take(at)
            statuses[own[self._in.is_sampled_out(own, self._in.model(serial))]] = rules.SAMPLED_OUT
        with_ids = events[(self._in.keys.take(events) != 0) & (statuses.take(events) == rules.NEW_SCORE)]
        repeats: list[tuple[int, int]] = []
        if len(with_ids):
            found = self._in.find(with_ids)
            repeats = self._decide_scores(with_ids, found)
        events = events[statuses.take(events) == rules.NEW_SCORE]
        events = self._within_bounds(events)

        numbers = np.full(len(statuses), -1)
        if len(events):
            self._append(events, numbers)
        if found is None:
            return
        is_new = numbers[with_ids] >= 0
        if repeats or len(found.known.group) or len(found.strays):
            time, is_pair = self._in.time[with_ids], ~self._in.batch.label[with_ids].among({None})
            arrival = time if self._in.clock is None else np.full(len(time), self._in.now)
            own_rows = Known(
                found.group, version[with_ids], numbers[with_ids], time, arrival, self._in.score[with_ids], is_pair
            )
            every = stacked([found.known, own_rows])
            self.labelling.inherit(with_ids[is_new], own_rows.at(is_new), found)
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
        is_pair = ~self._in.batch.label.among({None}) | self._in.corrects
        until = self._takes_pairs_until(known.at(earlier)) if is_pair.any() else np.full(len(earlier), np.nan)
        columns = theirs[earlier], np.fmax(known.time[earlier], -np.inf), known.score[earlier], until, earlier
        for name, *use in zip(*(each.tolist() for each in columns), strict=True):
            uses[name].add(Use(*use))

        at, repeats = np.flatnonzero(np.isin(own, repeated)), []
        chosen, times = events[at], np.fmax(self._in.time[events[at]], -np.inf)
        waits = {serial: self._in.labels(serial) for serial in set(self._version[chosen].tolist())}
        cells = (
            chosen,
            own[at],
            at + len(known.group),
            times,
            self._in.score[chosen],
            is_pair[chosen],
            self._in.corrects[chosen],
        )
        for event, name, place, time, score, pair, corrects in zip(*(each.tolist() for each in cells), strict=True):
            labels = waits[name & 0xFFFF_FFFF]
            if pair:
                use = uses[name].labelled_by_pair(time, score, labels.retry_span, corrects)
                status = rules.STATUSES if use else rules.NEW_SCORE
            else:
                status, use = uses[name].judge_prediction(time, score, labels.retry_span)
            self._in.statuses[event] = status
            if use:
                repeats.append((event, use.place))
            elif status == rules.NEW_SCORE:
                until_then = math.nan if pair else math.inf if time == -math.inf else time + labels.wait
                uses[name].add(Use(time, score, until_then, place))
        return repeats

    def _takes_pairs_until(self, known: Known) -> Floats:
        until = np.full(len(known.group), np.nan)
        for serial, at in groups(known.version):
            labels, standing = self._in.labels(serial), self._in.read(serial, known.number[at]).labels()
            waiting = ~standing.given | (standing.flags & FROM_PAIR != 0) | (labels.release == "on_maturity")
            ends = np.nan_to_num(known.time[at] + labels.wait, nan=np.inf, posinf=np.inf)
            until[at] = np.where(waiting & ~known.is_pair[at], ends, np.nan)
        return until

    def _within_bounds(self, events: Ints) -> Ints:
        """Refuse the scores for which no room can be made."""
        if self._in.clock is None or not len(events):
            return events
        size = 48 + self._in.ids.itemsize + (0 if self._in.batch.class_scores is None else self._in.classes[0].nbytes)
        ids, waiting, pairs = self._in.history.vacancies(len(events), size * len(events), self._in.clock)
        if ids == math.inf:
            return events
        waits, taken = self._in.batch.label[events].among({None}), size * np.arange(1, len(events) + 1)
        refused = np.where(waits, (waits.cumsum() > ids) | (taken > waiting), taken > pairs)
        self._in.statuses[events[refused]] = rules.NO_ROOM_FOR_ID
        return events[~refused]

    def _append(self, events: Ints, numbers: Ints) -> None:
        """Each model's share is a slice of columns that are picked once, since a batch may mix many models."""
        history, by_model, is_pair = self._in.history, defaultdict(list), ~self._in.batch.label.among({None})
        for serial, places in groups(self._version.take(events)):
            (scorer := history.manifest.scorers[serial]).scored += len(own := events.take(places))
            scorer.last_score = self._in.stamp
            by_model[scorer.model].append(own)
        self._in.note_labels(self._version[events[is_pair.take(events)]])
        shares = {model: np.sort(np.concatenate(own)) if own[1:] else own[0] for model, own in by_model.items()}
        rows = np.concatenate(list(shares.values())) if len(shares) > 1 else picker(events)
        batch, end = self._in.batch, 0
        time, score, weight = (pick(cells, rows) for cells in (self._in.time, self._in.score, self._in.weight))
        keys, ids, waits = pick(self._in.keys, rows), pick(self._in.ids, rows), ~pick(is_pair, rows)
        is_dated = ~np.isnan(pick(batch.time, rows))
        version, labels = pick(self._version, rows).astype(np.uint32), batch.label[rows]
        fields = self._fields(batch.segments, rows)
        for model, own in shares.items():
            settings, at = self._in.settings.of(model), slice(end, end := end + len(own))
            columns: dict[str, NDArray[Any]] = {"time": time[at], "score": score[at], "version": version[at]}
            if self._in.clock and np.count_nonzero(is_dated[at]):
                columns["arrival"] = np.full(len(own), self._in.now)
            if settings.classes:
                columns["classes"] = self._in.classes[picker(own), : len(settings.classes)]
            if np.count_nonzero(keys[at]):
                columns |= {"key": keys[at], "id": ids[at]}
            if batch.weight is not None and np.count_nonzero(weight[at]):
                columns["weight"] = weight[at]
            if np.count_nonzero(waits[at]) < len(own):
                columns["meaning"] = self._in.meanings(model, labels[at]).astype(np.uint16)
            if self._features is not None and settings.features:
                columns["features"] = self._features.take(own)
            columns |= {
                FIELD + name: fields[FIELD + name][at] for name in settings.kept_fields if name in batch.segments
            }
            first = self._in.end(model)
            numbers[own] = added = history.append(model, columns, waits[at], self._in.stamp)
            self.labelling.new_rows[model] = own, first, added
        self._in.touched |= shares.keys()

    def _fields(self, names: Iterable[str], events: Rows) -> dict[str, Words]:
        given = self._in.batch.segments
        return {FIELD + name: words_of(given[name][events]) for name in names if name in given}

    def _repeat(self, events: Ints, earlier: Known) -> None:
        """These events are about earlier predictions, which take the fields that they lack, and the pairs' labels."""
        refused = earlier.number < 0
        self._in.statuses[events[refused]] = rules.NO_ROOM_FOR_ID
        events, earlier = events[~refused], earlier.at(~refused)
        for serial, at in groups(earlier.version):
            model, own, same = self._in.model(serial), events[at], earlier.score[at] == self._in.score[events[at]]
            if (fields := self._fields(self._in.settings.of(model).kept_fields, own[same])) and same.any():
                stored = self._in.read(serial, earlier.number[at][same])
                old = {name: stored.field(name.removeprefix(FIELD)) for name in fields}
                gains = np.any([(old[name] == b"") & (fields[name] != b"") for name in fields], axis=0)
                if gains.any():
                    kept = {name: stored.rows[name] for name in stored.rows.dtype.names or () if name.startswith(FIELD)}
                    kept |= {name: np.where(old[name] == b"", fields[name], old[name]) for name in fields}
                    added = {name: cells[gains] for name, cells in kept.items()}
                    self._in.history.note(model, "additions", stored.numbers[gains], added, self._in.stamp)
                    self.amended.add(model)
            if len(pairs := at[self._in.statuses[own] == rules.STATUSES]):
                self.labelling.offer_pairs(model, events[pairs], earlier.at(pairs))
