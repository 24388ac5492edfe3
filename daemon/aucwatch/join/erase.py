"""Take a model's or a version's ids out of the ledger."""

from collections.abc import Collection

from aucwatch.join.entries import (
    GONE,
    REMEMBERED,
    STANDING_VERDICT,
    WAITING_LABEL,
    WAITING_PREDICTION,
    Label,
    Prediction,
    Verdict,
)
from aucwatch.join.ledger import Ledger


def erase(ledger: Ledger, serials: Collection[int], models: Collection[str], version: str | None) -> None:
    """Erase the scores of the versions with these serial numbers, and the labels that name one of the models.

    With `version`, only the labels that name it too. A label that names no model may be another's, and stays.
    """
    for chunk in ledger.chunks.values():
        for address, entry in ledger.entries(chunk, REMEMBERED, WAITING_PREDICTION, WAITING_LABEL):
            if (isinstance(entry, Prediction) and entry.version in serials) or (
                isinstance(entry, Label) and entry.model in models and version in (None, entry.version)
            ):
                ledger.set_state(address, GONE)
    for chunk in ledger.chunks.values():
        if ledger.holds(chunk, STANDING_VERDICT):
            for address, entry in ledger.entries(chunk, STANDING_VERDICT):
                if isinstance(entry, Verdict) and ledger.states[entry.prediction] == GONE:
                    ledger.set_state(address, GONE)
    ledger.compact()
