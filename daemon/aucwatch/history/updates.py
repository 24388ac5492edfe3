"""What has happened to held predictions, as rows for the streams."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints, Keys
from aucwatch.events import Texts
from aucwatch.history.cells import Heads
from aucwatch.history.entries import Prediction
from aucwatch.monitor.joined import JoinedRows, Replaced, packed_features

_BARE = Prediction("", 0.0, 0.0, 0, 0.0)


class Update(Struct, gc=False):
    """A label has found a prediction, or has been taken back."""

    prediction: Prediction
    outcome: int
    time: float
    weight: float | None
    """The label's."""
    meets: bool
    ends: bool
    labelled: bool = True
    replaced: Replaced | None = None


def rows_of(updates: Sequence[Update], keys: Keys, moment: Floats) -> JoinedRows:
    outcome, time = np.array([update.outcome for update in updates]), np.array([update.time for update in updates])
    rows = rows_about(Heads.of([update.prediction for update in updates]), keys, moment, outcome, time)
    rows.meets[:] = [update.meets for update in updates]
    rows.ends[:] = [update.ends for update in updates]
    rows.labelled[:] = [update.labelled for update in updates]
    if any(weights := [update.weight for update in updates]):
        rows.label_weight = np.array(weights, np.float64)
    if any(replaced := [update.replaced for update in updates]):
        rows.replaced = np.fromiter(replaced, object, len(updates))
    return rows


def rows_about(predictions: Heads, keys: Keys, moment: Floats, outcome: Ints, time: Floats) -> JoinedRows:
    """Rows that end with a label, and do not meet one. The caller changes the flags where that is not so."""
    count = len(keys)
    rows = JoinedRows(
        version=predictions.version,
        begins=np.zeros(count, np.bool_),
        meets=np.zeros(count, np.bool_),
        ends=np.ones(count, np.bool_),
        labelled=np.ones(count, np.bool_),
        outcome=outcome,
        score=predictions.score,
        time=_stated(time),
        predicted=_stated(predictions.time),
        moment=moment,
        weight=np.ones(count),
        key=keys,
        segments={},
    )
    if any(whole := predictions.whole.tolist()):
        _add_rest(rows, [prediction or _BARE for prediction in whole])
    return rows


def _add_rest(rows: JoinedRows, predictions: list[Prediction]) -> None:
    scores = [prediction.score for prediction in predictions]
    if list in set(map(type, scores)):
        rows.class_scores = np.fromiter((each if type(each) is list else None for each in scores), object, len(scores))
    no_segments: dict[str, str | None] = {}
    segments = [prediction.segments or no_segments for prediction in predictions]
    rows.segments = {name: Texts.of([values.get(name) for values in segments]) for name in set[str]().union(*segments)}
    rows.weight = np.array([prediction.weight or 1.0 for prediction in predictions])
    rows.features = packed_features([prediction.features for prediction in predictions])


def _stated(times: Floats) -> Floats:
    return np.where(np.isinf(times), np.nan, times)
