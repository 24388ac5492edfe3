"""Bring one batch's labels to their predictions, and keep those that find none as strays.

A prediction's first label needs no deciding, and is taken a column at a time. Any other is put to `rules.judge`.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, groups, pick, picker
from aucwatch.config.model import DEFAULT_MODEL, HOUR, Labels
from aucwatch.events import NO_OUTCOME, Texts, Words, outcomes
from aucwatch.history import rules
from aucwatch.history.arrivals import Arrivals, Found, Known, rows_of, rules_of, stacked
from aucwatch.history.history import STRAYS
from aucwatch.history.index import spread
from aucwatch.history.rules import BEATEN, CORRECTS, DATED, FROM_PAIR, NAMES_MODEL, NAMES_VERSION, WAITS, Label
from aucwatch.history.snapshot import Predictions, Standing, texts_of, words_of
from aucwatch.history.table import column

_MOST_INHERITED = 64
"""Of the labels of one prediction, the latest so many are offered to a new one with its id."""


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


_Scope = tuple[int, bytes, bytes]
"""A label's id, by its group; and the model and the version that it names."""


def _overlap(one: _Scope, other: _Scope) -> bool:
    return all(left == right or b"" in (left, right) for left, right in zip(one, other, strict=True))


def _covers(wide: _Scope, narrow: _Scope) -> bool:
    return all(left in (b"", right) for left, right in zip(wide, narrow, strict=True))


