"""Where a fall of the AUC lies: a search of every value of one field, and of every pair of values of two.

Each pair is placed among the pairs of its own period and scale, so a new version or a recalibration moves nothing.
Placements add up, so counting by the codes of the fields gives every slice's fall at once: that of its positives' mean
placement plus that of its negatives'. A slice is named if all of these hold:

- It fell further than the rest, by a Bonferroni bound over all the slices that were tried.
- It fell itself, and did not merely miss a rise.
- It fell at least twice as far as the rest, both by its placements and by what the AUC regains without it. Given
  enough pairs, a fault that touches everything still shows real differences, and they explain nothing.

Its pairs are then taken out, and the search goes on among the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from aucsketch.arrays import Codes, Flags, Floats, Ints
from aucsketch.figures.placement import own_placements, pooled_auc
from aucsketch.pairs import Pairs

ALPHA = 0.02
"""The chance of naming any slice where none stands out, shared equally by single fields and pairs of fields."""
MOST_NAMED, _MOST_WEIGHED = 5, 12
FEWEST = 10
"""Of each class in each period, in a slice and in the rest."""
VALUES_ALONE, VALUES_IN_PAIRS = 4096, 32
"""So many of a field's commonest values are tried."""
NEW = 5
"""A slice that is too rare in the reference is new if it has become this many times as common. It is compared with
what the reference has of its other field's value, or else with all of the reference."""
_MOST_FOR_EACH_RARE = 8
"""The search thins the commoner class to so many times the rarer. More would cost time, and add little."""

Where = tuple[tuple[int, int], ...]
"""One or two fields, by their places, each with a code."""


@dataclass(frozen=True, slots=True)
class Tagged:
    pairs: Pairs
    fields: Sequence[Codes]
    """For each field, each pair's code. A code means the same in both samples."""
    scale: Codes | None = None
    """Only pairs with the same code here are ranked against each other."""

    def within(self, where: Where) -> Flags:
        inside: Flags = np.logical_and.reduce([self.fields[field] == code for field, code in where])
        return inside

    def auc(self, rows: Flags) -> float | None:
        return pooled_auc(self.pairs[rows], None if self.scale is None else self.scale[rows])


@dataclass(frozen=True, slots=True)
class Slice:
    where: Where
    pairs: int
    auc: float | None
    reference_auc: float | None
    share_of_drop: float | None
    """How much of the whole fall goes when this slice is left out too, from 0 to 1. None if the whole did not fall."""


@dataclass(frozen=True, slots=True)
class Search:
    slices: list[Slice]
    """Likeliest first."""
    tried: int
    """The slices that had enough pairs to be judged."""
    auc: float | None
    reference_auc: float | None
    fell: bool
    """The whole fell by over two standard errors."""


def find_slices(later: Tagged, reference: Tagged) -> Search:
    """O(n log n + n f²) for n pairs with f fields."""
    samples = later, reference
    left = [np.ones(len(each.pairs), np.bool_) for each in samples]
    auc, reference_auc = later.auc(left[0]), reference.auc(left[1])
    if auc is None or reference_auc is None:
        return Search([], 0, auc, reference_auc, False)
    tallies, found = _Tallies(samples), list[Slice]()
    tried, fell = int(tallies.judge()[1].sum()), tallies.whole_fell()
    drop = drop_left = reference_auc - auc
    for _ in range(_MOST_WEIGHED):
        if len(found) == MOST_NAMED or not (best := tallies.best()):
            break
        where, further, size = best
        inside = [each.within(where) for each in samples]
        rest = [rows & ~taken for rows, taken in zip(left, inside, strict=True)]
        now, before = later.auc(rest[0]), reference.auc(rest[1])
        if now is None or before is None or min(further, (drop_left - (before - now)) / size) <= max(before - now, 0):
            continue
        share = min(max((drop_left - max(before - now, 0)) / drop, 0.0), 1.0) if drop > 0 else None
        left, drop_left = rest, before - now
        found.append(Slice(where, int(inside[0].sum()), later.auc(inside[0]), reference.auc(inside[1]), share))
        tallies.take_out(where)
    return Search(found, tried, auc, reference_auc, fell)


