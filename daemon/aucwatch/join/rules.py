"""What each event with an id does. The rules:

- A prediction waits for a label, or takes one that is waiting. A label serves every waiting prediction in its scope
  whose model can read it, and stays for versions that score the id later.
- A label counts for a prediction unless either's wait is over or the label states a time past the prediction's wait.
- `on_label` releases the pair at once. `on_maturity` keeps the newest matched label until the wait ends.
- A pair whose prediction is waiting is that prediction's label. Any other pair is released as it is.
- A score is a duplicate when its version scored the id within the wait. A label is one when it changes nothing for
  any prediction and the id has a label already.
- To an event from Kafka, whatever has its id but a time more than a wait away is another use of that id.
- At `limits.ids`, an event that would have to wait is refused.
"""

import math
from dataclasses import dataclass

from aucsketch.arrays import Floats, Ints, Keys
from aucwatch.clock import Clock
from aucwatch.config.model import Labels
from aucwatch.events import Batch, Reason, outcomes
from aucwatch.join.arrivals import Arrivals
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
from aucwatch.join.ledger import Ledger
from aucwatch.join.waits import Update, is_over, label_rules
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.version import Version

# The status of an event. The first three are accepted.
NEW_SCORE, NEW_LABEL, SAMPLED_OUT, DUPLICATE, NO_ROOM_FOR_ID, NO_ROOM_FOR_VERSION = range(STATUSES := 6)
REFUSALS = {
    NO_ROOM_FOR_ID: (Reason.TOO_MANY_IDS, "limits.ids are waiting already; raise it, or lower labels.sample"),
    NO_ROOM_FOR_VERSION: (Reason.TOO_MANY_VERSIONS, "a new model or version would pass limits.versions"),
}

Held = list[tuple[int, Entry]]


@dataclass(slots=True)
class _Scorer:
    """One version with its model's rules, looked up once for each batch."""

    version: Version
    rules: Labels
    outcomes: dict[str, int]


def _near(known: Held, time: float, wait: float) -> Held:
    return [
        (address, entry)
        for address, entry in known
        if (time <= entry.time + wait and entry.time <= time + wait) or isinstance(entry, MatchedLabel)
    ]