class Labelling:
    def __init__(self, arrivals: Arrivals) -> None:
        self._in = arrivals
        self._offers: dict[str, list[Offers]] = defaultdict(list)
        self.new_rows: dict[str, tuple[Ints, int, Ints]] = {}
        """By model, the events that became predictions, the end of its table before them, and their rows."""
        self.unmatched = self.strays = self.claimed = np.empty(0, np.int64)
        """The events that began to wait for a prediction; the new strays; and those that have found theirs."""

    def finish(self, labels: Ints) -> None:
        """Offer the events that are labels alone, and apply every offer."""
        if len(labels):
            sent, found = self._sent(labels), self._in.find(labels)
            sent.group = found.group
            served = np.zeros(len(labels), np.bool_)
            served[self._offer(sent, found.known, fresh=True)[0]] = True
        spare = [self._apply_offers(model, offers) for model, offers in self._offers.items()]
        if len(labels):
            self._keep_strays(sent, found, served, np.isin(labels, np.concatenate([labels[:0], *spare])))

    def offer_pairs(self, model: str, events: Ints, targets: Known) -> None:
        """These pairs are the labels of earlier predictions."""
        sent = self._sent(events)
        flags = sent.flags & ~NAMES_MODEL | FROM_PAIR | NAMES_MODEL * (model != DEFAULT_MODEL)
        # The time of a retry says nothing new about its label.
        known = np.where(targets.is_pair & ~self._in.corrects[events], targets.time, sent.known)
        self._add_offers(model, events, targets, self._in.meanings(model, sent.spelling), known, flags, sent.weight)

    def inherit(self, events: Ints, new: Known, found: Found) -> None:
        """New predictions take the labels that their ids have already: strays, and those of other predictions."""
        if not len(events):
            return
        others = found.known.at(np.isin(found.known.group, new.group))
        every, event_of = stacked([others, new]), np.append(np.full(len(others.group), -1), events)
        if len(strays := found.strays):
            rows, flags = strays.rows, strays.rows["flags"].astype(np.int64)
            model, version, spelling = (texts_of(rows[name]) for name in ("model", "version", "spelling"))
            names = Texts([name or "" for name in version.values], version.codes).where(
                flags & NAMES_VERSION != 0, version
            )
            own = flags & ~(WAITS | BEATEN)
            sent = Sent(flags, found.stray_group, model, names, spelling, rows["known"], own, rows["weight"])
            taken = np.unique(self._offer(sent, every, event_of=event_of)[0])
            self._claim(taken[flags[taken] & WAITS != 0], strays)
        for serial, at in groups(others.version):
            theirs, scorer = self._in.read(serial, others.number[at]), self._in.history.manifest.scorers[serial]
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
        predictions = self._in.history.models[model].read(predictions.numbers)
        for at, until in enumerate(from_time.tolist()):
            one = predictions[np.array([at])]
            if one.labels().known[0] >= until:
                stands = one.labels(until=math.nextafter(until, -math.inf))
                after = np.array([self._in.end(model)])
                self._add_labels(
                    model, one.numbers, after, stands.time, stands.known, stands.meaning, stands.flags, stands.weight
                )

    def _sent(self, events: Ints) -> Sent:
        batch, at = self._in.batch, picker(events)
        model, version = batch.model[at], batch.version[at]
        flags = DATED * ~np.isnan(pick(batch.time, at)) + CORRECTS * pick(self._in.corrects, at)
        flags += NAMES_MODEL * ~model.among({None}) + NAMES_VERSION * ~version.among({None})
        return Sent(
            events, events, model, version, batch.label[at], pick(self._in.time, at), flags, pick(self._in.weight, at)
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
            scorer, own = self._in.history.manifest.scorers[serial], which.take(at)
            spelling, labels = sent.spelling[own], self._in.labels(serial)
            fits = sent.model[own].among({None, scorer.model}) & sent.version[own].among({None, scorer.name})
            fits &= spelling.among({None, *outcomes(self._in.settings.of(scorer.model))})
            fits &= ~(known.time.take(target.take(at)) > sought.take(own) + labels.retry_span)
            if not fits.all():
                at, own, spelling = at[fits], own[fits], spelling[fits]
            if len(at):
                events = sent.event.take(own) if event_of is None else event_of[target[at]]
                label = self._in.meanings(scorer.model, spelling), sent.known.take(own), sent.flags.take(own)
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
        self._in.note_labels(to.version)

    def _apply_offers(self, model: str, parts: list[Offers]) -> Ints:
        """Returns the events whose label was not added, and may be for a later use of its id."""
        offers, snapshot, labels = stacked(parts), self._in.history.models[model], self._in.settings.of(model).labels
        place = np.where(offers.event < 0, ~offers.event, offers.event)
        if (offers.event < 0).any():
            # The labels that an id had already go first, even before one that precedes its score in this batch.
            events, ends = self._ends(model)
            place = np.maximum(place, np.append(-1, events).take(ends.searchsorted(offers.number, "right")))
            order = np.lexsort((offers.event, place))
            offers, place = rows_of(offers, order), place.take(order)
        elif (place[1:] < place[:-1]).any():
            order = place.argsort(kind="stable")
            offers, place = rows_of(offers, order), place.take(order)
        start = np.where(offers.flags & DATED, offers.time, offers.arrival)
        time = np.fmax(offers.known, scored := np.minimum(offers.time, self._in.now))
        known = self._in_time(offers, labels) if (late := offers.known > start + labels.cutoff).any() else offers.known
        late &= (known > start + labels.cutoff) & (offers.flags & CORRECTS == 0)
        matured = np.minimum(time, self._in.now) > offers.time + labels.wait
        statuses = np.where(
            late, rules.LATE, np.where(matured & (offers.flags & CORRECTS != 0), rules.CORRECTED, rules.NEW_LABEL)
        )
        columns = [np.arange(len(place)), time, known, offers.meaning, offers.flags, offers.weight]

        ascending = np.sort(offers.number)
        had_label = (snapshot.labels.latest(offers.number, snapshot.predictions) >= 0) | offers.is_pair
        is_repeated = np.isin(offers.number, ascending[1:][ascending[1:] == ascending[:-1]])
        decided = had_label | (offers.meaning == 0) | is_repeated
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
        np.minimum.at(self._in.statuses, offers.event[own], statuses[own])
        if len(at := columns[0]):
            events, ends = self._ends(model)
            numbers = offers.number.take(at)
            after = np.maximum(ends.take(events.searchsorted(place.take(at), "right")), numbers + 1)
            time = np.fmax(np.fmin(columns[1], columns[2]), scored.take(at))
            self._add_labels(model, numbers, after, time, *columns[2:])
            self._feed(model, time, columns[3], columns[4], ~had_label.take(at))
        return offers.event[spare]

    def _ends(self, model: str) -> tuple[Ints, Ints]:
        """The events that became its predictions, and the end of its table before the first and after each."""
        none = np.empty(0, np.int64)
        events, first, rows = self.new_rows.get(model, (none, self._in.end(model), none))
        return events, np.append(first, rows + 1)

    def _in_time(self, offers: Offers, labels: Labels) -> Floats:
        """A label with no time may have lain unread in a source, or been refused. Then it counts as just in time."""
        if (clock := self._in.clock) is None:
            return offers.known
        held_back = clock.watermark <= offers.time + labels.wait
        held_back |= clock.read <= np.maximum(offers.arrival, clock.started) + labels.grace
        latest = np.where(held_back & (offers.flags & DATED == 0), offers.arrival + labels.wait, np.inf)
        return np.minimum(offers.known, latest)

    def _judge(
        self, model: str, offers: Offers, at: Ints, time: Floats, known: Floats, statuses: Ints, spare: list[int]
    ) -> list[tuple[Any, ...]]:
        """Put some offers to the rule. Returns the labels to add, each after the place of its offer."""
        snapshot, labels = self._in.history.models[model], self._in.settings.of(model).labels
        predictions = snapshot.read(np.unique(offers.number[at]))
        standing = predictions.labels()
        before = Standing.of(predictions, standing.previous).each()
        cells = standing.each(), before, standing.time.tolist(), predictions.time.tolist(), predictions.arrival.tolist()
        state = dict(zip(predictions.numbers.tolist(), zip(*cells, strict=True), strict=True))
        outcome = np.array([outcome for _, outcome in snapshot.meanings])[offers.meaning[at]]
        new = map(
            Label,
            *(each.tolist() for each in (outcome, known[at], offers.flags[at], offers.weight[at], offers.meaning[at])),
        )
        added = []
        for place, number, label, moment in zip(
            at.tolist(), offers.number[at].tolist(), new, time[at].tolist(), strict=True
        ):
            stands, earlier, first_time, made, came = state[number]
            status, adding = rules.judge(stands, label, earlier, labels.undated_wins)
            if status != rules.NEW_LABEL:
                due = (made if stands and stands.flags & DATED else came) + labels.cutoff
                was_late = stands and stands.known > due and not stands.flags & CORRECTS
                statuses[place] = rules.CORRECTED if was_late and adding and label.flags & CORRECTS else status
            if stands and stands.outcome != NO_OUTCOME:
                moment = first_time
                spare += [place] * (not adding and label.flags & DATED and label.known > stands.known + HOUR)
            for each in adding:
                added.append((place, moment, each.known, each.meaning, each.flags, each.weight))
                state[number], stands = (each, stands, moment, made, came), each
        return added

    def _add_labels(
        self, model: str, to: Ints, after: Ints, time: Floats, known: Floats, meaning: Ints, flags: Ints, weight: Floats
    ) -> None:
        """`after` is where the model's predictions ended when each came, which gives the two tables one order."""
        columns: dict[str, NDArray[Any]] = {"after": after.astype(np.uint32), "time": time}
        columns |= {"meaning": meaning.astype(np.uint16), "flags": flags.astype(np.uint8)}
        optional = {"known": np.where(np.isnan(known) | (known == time), 0.0, known), "weight": weight}
        self._in.history.note(
            model, "labels", to, columns | {n: c for n, c in optional.items() if c.any()}, self._in.stamp
        )
        self._in.touched.add(model)

    def _feed(self, model: str, time: Floats, meaning: Ints, flags: Ints, is_first: Flags) -> None:
        known, grace = self._in.history.models[model], self._in.settings.of(model).labels.grace
        counts = np.array([outcome >= 0 for _, outcome in known.meanings]).take(meaning) & is_first
        if (dated := counts & (flags & DATED != 0)).any():  # A blank cell in an old export is no news of today.
            counts = dated
        self._in.history.set_feed(model, known.feed.after(time[counts], grace, self._in.stamp))

    def _keep_strays(self, sent: Sent, found: Found, served: Flags, spare: Flags) -> None:
        """Keep the labels that found no prediction, and those that a later use of their id may want."""
        for code, at in groups(sent.model.codes[alone := np.flatnonzero(~served)]):
            events = sent.event[alone[at]]
            self._in.statuses[events] = np.where(self._in.corrects[events], rules.WAITING_CORRECTION, rules.NEW_LABEL)
            self._in.statuses[events[self._in.is_sampled_out(events, sent.model.values[code])]] = rules.SAMPLED_OUT
        kept = spare | (~served & (self._in.statuses[sent.event] != rules.SAMPLED_OUT))
        if not kept.any():
            return
        waits, scope = kept & ~served, [words_of(each) for each in (sent.model, sent.version, sent.spelling)]
        contested = np.bincount(np.append(sent.group[kept], found.stray_group))
        if len(at := np.flatnonzero(kept & ((contested.take(sent.group, mode="clip") > 1) | (scope[2] == b"")))):
            self._judge_strays(sent, at, found, scope, served, kept, waits)
        at, self.unmatched = np.flatnonzero(kept), sent.event[waits]
        if len(at):
            events, models = sent.event[at], sent.model[at]
            wait = np.array([rules_of(self._in.settings, model).wait for model in models.values])[models.codes]
            columns = {
                "time": sent.known[at] + wait,
                "known": sent.known[at],
                "arrival": np.full(len(at), self._in.stamp),
            }
            columns |= {"key": self._in.keys[events], "id": self._in.ids[events], "weight": sent.weight[at]}
            columns |= {name: cells[at] for name, cells in zip(("model", "version", "spelling"), scope, strict=True)}
            columns["flags"] = (sent.flags[at] | WAITS * waits[at]).astype(np.uint8)
            self.strays = self._in.history.append(STRAYS, columns, waits[at], self._in.stamp)

    def _judge_strays(
        self, sent: Sent, at: Ints, found: Found, scope: list[Words], served: Flags, kept: Flags, waits: Flags
    ) -> None:
        """Strays of one id and scope follow the same rule among themselves. Only the first of them waits."""
        strays, seen, taken_back = found.strays, set(), set[int]()
        standing: dict[int, dict[_Scope, tuple[Label, int | None]]] = defaultdict(dict)
        """By id, in the order of their changes: each scope's label, and the place of the one that waits."""

        def read(model: bytes, spelling: bytes, known: float, flags: int, weight: float) -> Label:
            meant = outcomes(self._in.settings.of(model.decode() or DEFAULT_MODEL)).get(spelling.decode())
            outcome = NO_OUTCOME if not spelling else int.from_bytes(spelling) + 2**16 if meant is None else meant
            return Label(outcome, known, flags, weight, 0)

        def take_back(own: dict[_Scope, tuple[Label, int | None]], name: _Scope, label: Label) -> int:
            """It may name more or less than the labels that it is for. One that names less waits on for others."""
            statuses = []
            for each, (stands, first) in reversed(list(own.items())):
                if each == name and stands.outcome == NO_OUTCOME:
                    break
                if stands.outcome != NO_OUTCOME and _overlap(each, name):
                    statuses.append(rules.judge(stands, label)[0])
                    if statuses[-1] == rules.CORRECTED and _covers(name, each):
                        taken_back.update([] if first is None else [first])
                        del own[each]
            if rules.CORRECTED in statuses and (name not in own or own[name][0].outcome == NO_OUTCOME):
                own.pop(name, None)
                own[name] = label, None
            return min(statuses, default=rules.DUPLICATE)

        names = "model", "version", "spelling", "known", "flags", "weight"
        stored = zip(found.stray_group.tolist(), *(column(strays.rows, name).tolist() for name in names), strict=True)
        for place, (group, model, version, *rest) in enumerate(stored):
            label, name, own = read(model, *rest), (group, model, version), standing[group]
            seen.add((name, label[:2]))
            if label.outcome == NO_OUTCOME:
                take_back(own, name, label)
            elif not label.flags & BEATEN:
                before, first = own.pop(name, (label, None))
                own[name] = (label, place) if label.flags & WAITS else (rules.in_place_of(before, label), first)
        columns = at, sent.group[at], *(each[at] for each in (*scope, sent.known, sent.flags, sent.weight))
        for place, group, model, version, *rest in zip(*(each.tolist() for each in columns), strict=True):
            label, name, own = read(model, *rest), (group, model, version), standing[group]
            if label.outcome == NO_OUTCOME:
                status = take_back(own, name, label)
                kept[place], waits[place] = status == rules.CORRECTED, False
            else:
                labels = rules_of(self._in.settings, model.decode() or None)
                stands, first = own.get(name, (None, None))
                if not stands or stands.outcome == NO_OUTCOME or label.known > stands.known + labels.retry_span:
                    stands, first = None, ~place
                status, adding = rules.judge(stands, label, None, labels.undated_wins)
                is_dated = label.flags & (DATED | CORRECTS) == DATED
                kept[place] = (name, label[:2]) not in seen if is_dated else bool(adding)
                waits[place] &= kept[place] and stands is None
                if not adding or adding[-1] is stands:
                    sent.flags[place] |= BEATEN
                else:
                    own.pop(name, None)
                    own[name] = adding[-1], first
            if not served[place] and status != rules.NEW_LABEL:
                self._in.statuses[sent.event[place]] = status
            seen.add((name, label[:2]))
        waits[[~first for first in taken_back if first < 0]] = False
        self._claim(np.array(sorted(first for first in taken_back if first >= 0), np.int64), strays)

    def _claim(self, places: Ints, strays: Predictions) -> None:
        """These strays wait no more."""
        now = self._in.history.snapshot(STRAYS)
        numbers = strays.numbers[places]
        if len(numbers := numbers[now.labels.latest(numbers, now.predictions) < 0]):
            self._in.history.note(STRAYS, "labels", numbers, {}, self._in.stamp)
            self.claimed = np.append(self.claimed, numbers)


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
