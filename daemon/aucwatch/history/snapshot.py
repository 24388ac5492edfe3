"""One model's history as it was at one moment. Any thread may read it, for as long as it likes, while writes go on.

for predictions in history.snapshot("fraud").scan(start, end):
    labels = predictions.labels(wait)
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys
from aucwatch.config.model import DEFAULT_MODEL, Labels
from aucwatch.events import NO_OUTCOME, Texts, Words, padded
from aucwatch.history.feed import Feed
from aucwatch.history.rules import CORRECTS, DATED, NAMES_MODEL, Label
from aucwatch.history.table import BLOCK, Notes, Rows, Table, arrivals, column, has, joined

FIELD = "="
"""Starts the name of the column of a segment or a tag."""
_FEW = 200
_OUTLASTS = 3


@dataclass(frozen=True, slots=True)
class Snapshot:
    model: str
    predictions: Table = field(default_factory=Table)
    """A pair is a prediction that holds its first label. A row with the version 0 has been erased."""
    labels: Notes = field(default_factory=lambda: Notes("labels"))
    additions: Notes = field(default_factory=lambda: Notes("additions"))
    """Fields that predictions took when they were sent again."""
    versions: Mapping[int, str] = field(default_factory=dict)
    """By serial number."""
    meanings: tuple[tuple[str, int], ...] = (("", NO_OUTCOME),)
    """Each spelling of a label that has been read, with the outcome that it meant then."""
    since: float = -math.inf
    """Predictions up to this time may be missing: they were evicted, or came before the history began."""
    periods_since: float = -math.inf
    """No cohort that starts after this lacks any. An upgrade can leave it earlier than `since`."""
    feed: Feed = field(default_factory=Feed)

    def __len__(self) -> int:
        return len(self.predictions)

    @property
    def nbytes(self) -> int:
        return self.predictions.nbytes + self.labels.table.nbytes + self.additions.table.nbytes

    @property
    def start(self) -> float | None:
        """The time from which it has every prediction. None if no prediction has a time."""
        times = self.predictions.zones()[:, 0]
        start = self.since if self.since > -math.inf else float(times[times > -math.inf].min(initial=math.inf))
        return start if start < math.inf else None

    def labelled_until(self, rules: Labels, now: float, whole: bool = False) -> float:
        """No learned wait ends later than this. `whole` leaves out an export that may still be arriving.

        A model that has sent nothing for far longer than it was active, such as a trial, has had all its labels.
        """
        feed, parts = self.feed, self.predictions.parts
        if "wait" not in rules.auto or rules.release == "on_label" or not feed.count or (start := self.start) is None:
            return math.inf
        heard = max(feed.arrived, parts[-1].record.arrived if parts else -math.inf)
        has_ended = now - _OUTLASTS * (feed.latest - min(start, feed.first)) >= heard > -math.inf
        return feed.reaches(rules.wait, now, whole) + rules.wait * has_ended

    def read(self, numbers: Ints, rows: Rows | None = None) -> "Predictions":
        """`rows` spares reading them again."""
        rows = self.predictions.take(numbers) if rows is None else rows
        if self.additions.table.parts:
            notes = self.additions.latest(numbers, self.predictions)
            if len(some := np.flatnonzero(notes >= 0)):
                added = self.additions.table.take(notes[some])
                names = [name for name in added.dtype.names or () if name.startswith(FIELD)]
                rows = joined([rows, np.zeros(0, [(name, added.dtype[name]) for name in names])])
                for name in names:
                    rows[name][some] = np.where(added[name] == b"", rows[name][some], added[name])
        return Predictions(self, numbers, rows)

    def scan(self, start: float = -math.inf, end: float = math.inf) -> Iterator["Predictions"]:
        """Those made from `start` until just before `end`, some at a time, in order of arrival."""
        for numbers, rows in timed(self.predictions, start, end):
            if not (kept := rows["version"] != 0).all():
                numbers, rows = numbers[kept], rows[kept]
            if len(rows):
                yield self.read(numbers, rows)


def timed(table: Table, start: float, end: float) -> Iterator[tuple[Ints, Rows]]:
    """A table's rows by their time. Those that have none count as the earliest."""
    zones = table.zones()
    within = (zones[:, 0] >= start) & (zones[:, 1] < end)
    for numbers, rows in table.blocks((zones[:, 1] >= start) & (zones[:, 0] < end)):
        first, last = ((numbers[[0, -1]] - table.first) // BLOCK).tolist()
        if within[first : last + 1].all():
            yield numbers, rows
        elif len(at := np.flatnonzero(((time := np.fmax(rows["time"], -np.inf)) >= start) & (time < end))):
            yield (numbers, rows) if len(at) == len(rows) else (numbers.take(at), rows.take(at))


@dataclass(slots=True)
class Predictions:
    """Some of a snapshot's predictions and pairs, as columns."""

    snapshot: Snapshot
    numbers: Ints
    rows: Rows

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Ints) -> "Predictions":
        return Predictions(self.snapshot, self.numbers.take(at), self.rows.take(at))

    @property
    def time(self) -> Floats:
        """As stated, or else the arrival. NaN for an event that `replay` found without one."""
        return column(self.rows, "time")

    @property
    def arrival(self) -> Floats:
        return arrivals(self.rows)

    @property
    def version(self) -> NDArray[np.uint32]:
        return column(self.rows, "version", np.uint32)

    @property
    def score(self) -> Floats:
        """As sent: see `higher_score`. For a multiclass model it only tells one list of scores from another."""
        return column(self.rows, "score")

    @property
    def class_scores(self) -> Floats | None:
        return self.rows["classes"] if has(self.rows, "classes") else None

    @property
    def key(self) -> Keys:
        return column(self.rows, "key", np.uint64)

    @property
    def id(self) -> Words:
        return column(self.rows, "id", "S1")

    @property
    def features(self) -> Words | None:
        """A byte for each feature's bin; `FeatureReference.codes` reads them."""
        return self.rows["features"] if has(self.rows, "features") else None

    @property
    def is_pair(self) -> Flags:
        found: Flags = column(self.rows, "meaning", np.uint16) != 0
        return found

    def field(self, name: str) -> Words:
        return column(self.rows, FIELD + name, "S1")

    def weight(self, labels: "Standing") -> Floats:
        """The label's, or else the prediction's, or else 1."""
        own = column(self.rows, "weight")
        return np.where(labels.weight != 0, labels.weight, np.where(own != 0, own, 1.0))

    def labels(self, wait: float = math.inf, until: float = math.inf, latest: Ints | None = None) -> "Standing":
        """The label that counts for each: the standing one, if it came within `wait` or is a correction.

        Failing that, the one that it replaced, and so on. So too for one that became known after `until`. `latest` has
        the labels to start from, if not those that stand.
        """
        notes = self.snapshot.labels
        latest = notes.latest(self.numbers, self.snapshot.predictions) if latest is None else latest
        found = Standing.of(self, latest)
        passed = np.flatnonzero(found.is_late(wait) | ((found.known > until) & (latest >= 0)))
        while len(passed):
            earlier = Standing.of(self[passed], found.previous[passed])
            # It may be the same label, from before it was sent again with its time.
            same = (earlier.outcome == found.outcome[passed]) & (earlier.flags & (DATED | CORRECTS) == 0)
            for name in Standing.__slots__:
                getattr(found, name)[passed] = getattr(earlier, name)
            passed = passed[earlier.is_late(wait) | ((same | (earlier.known > until)) & (earlier.number >= 0))]
        return found


