"""The predictions of one version in one period, and their exact AUC at any horizon."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Floats
from aucsketch.cohorts.pooling import Tally
from aucsketch.cohorts.profile import Profile
from aucsketch.table import ScoreTable

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1
_PART = 4 * 2**20
_LABEL = np.dtype([("score", "<f8"), ("delay", "<f8"), ("outcome", "i1"), ("count", "i1")])


class Closed(Struct, frozen=True):
    """What is left of a cohort once its rows are dropped."""

    at: float
    tallies: list[tuple[float, Tally]]
    """By horizon."""
    profile: Profile | None


class Cohort(Struct, dict=True):
    """Only appends. Every figure is read from a `snapshot`. Horizons and delays are in seconds."""

    BUFFERS: ClassVar = ("scores", "weights", "labels", "label_weights")
    """The fields that only grow at their end, or are replaced by another object."""

    version: str
    start: float
    end: float
    on_maturity: bool = True
    """A prediction without a positive label is negative. Otherwise only labelled ones count."""
    scores: bytearray = field(default_factory=bytearray)
    weights: bytearray = field(default_factory=bytearray)
    """May stop short of `scores`: the rest weigh 1."""
    labels: bytearray = field(default_factory=bytearray)
    """A withdrawal is one more row, with a count of -1."""
    label_weights: bytearray = field(default_factory=bytearray)
    closed: Closed | None = None

    @property
    def rows(self) -> int:
        """The scores and labels that it holds."""
        return len(self.scores) // 8 + len(self.labels) // _LABEL.itemsize

    def add_scores(self, score: Floats, weight: Floats | None = None) -> None:
        self._require_open()
        if self.on_maturity and len(score):
            _append_weights(self.weights, len(self.scores) // 8, weight)
            self.scores += np.asarray(score, np.float64).tobytes()
            self.__dict__.clear()

    def add_labels(self, score: Floats, outcome: NDArray[Any], delay: Floats, weight: Floats | None = None) -> None:
        """At most one standing label for each prediction, with that prediction's own score and weight."""
        self._append_labels(score, outcome, delay, weight, 1)

    def withdraw(self, score: Floats, outcome: NDArray[Any], delay: Floats, weight: Floats | None = None) -> None:
        """Take back labels, given exactly as they were added."""
        self._append_labels(score, outcome, delay, weight, -1)

    def close(self, horizons: Collection[float], now: float) -> None:
        """Keep the figures at these horizons, of which the longest is the wait, and drop the rows."""
        if self.closed is None:
            last = self.snapshot()
            tallies = [(horizon, tally) for horizon in horizons if (tally := last.tally(horizon))]
            self.closed = Closed(now, tallies, last.profile(max(horizons)))
            for name in self.BUFFERS:
                setattr(self, name, bytearray())
            self.__dict__.clear()

    def snapshot(self) -> "Snapshot":
        """Copies no rows. It is the same object, with the figures already worked out, until the cohort changes."""
        return self._snapshot

    @cached_property
    def _snapshot(self) -> "Snapshot":
        return Snapshot(self)

    def _append_labels(
        self, score: Floats, outcome: NDArray[Any], delay: Floats, weight: Floats | None, count: int
    ) -> None:
        self._require_open()
        # The outcome that an unlabelled prediction has anyway changes no figure.
        telling = np.flatnonzero(outcome != (NEGATIVE if self.on_maturity else IGNORED))
        if len(telling):
            rows = np.empty(len(telling), _LABEL)
            rows["score"], rows["delay"], rows["outcome"] = (each.take(telling) for each in (score, delay, outcome))
            rows["count"] = count
            held = len(self.labels) // _LABEL.itemsize
            _append_weights(self.label_weights, held, None if weight is None else weight[telling])
            self.labels += rows.tobytes()
            self.__dict__.clear()

    def _require_open(self) -> None:
        if self.closed is not None:
            raise ValueError(f"the cohort of version {self.version!r} that starts at {self.start:.0f} is closed")


