"""A file that is read again, by `send` or a source, counts only the rows that are new in it.

Ids cannot tell, since rows need have none. So a digest of each applied row is stored under the file's name, in the same
commit as the row, and the next pass over that name is compared with them.

A name may also be reused for other data, as by a rotated log, and rounded scores then equal old ones by chance. So
rows are taken for repeats only in a batch that shows more than chance, and in the batch after it:

- it goes on exactly as the earlier pass went, or holds the very same rows in any order, or
- it is short, and two thirds of it are the earlier rows in their order, or
- it holds too many of the rows that the earlier pass held only once, or too many such runs of rows.

Of three equal rows, one is new if two were applied before. Labels, and events with both an id and a time, are left to
the history, which knows them again for as long as it keeps them.
"""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.codec import decode, encode
from aucwatch.commit import Positions
from aucwatch.config.model import MINUTE
from aucwatch.decode.validate.label_rows import is_made_up
from aucwatch.events import Batch, Texts
from aucwatch.history.index import keys_of

Digests = NDArray[np.uint64]

ROWS_OF_A_FILE = 4_000_000
"""Rows past these are only counted, and known again by their place."""
ROWS_IN_ALL = 32_000_000
COMPARE_FOR = 10 * MINUTE
"""A pass that has shown no repeat for this long holds other data, and is compared no further."""

_INDEX = "rereads"
_BLOCK_ROWS = 400
"""A block with fewer takes the next batch too, so that a log that trickles does not store a record for each row."""
_MANY = 100
_IN_HEADER = re.compile(r"\b(\w{1,64}) (\w{1,64}) (again|first|more) (\d{1,9})\b", re.ASCII)
_REPEAT = np.uint64(1)
"""The lowest bit of a stored digest: its row was not applied, since an earlier pass had."""
_NONE: Digests = np.empty(0, np.uint64)


class Pass(NamedTuple):
    """One reading of a file from its start, as told with each batch of it."""

    name: str
    run: str
    first: bool
    again: bool = False
    """Apply every row."""
    gives_way: bool = False
    """If a later pass over the same rows has begun, leave the rest to that."""
    default_time: float = math.nan
    """What rows that state no time have been given."""
    line: int = 0
    """In a batch of several files, where this one begins."""

    def header(self) -> str:
        return f"{self.name} {self.run} {'again' if self.again else 'first' if self.first else 'more'} {self.line}"


def passes_in(header: str | None, default_time: float = math.nan) -> list[Pass]:
    """Of the files in a request from `send`."""
    return [
        Pass(f"send:{name}", run, kind != "more", kind == "again", True, default_time, int(line))
        for name, run, kind, line in sorted(_IN_HEADER.findall(header or ""), key=lambda each: int(each[3]))
    ]


class Remembered(Struct, gc=False):
    """Of one name. Block 0 holds what earlier passes applied, and the others hold the rows of the latest."""

    run: str
    used: float
    earlier: int = 0
    """How many rows earlier passes applied, also those that have no digest."""
    blocks: int = 1
    rows: int = 0
    repeats: int = 0
    comparing: bool = True
    aligned: bool = True
    alike: bool = False
    """The last batch was taken for one of the same file."""

    @property
    def stored(self) -> int:
        return min(self.earlier, ROWS_OF_A_FILE) + min(self.rows, ROWS_OF_A_FILE)


