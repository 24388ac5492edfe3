"""End the waits that are due at one reading of the clock, and forget the ids that need no more remembering.

Waits end in one order: by their end, and then by their place in the ledger. A portion is a first part of that order, so
where portions are cut does not change it.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np

from aucsketch.arrays import Floats, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import Labels
from aucwatch.history.cells import Heads
from aucwatch.history.entries import GONE, MATCHED_LABEL, REMEMBERED, WAITING_LABEL, WAITING_PREDICTION, MatchedLabel
from aucwatch.history.index import keys_of
from aucwatch.history.ledger import IdChunk, Ledger
from aucwatch.history.updates import rows_about
from aucwatch.history.waits import label_rules, outcome_if_missing
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.joined import JoinedRows, groups

_SLICE = 20_000
_OPEN_STATES = (WAITING_PREDICTION, WAITING_LABEL, MATCHED_LABEL)
_LEAST_SHARE = 4
"""Times far out of order make a portion read many chunks. It then ends one in so many of the waits that it has read."""
_FORGOTTEN_PER_WAIT = 4
"""So many ids are forgotten in the time that it takes to end one wait."""


class Sweep:
    def __init__(self, ledger: Ledger, catalog: Catalog, clock: Clock, without_grace: Collection[str] = ()) -> None:
        """The predictions of the models in `without_grace` end as soon as their wait is over."""
        self._ledger, self._catalog, self._clock = ledger, catalog, clock
        self._urgent = [version.serial for version in catalog.versions.values() if version.model in without_grace]
        self._reached = min(clock.now, clock.watermark)
        self._read = min(clock.now, clock.caught_up)
        self.unmatched_labels = 0
        self.unfinished = False

    def parts(self, portion: float) -> Iterator[JoinedRows]:
        """The predictions that end, in order and a slice at a time, each with the instant it was due as its moment."""
        if self._reached < self._ledger.next_look:
            return
        shortest_grace = min(model.labels.grace for model in self._catalog.settings.every_model)
        if self._read < self._clock.started + shortest_grace and not self._urgent:
            return
        if chunks := [chunk for chunk in self._ledger.chunks.values() if self._is_due(chunk)]:
            ends, addresses = self._earliest(sorted(chunks, key=lambda chunk: chunk.earliest_end), portion)
            for start in range(0, len(ends), _SLICE):
                yield self._end(addresses[start : start + _SLICE], ends[start : start + _SLICE])
        self._forget(portion * _FORGOTTEN_PER_WAIT)

    def _is_due(self, chunk: IdChunk) -> bool:
        return chunk.earliest_end <= self._reached and (chunk.next_look <= self._read or bool(self._urgent))

    def _earliest(self, chunks: list[IdChunk], portion: float) -> tuple[Floats, Ints]:
        """The ends and addresses of the predictions to end. Chunks are read until no other can come before them."""
        due: list[tuple[Floats, Ints, Ints]] = []
        work, enough = 0, portion
        for chunk, following in zip(chunks, [*chunks[1:], None], strict=True):
            ends, addresses = self._look(chunk)
            due.append((ends, np.full(len(ends), chunk.born), addresses))
            # A chunk that the watermark holds back stays due, and must not use up every portion.
            work += chunk.size if len(ends) or not self._is_due(chunk) else 0
            if following is None or work >= enough:
                ends, born, addresses = map(np.concatenate, zip(*due, strict=True))
                bound, age = (following.earliest_end, following.born) if following else (math.inf, math.inf)
                ready = int(np.count_nonzero((ends < bound) | ((ends == bound) & (born < age))))
                if ready * _LEAST_SHARE >= len(ends):
                    break
                enough = 2 * work
        order = np.lexsort((born, ends))
        count = int(min(ready, max(portion, len(ends) / _LEAST_SHARE)))
        self.unfinished = following is not None or count < len(ends)
        by_age, left = {chunk.born: chunk for chunk in chunks[: len(due)]}, order[count:]
        for age, rows in groups(born[left]):
            chunk, end = by_age[age], ends.item(left[rows[0]])
            self._ledger.reschedule(chunk, min(chunk.earliest_end, end), min(chunk.next_look, end))
        return ends[order[:count]], addresses[order[:count]]

    def _rules(self, heads: Heads) -> Iterator[tuple[Labels, Ints]]:
        """Each with the entries that it holds for."""
        settings = self._catalog.settings
        for serial, rows in groups(heads.version):
            if serial:
                yield settings.of(self._catalog.versions[serial].model).labels, rows
                continue
            models = np.array([label.model for label in heads.whole[rows]], object)
            for model in set(models):
                yield label_rules(settings, model), rows[models == model]

    def _look(self, chunk: IdChunk) -> tuple[Floats, Ints]:
        """End a chunk's due labels, and return its due predictions. It is scheduled as if those had ended."""
        ledger = self._ledger
        if not ledger.holds(chunk, WAITING_PREDICTION, WAITING_LABEL):
            ledger.reschedule(chunk, math.inf, math.inf)
            return np.empty(0), np.empty(0, np.int64)
        heads = ledger.heads(addresses := ledger.in_states(chunk, WAITING_PREDICTION, WAITING_LABEL), whole=False)
        ends, grace_ends = heads.time.copy(), np.maximum(heads.arrival, self._clock.started)
        for rules, rows in self._rules(heads):
            ends[rows] += rules.wait
            grace_ends[rows] += rules.grace
        if self._urgent:
            grace_ends[np.isin(heads.version, self._urgent)] = -math.inf
        due, is_label = (ends <= self._reached) & (grace_ends <= self._read), heads.version == 0
        earliest = (float(times[~due].min(initial=math.inf)) for times in (ends, np.maximum(ends, grace_ends)))
        ledger.reschedule(chunk, *earliest)
        if len(labels := addresses[due & is_label]):
            ledger.set_states(labels, REMEMBERED)
            self.unmatched_labels += len(labels)
        return ends[due & ~is_label], addresses[due & ~is_label]

    def _end(self, addresses: Ints, ends: Floats) -> JoinedRows:
        ledger, order = self._ledger, addresses.argsort()
        predictions = ledger.heads(addresses[order])[order.argsort()]
        ledger.set_states(addresses, REMEMBERED)
        rows = rows_about(predictions, keys_of(predictions.id.tolist()), ends, np.empty(len(ends), np.int64), ends)
        rows.labelled[:] = False
        for rules, some in self._rules(predictions):
            rows.outcome[some] = outcome_if_missing(rules)
        if ledger.counts[MATCHED_LABEL]:
            self._add_matched_labels(rows, addresses)
        return rows

    def _add_matched_labels(self, rows: JoinedRows, addresses: Ints) -> None:
        ledger, row_of = self._ledger, dict(zip(addresses.tolist(), range(len(rows)), strict=True))
        _, found = ledger.locate(rows.key)
        matched = [
            (address, row_of[entry.prediction], entry.outcome, entry.weight)
            for address, entry in ledger.read(found[ledger.states_at(found) == MATCHED_LABEL])
            if isinstance(entry, MatchedLabel) and entry.prediction in row_of
        ]
        if matched:
            used, at, outcomes, weights = map(list, zip(*matched, strict=True))
            ledger.set_states(np.array(used), GONE)
            rows.labelled[at], rows.outcome[at] = True, outcomes
            if any(weights):
                rows.label_weight = np.full(len(rows), np.nan)
                rows.label_weight[at] = np.array(weights, np.float64)

    def _forget(self, most: float) -> None:
        ledger, next_look = self._ledger, math.inf
        for chunk in list(ledger.chunks.values()):
            spent_at = math.inf if ledger.keeps_all else chunk.spent_at
            if spent_at < self._reached and not ledger.holds(chunk, *_OPEN_STATES):
                if most > 0:
                    most -= chunk.size
                    ledger.drop(chunk)
                    continue
                self.unfinished = True
            next_look = min(next_look, chunk.earliest_end, spent_at)
        ledger.next_look = next_look
        ledger.compact()
