"""The usual label, decided for a whole batch at once: it is in time, and its id has one waiting prediction and no more.

This is only a quicker way to what `rules` would do, and is tested against them. Every other event is left to them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import itemgetter

import numpy as np

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import Labels
from aucwatch.events import Batch
from aucwatch.join.arrivals import Arrivals
from aucwatch.join.entries import MATCHED_LABEL, REMEMBERED, WAITING_PREDICTION, Entry, Held, MatchedLabel, Prediction
from aucwatch.join.ledger import Ledger, Span
from aucwatch.join.offers import Offers
from aucwatch.join.standing import Scorer
from aucwatch.join.waits import Update, label_rules
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.joined import NO_OUTCOME, groups

FEWEST = 40
"""With fewer labels, one by one is quicker."""


class FirstLabels(Offers):
    def __init__(self, ledger: Ledger, catalog: Catalog, clock: Clock) -> None:
        super().__init__(ledger, catalog, clock)
        self._deferred: list[tuple[int, Entry, int, int, Span]] = []
        """Entries to hold, each with its row, last first. The ledger gets them in the order of the events, or else
        the way that events were cut into batches would decide which ids share a chunk, and so when they are forgotten.
        """

    def _hold_deferred(self, before_row: float) -> None:
        deferred, add = self._deferred, self._ledger.add
        while deferred and deferred[-1][0] < before_row:
            add(*deferred.pop()[1:])

    def _meet_first_labels(self, arrivals: Arrivals, found: Held, rows: Ints) -> Flags:
        """Returns which events it took. No other event has their ids, so their order in the batch does not matter."""
        taken, settings = np.zeros(len(rows), np.bool_), self._catalog.settings
        plain = arrivals.plain_labels()
        if np.count_nonzero(plain) < FEWEST or self._ledger.waiting + len(rows) > settings.limits.ids:
            return taken
        place = {entry.id: at for at, (_, entry) in enumerate(found)}
        if len(place) < len(found):
            place |= {name: -1 for name, count in Counter(entry.id for _, entry in found).items() if count > 1}
        places = np.fromiter(map(place.get, arrivals.ids, repeat(-1)), np.int64, len(rows))
        _, of_row, counts = np.unique(arrivals.keys, return_inverse=True, return_counts=True)
        lone = np.flatnonzero(plain & (places >= 0) & (counts[of_row] == 1))
        addresses = np.array([address for address, _ in found], np.int64)
        lone = lone[self._ledger.states_at(addresses[places[lone]]) == WAITING_PREDICTION]

        waiting = [entry for at in places[lone].tolist() if type(entry := found[at][1]) is Prediction]
        serials, times = (
            np.array([each.version for each in waiting], np.int64),
            np.array([each.time for each in waiting]),
        )
        for code, some in groups(2 * serials + arrivals.batch.model.among({None})[lone]):
            if scorer := self._scorer(code // 2):
                reads, outcomes = _read(arrivals.batch, lone[some], scorer)
                usual = self._is_in_time(arrivals, lone[some], times[some], scorer) & reads
                if scorer.rules.sample == 1 and len(events := lone[some[usual]]):
                    predictions = [waiting[at] for at in some[usual].tolist()]
                    where = rows[events].tolist(), addresses[places[events]]
                    self._meet_all(arrivals, events, *where, predictions, outcomes[usual], scorer)
                    taken[events] = True
        self._deferred.sort(key=itemgetter(0))
        self._deferred.reverse()
        return taken

    def _is_in_time(self, arrivals: Arrivals, events: Ints, predicted: Floats, scorer: Scorer) -> Flags:
        """Beyond doubt, with no need of the grace or the watermark."""
        time, wait = arrivals.times[events], scorer.rules.wait
        dated = (time <= predicted + wait) & (predicted <= time + wait)
        if not self._clock.logged:
            dated |= ~arrivals.states_time[events]
        return dated & (arrivals.moments[events] <= predicted + wait)

    def _meet_all(
        self,
        arrivals: Arrivals,
        events: Ints,
        rows: list[int],
        addresses: Ints,
        predictions: Sequence[Prediction],
        outcomes: Ints,
        scorer: Scorer,
    ) -> None:
        """The labels either all name the scorer's model, or all name none."""
        ledger, keys, served = self._ledger, arrivals.keys[events].tolist(), addresses.tolist()
        labels = arrivals.labels(events, served)
        times = [
            one.time if label.time == math.inf else label.time for label, one in zip(labels, predictions, strict=True)
        ]
        means, weights = outcomes.tolist(), [label.weight for label in labels]

        def defer(entries: Iterable[Entry], state: int, rules: Labels) -> None:
            self._deferred += zip(rows, entries, keys, repeat(state), repeat((rules.wait, rules.correct_for)))
            self.id_seconds += (rules.wait + rules.correct_for) * len(rows)

        if scorer.matures:
            ids, moments = (label.id for label in labels), (label.arrival for label in labels)
            defer(map(MatchedLabel, ids, times, moments, served, means, weights), MATCHED_LABEL, scorer.rules)
        else:
            ledger.release(addresses)
        defer(labels, REMEMBERED, label_rules(self._catalog.settings, labels[0].model))
        self.update_rows += rows
        self.updates += map(Update, predictions, means, times, weights, repeat(True), repeat(not scorer.matures))


def _read(batch: Batch, events: Ints, scorer: Scorer) -> tuple[Flags, Ints]:
    """Which of the labels the scorer reads, and as which outcome."""
    version, label = scorer.version, batch.label
    reads = batch.model.among({None, version.model}) & batch.version.among({None, version.name})
    reads &= label.among(scorer.outcomes.keys() - {""})
    return reads[events], label[events].numbered(scorer.outcomes, NO_OUTCOME)