@dataclass(slots=True)
class Standing:
    """A label for each of some predictions."""

    number: Ints
    """Its row among the labels. -1 where there is none, or it is a pair's own."""
    previous: Ints
    meaning: Ints
    outcome: Ints
    """A class, IGNORED or NO_OUTCOME."""
    flags: Ints
    weight: Floats
    time: Floats
    """When the prediction and its first label were both there."""
    known: Floats
    """When this label became known."""
    start: Floats
    """Its delay runs from here: the prediction's time or, for a label with no time of its own, its arrival."""

    @staticmethod
    def of(predictions: Predictions, numbers: Ints, rows: Rows | None = None) -> "Standing":
        snapshot, count = predictions.snapshot, len(numbers)
        meaning, time = column(predictions.rows, "meaning", np.uint16).astype(np.int64), predictions.time
        flags = (meaning != 0) * (DATED | NAMES_MODEL * (snapshot.model != DEFAULT_MODEL))
        found = Standing(
            numbers.copy(), np.full(count, -1), meaning, meaning, flags, np.zeros(count), *np.tile(time, (3, 1))
        )
        if len(some := np.flatnonzero(numbers >= 0)):
            at: Any = slice(None) if len(some) == count else some
            rows = snapshot.labels.table.take(numbers[at]) if rows is None else rows
            found.previous[at], found.weight[at] = Notes.before(numbers[at], rows), column(rows, "weight")
            found.meaning[at], found.flags[at], found.time[at] = rows["meaning"], rows["flags"], rows["time"]
            known = column(rows, "known")
            found.known[at] = np.where(known == 0, rows["time"], known)
            found.start = np.where((numbers >= 0) & (found.flags & DATED == 0), predictions.arrival, time)
        found.outcome = np.array([outcome for _, outcome in snapshot.meanings]).take(found.meaning)
        return found

    def __getitem__(self, at: Ints) -> "Standing":
        return Standing(*(getattr(self, name).take(at) for name in self.__slots__))

    @property
    def given(self) -> Flags:
        found: Flags = self.outcome != NO_OUTCOME
        return found

    @property
    def delay(self) -> Floats:
        """0 where the times are unknown."""
        return np.fmax(self.known - self.start, 0.0)

    @property
    def pair_time(self) -> Floats:
        """Its time in a time window, if it is released as it comes. A label that replaces another keeps its place."""
        return np.minimum(self.time, self.known)

    def is_late(self, wait: float) -> Flags:
        found: Flags = (self.known > self.start + wait) & (self.flags & CORRECTS == 0)
        return found

    def each(self) -> list[Label | None]:
        columns = self.outcome, self.known, self.flags, self.weight, self.meaning
        labels = map(Label, *(each.tolist() for each in columns))
        return [label if label.meaning or label.flags else None for label in labels]


