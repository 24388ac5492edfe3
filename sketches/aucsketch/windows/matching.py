"""Which of a log's pairs a batch of corrections names, and what becomes of each once all are applied in order."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.pairs import Pairs
from aucsketch.windows.block import Block
from aucsketch.windows.log import PairLog
from aucsketch.windows.time_queue import as_complex


class Correction(IntEnum):
    RELABEL = 0
    REMOVE = 1
    INSERT = 2


@dataclass(slots=True)
class Edit:
    """What becomes of some rows of a block."""

    block: Block
    rows: Ints
    kept: Flags
    label: NDArray[Any]
    weight: Floats | None


def match(log: PairLog, kinds: NDArray[Any], old: Pairs, new: Pairs) -> tuple[list[Edit], Pairs, Flags]:
    """The edits, the pairs to insert, and for each correction whether it had a pair to work on."""
    inserts = kinds == Correction.INSERT
    logged = _candidates(log, old[~inserts])
    # Pairs to insert are candidates too, once their turn has come.
    pool = Pairs.concat([*(block.columns[rows] for block, rows in logged), new[inserts]])
    if pool.weight is None and new.weight is not None:
        pool.weight = np.ones(len(pool))
    in_log = len(pool) - int(inserts.sum())
    present = np.arange(len(pool)) < in_log
    label, weight = pool.label.copy(), None if pool.weight is None else pool.weight.copy()

    names, wanted = _names(pool), _names(old)
    order = names.argsort(kind="stable")
    firsts, stops = (names[order].searchsorted(wanted, side).tolist() for side in ("left", "right"))
    found, next_insert = inserts.copy(), in_log
    for index, kind in enumerate(kinds.tolist()):
        if kind == Correction.INSERT:
            present[next_insert] = True
            next_insert += 1
            continue
        alike = order[firsts[index] : stops[index]]
        if (row := _choose(pool, alike[present[alike]], old, index)) is None:
            continue
        found[index] = True
        if kind == Correction.REMOVE:
            present[row] = False
            continue
        pool.label[row] = new.label[index]
        if pool.weight is not None and new.weight is not None:
            pool.weight[row] = new.weight[index]

    changed = ~present | (pool.label != label) | (pool.weight != weight)
    edits, first = [], 0
    for block, rows in logged:
        if len(own := np.flatnonzero(changed[first : first + len(rows)])):
            result = pool[first + own]
            edits.append(Edit(block, rows[own], present[first + own], result.label, result.weight))
        first += len(rows)
    return edits, pool[in_log:][present[in_log:]], found


def _candidates(log: PairLog, sought: Pairs) -> list[tuple[Block, Ints]]:
    """The rows that may be among these pairs. Only blocks that span one of their prediction times are read."""
    sought = sought[_prediction_times(sought).argsort()]
    times, scores = _prediction_times(sought), _first_scores(sought)
    blocks = log.blocks(0, log.end)
    bounds = [block.bounds() for block in blocks]
    firsts = times.searchsorted([each.oldest_prediction for each in bounds], "left")
    stops = times.searchsorted([each.newest_prediction for each in bounds], "right")
    keys = np.sort(sought.key) if sought.key is not None and sought.key.all() else None
    names = np.sort(as_complex(times, scores))
    candidates = []
    for index in np.flatnonzero(firsts < stops).tolist():
        block = blocks[index]
        own = block.columns[: block.size]
        if keys is None or own.key is None:
            rows = np.arange(block.size)
        else:
            rows = np.flatnonzero(_among(own.key, keys) | (own.key == 0))
        rows = rows[_among(_names(own[rows]), names[firsts[index] : stops[index]])]
        if len(rows):
            candidates.append((block, rows))
    return candidates


def _choose(pool: Pairs, rows: Ints, old: Pairs, index: int) -> int | None:
    """Of rows with the right name, the last with the right key; failing that, the last with no key and the label."""
    if pool.score.ndim > 1:
        rows = rows[(pool.score[rows] == old.score[index]).all(axis=1)]
    if pool.key is not None and old.key is not None and old.key[index]:
        keys = pool.key[rows]
        if len(same := rows[keys == old.key[index]]):
            return int(same[-1])
        rows = rows[keys == 0]
    rows = rows[pool.label[rows] == old.label[index]]
    if pool.weight is not None and old.weight is not None and len(same := rows[pool.weight[rows] == old.weight[index]]):
        rows = same
    return int(rows[-1]) if len(rows) else None


def _among(values: NDArray[Any], ascending: NDArray[Any]) -> Flags:
    """Like `np.isin`, which would sort a large batch again for each block."""
    found: Flags = ascending.take(ascending.searchsorted(values), mode="clip") == values
    return found


def _names(pairs: Pairs) -> NDArray[np.complex128]:
    return as_complex(_prediction_times(pairs), _first_scores(pairs))


def _prediction_times(pairs: Pairs) -> Floats:
    """With -inf for NaN, so that two unknown times are equal."""
    return np.fmax(pairs.prediction_time, -math.inf)


def _first_scores(pairs: Pairs) -> Floats:
    return pairs.score if pairs.score.ndim == 1 else pairs.score[:, 0]
