"""Notice when labels and predictions both come, and almost none meet. It is no part of the stored state."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Ints
from aucwatch.events import Batch
from aucwatch.history.rules import Join
from aucwatch.history.statuses import NEW_LABEL, NEW_SCORE, WAITING_CORRECTION
from aucwatch.monitor.joined import groups

_FEWEST, _REMEMBERED = 20, 1000
_MEETING = 0.02
_EXAMPLES = 3

NOTHING_JOINS = (
    "Labels and predictions both arrive, but almost none meet. Check that both sides spell ids, models and versions "
    "alike. In a new installation, the labels may be for predictions that were made before it began."
)


class JoinFailure(Struct):
    model: str | None
    """That the labels name."""
    label_ids: list[str]
    prediction_ids: list[str]


class JoinHealth:
    def __init__(self) -> None:
        self._recent: dict[str | None, tuple[float, float, list[str]]] = {}
        """By the model that labels name: about the last thousand, how many of them met, and the last unmatched ids."""
        self._predictions: dict[str, list[str]] = {}

    def note(self, batch: Batch, statuses: Ints, pairs: Flags, join: Join) -> None:
        for code, rows in groups(batch.model.codes[waiting := np.flatnonzero((statuses == NEW_SCORE) & ~pairs)]):
            name, ids = (
                batch.model.values[code] or "",
                [(batch.id or ())[row] or "" for row in waiting[rows[-_EXAMPLES:]]],
            )
            self._predictions[name] = [*self._predictions.get(name, ()), *ids][-_EXAMPLES:]
        labels, new_labels = Counter[str | None](), (statuses == NEW_LABEL) | (statuses == WAITING_CORRECTION)
        for code, count in enumerate(np.bincount(batch.model.codes[new_labels]).tolist()):
            labels[batch.model.values[code]] += count
        unmatched, claimed = join.unmatched, join.claimed
        lost, found = (Counter(label.model for label in some) for some in (unmatched, claimed))
        for model in labels.keys() | found.keys():
            if model in self._recent or len(self._recent) < _REMEMBERED:
                count, met, ids = self._recent.get(model, (0.0, 0.0, []))
                new = labels.get(model, 0)
                kept = (1 - 1 / _REMEMBERED) ** new
                ids = ids + [label.id for label in unmatched[-100:] if label.model == model]
                self._recent[model] = (
                    count * kept + new,
                    met * kept + new - lost[model] + found[model],
                    ids[-_EXAMPLES:],
                )

    def failures(self, pending: Mapping[str, int]) -> list[JoinFailure]:
        """`pending` has each model's waiting predictions. Labels may name a model that has none, by a slip."""
        found = []
        for model, (count, met, ids) in self._recent.copy().items():
            waiting = {name: n for name, n in pending.items() if n and (name == model or model not in pending)}
            if count > _FEWEST - 1 and met < _MEETING * count and sum(waiting.values()) >= _FEWEST:
                examples = [each for name in waiting for each in self._predictions.get(name, ())]
                found.append(JoinFailure(model, ids, examples[-_EXAMPLES:]))
        return found
