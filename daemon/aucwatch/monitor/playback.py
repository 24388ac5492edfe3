"""A model's history in the order of its own times, as if each prediction had got its final label in the first place."""

import math
from collections.abc import Generator, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from aucsketch.arrays import Floats, Ints, either
from aucwatch.config.model import ModelSettings
from aucwatch.events import NO_OUTCOME
from aucwatch.history.snapshot import Snapshot, timed
from aucwatch.history.table import Notes, Rows, Table
from aucwatch.monitor.follower import Follower, delays, ends_at, view
from aucwatch.monitor.joined import ABSENT, PENDING, JoinedRows
from aucwatch.monitor.waits import Cursor

_BEGINS, _MEETS, _ENDS = range(3)
_SLAB, _MOST_SLABS = 250_000, 32
"""Events are sorted a span of time at once. A shuffled history is read once for each, so they grow with its size."""
_SAMPLE = 4096
AT_ONCE = 50_000


class Playback:
    def __init__(self, snapshot: Snapshot, settings: ModelSettings, cursor: Cursor, now: float) -> None:
        self.snapshot, self._settings, self._cursor, self._now = snapshot, settings, cursor, now
        tables = snapshot.predictions, snapshot.labels.table
        self._has_waits = any(part.record.waiting is not None or part.pointers for part in tables[0].parts)
        self._slabs = self._sorted_slabs()
        self._moment, self._number, self._kind = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int8)
        self.follower = Follower(settings.labels, (tables[0].end, tables[1].end), cursor)
        """It goes on from where this ends."""
        self.follower.schedule.expect_all(tables[0], cursor, settings.labels.wait)

    def close(self) -> None:
        """One that is left unfinished is a cycle, and would keep evicted files until Python next looks for those."""
        self._slabs.close()

    @property
    def next(self) -> float | None:
        """The time of the next event. Minus infinity is for those that have none."""
        while not len(self._moment):
            if (slab := next(self._slabs, None)) is None:
                return None
            self._moment, self._number, self._kind = slab
        return self._moment.item(0)

    def after(self, count: int) -> float:
        """A time by which at most about so many events come. There must be a `next`."""
        return self._moment.item(min(count, len(self._moment)) - 1)

    def until(self, moment: float, most: int = AT_ONCE) -> Iterator[JoinedRows]:
        """The events up to a time, so many at once."""
        while (first := self.next) is not None and first <= moment:
            count = min(int(self._moment.searchsorted(moment, "right")), most)
            taken = self._moment[:count], self._number[:count], self._kind[:count]
            self._moment, self._number, self._kind = self._moment[count:], self._number[count:], self._kind[count:]
            if len(joined := self._rows(*taken)):
                yield joined

    def _sorted_slabs(self) -> Generator[tuple[Floats, Ints, np.ndarray], None, None]:
        snapshot, wait = self.snapshot, self._settings.labels.wait
        predictions, labels = snapshot.predictions, snapshot.labels.table
        events = len(predictions) * (1 + self._has_waits) + len(labels)
        bounds: list[float] = []
        if (slabs := min(events // _SLAB + 1, _MOST_SLABS)) > 1:
            stride = events // _SAMPLE + 1
            times = _some_times(predictions, stride)
            times = np.sort(np.concatenate([times, *[times + wait] * self._has_waits, _some_times(labels, stride)]))
            bounds = np.unique(times[len(times) * np.arange(1, slabs) // slabs]).tolist()
        for start, end in pairwise([-math.inf, *filter(math.isfinite, bounds), math.inf]):
            found = [*self._beginnings(start, end), *self._meetings(start, end)]
            # At one moment, scores and labels keep the order in which they came, and waits end last.
            came = np.concatenate([np.empty(0, np.int64), *(each[3] for each in found)])
            found += self._endings(start, end) if self._has_waits else []
            if found:
                moment, number, kind = (np.concatenate([each[n] for each in found]) for n in range(3))
                del found
                if len(came) < len(moment) or not (_ascends(came) and _ascends(moment)):
                    order = np.append(came.argsort(kind="stable"), np.arange(len(came), len(moment)))
                    order = order.take(moment.take(order).argsort(kind="stable"))
                    moment, number, kind = moment.take(order), number.take(order), kind.take(order)
                yield np.minimum(moment, self._now, out=moment), number, kind

    def _beginnings(self, start: float, end: float) -> Iterator[tuple[np.ndarray, ...]]:
        for numbers, rows in timed(self.snapshot.predictions, start, end):
            yield np.fmax(rows["time"], -np.inf), numbers, np.full(len(rows), _BEGINS, np.int8), 2 * numbers + 1

    def _meetings(self, start: float, end: float) -> Iterator[tuple[np.ndarray, ...]]:
        notes, predictions, found = self.snapshot.labels, self.snapshot.predictions, []
        for numbers, rows in timed(notes.table, start, end):
            at = np.flatnonzero((targets := notes.targets(rows, predictions)) >= 0)
            at = at[notes.latest(targets.take(at), predictions) == numbers.take(at)]
            found.append((targets.take(at), *self._places(numbers.take(at), rows.take(at))))
        if found:
            target, number, moment, after = (np.concatenate(each) for each in zip(*found, strict=True))
            del found
            order = number.argsort(kind="stable")
            yield moment.take(order), target.take(order), np.full(len(order), _MEETS, np.int8), 2 * after.take(order)

    def _places(self, numbers: Ints, rows: Rows) -> tuple[Ints, Floats, Ints]:
        """A label has the place of the one that it replaced, or those that were corrected would end their moment."""
        moment, after, at = np.fmax(rows["time"], -np.inf), ends_at(self.snapshot, rows), np.arange(len(rows))
        previous = Notes.before(numbers, rows)
        while len(some := np.flatnonzero(previous >= 0)):
            at, previous = at.take(some), previous.take(some)
            rows = self.snapshot.labels.table.take(previous)
            same = (np.fmax(rows["time"], -np.inf) == moment.take(at)) & (rows["meaning"] != 0)
            at, previous, rows = at[same], previous[same], rows[same]
            numbers[at], after[at] = previous, ends_at(self.snapshot, rows)
            previous = Notes.before(previous, rows)
        return numbers, moment, after

    def _endings(self, start: float, end: float) -> Iterator[tuple[np.ndarray, ...]]:
        rules, snapshot = self._settings.labels, self.snapshot
        # A second more on each side, since the sums are rounded otherwise than the differences.
        for numbers, rows in timed(
            snapshot.predictions, start - rules.wait - 1, min(end, self._cursor.reached + 1) - rules.wait + 1
        ):
            ends = self._ends(rows["time"])
            at = np.flatnonzero(self._cursor.has_ended(numbers, ends) & (ends >= start) & (ends < end))
            if rules.release == "on_label" and len(at):  # Most have left with their labels.
                if rules.cutoff == math.inf and self._all_labels_stand:
                    at = at[snapshot.labels.latest(numbers.take(at), snapshot.predictions) < 0]
                at = at[~snapshot.read(numbers.take(at), rows.take(at)).labels(rules.cutoff).given]
            yield ends.take(at), numbers.take(at), np.full(len(at), _ENDS, np.int8)

    @cached_property
    def _all_labels_stand(self) -> bool:
        """None takes a label back."""
        outcomes = np.array([outcome for _, outcome in self.snapshot.meanings])
        return all(NO_OUTCOME not in outcomes.take(rows["meaning"]) for _, rows in self.snapshot.labels.table.scan())

    def _ends(self, time: Floats) -> Floats:
        """A prediction that has no time waits for good, unless no label takes any."""
        wait = self._settings.labels.wait
        return time + wait if wait else np.fmax(time, -np.inf)

    def _rows(self, moment: Floats, numbers: Ints, kind: np.ndarray) -> JoinedRows:
        rules, snapshot = self._settings.labels, self.snapshot
        predictions = snapshot.read(numbers)
        is_pair, latest = predictions.is_pair, np.full(len(numbers), -1)
        if len(some := np.flatnonzero((kind != _BEGINS) | is_pair)):
            latest[some] = snapshot.labels.latest(numbers.take(some), snapshot.predictions)
        labels = predictions.labels(rules.cutoff, latest=latest)
        self.follower.late |= bool((labels.number != latest).any())
        released = labels.given & (is_pair | (rules.release == "on_label"))
        meets, ends = kind == _MEETS, kind == _ENDS
        before = either(kind == _BEGINS, ABSENT, PENDING).astype(np.int8)
        joined = view(predictions, labels, before, released | ends, self._settings, moment)
        if meets.any():
            joined.delay = np.where(meets, delays(labels), np.nan)
        kept = (joined.version != 0) & ~(meets & (is_pair | ~labels.given)) & ~(ends & released)
        joined = joined if kept.all() else joined[np.flatnonzero(kept)]
        follower, times = self.follower, np.where(joined.outcome >= 0, joined.time, np.nan)
        follower.last_scored = min(self._now, float(np.fmax.reduce(joined.predicted, initial=follower.last_scored)))
        follower.last_released = min(self._now, float(np.fmax.reduce(times, initial=follower.last_released)))
        return joined


def _ascends(column: np.ndarray) -> bool:
    return bool((column[1:] >= column[:-1]).all())


def _some_times(table: Table, stride: int) -> Floats:
    numbers = [np.arange(part.first, min(part.end, table.end), stride) for part in table.parts]
    return np.fmax(table.take(np.concatenate(numbers))["time"], -np.inf) if numbers else np.empty(0)
