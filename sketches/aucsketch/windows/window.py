"""What count windows and time windows have in common: everything but the rule for which pairs they hold."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aucsketch import core
from aucsketch.arrays import Flags, Floats
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucsketch.windows.block import Block, Moment
from aucsketch.windows.log import PairLog
from aucsketch.windows.ranking import NO_PAIRS, SMALL, Ranking, least_auc_of

Cursor = tuple[int, float | None, float | None, float]
"""A window's `stop`, its clock, and the time and number of the last pair to leave early. None: there is none."""


class Numbered(NamedTuple):
    """Some of a log's pairs, ascending by number."""

    pairs: Pairs
    number: Floats


class Renumbering(NamedTuple):
    """The numbers of a block's pairs before and after others were inserted among them."""

    block: Block
    before: Floats
    after: Floats


class Window(ABC):
    """Some of a log's pairs.

    A ranked window has its counts and AUC in a core, and ignores weights. An unranked one works them out when they
    are read, and then its AUC follows the weights. Of multiclass pairs it gives no figures. Reading may bring the
    core up to date, so readers need the same lock as writers.
    """

    def __init__(self, log: PairLog, ranked: bool, rebuilds: bool = False, lean: bool = False) -> None:
        self.stop = 0
        """The number of the first pair not yet taken in."""
        self.revision = 0
        """Changes when the contents do, and in `advance` only then. `truncated` can change without it."""
        self._log = log
        self._size = 0
        self._ranking = Ranking(rebuilds, lean) if ranked else None
        self._summary: tuple[int, _Summary] | None = None

    @abstractmethod
    def advance(self, stop: int, now: float) -> None:
        """Take in the log's pairs up to number `stop`, and move the clock to `now`. Neither moves back."""

    @abstractmethod
    def cursor(self) -> Cursor:
        """Plain values from which `resume` rebuilds the window."""

    @abstractmethod
    def resume(self, cursor: Sequence[Any]) -> None:
        """Bring a new window, over a restored log, to the contents that it had at `cursor`."""

    @abstractmethod
    def needs(self) -> tuple[float, Moment]:
        """See `log.Reader`."""

    @abstractmethod
    def withdraw(self, old: Numbered) -> None:
        """For `correct`: these pairs are no longer in the log."""

    @abstractmethod
    def renumber(self, change: Renumbering) -> None:
        """For `correct`: keep the window's edge between the same two pairs."""

    @abstractmethod
    def admit(self, new: Numbered) -> None:
        """For `correct`: these pairs are now in the log, below `stop`."""

    @abstractmethod
    def settle(self) -> None:
        """For `correct`, last: advance to the log's end and return to the right size, leaving the clock alone."""

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """The blocks that may have pairs of this window."""

    @abstractmethod
    def _rows(self, block: Block, awaited: bool = False) -> slice | Flags:
        """Which of a block's `columns` the window holds; with `awaited`, also those that it will hold in time."""

    @property
    def truncated(self) -> bool:
        """Whether a pair that belongs in the window is missing for lack of room."""
        return False

    @property
    def next_change(self) -> float:
        """Before this time, `advance` with no new pair changes neither the contents nor `truncated`. O(1).

        It can be early, but never late. Read it again after each `advance` or `correct`.
        """
        return math.inf

    def __len__(self) -> int:
        return self._size

    @property
    def positives(self) -> int:
        return self._figures().positives

    @property
    def negatives(self) -> int:
        return self._figures().negatives

    @property
    def auc(self) -> float | None:
        return self._figures().auc

    @property
    def least_auc(self) -> float:
        """At most `auc`, and for well-spread scores within 0.01 of it. It seldom needs the core to be up to date."""
        if self._ranking is not None:
            return self._ranking.least_auc(self.pairs, self.table)
        return least_auc_of(self.pairs()) if self._size >= SMALL else self.auc or 0.0

    def pairs(self) -> Pairs:
        """A copy of the contents, in release order."""
        return Pairs.concat([block.columns[self._rows(block)] for block in self._blocks()])

    def table(self) -> ScoreTable:
        if self._ranking is not None and self._ranking.has_core:
            return self._ranking.current(self.pairs).table()
        pairs = self.pairs()
        if pairs.score.ndim != 1:
            raise TypeError("multiclass pairs have no binary figures")
        return ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight)

    def newest_prediction(self) -> float | None:
        """The latest time at which a score in the window was made. It seldom reads more than one block's pairs."""
        newest, blocks = -math.inf, self._blocks() if self._size else []
        for block in sorted(blocks, key=Block.newest_prediction, reverse=True) if len(blocks) > 1 else blocks:
            if newest > -math.inf and block.newest_prediction() <= newest:
                break
            newest = float(np.fmax.reduce(block.columns.prediction_time[self._rows(block)], initial=newest))
        return None if newest == -math.inf else newest

    def _figures(self) -> "core.Core | _Summary":
        if self._ranking is not None and self._ranking.has_core:
            return self._ranking.current(self.pairs)
        if self._summary is None or self._summary[0] != self.revision:
            self._summary = (self.revision, _Summary(self.table()))
        return self._summary[1]

    def _slide(self, old_label: NDArray[Any], old_score: Floats, label: NDArray[Any], score: Floats) -> None:
        self._size += len(label) - len(old_label)
        if self._ranking is not None:
            self._ranking.slide(old_label, old_score, label, score)

    def _enter(self, label: NDArray[Any], score: Floats) -> None:
        self._slide(*NO_PAIRS, label, score)

    def _leave(self, label: NDArray[Any], score: Floats) -> None:
        self._slide(label, score, *NO_PAIRS)

    def _require_logged(self, stop: int) -> None:
        if stop > self._log.end:
            raise ValueError(f"cannot advance to pair {stop}: the log ends at {self._log.end}")


class _Summary:
    """A table's counts and AUC, which are worth keeping where the table is too large to keep."""

    def __init__(self, table: ScoreTable) -> None:
        self.positives, self.negatives = table.positives, table.negatives
        self.auc: float | None = None
        if self.positives and self.negatives:
            upto = np.concatenate([[0], table.negative.cumsum()])
            right = (table.positive * (upto[:-1] + upto[1:])).sum()
            # Both sums round alike, so that a perfect ranking gives exactly 1 and nothing gives more.
            self.auc = float(right / (table.positive * (2 * upto[-1])).sum())


def held_pairs(log: PairLog, windows: Iterable[Window]) -> Pairs:
    """The pairs that any of the windows holds, or awaits because they are dated in the future, in release order."""
    windows = list(windows)
    parts = []
    for block in log.blocks(0, log.end):
        held = np.zeros(len(block.columns), np.bool_)
        for window in windows:
            held[window._rows(block, awaited=True)] = True
        parts.append(block.columns[held])
    return Pairs.concat(parts)