class _Tallies:
    """Sums for every slice, by sample (later, reference) and class. Multiclass pairs have one class: their own."""

    def __init__(self, samples: Sequence[Tagged]) -> None:
        strata = [list(_strata(each)) for each in samples]
        flat = [stratum for own in strata for stratum in own]
        self._shape = len(samples), len(strata[0])
        self._stratum = np.repeat(np.arange(len(flat)), [len(rows) for rows, _, _ in flat])
        placed, weight = (np.concatenate(column) for column in list(zip(*flat, strict=True))[1:])
        self._weighted = any(each.pairs.weight is not None for each in samples)
        centre = np.array([np.average(own, weights=own_weight) for _, own, own_weight in flat])
        self._centre, deviation = centre.reshape(self._shape), weight * (placed - centre[self._stratum])
        self._terms = np.stack([weight, deviation, np.square(deviation), np.square(weight)])

        self._codes: list[Ints] = []
        """For each field, the codes that are tried, commonest in the later sample first."""
        self._ranks: list[Ints] = []
        """For each field, each pair's place among those codes; one past the end for any other."""
        for field in range(len(samples[0].fields)):
            columns = [
                each.fields[field][np.concatenate([rows for rows, _, _ in own])]
                for each, own in zip(samples, strata, strict=True)
            ]
            counts = np.bincount(columns[0], minlength=int(columns[1].max(initial=0)) + 1)
            common = np.flatnonzero(counts >= FEWEST)
            self._codes.append(common := common[(-counts[common]).argsort(kind="stable")[:VALUES_ALONE]])
            rank = np.full(len(counts), len(common))
            rank[common] = np.arange(len(common))
            self._ranks.append(rank[np.concatenate(columns)])
        varied = [field for field, ranks in enumerate(self._ranks) if len(self._codes[field]) and ranks.any()]
        self._tables: list[tuple[int, ...]] = [*combinations(varied, 1), *combinations(varied, 2)]
        sizes = [math.prod(self._widths(fields)) for fields in self._tables]
        self._starts = np.cumsum([0, *sizes])
        self._of_two = np.repeat([len(fields) - 1 for fields in self._tables], sizes).astype(np.intp)
        starts = dict(zip(self._tables, self._starts.tolist(), strict=False))
        parents = [
            (np.indices(self._widths(fields)).reshape(len(fields), -1).T + [starts[each,] for each in fields])[
                :, [0, -1]
            ]
            for fields in self._tables
        ]
        self._parents = np.concatenate([np.empty((0, 2), np.intp), *parents]).T
        """For each slice, the slices of its first field alone and of its last."""
        self._given: list[int] = []
        self._left = np.ones(len(self._stratum), np.bool_)
        self._whole, self._sums = self._count(slice(None))

    def _widths(self, fields: tuple[int, ...]) -> list[int]:
        most = VALUES_ALONE if len(fields) == 1 else VALUES_IN_PAIRS
        return [min(len(self._codes[field]), most) for field in fields]

    def _count(self, rows: slice | Flags) -> tuple[Floats, Floats]:
        """The sums of these pairs, and of each slice's among them: by term, sample, class and slice."""
        stratum, terms, strata = self._stratum[rows], np.ascontiguousarray(self._terms[:, rows]), self._centre.size

        def count(cell: Ints, widths: list[int]) -> Floats:
            shape = [width + 1 for width in widths]
            size = strata * math.prod(shape)
            if self._weighted:
                sums = [np.bincount(cell, term, size) for term in terms]
            else:
                pairs = np.bincount(cell, minlength=size)
                sums = [pairs, np.bincount(cell, terms[1], size), np.bincount(cell, terms[2], size), pairs]
            table = np.array(sums, np.float64).reshape(4, strata, *shape)
            named = (slice(None), slice(None), *map(slice, widths))
            return table[named].reshape(4, *self._shape, -1)

        ranks = [each[rows] for each in self._ranks]
        few = [np.minimum(each, VALUES_IN_PAIRS) for each in ranks]
        tables = [np.empty((4, *self._shape, 0))]
        for fields in self._tables:
            cell, widths = stratum, self._widths(fields)
            for field, width in zip(fields, widths, strict=True):
                cell = cell * (width + 1)
                cell += (ranks if len(fields) == 1 else few)[field]
            tables.append(count(cell, widths))
        return count(stratum, []), np.concatenate(tables, axis=-1)

    def _estimates(self, sums: Floats) -> tuple[Floats, Floats, Flags]:
        """For each sample: the sum of the classes' mean placements, its variance, and whether its pairs suffice."""
        weight, total, squares, weight_squares = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = total / weight
            # A few pairs that happen to lie close together must not make a slice look sure.
            usual = self._whole[2] / self._whole[3]
            variance = np.maximum(squares - mean**2 * weight_squares, usual * weight_squares) / weight**2
            enough = (weight > 1e-9 * self._whole[0]) & (weight**2 / weight_squares >= FEWEST)
            return (mean + self._centre[..., None]).sum(axis=1), variance.sum(axis=1), enough.all(axis=1)

    def whole_fell(self) -> bool:
        (now, before), variance, _ = self._estimates(self._whole)
        return bool((before - now) / self._shape[1] > 2 * np.sqrt(variance.sum()))

    def judge(self) -> tuple[Floats, Flags, Floats]:
        """For each slice: how much further than the rest it fell, whether it can be judged, and its z-score."""
        own, own_variance, enough = self._estimates(self._sums)
        rest, rest_variance, enough_left = self._estimates(self._whole - self._sums)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (self._sums[0] / self._whole[0]).mean(axis=1)
            new = ~enough[1] & (share[0] > NEW * share[1])
            # Within a bin of an input that the score follows, placements are low at the best of times.
            known = np.where(enough[1], own[1], np.inf)[self._parents]
            parent = np.take_along_axis(self._parents, known.argmin(axis=0)[None], axis=0)[0]
            stand_in = np.where(
                enough[1, parent], [own[1, parent], own_variance[1, parent]], [rest[1], rest_variance[1]]
            )
            own[1, new], own_variance[1, new] = stand_in[:, new]
            fall = own[1] - own[0]
            further = fall - (rest[1] - rest[0])
            z = further / np.sqrt((own_variance + rest_variance).sum(axis=0))
            judged = enough[0] & (enough[1] | new) & enough_left.all(axis=0)
            return further, judged, np.where(judged & (fall > 2 * np.sqrt(own_variance.sum(axis=0))) & (z > 0), z, 0)

    def best(self) -> tuple[Where, float, float] | None:
        """The likeliest that has not been given yet, its further fall, and its largest share of a class."""
        further, judged, z = self.judge()
        z[self._given] = 0
        tried = np.bincount(self._of_two, judged, 2).clip(1)
        bounds = np.array([-NormalDist().inv_cdf(ALPHA / 2 / count) for count in tried])[self._of_two]
        if not (z > bounds).any():
            return None
        # The higher bound of two fields is also their handicap, so a second field must earn its place.
        cell = int((z**2 - bounds**2).argmax())
        table = int(self._starts.searchsorted(cell, "right")) - 1
        fields = self._tables[table]
        ranks = np.unravel_index(cell - self._starts[table], self._widths(fields))
        where = tuple((field, int(self._codes[field][rank])) for field, rank in zip(fields, ranks, strict=True))
        self._given.append(cell)
        return where, float(further[cell]), float((self._sums[0, 0, :, cell] / self._whole[0, 0, :, 0]).max())

    def take_out(self, where: Where) -> None:
        inside = [self._ranks[field] == np.flatnonzero(self._codes[field] == code) for field, code in where]
        rows = np.logical_and.reduce([self._left, *inside])
        whole, sums = self._count(rows)
        self._left &= ~rows
        self._whole -= whole
        self._sums -= sums


def _strata(sample: Tagged) -> Iterator[tuple[Ints, Floats, Floats]]:
    """The rows, placements and weights of each class."""
    pairs, placed = sample.pairs, own_placements(sample.pairs, sample.scale)
    known = ~np.isnan(placed)
    sides = [known] if pairs.score.ndim > 1 else [known & pairs.label, known & ~pairs.label]
    most = _MOST_FOR_EACH_RARE * max(min(int(side.sum()) for side in sides), 1000)
    for side in sides:
        rows = np.flatnonzero(side)
        if len(rows) > most:
            # By chance and not by a stride, which could fall in step with a field.
            rows = rows[np.random.default_rng(0).random(len(rows)) < most / len(rows)]
        yield rows, placed[rows], np.ones(len(rows)) if pairs.weight is None else pairs.weight[rows]
