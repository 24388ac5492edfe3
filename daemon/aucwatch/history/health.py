"""Notice when labels and predictions both come, and almost none meet. It is no part of the stored state."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Ints, groups
from aucwatch.decode.unmatched import why_unmatched
from aucwatch.events import Batch, Texts
from aucwatch.history.rules import NEW_LABEL, NEW_SCORE, WAITING_CORRECTION

_FEWEST, _REMEMBERED = 20, 1000
_MEETING = 0.02
_EXAMPLES, _SHOWN = 50, 3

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

    def note(self, batch: Batch, statuses: Ints, unmatched: Ints, claimed: Texts) -> None:
        """`unmatched` has the events that found no prediction, and `claimed` the models of such that now have."""
        assert batch.id is not None
        ids, waiting = batch.id, np.flatnonzero((statuses == NEW_SCORE) & batch.label.among({None}))
        for code, rows in groups(batch.model.codes[waiting]):
            name, examples = batch.model.values[code] or "", ids[waiting[rows[-_EXAMPLES:]]].tolist()
            self._predictions[name] = [*self._predictions.get(name, ()), *map(bytes.decode, examples)][-_EXAMPLES:]
        labels = _counted(batch.model[(statuses == NEW_LABEL) | (statuses == WAITING_CORRECTION)])
        lost, found = _counted(batch.model[unmatched]), _counted(claimed)
        last = list(zip(batch.model[unmatched[-100:]].cells(), unmatched[-100:].tolist(), strict=True))
        for model in labels.keys() | found.keys():
            if model in self._recent or len(self._recent) < _REMEMBERED:
                count, met, examples = self._recent.get(model, (0.0, 0.0, []))
                new, examples = labels[model], examples + [ids[row].decode() for name, row in last if name == model]
                kept = (1 - 1 / _REMEMBERED) ** new
                met = met * kept + new - lost[model] + found[model]
                self._recent[model] = count * kept + new, met, examples[-_EXAMPLES:]

    def failures(self, pending: Mapping[str, int]) -> list[JoinFailure]:
        """`pending` has each model's waiting predictions. Labels may name a model that has none, by a slip."""
        found = []
        for model, (count, met, ids) in self._recent.copy().items():
            waiting = {name: n for name, n in pending.items() if n and (name == model or model not in pending)}
            if count > _FEWEST - 1 and met < _MEETING * count and sum(waiting.values()) >= _FEWEST:
                examples = [each for name in waiting for each in self._predictions.get(name, ())]
                found.append(JoinFailure(model, ids[-_SHOWN:], examples[-_SHOWN:]))
        return found

    def causes(self, models: Collection[str]) -> list[str]:
        """Where the spelling of the ids shows why labels find no prediction, even if others do."""
        found = []
        for model, (count, met, ids) in self._recent.copy().items():
            if count - met > max(0.5, _MEETING * count):
                names = [model] if model and model in models else models
                cause = why_unmatched(ids, [each for name in names for each in self._predictions.get(name, ())])
                found += [f"Labels find no prediction. {cause}"] * bool(cause)
        return list(dict.fromkeys(found))


def _counted(models: Texts) -> Counter[str | None]:
    counts = Counter[str | None]()
    for code, count in enumerate(np.bincount(models.codes).tolist()):
        counts[models.values[code]] += count
    return +counts