class Rereads:
    """For the writer's thread. Store what `hand_over` gives with the batches that were sifted."""

    def __init__(self, positions: Callable[[str], Mapping[str, bytes]]) -> None:
        self._positions = positions
        self._reset()

    def _reset(self) -> None:
        self.unsaved: Positions = {}
        self._index: dict[str, Remembered] | None = None
        """The one that was used longest ago comes first."""
        self._stored = 0
        self._earlier: dict[str, _Earlier] = {}
        self._last_block: dict[str, Digests] = {}

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._reset()
            raise

    def hand_over(self, now: float) -> Positions:
        unsaved, self.unsaved = self.unsaved, {}
        for held in self._earlier, self._last_block:
            # Each use puts a name last, so only the first few need a look.
            while held and now > self._all()[oldest := next(iter(held))].used + COMPARE_FOR:
                del held[oldest]
        return unsaved

    def sift(self, readings: Sequence[Pass], batch: Batch, now: float) -> Flags:
        """Flags the rows that have been applied before."""
        rows, digests, followers = _digests(batch, readings[0].default_time)
        repeats = np.zeros(len(batch), np.bool_)
        for reading, own in _by_file(readings, batch.line[rows]):
            repeats[rows[own]] = self._sift_file(reading, batch, rows[own], digests[own], now)
        repeats[followers] = repeats[followers - 1]
        return repeats

    def take_back(self, readings: Sequence[Pass], refused: Batch) -> None:
        """These rows were sifted, but there was no room for them."""
        rows, digests, _ = _digests(refused, readings[0].default_time)
        for reading, own in _by_file(readings, refused.line[rows]):
            self._take_back(reading, np.sort(digests[own]))

    def _sift_file(self, reading: Pass, batch: Batch, rows: Ints, digests: Digests, now: float) -> Flags | bool:
        known = (index := self._all()).get(key := _key(reading))
        if not len(rows) and not (known and reading.first):
            return False
        if known and known.run != reading.run and not reading.first:
            return reading.gives_way and known.repeats > 0
        self._stored -= index.pop(key).stored if known else 0
        if not known or known.run != reading.run:
            known = self._begin(key, known, reading, now)
        chance = _chance(batch[rows], reading.default_time) if len(rows) and known.repeats < known.earlier else 0
        found = self._compare(key, known, digests, chance, now)
        self._append(key, known, digests | found, now)
        known.repeats += int(found.sum())
        self._keep(key, known)
        return found

    def _take_back(self, reading: Pass, left: Digests) -> None:
        known = self._all().get(key := _key(reading))
        if known and known.run == reading.run and len(left):
            self._stored -= known.stored
            self._last_block.pop(key, None)
            blocks = self._blocks(key, known)
            for number in range(len(blocks) - 1, 0, -1):
                if len(left):
                    taken, left = take(blocks[number], left)
                    self._put(key, number, blocks[number][~taken])
                    known.rows -= int(taken.sum())
            self._keep(key, known)

    def _all(self) -> dict[str, Remembered]:
        if self._index is None:
            stored = ((key, decode(data, Remembered)) for key, data in self._positions(_INDEX).items())
            self._index = dict(sorted(stored, key=lambda each: each[1].used))
            self._stored = sum(each.stored for each in self._index.values())
        return self._index

    def _begin(self, key: str, last: Remembered | None, reading: Pass, now: float) -> Remembered:
        """The last pass may have broken off, so unless it held other data, what it did not reach is kept as well."""
        begun, digests = Remembered(reading.run, now), _NONE
        if last and not reading.again:
            earlier, *blocks = self._blocks(key, last)
            digests, begun.earlier = np.concatenate([_NONE, *blocks]), last.rows
            if last.repeats or not last.rows:
                reached, _ = take(earlier, _repeated(digests))
                digests = np.concatenate([digests, earlier[~reached]])[:ROWS_OF_A_FILE]
                begun.earlier += last.earlier - last.repeats
        if last:
            self._forget(key, last)
        self._put(key, 0, digests & ~_REPEAT)
        return begun

    def _compare(self, key: str, known: Remembered, digests: Digests, chance: float, now: float) -> Flags:
        repeats = np.zeros(len(digests), np.bool_)
        if known.comparing and known.repeats < known.earlier and len(digests):
            if (earlier := self._earlier.pop(key, None)) is None:
                first, *blocks = self._blocks(key, known)
                earlier = _Earlier(first, _repeated(np.concatenate([_NONE, *blocks])), now)
            self._earlier[key] = earlier
            in_step = earlier.in_step(digests, known.repeats, chance) if known.aligned else None
            known.aligned = in_step is not None
            # A few rows in step may be chance, so they say nothing of the next batch.
            shown = bool(in_step and known.repeats + in_step >= _MANY) or earlier.resembles(digests, chance)
            if in_step or shown or known.alike:
                repeats = earlier.take(digests)
            if known.earlier > ROWS_OF_A_FILE and known.repeats + repeats.sum() > ROWS_OF_A_FILE // 2:
                places = known.rows + np.arange(len(digests))
                repeats |= (places >= ROWS_OF_A_FILE) & (places < known.earlier)
            known.alike = shown or (bool(repeats.all()) and earlier.rows_differ)
            earlier.found_at = now if repeats.any() else earlier.found_at
            known.comparing = now <= earlier.found_at + COMPARE_FOR
        if not known.comparing or known.repeats + repeats.sum() >= known.earlier:
            self._earlier.pop(key, None)
        return repeats

    def _append(self, key: str, known: Remembered, digests: Digests, now: float) -> None:
        if len(kept := digests[: max(ROWS_OF_A_FILE - known.rows, 0)]):
            if (last := self._last_block.pop(key, None)) is None:
                last, known.blocks = _NONE, known.blocks + 1
            self._put(key, known.blocks - 1, block := np.concatenate([last, kept]))
            if len(block) < _BLOCK_ROWS:
                self._last_block[key] = block
        known.rows, known.used = known.rows + len(digests), now

    def _keep(self, key: str, known: Remembered) -> None:
        index = self._all()
        index[key], self._stored = known, self._stored + known.stored
        self.unsaved[_INDEX, key] = encode(known)
        while self._stored > ROWS_IN_ALL and (oldest := next(iter(index))) != key:
            self._stored -= index[oldest].stored
            self._forget(oldest, index.pop(oldest))

    def _forget(self, key: str, known: Remembered) -> None:
        self._earlier.pop(key, None)
        self._last_block.pop(key, None)
        self.unsaved[_INDEX, key] = None
        for number in range(known.blocks):
            self._put(key, number, _NONE)

    def _put(self, key: str, number: int, digests: Digests) -> None:
        self.unsaved[f"{_INDEX}:{key}", str(number)] = digests.astype("<u8").tobytes() or None

    def _blocks(self, key: str, known: Remembered) -> list[Digests]:
        stored = self._positions(source := f"{_INDEX}:{key}")
        numbers = map(str, range(known.blocks))
        return [np.frombuffer(self.unsaved.get((source, n), stored.get(n)) or b"", "<u8") for n in numbers]


