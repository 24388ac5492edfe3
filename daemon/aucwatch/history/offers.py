"""What one label does to one prediction: it meets it, corrects it, or changes nothing."""

import math

from aucwatch.clock import Clock
from aucwatch.config.model import Labels
from aucwatch.history.entries import (
    GONE,
    MATCHED_LABEL,
    REMEMBERED,
    WAITING_PREDICTION,
    Entry,
    Held,
    Label,
    MatchedLabel,
    Prediction,
    Standing,
)
from aucwatch.history.ledger import Ledger
from aucwatch.history.standing import Scorer
from aucwatch.history.statuses import (
    CONFLICTING,
    CORRECTED,
    DUPLICATE,
    LATE,
    NEW_LABEL,
)
from aucwatch.history.updates import Update
from aucwatch.history.waits import is_over, outcome_if_missing
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.joined import NO_OUTCOME, Replaced


class Offers:
    """For one batch. Afterwards `updates` has the predictions that labels found, and `update_rows` by which row."""

    def __init__(self, ledger: Ledger, catalog: Catalog, clock: Clock) -> None:
        self._ledger, self._catalog, self._clock = ledger, catalog, clock
        self._scorers: dict[int, Scorer | None] = {}
        self._row = self._key = 0
        self._of_id: Held = []
        self.updates: list[Update] = []
        self.update_rows: list[int] = []
        self.unmatched: list[Label] = []
        """The labels that found no prediction."""
        self.claimed: list[Label] = []
        """The waiting labels that a prediction found."""
        self.id_seconds = 0.0
        """The sum of the waits of the entries added."""

    def _offer(self, label: Label, address: int, prediction: Prediction, scorer: Scorer, known: Held) -> int:
        """What the label is to one prediction, which takes it if it should."""
        state, clock = self._ledger.states[address], self._clock
        if prediction.score is None:
            return CONFLICTING if label.replace else DUPLICATE
        late = scorer.is_dated_late(label, prediction) or is_over(
            prediction, state, scorer.rules_for(label), clock, label.arrival
        )
        was, matched = None, None
        if len(known) > 1 or state != WAITING_PREDICTION:
            was, matched = scorer.standing(address, prediction, known), self._matched(address, known)
            late = late or (label.replace and self._is_scored_again(prediction, known))
        new = scorer.after(was, label, prediction)
        if label.replace:
            if (was and (was.outcome, was.time, was.weight)) == (new and (new.outcome, new.time, new.weight)):
                return DUPLICATE
        elif state != WAITING_PREDICTION or not scorer.overrides(
            label, was if matched else None, matched[1].time if matched else 0
        ):
            late = late or was is None
            new = None
        if late or (new is None and not label.replace):
            return (
                DUPLICATE
                if was and was.outcome == scorer.outcomes.get(label.spelling)
                else LATE
                if late
                else CONFLICTING
            )

        assert label.served is not None
        label.served.append(address)
        if state != WAITING_PREDICTION:
            self._correct_released(address, prediction, scorer, new, was, label.arrival)
            return CORRECTED
        if matched:
            self._ledger.set_state(matched[0], GONE)
        self._meet(address, prediction, scorer, known, new, label.time, label.arrival, was if matched else None)
        return CORRECTED if matched and label.replace else NEW_LABEL

    def _meet(
        self,
        address: int,
        prediction: Prediction,
        scorer: Scorer,
        known: Held,
        new: Standing | None,
        time: float,
        arrival: float,
        was: Standing | None = None,
    ) -> None:
        """A waiting prediction gets a label, or loses the one that it was to mature with."""
        if new and scorer.matures:
            time = prediction.time if time == math.inf else time
            matched = MatchedLabel(prediction.id, time, arrival, address, new.outcome, new.weight)
            self._hold(matched, MATCHED_LABEL, scorer.rules, known)
        elif new:
            self._ledger.set_state(address, REMEMBERED)
        replaced = Replaced(was.outcome, was.time, was.weight, labelled=True, ended=False) if was else None
        self._update(prediction, new, NO_OUTCOME, bool(new) and not scorer.matures, replaced)

    def _correct_released(
        self,
        address: int,
        prediction: Prediction,
        scorer: Scorer,
        new: Standing | None,
        was: Standing | None,
        now: float,
    ) -> None:
        missing = outcome_if_missing(scorer.rules)
        # While time is held back no wait looks over, but one that has matured would lose its place by waiting again.
        matured = scorer.matures and prediction.outcome is None and now > prediction.time + scorer.rules.wait
        if waits_again := not (new or matured or is_over(prediction, REMEMBERED, scorer.rules, self._clock, now)):
            self._ledger.reopen(address)
        old = was or Standing(missing, math.nan)
        replaced = Replaced(old.outcome, old.time, old.weight, labelled=was is not None, ended=True)
        self._update(prediction, new, NO_OUTCOME if waits_again else missing, not waits_again, replaced)

    def _update(
        self, prediction: Prediction, new: Standing | None, missing: int, ends: bool, was: Replaced | None
    ) -> None:
        if new:
            self.updates.append(Update(prediction, new.outcome, new.time, new.weight, True, ends, True, was))
        else:
            self.updates.append(Update(prediction, missing, math.nan, None, False, ends, False, was))
        self.update_rows.append(self._row)

    def _matched(self, address: int, known: Held) -> tuple[int, MatchedLabel] | None:
        for other, entry in known:
            if type(entry) is MatchedLabel and entry.prediction == address and self._ledger.states[other] != GONE:
                return other, entry
        return None

    @staticmethod
    def _is_scored_again(prediction: Prediction, known: Held) -> bool:
        """A correction is for the latest use of an id."""
        return any(
            type(entry) is Prediction and entry.version == prediction.version and entry.arrival > prediction.arrival
            for _, entry in known
        )

    def _hold(self, entry: Entry, state: int, rules: Labels, known: Held) -> int:
        address = self._ledger.add(entry, self._key, state, (rules.wait, rules.correct_for))
        known.append((address, entry))
        if known is not self._of_id:
            self._of_id.append((address, entry))
        self.id_seconds += rules.wait + rules.correct_for
        return address

    def _scorer(self, serial: int) -> Scorer | None:
        """None for a version that has retired."""
        if serial not in self._scorers:
            version = self._catalog.versions.get(serial)
            self._scorers[serial] = Scorer.of(version, self._catalog.settings.of(version.model)) if version else None
        return self._scorers[serial]
