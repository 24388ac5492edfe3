"""One feature's values as one byte each."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from aucsketch.arrays import Floats, Keys
from aucsketch.loops import cells

Kind = Literal["numeric", "category"]
Codes = NDArray[np.uint8]
Texts = tuple[Sequence[str | None], NDArray[np.int32]]
"""A column's distinct texts, and each cell's index among them. A cell that is no text points at None, or is -1."""

SAMPLE = 2000
"""Enough values to learn bins from."""
MOST_CATEGORIES = 62
OTHER, MISSING, WIDTH = 62, 63, 64
UNBINNED = 255
"""The code of a value that came before the bins were learned."""

QUANTILES = 20
MAGNITUDES = 20
"""Edges from 1/10,000 to 10,000 times the typical size, which show where values went after a change of unit."""
FEWEST = 3
"""A rarer value is no category: it may well be an id."""

_NO_KEY = 2**64 - 1
_DECIMAL = re.compile(r"[-+]?[0-9]{1,16}(\.[0-9]{0,17})?")


class Binning(Struct, frozen=True):
    """Numbers go by quantiles and magnitudes. Categories go by the commonest values, which are kept as hashes."""

    kind: Kind
    table: bytes
    """Ascending: the edges as float64, or the categories' keys as uint64."""
    values: int
    """How many cells of the sample had a value. With none, it can tell only whether a value is missing."""

    @staticmethod
    def of(numbers: Floats, texts: Texts | None = None, kind: Kind | None = None) -> "Binning":
        """`numbers` is NaN where a cell is no number. Without a `kind`, mostly numbers make it numeric."""
        finite, keys = numbers[np.isfinite(numbers)], _keys(numbers, texts)
        words = keys[~np.isfinite(numbers) & (keys != _NO_KEY)]
        if kind is None:
            # Many cells of one text such as "n/a" do not make a category of an amount.
            numeric = len(finite) > len(words) or len(np.unique(finite)) > 5 * len(np.unique(words))
            kind = "numeric" if numeric else "category"
        if kind == "numeric":
            return Binning(kind, _edges(finite).tobytes(), len(finite))
        distinct, counts = np.unique(keys[keys != _NO_KEY], return_counts=True)
        commonest = (-counts).argsort(kind="stable")[:MOST_CATEGORIES]
        return Binning(kind, np.sort(distinct[commonest[counts[commonest] >= FEWEST]]).tobytes(), int(counts.sum()))

    def bin(self, numbers: Floats, texts: Texts | None = None) -> Codes:
        finite = np.isfinite(numbers)
        if self.kind == "numeric":
            codes = cells(np.ascontiguousarray(numbers), np.frombuffer(self.table))
            return codes if finite.all() else np.where(finite, codes, np.uint8(MISSING))
        if texts is not None and not finite.any():
            return self._category(_text_keys(texts[0])).take(texts[1])
        return self._category(_keys(numbers, texts))

    def _category(self, keys: Keys) -> Codes:
        known = np.frombuffer(self.table + _NO_KEY.to_bytes(8), np.uint64)
        place = cells(keys, known[1:])
        codes = np.where(known.take(place) == keys, place, np.uint8(OTHER))
        codes[keys == _NO_KEY] = MISSING
        return codes

    @property
    def tells_apart(self) -> bool:
        """False if the sample had no value, or no common category. Then it shows only what is missing."""
        return bool(self.values and self.table)

    @property
    def zero(self) -> int:
        """The bin of a numeric feature that holds 0 and nothing else."""
        return int(np.frombuffer(self.table).searchsorted(0.0, "right"))

    def typical_size(self, counts: Floats) -> float | None:
        """About the median absolute value of the numbers counted by bin, zeros aside."""
        edges = np.frombuffer(self.table)
        counts = counts[: len(edges) + 1] * (np.arange(len(edges) + 1) != self.zero)
        if not counts.any() or len(edges) == 2:
            return None
        # The open bins, next to zero and at the ends, count as their one known edge.
        sizes = abs(edges)
        known = np.where(sizes > np.finfo(float).tiny, sizes, np.nan)
        one, other = np.append(np.nan, known), np.append(known, np.nan)
        low, high = np.log(np.fmin(one, other)), np.log(np.fmax(one, other))
        held = (counts > 0) & ~np.isnan(low)
        if not held.any():
            return None
        low, high, counts = low[held], high[held], counts[held]
        grid = np.union1d(low, high)
        width = high - low
        reached = np.where(width > 0, (grid[:, None] - low) / np.maximum(width, 1e-300), grid[:, None] >= low)
        below = (reached.clip(0, 1) * counts).cumsum(axis=1)[:, -1]
        before = below - ((grid[:, None] == low) * (width == 0) * counts).sum(axis=1)
        median = np.interp(counts.sum() / 2, np.column_stack([before, below]).ravel(), grid.repeat(2))
        return float(f"{np.exp(median):.3g}")


def _edges(values: Floats) -> Floats:
    """At most 60. Zero has a bin to itself, and so has any value that fills one."""
    values = np.sort(values[values != 0])
    alone, edges = [np.zeros(1)], []
    with np.errstate(over="ignore"):
        if len(values):
            knots = values[np.arange(1, QUANTILES) * len(values) // QUANTILES]
            ties = values.searchsorted(knots, "right") - values.searchsorted(knots)
            alone.append(knots[ties * QUANTILES >= len(values)])
            signs = np.unique(np.sign(values[[0, -1]]))
            sizes = np.sort(abs(values))[len(values) // 2] * np.logspace(-4, 4, MAGNITUDES // len(signs))
            edges += [knots, np.outer(signs, sizes).ravel()]
        found: Floats = np.unique(np.concatenate([*edges, *alone, np.nextafter(np.concatenate(alone), np.inf)]))
    return found.compress(np.isfinite(found))


def _keys(numbers: Floats, texts: Texts | None) -> Keys:
    """Equal for cells of one category."""
    of_texts = np.uint64(_NO_KEY) if texts is None else _text_keys(texts[0]).take(texts[1])
    # Adding zero turns -0.0 into 0.0.
    return np.where(np.isfinite(numbers), (numbers + 0.0).view(np.uint64), of_texts)


def _text_keys(texts: Sequence[str | None]) -> Keys:
    return np.array([*map(_text_key, texts), _NO_KEY], np.uint64)


def _text_key(text: str | None) -> int:
    if not text:
        return _NO_KEY
    if _DECIMAL.fullmatch(text):
        return int(np.float64(float(text) + 0.0).view(np.uint64))
    if text in ("True", "TRUE", "False", "FALSE"):
        text = text.lower()
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))
