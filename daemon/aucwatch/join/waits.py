"""When a wait ends, and what is left of a prediction once it has."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints, Keys
from aucwatch.clock import Clock
from aucwatch.config.model import Labels, Settings
from aucwatch.events import Texts
from aucwatch.join.entries import (
    GONE,
    MATCHED_LABEL,
    REMEMBERED,
    WAITING_LABEL,
    WAITING_PREDICTION,
    Entry,
    Label,
    MatchedLabel,
    Prediction,
)
from aucwatch.join.index import keys_of
from aucwatch.join.ledger import IdChunk, Ledger
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.joined import NO_OUTCOME, JoinedRows, Replaced, packed_features

_SLICE = 20_000
_OPEN_STATES = (WAITING_PREDICTION, WAITING_LABEL, MATCHED_LABEL)


class Update(Struct, gc=False):
    """A label has found a waiting prediction, or its wait ends, or both."""

    prediction: Prediction
    outcome: int
    time: float
    weight: float | None
    """The label's."""
    meets: bool
    ends: bool
    labelled: bool = True
    replaced: Replaced | None = None


def label_rules(settings: Settings, model: str | None) -> Labels:
    """A label that names no model may be for any, so it gets the most generous of their rules."""
    if model is not None:
        return settings.of(model).labels
    every = [model.labels for model in settings.every_model]
    return Labels(
        wait=max(rules.wait for rules in every),
        release="on_maturity" if any(rules.release == "on_maturity" for rules in every) else "on_label",
        grace=max(rules.grace for rules in every),
        sample=max(rules.sample for rules in every),
        correct_for=max(rules.correct_for for rules in every),
    )


def outcome_if_missing(rules: Labels) -> int:
    return 0 if rules.missing == "negative" else NO_OUTCOME


def is_over(entry: Entry, state: int, rules: Labels, clock: Clock, moment: float) -> bool:
    """Whether an event that arrives at `moment` is too late for the entry. The last instant still counts."""
    end = entry.time + rules.wait
    if moment <= end or clock.watermark <= end:
        return False
    read = min(moment, clock.caught_up)
    # A restart prolongs the waits that it finds, and reopens none.
    return read > entry.arrival + rules.grace and (state == REMEMBERED or read > clock.started + rules.grace)


def rows_of(updates: Sequence[Update], keys: Keys, moment: Floats) -> JoinedRows:
    predictions = [update.prediction for update in updates]
    scores = [prediction.score for prediction in predictions]
    class_scores = None
    if list in set(map(type, scores)):
        class_scores = np.fromiter((score if type(score) is list else None for score in scores), object, len(scores))
        scores = [0.0 if type(score) is list else score for score in scores]
    no_segments: dict[str, str | None] = {}
    segments = [prediction.segments or no_segments for prediction in predictions]
    weights, replaced = [update.weight for update in updates], [update.replaced for update in updates]
    return JoinedRows(
        version=np.array([prediction.version for prediction in predictions], np.int64),
        begins=np.zeros(len(updates), np.bool_),
        meets=np.array([update.meets for update in updates], np.bool_),
        ends=np.array([update.ends for update in updates], np.bool_),
        labelled=np.array([update.labelled for update in updates], np.bool_),
        outcome=np.array([update.outcome for update in updates], np.int64),
        score=np.array(scores, np.float64),
        time=_times([update.time for update in updates]),
        predicted=_times([prediction.time for prediction in predictions]),
        moment=moment,
        weight=np.array([prediction.weight or 1.0 for prediction in predictions]),
        key=keys,
        class_scores=class_scores,
        label_weight=np.array(weights, np.float64) if any(weights) else None,
        replaced=np.fromiter(replaced, object, len(updates)) if any(replaced) else None,
        features=packed_features([prediction.features for prediction in predictions]),
        segments={name: Texts.of([values.get(name) for values in segments]) for name in set[str]().union(*segments)},
    )


def _times(times: list[float]) -> Floats:
    column = np.array(times, np.float64)
    column[np.isinf(column)] = np.nan
    return column


class Sweep:
    """End the waits that are due at one reading of the clock, and forget the ids that need no more remembering."""

    def __init__(self, ledger: Ledger, catalog: Catalog, clock: Clock, without_grace: Collection[str] = ()) -> None:
        """The predictions of the models in `without_grace` end as soon as their wait is over."""
        self._ledger, self._catalog, self._clock = ledger, catalog, clock
        self._urgent = {version.serial for version in catalog.versions.values() if version.model in without_grace}
        self._reached = min(clock.now, clock.watermark)
        self._read = min(clock.now, clock.caught_up)
        self._any_model = label_rules(catalog.settings, None)
        self.unmatched_labels = 0

    def parts(self) -> Iterator[JoinedRows]:
        """The predictions that end, in order and a slice at a time, each with the instant it was due as its moment."""
        ledger, clock = self._ledger, self._clock
        if self._reached < ledger.next_look:
            return
        shortest_grace = min(model.labels.grace for model in self._catalog.settings.every_model)
        if self._read < clock.started + shortest_grace and not self._urgent:
            return
        due = [
            self._look(chunk)
            for chunk in ledger.chunks.values()
            if chunk.earliest_end <= self._reached and (chunk.next_look <= self._read or self._urgent)
        ]
        if due:
            ends, addresses = (np.concatenate(column) for column in zip(*due, strict=True))
            order = np.argsort(ends, kind="stable")
            for start in range(0, len(order), _SLICE):
                rows = order[start : start + _SLICE]
                yield self._end(addresses[rows].tolist(), ends[rows])
        self._forget()

    def _rules(self, entry: Entry) -> Labels:
        if isinstance(entry, Prediction):
            return self._catalog.settings.of(self._catalog.versions[entry.version].model).labels
        assert isinstance(entry, Label)
        return self._any_model if entry.model is None else self._catalog.settings.of(entry.model).labels

    def _look(self, chunk: IdChunk) -> tuple[Floats, Ints]:
        """End a chunk's due labels, and return its due predictions."""
        ends, addresses = [], []
        earliest_end = next_look = math.inf
        for address, entry in self._ledger.entries(chunk, WAITING_PREDICTION, WAITING_LABEL):
            rules = self._rules(entry)
            end, grace_end = entry.time + rules.wait, max(entry.arrival, self._clock.started) + rules.grace
            if self._urgent and isinstance(entry, Prediction) and entry.version in self._urgent:
                grace_end = -math.inf
            if end > self._reached or grace_end > self._read:
                earliest_end, next_look = min(earliest_end, end), min(next_look, max(end, grace_end))
            elif isinstance(entry, Label):
                self._ledger.set_state(address, REMEMBERED)
                self.unmatched_labels += 1
            else:
                ends.append(end)
                addresses.append(address)
        self._ledger.reschedule(chunk, earliest_end, next_look)
        return np.array(ends, np.float64), np.array(addresses, np.int64)

    def _end(self, addresses: list[int], ends: Floats) -> JoinedRows:
        ledger = self._ledger
        predictions = ledger.pages.read(addresses)
        keys = keys_of([prediction.id for prediction in predictions])
        matches = {
            entry.prediction: (address, entry)
            for address, entry in (ledger.find(keys, MATCHED_LABEL) if ledger.counts[MATCHED_LABEL] else ())
            if isinstance(entry, MatchedLabel)
        }
        updates = []
        for address, prediction, end in zip(addresses, predictions, ends.tolist(), strict=True):
            assert isinstance(prediction, Prediction)
            ledger.set_state(address, REMEMBERED)
            if address in matches:
                matched_address, matched = matches[address]
                ledger.set_state(matched_address, GONE)
                updates.append(Update(prediction, matched.outcome, end, matched.weight, False, True))
            else:
                outcome = outcome_if_missing(self._rules(prediction))
                updates.append(Update(prediction, outcome, end, None, False, True, labelled=False))
        return rows_of(updates, keys, ends)

    def _forget(self) -> None:
        ledger = self._ledger
        ledger.next_look = math.inf
        for chunk in list(ledger.chunks.values()):
            spent_at = chunk.spent_at
            if spent_at < self._reached and not ledger.keeps_all and not ledger.holds(chunk, *_OPEN_STATES):
                ledger.drop(chunk)
            else:
                ledger.next_look = min(ledger.next_look, chunk.earliest_end, math.inf if ledger.keeps_all else spent_at)
        ledger.compact()
