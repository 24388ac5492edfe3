"""`sequential` and its reference for a model as a whole. Only pairs of the same version are ever compared.

`version` is one integer code for all the pairs, or a code for each. A code must not pass to another version.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field, structs

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.drift.blocks import Blocker
from aucsketch.drift.change import Change
from aucsketch.drift.fit import Fit
from aucsketch.drift.goal import Goal
from aucsketch.drift.reference import SCORED, WEIGHTED, Doubts, Learner, Measured, Reference, Rows
from aucsketch.drift.sequential import Sequential
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable

OPEN_BLOCKS = 64
"""Versions that may have a block open. Beyond that, the lowest code loses the few pairs in its own."""
BLAMED_BLOCKS = 512
"""A fire is blamed on the blocks since its onset, but on this many at most."""

_ROW = np.dtype([("score", "<f8"), ("weight", "<f8"), ("version", "<i8")])
_BLOCK = np.dtype([("event", "<i8"), ("version", "<i8"), ("auc", "<f8")])


class VersionBlocker(Struct):
    """A `Blocker` for each version."""

    blockers: dict[int, Blocker] = {}

    def cut(self, score: Floats, label: Flags, version: Ints | int) -> tuple[tuple[Floats, Ints, Ints], Ints]:
        """What `Blocker.cut` gives, in the order in which the blocks close, and the version of each."""
        if isinstance(version, np.ndarray):
            return self._cut_mixed(score, label, version)
        if version not in self.blockers:
            if len(self.blockers) >= OPEN_BLOCKS:
                del self.blockers[min(self.blockers)]
            self.blockers[version] = Blocker()
        blocks = self.blockers[version].cut(score, label)
        return blocks, np.full(len(blocks[0]), version)

    def _cut_mixed(self, score: Floats, label: Flags, version: Ints) -> tuple[tuple[Floats, Ints, Ints], Ints]:
        if len(version) and (version == version[0]).all():
            return self.cut(score, label, int(version[0]))
        groups = list(_rows_by_version(version))
        if len(self.blockers.keys() | {code for code, _ in groups}) > OPEN_BLOCKS:
            # Which blocks are lost depends on the order of the rows, so keep to it.
            halves = np.array_split(np.arange(len(version)), 2)
            parts = [(rows, self.cut(score[rows], label[rows], version[rows])) for rows in halves]
        else:
            parts = [(rows, self.cut(score[rows], label[rows], code)) for code, rows in groups]
        none = np.empty(0, np.int64)
        columns = [(auc, taken, rows[stops - 1] + 1, codes) for rows, ((auc, taken, stops), codes) in parts]
        auc, taken, stops, codes = map(np.concatenate, zip((np.empty(0), none, none, none), *columns, strict=True))
        order = stops.argsort()
        return (auc[order], taken[order], stops[order]), codes[order]


class PooledLearner(Struct):
    """All versions count towards one goal. The AUC is exact up to 500,000 pairs a class, then from a sample."""

    gathered: Learner = field(default_factory=Learner)
    blocker: VersionBlocker = field(default_factory=VersionBlocker)

    @staticmethod
    def continuing(learner: Learner, version: int) -> "PooledLearner":
        """Takes over what a learner has gathered of one version, and leaves it unfit for further use."""
        for sample in learner.positive, learner.negative:
            old = sample.rows(WEIGHTED if learner.weighted else SCORED)
            rows = np.empty(len(old), _ROW)
            rows["score"], rows["weight"], rows["version"] = (
                old["score"],
                old["weight"] if learner.weighted else 1,
                version,
            )
            sample.packed = bytearray(rows.tobytes())
        return PooledLearner(learner)

    def take(
        self, pairs: Pairs, version: Ints | int, goal: Goal, doubts: Doubts = lambda _: None
    ) -> tuple[int, Reference | None]:
        """As `Learner.take`."""
        return self.gathered.take(pairs, goal, doubts, _ByVersion(self.blocker, version))


class _ByVersion:
    dtype = _ROW

    def __init__(self, blocker: VersionBlocker, version: Ints | int) -> None:
        self._blocker, self._version = blocker, version

    def gather(self, pairs: Pairs, first: int) -> tuple[Rows, Floats, Ints]:
        version = self._version[first : first + len(pairs)] if isinstance(self._version, np.ndarray) else self._version
        rows = np.empty(len(pairs), _ROW)
        rows["score"], rows["version"] = pairs.score, version
        rows["weight"] = 1.0 if pairs.weight is None else pairs.weight
        (auc, _, stops), _ = self._blocker.cut(pairs.score, pairs.label, version)
        return rows, auc, stops

    def measure(self, positive: Rows, negative: Rows) -> Measured | None:
        rows = np.concatenate([positive, negative])
        weighted, tallies = bool((rows["weight"] != 1).any()), []
        for _, own in _rows_by_version(rows["version"]):
            weight = rows["weight"][own] if weighted else None
            table = ScoreTable.from_pairs(rows["score"][own], own < len(positive), weight)
            guarded = auc_and_guarded_variance(table)
            tally = Tally.of(table)
            tallies.append(structs.replace(tally, variance=guarded[1]) if guarded else tally)
        pooled = pool(tallies)
        return None if pooled.auc is None or pooled.variance is None else (pooled.auc, pooled.variance, None)


class PooledSequential(Struct):
    """`detector` holds `firing`, and `seen`, which is to start at the number of pairs that came before."""

    detector: Sequential = field(default_factory=Sequential)
    blocker: VersionBlocker = field(default_factory=VersionBlocker)
    recent: bytes = b""
    """The latest blocks."""

    @property
    def firing(self) -> bool:
        return self.detector.firing

    @property
    def deepest(self) -> float:
        return self.detector.deepest

    def update(
        self,
        score: Floats,
        label: Flags,
        version: Ints | int,
        fit: Fit,
        min_drop: float,
        budget: float | Floats,
        dependence: float | None = None,
    ) -> list[tuple[Change, int | None]]:
        """As `Sequential.update`. Each fire comes with the version whose blocks fell furthest short in all."""
        blocks, versions = self.blocker.cut(score, label, version)
        before = self.detector.seen
        changes = self.detector.take(blocks, len(score), fit, min_drop, budget, dependence)
        if not len(versions):
            return []
        fresh = np.empty(len(versions), _BLOCK)
        fresh["event"], fresh["version"], fresh["auc"] = before + blocks[2], versions, blocks[0]
        known = self.recent + fresh.tobytes()
        self.recent = known[-BLAMED_BLOCKS * _BLOCK.itemsize :]
        return [(change, _blamed(known, change, fit.mean)) for change in changes]


def _blamed(packed: bytes, change: Change, healthy: float) -> int | None:
    if change.onset is None:
        return None
    blocks = np.frombuffer(packed, _BLOCK)
    start, stop = blocks["event"].searchsorted([change.onset, change.event], "right").tolist()
    blocks = blocks[max(min(start, stop - 1), stop - BLAMED_BLOCKS) : stop]
    versions, group = np.unique(blocks["version"], return_inverse=True)
    return int(versions[np.bincount(group, healthy - blocks["auc"]).argmax()])


def _rows_by_version(version: Ints) -> Iterator[tuple[int, Ints]]:
    order = version.argsort(kind="stable")
    codes, starts = np.unique(version[order], return_index=True)
    return zip(codes.tolist(), np.split(order, starts)[1:], strict=True)