class Join:
    """Applies one batch. Afterwards `updates` has the predictions that labels found, and `update_rows` by which row."""

    def __init__(self, ledger: Ledger, catalog: Catalog, clock: Clock) -> None:
        self._ledger, self._catalog, self._clock = ledger, catalog, clock
        self._scorers: dict[int, _Scorer | None] = {}
        self._row = self._key = 0
        self._of_id: Held = []
        self.updates: list[Update] = []
        self.update_rows: list[int] = []
        self.id_seconds = 0.0
        """The sum of the waits of the entries added."""

    def apply(self, batch: Batch, rows: Ints, version: Ints, arrival: Floats) -> tuple[list[int], Keys]:
        """The status and key of each of the rows, which all have ids. `version` is 0 where there is no score."""
        part = batch if len(rows) == len(batch) else batch[rows]
        arrivals = Arrivals(part, version[rows], arrival[rows], self._clock)
        held: dict[str, Held] = {}
        for found in self._ledger.find(arrivals.keys):
            held.setdefault(found[1].id, []).append(found)
        rules_by_model = {model: label_rules(self._catalog.settings, model) for model in part.model.values}
        if self._hold_all_if_new(arrivals, held, set(rules_by_model.values())):
            statuses = [NEW_SCORE] * len(rows)
        else:
            statuses = []
            entries, keys = arrivals.entries(self._catalog.settings), arrivals.keys.tolist()
            events = zip(rows.tolist(), keys, entries, arrivals.version, arrivals.models, strict=True)
            for self._row, self._key, entry, serial, model in events:
                statuses.append(self._take(entry, serial, rules_by_model[model], held))
        self._ledger.commit()
        return statuses, arrivals.keys

    def _hold_all_if_new(self, arrivals: Arrivals, held: dict[str, Held], every_rules: set[Labels]) -> bool:
        """The usual batch of scores needs no decisions: its ids are all new, and all are treated alike."""
        ids, pairs = arrivals.ids, bool(arrivals.labelled.all())
        if len(every_rules) != 1 or 0 in arrivals.version or (not pairs and arrivals.labelled.any()):
            return False
        [rules], room = every_rules, self._catalog.settings.limits.ids - self._ledger.waiting
        if rules.sample < 1 or len(ids) > room or len(set(ids)) < len(ids) or not held.keys().isdisjoint(ids):
            return False
        entries = arrivals.as_past_pairs() if pairs else arrivals.entries(self._catalog.settings)
        self._ledger.add_many(entries, arrivals.keys.tolist(), REMEMBERED if pairs else WAITING_PREDICTION, rules.wait)
        self.id_seconds += rules.wait * len(ids)
        return True

    def _take(self, entry: Prediction | Label, serial: int, rules: Labels, held: dict[str, Held]) -> int:
        # The lower half of the key, since the index spreads ids by the upper.
        if rules.sample < 1 and self._key & 0xFFFF_FFFF >= rules.sample * 2**32:
            return SAMPLED_OUT
        known = self._of_id = held.setdefault(entry.id, [])
        if known and self._clock.logged:
            known = _near(known, entry.time, rules.wait)
        scorer = self._scorer(serial) if serial else None
        if isinstance(entry, Label):
            entry.place = len(self._of_id)
            return self._pair(entry, scorer, known) if scorer else self._label(entry, rules, known)
        assert scorer is not None
        return self._predict(entry, scorer, known)

    def _predict(self, prediction: Prediction, scorer: _Scorer, known: Held) -> int:
        labels = None
        if known:
            if self._earlier_score(scorer, known, prediction.arrival):
                return DUPLICATE
            labels = [
                (address, entry)
                for address, entry in known
                if isinstance(entry, Label)
                and not is_over(entry, self._ledger.states[address], scorer.rules, self._clock, prediction.arrival)
                and self._counts_for(entry, prediction, scorer)
            ]
        if not labels and self._ledger.waiting >= self._catalog.settings.limits.ids:
            return NO_ROOM_FOR_ID
        address = self._hold(prediction, WAITING_PREDICTION, scorer.rules, known)
        if labels:
            labels.sort(key=lambda found: (found[1].arrival, found[1].place))
            for label_address, label in labels:
                self._ledger.set_state(label_address, REMEMBERED)
                if self._ledger.states[address] == WAITING_PREDICTION:
                    self._serve(label, address, prediction, scorer, known)
        return NEW_SCORE

    def _pair(self, label: Label, scorer: _Scorer, known: Held) -> int:
        earlier = self._earlier_score(scorer, known, label.arrival) if known else None
        if earlier is None:
            pair = Prediction(label.id, label.time, label.arrival, scorer.version.serial, None)
            self._hold(pair, REMEMBERED, scorer.rules, known)
            return NEW_SCORE
        if not self._offer(label, *earlier, known):
            return DUPLICATE
        self._hold(label, REMEMBERED, scorer.rules, known)
        return NEW_LABEL

    def _label(self, label: Label, rules: Labels, known: Held) -> int:
        served = False
        # Serving may add matched labels to `known`, which this loop passes over.
        for address, entry in known:
            if type(entry) is Prediction and self._offer(label, address, entry, known):
                served = True
        if not served:
            if any(self._stands_before(label, rules, address, entry) for address, entry in known):
                return DUPLICATE
            if self._ledger.waiting >= self._catalog.settings.limits.ids:
                return NO_ROOM_FOR_ID
        self._hold(label, REMEMBERED if served else WAITING_LABEL, rules, known)
        return NEW_LABEL

    def _offer(self, label: Label, address: int, prediction: Prediction, known: Held) -> bool:
        """Whether the prediction took the label."""
        scorer = self._scorers.get(prediction.version) or self._scorer(prediction.version)
        return (
            scorer is not None
            and self._ledger.states[address] == WAITING_PREDICTION
            and self._counts_for(label, prediction, scorer)
            and not is_over(prediction, WAITING_PREDICTION, scorer.rules, self._clock, label.arrival)
            and self._serve(label, address, prediction, scorer, known)
        )

    def _serve(self, label: Label, address: int, prediction: Prediction, scorer: _Scorer, known: Held) -> bool:
        ledger, matures = self._ledger, scorer.rules.release == "on_maturity"
        time = prediction.time if label.time == math.inf else label.time
        outcome, replaces = scorer.outcomes[label.spelling], False
        for other, entry in known:
            if type(entry) is MatchedLabel and entry.prediction == address and ledger.states[other] != GONE:
                if not matures or time < entry.time:
                    return False
                ledger.set_state(other, GONE)
                replaces = True
        if matures:
            matched = MatchedLabel(label.id, time, label.arrival, address, outcome, label.weight)
            self._hold(matched, MATCHED_LABEL, scorer.rules, known)
        else:
            ledger.set_state(address, REMEMBERED)
        self.updates.append(
            Update(prediction, outcome, math.inf if replaces else time, label.weight, True, not matures)
        )
        self.update_rows.append(self._row)
        return True

    @staticmethod
    def _counts_for(label: Label, prediction: Prediction, scorer: _Scorer) -> bool:
        return (
            label.model in (None, scorer.version.model)
            and label.version in (None, scorer.version.name)
            and label.spelling in scorer.outcomes
            and not (label.states_time and label.time > prediction.time + scorer.rules.wait)
        )

    def _earlier_score(self, scorer: _Scorer, known: Held, now: float) -> tuple[int, Prediction] | None:
        for address, entry in known:
            if (
                isinstance(entry, Prediction)
                and entry.version == scorer.version.serial
                and self._is_recent(address, entry, scorer.rules, now)
            ):
                return address, entry
        return None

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
                and not (may_replace and label.time >= entry.time)
                and self._is_recent(address, entry, its_rules, label.arrival)
            )
        if isinstance(entry, Prediction) and entry.score is None and (scorer := self._scorer(entry.version)):
            return (
                label.model in (None, scorer.version.model)
                and label.version in (None, scorer.version.name)
                and self._is_recent(address, entry, scorer.rules, label.arrival)
            )
        return False

    def _is_recent(self, address: int, entry: Entry, rules: Labels, now: float) -> bool:
        if now <= max(entry.arrival, entry.time) + rules.wait:
            return True
        state = self._ledger.states[address]
        return state != REMEMBERED and not is_over(entry, state, rules, self._clock, now)

    def _hold(self, entry: Entry, state: int, rules: Labels, known: Held) -> int:
        address = self._ledger.add(entry, self._key, state, rules.wait)
        known.append((address, entry))
        if known is not self._of_id:
            self._of_id.append((address, entry))
        self.id_seconds += rules.wait
        return address

    def _scorer(self, serial: int) -> _Scorer | None:
        """None for a version that has retired."""
        if serial not in self._scorers:
            self._scorers[serial] = None
            if version := self._catalog.versions.get(serial):
                settings = self._catalog.settings.of(version.model)
                self._scorers[serial] = _Scorer(version, settings.labels, outcomes(settings))
        return self._scorers[serial]