class Snapshot:
    """A cohort as it was. One thread may read it while another adds to the cohort, or closes it."""

    def __init__(self, cohort: Cohort) -> None:
        self.version, self.start, self.end = cohort.version, cohort.start, cohort.end
        self.on_maturity, self.closed = cohort.on_maturity, cohort.closed
        self._buffers = {name: (buffer := getattr(cohort, name), len(buffer)) for name in cohort.BUFFERS}
        self._tallies = dict(self.closed.tallies) if self.closed else {}
        self._profile = self.closed.profile if self.closed else None

    def known_until(self, now: float) -> float:
        return now if self.closed is None else min(now, self.closed.at)

    def complete(self, horizon: float, now: float) -> bool:
        """Never true of a horizon that the cohort had not reached when it was closed."""
        return self.end + horizon <= self.known_until(now)

    def tally(self, horizon: float) -> Tally | None:
        """None if the cohort was closed without this horizon."""
        if self.closed is None and horizon not in self._tallies:
            self._tallies[horizon] = Tally.of(
                self.table(horizon) if self.weighted else _condensed(*self._classes(horizon))
            )
        return self._tallies.get(horizon)

    def table(self, horizon: float) -> ScoreTable:
        """Not cached, since it is as large as the cohort."""
        if self.closed is not None:
            raise ValueError("a closed cohort has no rows, only the tallies that it was closed with")
        positive, negative = self._classes(horizon)
        both = np.concatenate([positive, negative])
        label = np.zeros(len(both), np.bool_)
        label[: len(positive)] = True
        return ScoreTable.from_pairs(both.real, label, both.imag if self.weighted else None)

    def profile(self, wait: float) -> Profile | None:
        """None without `on_maturity`, or if the cohort was closed under another wait."""
        if self.closed is None and self.on_maturity and (self._profile is None or self._profile.wait != wait):
            labels, (buffer, length) = self._read("labels", _LABEL), self._buffers["scores"]
            # In parts, since a cohort may hold millions of scores, and a copy would double its memory.
            scores = (np.frombuffer(buffer[at : min(at + _PART, length)]) for at in range(0, length, _PART))
            count = labels["count"] * ((labels["outcome"] == POSITIVE) & (labels["delay"] <= wait))
            self._profile = Profile.of(scores, labels["score"], labels["delay"], count, wait)
        return self._profile if self._profile and self._profile.wait == wait else None

    @property
    def weighted(self) -> bool:
        return bool(self._buffers["weights"][1] or self._buffers["label_weights"][1])

    def _classes(self, horizon: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """The keys of the positives and of the negatives, ascending."""
        labels = self._read("labels", _LABEL)
        key, within = self._keys(labels["score"], "label_weights"), labels["delay"] <= horizon

        def standing(rows: NDArray[np.bool_]) -> NDArray[Any]:
            added = key[rows & (labels["count"] > 0)]
            added.sort()
            return _without(added, key[rows & (labels["count"] < 0)])

        positive = standing(within & (labels["outcome"] == POSITIVE))
        if not self.on_maturity:
            return positive, standing(within & (labels["outcome"] == NEGATIVE))
        every = self._keys(self._read("scores"), "weights")
        every.sort()
        return positive, _without(every, np.concatenate([positive, standing(labels["outcome"] == IGNORED)]))

    def _read(self, name: str, dtype: Any = np.float64) -> NDArray[Any]:
        # The slice is a copy. A view would stop the cohort from growing the buffer.
        buffer, length = self._buffers[name]
        return np.frombuffer(buffer[:length], dtype)

    def _keys(self, score: Floats, weights: str) -> NDArray[Any]:
        """What tells predictions apart. Complex numbers sort and search by score first, then by weight."""
        if not self.weighted:
            return score
        key, weight = score + 1j, self._read(weights)
        key.imag[: len(weight)] = weight
        return key


def _append_weights(weights: bytearray, rows_before: int, weight: Floats | None) -> None:
    if weight is not None:
        weights += np.ones(rows_before - len(weights) // 8).tobytes()
        weights += np.asarray(weight, np.float64).tobytes()


def _without(ascending: NDArray[Any], taken: NDArray[Any]) -> NDArray[Any]:
    """Remove one equal value for each that is taken, as far as there are any."""
    if not len(taken):
        return ascending
    taken = np.sort(taken)
    row = ascending.searchsorted(taken) + np.arange(len(taken)) - taken.searchsorted(taken)
    return np.delete(ascending, row[row < ascending.searchsorted(taken, "right")])


def _condensed(positive: Floats, negative: Floats) -> ScoreTable:
    """Pairs of the larger class that lie between the same two of the other share a row, and ranks stand for scores.

    That changes neither the AUC nor its variance, and where one class is rare it leaves few rows.
    """
    rare, common = (positive, negative) if (rare_positives := len(positive) < len(negative)) else (negative, positive)
    score, count = np.unique(rare, return_counts=True)
    edges = np.column_stack([common.searchsorted(score, "left"), common.searchsorted(score, "right")]).ravel()
    of_common = np.diff(edges, prepend=0, append=len(common)).astype(np.float64)
    of_rare = np.zeros(len(of_common))
    of_rare[1::2] = count
    rows = np.flatnonzero(of_rare + of_common)
    up, down = (of_rare, of_common) if rare_positives else (of_common, of_rare)
    return ScoreTable(rows.astype(np.float64), up[rows], down[rows], len(positive), len(negative))
