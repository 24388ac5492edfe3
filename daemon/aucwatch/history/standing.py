"""Which of an id's labels counts for one prediction. It is worked out when needed, since a second label is rare."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from aucwatch.config.model import Labels, ModelSettings
from aucwatch.events import outcomes
from aucwatch.history.entries import Held, Label, Prediction, Standing
from aucwatch.monitor.version import Version


@dataclass(slots=True)
class Scorer:
    """One version with its model's rules, looked up once for each batch."""

    version: Version
    rules: Labels
    correcting: Labels
    """The rules for a correction, whose wait is longer by `correct_for`."""
    outcomes: dict[str, int]
    matures: bool

    @staticmethod
    def of(version: Version, settings: ModelSettings) -> "Scorer":
        rules = settings.labels
        correcting = replace(rules, wait=rules.wait + rules.correct_for)
        return Scorer(version, rules, correcting, outcomes(settings), rules.release == "on_maturity")

    def reads(self, label: Label) -> bool:
        return (
            label.model in (None, self.version.model)
            and label.version in (None, self.version.name)
            and (label.spelling in self.outcomes or not label.spelling)
        )

    def rules_for(self, label: Label) -> Labels:
        return self.correcting if label.replace else self.rules

    def is_dated_late(self, label: Label, prediction: Prediction) -> bool:
        return label.states_time and label.time > prediction.time + self.rules_for(label).wait

    def overrides(self, label: Label, standing: Standing | None, standing_time: float) -> bool:
        """Whether a label takes the place of the standing one, which last came with that time."""
        if standing is None or label.replace:
            return True
        return self.matures and not standing.corrected and label.time >= standing_time

    def after(self, standing: Standing | None, label: Label, prediction: Prediction) -> Standing | None:
        """The standing label once this one has taken its place."""
        if not label.spelling:
            return None
        outcome = self.outcomes[label.spelling]
        time = prediction.time if label.time == math.inf else label.time
        if standing and (not label.states_time if label.replace else outcome == standing.outcome):
            time = standing.time  # A repeat does not make an outcome younger, nor does an undated correction.
        return Standing(
            outcome,
            min(time, prediction.time + self.rules.wait) if label.replace else time,
            label.weight,
            label.replace,
        )

    def first_standing(self, labels: Iterable[Label], prediction: Prediction) -> tuple[Standing | None, float]:
        """From the labels that came before the prediction, with the time of the last that counted."""
        standing, time = None, -math.inf
        for label in in_order(labels):
            if self.overrides(label, standing, time):
                standing, time = self.after(standing, label, prediction), label.time
        return standing, time

    def standing(self, address: int, prediction: Prediction, known: Held) -> Standing | None:
        standing = prediction.label if prediction.outcome is None else Standing(prediction.outcome, prediction.time)
        for label in in_order(entry for _, entry in known if type(entry) is Label and self.reads(entry)):
            if label.served is None:
                took = not self.is_dated_late(label, prediction)
            else:
                took = address in label.served and label.arrival >= prediction.arrival
            if took:
                standing = self.after(standing, label, prediction)
        return standing


def in_order(labels: Iterable[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: (label.arrival, label.place))