class _Earlier:
    """The rows that earlier passes applied, in their order, and which of them this pass has yet to meet."""

    def __init__(self, digests: Digests, met: Digests, now: float) -> None:
        self._digests, self._sorted, self.found_at = digests, np.sort(digests), now
        self._rare_runs: dict[int, _Rare] = {}
        self._met = np.zeros(len(digests), np.bool_)
        self._met[_places(met, self._sorted)[1]] = True

    def take(self, digests: Digests) -> Flags:
        # Equal rows are met from the left, so a search by halves finds the first of them that is not.
        low, high = self._sorted.searchsorted(digests), self._sorted.searchsorted(digests, "right")
        end = high
        while (searching := low < high).any():
            middle = (low + high) // 2
            met = searching & self._met.take(middle, mode="clip")
            low, high = np.where(met, middle + 1, low), np.where(met, high, middle)
        places = low + _equals_before(digests)
        found: Flags = places < end
        self._met[places[found]] = True
        return found

    @property
    def rows_differ(self) -> bool:
        return 2 * len(self._rare_rows.values) > len(self._digests)

    def in_step(self, digests: Digests, start: int, chance: float) -> int | None:
        """How many rows go on from `start` just as they did before. None if they go on otherwise."""
        known = self._known(digests)[: max(len(self._digests) - start, 0)]
        if not np.array_equal(known, self._digests[start : start + len(known)]):
            return None
        # One or two among other rows are chance, unless the earlier pass ends with them, or a batch of precise rows.
        if len(known) > 2 or len(known) in (len(self._digests) - start, len(digests)):
            return len(known)
        return len(known) if np.array_equal(known, digests[-len(known) :]) and not chance else 0

    def resembles(self, digests: Digests, chance: float) -> bool:
        if self._rare_rows.show_in(digests, chance) or self._is_all_of(digests) or self._is_edited(digests):
            return True
        # The short runs of a short file may all differ by luck, and a longer file then holds most of them.
        length = max(self._run_length, _run_length(known := self._known(digests), len(self._digests)))
        if length > 1 and length not in self._rare_runs:
            self._rare_runs[length] = _Rare(np.sort(_runs(self._digests, length)))
        return length > 1 and self._rare_runs[length].show_in(_runs(known, length), chance**length)

    def _is_edited(self, digests: Digests) -> bool:
        """Whether a few rows are mostly the earlier ones in their order. So few have hardly any runs."""
        if max(len(digests), len(self._digests)) > _MANY:
            return False
        return SequenceMatcher(None, self._digests.tolist(), digests.tolist()).ratio() >= 2 / 3

    def _is_all_of(self, digests: Digests) -> bool:
        """Whether each value comes as often as before, but for far fewer than chance would leave."""
        leeway = max(len(np.unique(digests)) // 8, 1)
        return abs(len(digests) - len(self._sorted)) < leeway and (~take(digests, self._sorted)[0]).sum() < leeway

    def _known(self, digests: Digests) -> Digests:
        """So that rows which were added, or rejected the last time, break no run."""
        return digests[_among(digests, self._sorted)]

    @cached_property
    def _rare_rows(self) -> "_Rare":
        return _Rare(self._sorted)

    @cached_property
    def _run_length(self) -> int:
        return _run_length(self._digests[:100_000], len(self._digests))


class _Rare:
    """The values that came once. Those that came twice say how often new data would hit them (Good and Turing)."""

    def __init__(self, ascending: Digests) -> None:
        starts = np.concatenate([[True], ascending[1:] != ascending[:-1], [True, True]])
        self.values = ascending[(starts[:-2] & starts[1:-1])[: len(ascending)]]
        self._twice = int((starts[:-2] & ~starts[1:-1] & starts[2:]).sum())
        self._count = max(len(ascending), 1)

    def show_in(self, values: Digests, chance: float) -> bool:
        """A few values may all differ by luck, so two are taken to be equal with at least `chance`."""
        hits = int(_among(np.unique(values), self.values).sum())
        once = max(len(self.values), 1)
        by_chance, at_most = (
            -once * math.expm1(-len(values) * max((2 * self._twice + doubt) / self._count / once, chance))
            for doubt in (0, 1)
        )
        # A file of a few rows can show no more than that half of them are back.
        few = self._count / 2 + (by_chance if len(values) <= 4 * self._count else at_most)
        return hits >= min(few, 4 + 2 * at_most + 4 * math.sqrt(at_most))


def take(digests: Digests, ascending: Digests) -> tuple[Flags, Digests]:
    """Pair each digest with an equal one of `ascending`, while those last. Gives which found one, and what is left."""
    found, places = _places(digests, ascending)
    return found, np.delete(ascending, places)


def _places(digests: Digests, ascending: Digests) -> tuple[Flags, Ints]:
    places = ascending.searchsorted(digests) + _equals_before(digests)
    found = places < ascending.searchsorted(digests, "right")
    return found, places[found]


def _equals_before(digests: Digests) -> Ints:
    order = np.argsort(digests, kind="stable")
    counts = np.empty(len(order), np.int64)
    counts[order] = np.arange(len(order)) - (ascending := digests[order]).searchsorted(ascending)
    return counts


def _among(digests: Digests, ascending: Digests) -> Flags:
    return ascending.searchsorted(digests) < ascending.searchsorted(digests, "right")


def _repeated(stored: Digests) -> Digests:
    return np.sort(stored[stored & _REPEAT > 0] & ~_REPEAT)


def _runs(digests: Digests, length: int) -> Digests:
    """A digest of each run of that many rows, which is a power of two."""
    for step in range(length.bit_length() - 1):
        digests = _mixed(digests[: -(2**step)], digests[2**step :])
    return digests


def _run_length(digests: Digests, file_rows: int) -> int:
    """The shortest at which nearly all runs differ."""
    length = 1
    while length < min(file_rows / 4, 256) and len(np.unique(runs := _runs(digests, length))) < 0.999 * len(runs):
        length *= 2
    return length


def _chance(batch: Batch, default_time: float) -> float:
    """That two rows are equal, if they have only a label and a score of up to three decimals. Otherwise 0."""
    named = batch.id is not None and ((batch.id != b"") & ~is_made_up(batch.id)).any()
    timed = (~np.isnan(batch.time) & (batch.time != default_time)).any()
    if not (named or timed) and batch.class_scores is None and np.abs(batch.score).max() < 1e9:
        for decimals in range(4):
            if np.array_equal(batch.score, batch.score.round(decimals)):
                return 0.5 / (float(np.ptp(batch.score)) * 10.0**decimals + 1)
    return 0.0


def _by_file(readings: Sequence[Pass], lines: Ints) -> Iterator[tuple[Pass, slice]]:
    starts = lines.searchsorted([each.line for each in readings[1:]]).tolist()
    return zip(readings, map(slice, [0, *starts], [*starts, None]), strict=True)


def _key(reading: Pass) -> str:
    return xxh3_128_hexdigest(os.fsencode(reading.name))


def _digests(batch: Batch, default_time: float) -> tuple[Ints, Digests, Ints]:
    """The rows that are remembered, their digests, and the labels that were split off such a row.

    They are stored, so they must stay as they are. They leave out what a change of the config commonly changes.
    """
    time = np.where(batch.time == default_time, np.nan, batch.time)
    scored, named, made_up = ~np.isnan(batch.score), *np.zeros((2, len(batch)), np.bool_)
    if batch.id is not None:
        made_up = is_made_up(batch.id)
        named = (batch.id != b"") & ~made_up
    corrects = False if batch.replace is None else batch.replace
    rows = np.flatnonzero(scored & ~(named & (~np.isnan(time) | corrects)))
    followers = np.flatnonzero(made_up[1:] & ~scored[1:]) + 1
    if not len(rows):
        return rows, _NONE, followers
    label = _of_texts(batch.label)
    label[followers - 1] = label[followers]
    digests = _mixed(_mixed(_of_texts(batch.model), _of_texts(batch.version)), label)
    digests = _mixed(_mixed(digests, _bits(batch.score)), _bits(time))
    for column in () if batch.class_scores is None else batch.class_scores.T:
        digests = np.where(np.isnan(column), digests, _mixed(digests, _bits(column)))
    if batch.id is not None and named[rows].any():
        # A prediction that comes again with a further field must reach the history, to be given it.
        own = keys_of(batch.id)
        for _, column in sorted(batch.segments.items()):
            own = np.where(column.among({None}), own, _mixed(own, _of_texts(column)))
        digests = np.where(named, _mixed(digests, own), digests)
    return rows, digests[rows] & ~_REPEAT, followers


def _of_texts(column: Texts) -> Digests:
    words = ((value or "").encode(errors="replace") for value in column.values)
    return np.fromiter(map(xxh3_64_intdigest, words), np.uint64)[column.codes]


def _bits(numbers: Floats) -> Digests:
    return np.where(np.isnan(numbers), np.inf, numbers).view(np.uint64)


def _mixed(first: Digests, second: Digests) -> Digests:
    """With the finaliser of SplitMix64."""
    mixed: Digests = first * np.uint64(0x9E3779B97F4A7C15) + second
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed
