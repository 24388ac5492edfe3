"""What each event with an id does. The rules:

- A prediction waits for a label, or takes one that is waiting. A label serves every waiting prediction in its scope
  whose model can read it, and stays for versions that score the id later.
- A label counts for a prediction unless either's wait is over or the label states a time past the prediction's wait.
- `on_label` releases the pair at once. `on_maturity` keeps the newest label until the wait ends.
- A correction takes the place of the standing label, until `correct_for` after the wait. Only another correction can
  replace it. One that takes the label back leaves the prediction as if it had never had one.
- A pair whose prediction is known is that prediction's label. Any other pair is released as it is.
- A score is a duplicate when its version scored the id within the wait. A label is one when it changes nothing for
  any prediction and the id has a label already.
- To an event from Kafka, whatever has its id but a time more than a wait away is another use of that id.
- At `limits.ids`, an event that would have to wait is refused.
"""

from collections.abc import Iterable

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.config.model import DEFAULT_MODEL, Labels
from aucwatch.events import outcomes
from aucwatch.history.arrivals import Arrivals
from aucwatch.history.entries import (
    REMEMBERED,
    WAITING_LABEL,
    WAITING_PREDICTION,
    Entry,
    Held,
    Label,
    MatchedLabel,
    Prediction,
)
from aucwatch.history.first_labels import UNDECIDED, FirstLabels
from aucwatch.history.standing import Scorer, in_order
from aucwatch.history.statuses import (
    CONFLICTING,
    CORRECTED,
    DUPLICATE,
    LATE,
    LATE_DUPLICATE,
    NEW_LABEL,
    NEW_SCORE,
    NO_ROOM_FOR_ID,
    RESCORED,
    SAMPLED_OUT,
    WAITING_CORRECTION,
)
from aucwatch.history.waits import is_over, label_rules


def _near(known: Held, time: float, wait: float) -> Held:
    return [
        (address, entry)
        for address, entry in known
        if (time <= entry.time + wait and entry.time <= time + wait) or isinstance(entry, MatchedLabel)
    ]