def words_of(texts: Texts) -> Words:
    return padded([(value or "").encode() for value in texts.values]).take(texts.codes)


def field_hashes(words: Words) -> Keys:
    """A hash of each, whatever the width of its column. The empty one's is 0, and none of up to eight bytes collide."""
    lane = np.uint64 if words.itemsize % 8 == 0 else np.uint32
    if words.itemsize != 4 and words.itemsize % 8:
        words, lane = words.astype(f"S{-(-words.itemsize // 8) * 8}"), np.uint64
    *firsts, last = words[:, None].view(lane).T
    keys: Keys = last.astype(np.uint64)
    for more in reversed(firsts):
        keys *= np.uint64(0x9E37_79B9_7F4A_7C15)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0xD6E8_FEB8_6659_FD93)
        keys ^= keys >> np.uint64(32)
        keys += more
    return keys


def texts_of(words: Words) -> Texts:
    if len(words) < _FEW:
        return Texts.of([word.decode() or None for word in words.tolist()])
    # Equal words meet in one slot of a table. That is five times as fast as sorting even their hashes.
    keys, bits = field_hashes(words := np.ascontiguousarray(words)), min(len(words).bit_length() + 2, 16)
    slots = (keys * np.uint64(0x9E37_79B9_7F4A_7C15) >> np.uint64(64 - bits)).view(np.int64)
    table = np.full(2**bits, -1, np.int32)
    table[slots] = np.arange(len(words), dtype=np.int32)
    examples = table[used := np.flatnonzero(table >= 0)]
    table[used] = np.arange(len(used))
    codes, distinct = table.take(slots), words.take(examples)
    if distinct.take(codes).tobytes() != words.tobytes():
        others = np.flatnonzero(distinct.take(codes) != words)
        more, found = np.unique(words.take(others), return_inverse=True)
        codes[others], distinct = found + len(distinct), np.append(distinct, more)
    return Texts([word.decode() or None for word in distinct.tolist()], codes)
