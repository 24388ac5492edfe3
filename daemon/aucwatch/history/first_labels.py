"""The usual events, decided for a whole batch at once: a score whose id is new, and a first label.

A first label is in time, and its id has one waiting prediction and no more. This is only a quicker way to what `rules`
would do, and is tested against them. Every other event is left to them.
"""

import math
from itertools import repeat

import numpy as np

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import Labels
from aucwatch.events import Batch
from aucwatch.history.arrivals import Arrivals, weights_of
from aucwatch.history.cells import Heads, cells_of
from aucwatch.history.deferred import Deferred
from aucwatch.history.entries import MATCHED_LABEL, REMEMBERED, WAITING_PREDICTION, Label, MatchedLabel, Prediction
from aucwatch.history.ledger import Ledger, NewEntries
from aucwatch.history.offers import Offers
from aucwatch.history.standing import Scorer
from aucwatch.history.statuses import NEW_LABEL, NEW_SCORE
from aucwatch.history.updates import rows_about
from aucwatch.history.waits import label_rules
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.joined import NO_OUTCOME, JoinedRows, groups

FEWEST = 40
"""With fewer events, one by one is quicker."""
UNDECIDED = -1


class FirstLabels(Offers):
    def __init__(self, ledger: Ledger, catalog: Catalog, clock: Clock) -> None:
        super().__init__(ledger, catalog, clock)
        self._deferred = Deferred(ledger)
        self.met: list[tuple[JoinedRows, Ints]] = []
        """The predictions that first labels found, and by which rows."""

    def _decide_usual(self, arrivals: Arrivals, rows: Ints, hits: Ints, addresses: Ints) -> Ints:
        """The status of each event, or UNDECIDED. `hits` has the event that each of the addresses may belong to.

        No other event has the id of one that is decided here, so its place in the batch does not matter.
        """
        statuses = np.full(len(rows), UNDECIDED)
        if len(rows) < FEWEST or self._ledger.waiting + len(rows) > self._catalog.settings.limits.ids:
            return statuses
        alone, counts = arrivals.alone(), np.bincount(hits, minlength=len(rows))
        statuses[self._hold_scores(arrivals, rows, alone & (counts == 0) & (arrivals.version != 0))] = NEW_SCORE
        lone = (alone & (counts == 1) & arrivals.plain_labels())[hits]
        lone &= self._ledger.states_at(addresses) == WAITING_PREDICTION
        if lone.any():
            statuses[self._meet_labels(arrivals, rows, hits[lone], addresses[lone])] = NEW_LABEL
        return statuses

    def _hold_scores(self, arrivals: Arrivals, rows: Ints, new: Flags) -> Flags:
        """Returns which events it took."""
        model, events = arrivals.batch.model, np.flatnonzero(new)
        by_rules: dict[Labels, list[Ints]] = {}
        for code, some in groups(model.codes[events]):
            by_rules.setdefault(label_rules(self._catalog.settings, model.values[code]), []).append(events[some])
        for rules, parts in by_rules.items():
            events = np.sort(np.concatenate(parts))
            new[events] = sampled = arrivals.keys[events] & 0xFFFF_FFFF < rules.sample * 2**32
            scores = arrivals.only(events := events[sampled])
            states = np.where(scores.labelled, REMEMBERED, WAITING_PREDICTION)
            cells = cells_of(Prediction, scores.prediction_columns())
            self._defer(rows[events], NewEntries(cells, scores.keys, states, scores.times, scores.moments), rules)
        return new

    def _meet_labels(self, arrivals: Arrivals, rows: Ints, events: Ints, addresses: Ints) -> Flags:
        """Each event's key leads to a waiting prediction at that address. Returns which events it took."""
        taken, waiting = np.zeros(len(rows), np.bool_), self._ledger.heads(addresses)
        same = np.flatnonzero(waiting.id == arrivals.ids[events])
        for code, some in groups((2 * waiting.version + arrivals.batch.model.among({None})[events])[same]):
            if scorer := self._scorer(code // 2):
                at = same[some]
                reads, outcomes = _read(arrivals.batch, events[at], scorer)
                usual = self._is_in_time(arrivals, events[at], waiting.time[at], scorer) & reads
                if len(at := at[usual]):
                    order = events[at].argsort()
                    at, outcomes = at[order], outcomes[usual][order]
                    labels = arrivals.only(events[at])
                    self._meet_all(labels, rows[events[at]], addresses[at], waiting[at], outcomes, scorer)
                    taken[events[at]] = True
        return taken

    def _is_in_time(self, arrivals: Arrivals, events: Ints, predicted: Floats, scorer: Scorer) -> Flags:
        """Beyond doubt, with no need of the grace or the watermark."""
        time, wait = arrivals.times[events], scorer.rules.wait
        dated = (time <= predicted + wait) & (predicted <= time + wait)
        if not self._clock.logged:
            dated |= ~arrivals.states_time[events]
        return dated & (arrivals.moments[events] <= predicted + wait)

    def _meet_all(
        self, labels: Arrivals, rows: Ints, addresses: Ints, predictions: Heads, outcomes: Ints, scorer: Scorer
    ) -> None:
        """The labels either all name the scorer's model, or all name none."""
        batch, served = labels.batch, addresses.tolist()
        times = np.where(labels.times == math.inf, predictions.time, labels.times)

        def defer(cells: list[bytes], state: int, times: Floats, rules: Labels) -> None:
            self._defer(rows, NewEntries(cells, labels.keys, np.full(len(rows), state), times, labels.moments), rules)

        if scorer.matures:
            columns = labels.ids.tolist(), times.tolist(), labels.moments.tolist(), served, outcomes.tolist()
            defer(cells_of(MatchedLabel, [*columns, weights_of(batch)]), MATCHED_LABEL, times, scorer.rules)
        else:
            self._ledger.set_states(addresses, REMEMBERED)
        rules = label_rules(self._catalog.settings, batch.model.values[batch.model.codes[0]])
        defer(cells_of(Label, labels.label_columns(repeat(1), zip(served))), REMEMBERED, labels.times, rules)

        met = rows_about(predictions, labels.keys, labels.moments, outcomes, times)
        met.meets[:], met.ends[:], met.label_weight = True, not scorer.matures, batch.weight
        self.met.append((met, rows))

    def _defer(self, rows: Ints, entries: NewEntries, rules: Labels) -> None:
        self._deferred.add(rows, entries, (rules.wait, rules.correct_for))
        self.id_seconds += (rules.wait + rules.correct_for) * len(rows)


def _read(batch: Batch, events: Ints, scorer: Scorer) -> tuple[Flags, Ints]:
    """Which of the labels the scorer reads, and as which outcome."""
    version, label = scorer.version, batch.label
    reads = batch.model.among({None, version.model}) & batch.version.among({None, version.name})
    reads &= label.among(scorer.outcomes.keys() - {""})
    return reads[events], label[events].numbered(scorer.outcomes, NO_OUTCOME)