class Join(FirstLabels):
    """Applies one batch."""

    def apply(self, arrivals: Arrivals, rows: Ints) -> Ints:
        """The status of each event. `rows` says where they stand in their batch."""
        hits, addresses = self._ledger.locate(arrivals.keys)
        statuses = self._decide_usual(arrivals, rows, hits, addresses)
        if len(rest := np.flatnonzero(statuses == UNDECIDED)):
            found = self._ledger.read(addresses[statuses[hits] == UNDECIDED])
            statuses[rest] = self._apply_in_order(arrivals.only(rest), rows[rest], found)
        self._deferred.finish()
        self._ledger.commit()
        return statuses

    def _apply_in_order(self, arrivals: Arrivals, rows: Ints, found: Iterable[tuple[int, Entry]]) -> list[int]:
        held: dict[str, Held] = {}
        for each in found:
            held.setdefault(each[1].id, []).append(each)
        models = arrivals.batch.model.cells()
        rules_by_model = {model: label_rules(self._catalog.settings, model) for model in set(models)}
        statuses, entries, keys = [], arrivals.entries(), arrivals.keys.tolist()
        events = zip(rows.tolist(), keys, entries, arrivals.version.tolist(), models, strict=True)
        for self._row, self._key, entry, serial, model in events:
            self._deferred.place(self._row)
            statuses.append(self._take(entry, serial, rules_by_model[model], held))
        return statuses

    def _take(
        self, event: tuple[Prediction | None, Label | None], serial: int, rules: Labels, held: dict[str, Held]
    ) -> int:
        prediction, label = event
        entry = label or prediction
        assert entry is not None
        # The lower half of the key, since the index spreads ids by the upper.
        if rules.sample < 1 and self._key & 0xFFFF_FFFF >= rules.sample * 2**32:
            # A prediction that was kept under a higher `labels.sample` must still get its label.
            scorers = (self._scorer(each.version) for _, each in held.get(entry.id, ()) if type(each) is Prediction)
            if serial or not label or not any(scorer and scorer.reads(label) for scorer in scorers):
                return SAMPLED_OUT
        known = self._of_id = held.setdefault(entry.id, [])
        if known and self._clock.logged:
            known = _near(known, entry.time, rules.wait + rules.correct_for * bool(label and label.replace))
        if label:
            label.place, label.served = len(self._of_id), []
            if not serial:
                return self._label(label, rules, known)
        scorer = self._scorer(serial)
        assert scorer is not None and prediction is not None
        return self._pair(prediction, label, scorer, known) if label else self._predict(prediction, scorer, known)

    def _predict(self, prediction: Prediction, scorer: Scorer, known: Held) -> int:
        labels = []
        if known:
            if earlier := self._earlier_score(scorer, scorer.rules, known, prediction.arrival):
                return DUPLICATE if earlier[1].score in (None, prediction.score) else RESCORED
            labels = [
                (address, entry)
                for address, entry in known
                if isinstance(entry, Label)
                and not is_over(entry, self._ledger.states[address], scorer.rules, self._clock, prediction.arrival)
                and scorer.reads(entry)
                and not scorer.is_dated_late(entry, prediction)
            ]
        prediction.label, time = (
            scorer.first_standing((label for _, label in labels), prediction) if labels else (None, 0)
        )
        if not prediction.label and self._is_full():
            return NO_ROOM_FOR_ID
        address = self._hold(prediction, WAITING_PREDICTION, scorer.rules, known)
        for label_address, label in labels:
            self.claimed += [label] * (self._ledger.states[label_address] == WAITING_LABEL)
            self._ledger.set_state(label_address, REMEMBERED)
        if prediction.label:
            self._meet(address, prediction, scorer, known, prediction.label, time, prediction.arrival)
        return NEW_SCORE

    def _pair(self, pair: Prediction, label: Label, scorer: Scorer, known: Held) -> int:
        earlier = self._earlier_score(scorer, scorer.rules_for(label), known, label.arrival) if known else None
        if earlier is None:
            self._hold(pair, REMEMBERED, scorer.rules, known)
            return NEW_SCORE
        status = self._offer(label, *earlier, scorer, known)
        if status in (NEW_LABEL, CORRECTED):
            self._hold(label, REMEMBERED, scorer.rules, known)
            return status
        if earlier[1].score not in (None, pair.score):
            return RESCORED
        return LATE_DUPLICATE if status == LATE else status

    def _label(self, label: Label, rules: Labels, known: Held) -> int:
        found = []
        # Serving may add matched labels to `known`, which this loop passes over.
        for address, entry in known:
            if type(entry) is Prediction:
                scorer = self._scorers.get(entry.version) or self._scorer(entry.version)
                if scorer and scorer.reads(label):
                    found.append(self._offer(label, address, entry, scorer, known))
        if label.served:
            self._hold(label, REMEMBERED, rules, known)
            return min(found)
        before = [(address, entry) for address, entry in known if self._stands_before(label, rules, address, entry)]
        last = in_order(entry for _, entry in before if isinstance(entry, Label))[-1:]
        if label.replace and not found:
            return self._correct_waiting(label, rules, known, before, last)
        if (
            (label.replace and LATE not in found)
            or not label.spelling
            or (before and all(each.spelling for each in last))
        ):
            differs = CONFLICTING in found or (not found and not all(self._means_same(label, each) for each in last))
            return CONFLICTING if differs else LATE_DUPLICATE if LATE in found else DUPLICATE
        if self._is_full():
            return NO_ROOM_FOR_ID
        self._hold(label, WAITING_LABEL, rules, known)
        self.unmatched += [label] * (not found)
        return LATE if LATE in found else NEW_LABEL

    def _correct_waiting(self, label: Label, rules: Labels, known: Held, before: Held, last: list[Label]) -> int:
        """A correction that has come before its prediction."""
        if (self._means_same(label, last[0]) and label.weight == last[0].weight) if last else not label.spelling:
            return DUPLICATE
        for address, entry in before:
            if isinstance(entry, Label) and (entry.model, entry.version) == (label.model, label.version):
                self._ledger.set_state(address, REMEMBERED)
        if not last and self._is_full():
            return NO_ROOM_FOR_ID
        self._hold(label, WAITING_LABEL if label.spelling else REMEMBERED, rules, known)
        self.unmatched += [label] * (not last)
        return CORRECTED if last else WAITING_CORRECTION

    def _earlier_score(self, scorer: Scorer, rules: Labels, known: Held, now: float) -> tuple[int, Prediction] | None:
        found = [
            (address, entry)
            for address, entry in known
            if isinstance(entry, Prediction)
            and entry.version == scorer.version.serial
            and self._is_recent(address, entry, rules, now)
        ]
        return max(found, key=lambda each: each[1].arrival, default=None)

    def _stands_before(self, label: Label, rules: Labels, address: int, entry: Entry) -> bool:
        """Whether the entry makes a label that served no prediction a second one."""
        if isinstance(entry, Label):
            shares_model = None in (label.model, entry.model) or label.model == entry.model
            shares_version = None in (label.version, entry.version) or label.version == entry.version
            # While both wait for their prediction, the newer may yet replace the older.
            may_replace = rules.release == "on_maturity" and self._ledger.states[address] == WAITING_LABEL
            its_rules = label_rules(self._catalog.settings, entry.model)
            return (
                shares_model
                and shares_version
                and not (may_replace and label.time >= entry.time and not (label.replace or entry.replace))
                and self._is_recent(address, entry, its_rules, label.arrival)
            )
        is_pair = isinstance(entry, Prediction) and (entry.score is None or entry.outcome is not None)
        if is_pair and (scorer := self._scorer(entry.version)):  # type: ignore[union-attr]
            return (
                label.model in (None, scorer.version.model)
                and label.version in (None, scorer.version.name)
                and self._is_recent(address, entry, scorer.rules, label.arrival)
            )
        return False

    def _means_same(self, label: Label, other: Label) -> bool:
        known = outcomes(self._catalog.settings.of(label.model or other.model or DEFAULT_MODEL))
        return known.get(label.spelling, label.spelling) == known.get(other.spelling, other.spelling)

    def _is_recent(self, address: int, entry: Entry, rules: Labels, now: float) -> bool:
        if now <= max(entry.arrival, entry.time) + rules.wait:
            return True
        state = self._ledger.states[address]
        return state != REMEMBERED and not is_over(entry, state, rules, self._clock, now)

    def _is_full(self) -> bool:
        return self._ledger.waiting >= self._catalog.settings.limits.ids
