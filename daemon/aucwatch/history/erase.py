"""Take a model's or a version's ids out of the ledger."""

from collections.abc import Collection

from aucwatch.history.entries import (
    GONE,
    MATCHED_LABEL,
    REMEMBERED,
    WAITING_LABEL,
    WAITING_PREDICTION,
    Label,
    MatchedLabel,
    Prediction,
)
from aucwatch.history.index import keys_of
from aucwatch.history.ledger import Ledger


def erase(ledger: Ledger, serials: Collection[int], models: Collection[str], version: str | None) -> None:
    """Erase the scores of the versions with these serial numbers, and the labels that name one of the models.

    With `version`, only the labels that name it too. Without, also those that name no model and whose id only these
    models have scored.
    """
    for chunk in ledger.chunks.values():
        scored = set()
        for address, entry in ledger.entries(chunk, REMEMBERED, WAITING_PREDICTION, WAITING_LABEL):
            if (isinstance(entry, Prediction) and entry.version in serials) or (
                isinstance(entry, Label) and entry.model in models and version in (None, entry.version)
            ):
                ledger.set_state(address, GONE)
                if isinstance(entry, Prediction):
                    scored.add(entry.id)
        if version is None and scored:
            _erase_orphans(ledger, scored)
    for chunk in ledger.chunks.values():
        if ledger.holds(chunk, MATCHED_LABEL):
            for address, entry in ledger.entries(chunk, MATCHED_LABEL):
                if isinstance(entry, MatchedLabel) and ledger.states[entry.prediction] == GONE:
                    ledger.set_state(address, GONE)
    ledger.compact()


def _erase_orphans(ledger: Ledger, ids: set[str]) -> None:
    """Erase the labels that name no model, of those ids that have no score left."""
    found = list(ledger.read(ledger.locate(keys_of(list(ids)))[1]))
    unscored = ids - {entry.id for _, entry in found if isinstance(entry, Prediction)}
    for address, entry in found:
        if isinstance(entry, Label) and entry.model is None and entry.id in unscored:
            ledger.set_state(address, GONE)
