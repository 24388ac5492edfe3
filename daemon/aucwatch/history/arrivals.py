"""One batch as the join sees it: its events as columns, and what the history has under their ids."""

import math
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from aucsketch.arrays import Flags, Floats, Ints, groups, pick
from aucwatch.clock import Clock
from aucwatch.config.model import Labels, Settings
from aucwatch.events import Batch, Texts, Words, outcomes
from aucwatch.history.history import STRAYS, History
from aucwatch.history.index import keys_of
from aucwatch.history.snapshot import Predictions


class Known(NamedTuple):
    """The predictions that have the ids of some events."""

    group: Ints
    """Which id: events with one id are one group."""
    version: Ints
    number: Ints
    time: Floats
    arrival: Floats
    score: Floats
    is_pair: Flags

    def at(self, rows: Ints | Flags) -> "Known":
        return rows_of(self, rows)


_NO_INTS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)
_NOTHING_KNOWN = Known(_NO_INTS, _NO_INTS, _NO_INTS, _NO_FLOATS, _NO_FLOATS, _NO_FLOATS, np.empty(0, np.bool_))


class Found(NamedTuple):
    group: Ints
    """Of each event."""
    known: Known
    strays: Predictions
    stray_group: Ints


Stack = TypeVar("Stack", bound=tuple[Any, ...])


def rules_of(settings: Settings, model: str | None) -> Labels:
    """A label that names no model may be for any, so it gets the most generous of their rules."""
    if model is not None:
        return settings.of(model).labels
    every = [each.labels for each in settings.every_policy]
    most = Labels(max(each.wait for each in every), sample=max(each.sample for each in every))
    stated = any(each.undated_wins for each in every)
    return msgspec.structs.replace(most, release="on_maturity", auto=("wait", "missing")) if stated else most


class Arrivals:
    def __init__(
        self,
        history: History,
        batch: Batch,
        statuses: Ints,
        clock: Clock | None,
        arrival: Floats | float = math.nan,
        now: float = -math.inf,
    ) -> None:
        """Without a clock, each event arrives at its own time or, if it has none, at `arrival`."""
        self.history, self.settings, self.batch, self.clock = history, history.settings, batch, clock
        self.now = math.inf if clock is None else clock.now
        self.stamp = now if clock is None else clock.now
        self.time = np.where(np.isnan(batch.time), clock.now if clock else arrival, batch.time)
        self.corrects = np.zeros(len(batch), np.bool_) if batch.replace is None else batch.replace
        self.weight = np.zeros(len(batch)) if batch.weight is None else np.nan_to_num(batch.weight)
        self.score = batch.score
        if batch.class_scores is not None:
            self.classes = batch.class_scores
            self.score = batch.score + fingerprints(self.classes)
        self.ids = np.zeros(len(batch), "S1") if batch.id is None else batch.id
        self.keys = np.zeros(len(batch), np.uint64) if batch.id is None else keys_of(batch.id)
        self.statuses = statuses
        """Of each event. Those that are still a `NEW_SCORE` have yet to be decided."""
        self.touched: set[str] = set()
        """The models that have new rows."""

    def find(self, events: Ints) -> Found:
        order = (keys := self.keys.take(events)).argsort()
        keys, events = keys.take(order), events.take(order)
        is_first = np.append(True, keys[1:] != keys[:-1])
        if not is_first.all():
            ids = self.ids.take(events)
            if (ids[1:] != ids[:-1])[~is_first[1:]].any():  # Two ids share a hash.
                again = np.lexsort((ids, keys))
                order, events, ids = order[again], events[again], ids[again]
                is_first = np.append(True, ids[1:] != ids[:-1])
            keys, events = keys[is_first], events[is_first]
        group = np.empty(len(order), np.int64)
        group[order] = is_first.cumsum() - 1

        parts, strays = [], self.history.snapshot(STRAYS)
        found = Found(group, _NOTHING_KNOWN, strays.read(group[:0]), group[:0])
        for owner, places, numbers in self.history.index.find(keys):
            rows = self.history.models[model := self.history.names[owner]].read(numbers)
            if not (same := _equal(rows.id, self.ids.take(events.take(places)))).all():
                rows, places = rows[np.flatnonzero(same)], places[same]
            if model == STRAYS:
                by_age = rows.numbers.argsort()
                found = found._replace(strays=rows[by_age], stray_group=places[by_age])
            else:
                serials = rows.version.astype(np.int64)
                parts.append(Known(places, serials, rows.numbers, rows.time, rows.arrival, rows.score, rows.is_pair))
        return found._replace(known=stacked(parts)) if parts else found

    def model(self, serial: int) -> str:
        return self.history.manifest.scorers[serial].model

    def labels(self, serial: int) -> Labels:
        return self.settings.of(self.model(serial)).labels

    def read(self, serial: int, numbers: Ints) -> Predictions:
        return self.history.models[self.model(serial)].read(numbers)

    def end(self, model: str) -> int:
        return self.history.models[model].predictions.end

    def meanings(self, model: str, spellings: Texts) -> Ints:
        known = outcomes(self.settings.of(model))
        meanings = np.bincount(spellings.codes)  # Only those in use are stored.
        for code in meanings.nonzero()[0].tolist():
            spelling = spellings.values[code] or ""
            meanings[code] = spelling in known and self.history.meaning(model, spelling, known[spelling])
        return meanings.take(spellings.codes)

    def note_labels(self, versions: Ints) -> None:
        for serial, _ in groups(versions):
            self.history.manifest.scorers[serial].last_label = self.stamp

    def is_sampled_out(self, events: Ints, model: str | None) -> Flags:
        """By the lower half of the key, since the index spreads ids by the upper."""
        found: Flags = self.keys.take(events) & np.uint64(0xFFFF_FFFF) >= rules_of(self.settings, model).sample * 2**32
        return found


def fingerprints(class_scores: Floats) -> Floats:
    """One number for each row, by which a retry is known. A running sum adds in one order, whatever the padding."""
    mixed: Floats = (np.nan_to_num(class_scores) * np.sqrt(np.arange(class_scores.shape[1]) + 2)).cumsum(axis=1)[:, -1]
    return mixed


def _equal(left: Words, right: Words) -> Flags:
    """Comparing all the bytes at once is ten times as fast as text by text, and mostly they are all equal."""
    width, found = max(left.itemsize, right.itemsize), np.ones(len(left), np.bool_)
    ours, theirs = (np.ascontiguousarray(each, f"S{width}").view(np.uint8) for each in (left, right))
    found[np.flatnonzero(ours != theirs) // width] = False
    return found


def rows_of(stack: Stack, rows: Ints | Flags) -> Stack:
    columns: Any = stack
    taken: Stack = columns._make(pick(each, rows) for each in columns)
    return taken


def stacked(parts: list[Stack]) -> Stack:
    columns: Any = parts[0]
    whole: Stack = columns if len(parts) == 1 else columns._make(map(np.concatenate, zip(*parts, strict=True)))
    return whole
