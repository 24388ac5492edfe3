"""Change the pairs that streams already hold, as if the right label had come first."""

import numpy as np

from aucsketch.arrays import Ints
from aucsketch.windows import Correction, correct
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.joined import JoinedRows, one_against_rest
from aucwatch.monitor.stream import Stream


def correct_stream(stream: Stream, joined: JoinedRows, rows: Ints, catalog: Catalog) -> None:
    """Every row replaces what a prediction had ended with."""
    settings, was = stream.settings, joined.as_replaced()
    stream.state.pending += int(np.count_nonzero(~joined.ends[rows]))
    if not len(rows := rows[(was.outcome[rows] >= 0) | (joined.outcome[rows] >= 0)]):
        return
    kinds = np.select(
        [was.outcome[rows] < 0, joined.outcome[rows] < 0], [Correction.INSERT, Correction.REMOVE], Correction.RELABEL
    )
    old, new = was.pairs(settings, rows), joined.pairs(settings, rows)
    if settings.labels.release == "on_maturity":
        new.time = new.prediction_time + settings.labels.wait
    for each, index in catalog.with_classes(stream):
        each.advance(joined.moment.item(rows[-1]))
        both = (old, new) if index is None else (one_against_rest(old, index), one_against_rest(new, index))
        correct(each.log, list(each.windows.values()), kinds, *both)
        each.due = -np.inf
