"""Labels that correct an earlier one, and labels that stand in their prediction's row with a time of their own."""

import re
import secrets

import numpy as np

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.config.spelling import spelling
from aucwatch.decode.raw import Column
from aucwatch.decode.validate.faults import Faults
from aucwatch.decode.validate.texts import distinct
from aucwatch.events import Batch, Reason, Texts, Words, padded

_TRUE = frozenset(["true", "t", "yes", "y", "1"])
_FALSE = frozenset(["false", "f", "no", "n", "0", "", "none", "nan"])
_MADE_UP = re.compile(rb"row-[0-9a-f]{16}-\d+")
_NEEDS_ID = "a correction needs an id; without one it would be added beside the pair that it corrects"
_NOTHING_TO_REPLACE = (
    "a pair with `replace` has no id, so it corrects nothing, and counts as a new pair. "
    "If your field `replace` means something else, name another with `fields: {replace: NAME}`"
)
_NOT_TAKEN_BACK = (
    "an event with a score and no label is a prediction, even with `replace`; to take a label back, leave the score out"
)


def find_corrections(
    columns: dict[str, Column],
    scored: Flags,
    labelled: Flags,
    has_id: Flags,
    filled: bool,
    faults: Faults,
    notices: list[str],
) -> Flags:
    """`filled` says that `replace` is set for a whole input, which may be one of scores alone."""
    marked = _read_replace(columns["replace"], notices)
    stated = np.array([cell is not None for cell in columns.get("label", [None] * len(marked))])
    if ("label" in columns or not filled) and (marked & scored & has_id & ~labelled).any():
        notices.append(_NOT_TAKEN_BACK)
    marked &= labelled | (stated & has_id & ~scored)
    if filled:
        faults.add(marked & ~has_id, Reason.INCOMPLETE, lambda _: _NEEDS_ID)
    elif (marked & ~has_id).any():
        notices.append(_NOTHING_TO_REPLACE)  # Not refused, since the field may be the sender's own.
    return marked & has_id


def _read_replace(cells: Column, notices: list[str]) -> Flags:
    values, codes = distinct(cells)
    words = list(map(spelling, values))
    if not (_TRUE | _FALSE).issuperset(words):
        notices.append("a value of `replace` is neither true nor false, so its label replaces nothing")
    return np.array([word in _TRUE for word in words], np.bool_)[np.asarray(codes, np.intp)]


def make_up_ids(batch: Batch, rows: Flags) -> None:
    """They must differ from those of any other batch, also one that is stored."""
    prefix = f"row-{secrets.token_hex(8)}-".encode()
    ids = [b""] * len(batch) if batch.id is None else batch.id.tolist()
    for row in np.flatnonzero(rows).tolist():
        ids[row] = b"%b%d" % (prefix, row)
    batch.id = padded(ids)


def is_made_up(ids: Words) -> Flags:
    found: Flags = ids.astype("S4") == b"row-"
    found[found] = [bool(_MADE_UP.fullmatch(each)) for each in ids[found].tolist()]
    return found


def split_pairs(batch: Batch, label_time: Floats) -> tuple[Batch, Ints]:
    """Each pair with a label time as a prediction and then a label, and for each row the one that it came from."""
    scored, timed = ~np.isnan(batch.score), ~np.isnan(label_time)
    batch.time = np.where(timed & ~scored, label_time, batch.time)
    split = scored & timed & ~batch.label.among({None})
    if batch.unscored is not None:
        split &= ~batch.unscored
    origin = np.repeat(np.arange(len(batch)), 1 + split)
    is_label = np.diff(origin, prepend=-1) == 0
    is_prediction = split[origin] & ~is_label
    batch = batch[origin]
    batch.label = Texts.same(None, len(batch)).where(is_prediction, batch.label)
    batch.score[is_label] = np.nan
    batch.time[is_label] = label_time[split]
    if batch.class_scores is not None:
        batch.class_scores[is_label] = np.nan
    if batch.replace is not None:
        batch.replace &= ~is_prediction
    return batch, origin
