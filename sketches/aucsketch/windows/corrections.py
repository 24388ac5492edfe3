"""Changing, removing and inserting pairs that a log has moved past. Only the blocks concerned are rewritten."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.pairs import Pairs
from aucsketch.windows.block import Block
from aucsketch.windows.log import PairLog
from aucsketch.windows.matching import Correction, Edit, match
from aucsketch.windows.window import Numbered, Renumbering, Window


def correct(log: PairLog, windows: Sequence[Window], kinds: NDArray[Any], old: Pairs, new: Pairs) -> Flags:
    """Apply corrections in order, to a log and to all of its windows, which must have advanced to its end.

    Row i of `old` and `new` is one pair before and after a `Correction` of `kinds[i]`.

    - RELABEL gives the pair the label of `new`, and its weight if `new` has weights. Its place and time stay.
    - REMOVE takes the pair out. The row of `new` is ignored.
    - INSERT puts `new` after the last pair whose time is not later. The row of `old` is ignored. If that is the end of
      the log, or the time is NaN, it is appended, and `log.end` grows.

    A pair is found by its key, score and prediction time. Where either side has no key, the old label stands in for
    it. The result is False for each RELABEL or REMOVE whose pair the log does not have.
    """
    if not len(kinds) == len(old) == len(new):
        raise ValueError(f"{len(kinds)} corrections need as many pairs, not {len(old)} old and {len(new)} new")
    if not np.isin(kinds, list(Correction)).all():
        raise ValueError("each kind must be a Correction")
    if any(window.stop != log.end for window in windows):
        raise ValueError("every window must advance to the end of the log before a correction")
    edits, inserted, found = match(log, kinds, old, new)
    _tell(windows, [_edit(log, edit) for edit in edits], [])
    if len(inserted):
        _insert(log, windows, inserted[inserted.time.argsort(kind="stable")])
    for window in windows:
        window.settle()
    return found


def _tell(windows: Sequence[Window], changes: list[tuple[Numbered, Numbered]], moves: list[Renumbering]) -> None:
    """Each change is the pairs that one block has lost, and those that it has gained."""
    if not changes:
        return
    lost, gained = (
        Numbered(Pairs.concat([part.pairs for part in side]), np.concatenate([part.number for part in side]))
        for side in zip(*changes, strict=True)
    )
    for window in windows:
        window.withdraw(lost)
        for move in moves:
            window.renumber(move)
        window.admit(gained)


def _edit(log: PairLog, edit: Edit) -> tuple[Numbered, Numbered]:
    block, rows = edit.block, edit.rows
    before, numbers = block.columns[: block.size], block.numbers()
    after = replace(before, label=before.label.copy())
    after.label[rows] = edit.label
    if edit.weight is not None:
        after.weight = np.ones(len(before)) if before.weight is None else before.weight.copy()
        after.weight[rows] = edit.weight
    relabelled = rows[edit.kept]
    change = Numbered(before[rows], numbers[rows]), Numbered(after[relabelled], numbers[relabelled])
    if not edit.kept.all():
        after = replace(after, number=numbers)[np.delete(np.arange(len(before)), rows[~edit.kept])]
        log.renumbered(block)
    log.rewrite(block, after)
    return change


def _insert(log: PairLog, windows: Sequence[Window], pairs: Pairs) -> None:
    """`pairs` ascend in time."""
    floor = min((window.needs()[1][0] for window in windows), default=math.inf)
    changes, moves, placed = [], [], 0
    for block, after_gap, rows in _places(log, pairs.time):
        own = pairs[placed : placed + len(rows)]
        placed += len(rows)
        if after_gap:
            # A pair that belongs somewhere among dropped ones is of use to time windows alone.
            useful = (rows > 0) | (own.time >= floor)
            own, rows = own[useful], rows[useful]
        if len(rows):
            change, move = _insert_into(log, block, own, rows)
            changes.append(change)
            moves.append(move)
    _tell(windows, changes, moves)
    log.append(pairs[placed:])


def _places(log: PairLog, times: Floats) -> Iterator[tuple[Block, bool, Ints]]:
    """Share ascending times out among the blocks, giving the row that each goes before. The rest go at the end."""
    blocks = log.blocks(0, log.end)
    # The earliest time from each block on never falls, however the times are shuffled, so it can be searched.
    onward = _least_onward(np.array([*(block.bounds().earliest for block in blocks), math.inf]))
    stops = times.searchsorted(onward[1:])
    placed = 0
    for index in np.flatnonzero(stops).tolist():
        if stops[index] == placed:
            continue
        block = blocks[index]
        least = _least_onward(np.append(block.columns.time[: block.size], onward[index + 1]))
        rows = least.searchsorted(times[placed : stops[index]], "right")
        # What follows a block's last pair goes to the next block, which leaves any gap before it.
        rows = rows[rows < block.size]
        placed += len(rows)
        yield block, block.start > (blocks[index - 1].stop if index else 0), rows


def _least_onward(values: Floats) -> Floats:
    return np.fmin.accumulate(values[::-1])[::-1]


def _insert_into(log: PairLog, block: Block, pairs: Pairs, rows: Ints) -> tuple[tuple[Numbered, Numbered], Renumbering]:
    """Each pair shares the whole number of the one that it goes before, and those who share one split it evenly.

    So a range between whole numbers, such as a stored piece or a time window's stretch, keeps the pairs that it had.
    """
    before, numbers = block.columns[: block.size], block.numbers()
    source = np.insert(np.arange(block.size), rows, block.size + np.arange(len(pairs)))
    whole = np.floor(np.insert(numbers, rows, numbers[rows]))
    first, stop = whole.searchsorted(whole, "left"), whole.searchsorted(whole, "right")
    after = Pairs.concat([before, pairs])[source]
    after.number = whole + (np.arange(len(whole)) - first) / (stop - first)
    log.renumbered(block)
    log.rewrite(block, after)

    gained = source >= len(before)
    move = Renumbering(block, numbers, after.number[~gained])
    moved = move.before != move.after
    gained[~gained] = moved
    return (Numbered(before[moved], numbers[moved]), Numbered(after[gained], after.number[gained])), move
