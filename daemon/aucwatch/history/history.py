"""Every model's rows, and the labels that have found no prediction: add to them, bound them, and erase them.

Only the writer's thread changes a history. Other threads take a `snapshot`.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from aucsketch.arrays import Flags, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import HOUR, MIB, Settings
from aucwatch.history.feed import Feed
from aucwatch.history.index import Index
from aucwatch.history.rules import WAITS
from aucwatch.history.snapshot import FIELD, Snapshot
from aucwatch.history.table import BLOCK, Columns, Notes, Part, PartLimits, PartRecord, Rows, Run, Table, column, has

MOST_BYTES = 8 * 1024 * MIB
STRAYS = ""
"""Labels that have found no prediction are kept as the `predictions` of this model, which no event can name. Their
`time` is when their wait ends, and their `labels` mark those that a prediction has claimed since."""

_PARTS, _PART_BYTES = 32, 64 * MIB
_NEARLY = 0.9
"""A part from under a much higher limit stays until the newer ones fill this much of today's."""
_TABLES = ("predictions", "labels", "additions")
_UNSPILLED_BYTES, _SPILLED_AT_ONCE = 256 * MIB, MIB


class Scorer(Struct):
    """A version, as the history knows it."""

    model: str
    name: str
    scored: int = 0
    """Those that have left the history too."""
    last_score: float = -math.inf
    last_label: float = -math.inf
    """When each arrived."""


class ModelRecord(Struct):
    owner: int
    tables: list[tuple[list[int], int]]
    """For each, the numbers of its parts, and its end."""
    meanings: tuple[tuple[str, int], ...]
    since: float
    periods_since: float
    feed: Feed = Feed()


class Manifest(Struct):
    """What a checkpoint keeps, beside a `PartRecord` for each part."""

    models: dict[str, ModelRecord] = {}
    scorers: dict[int, Scorer] = {}
    evicted: dict[str, int] = {}
    last_serial: int = 0
    last_part: int = 0
    last_owner: int = 0
    room: int = MOST_BYTES
    """`limits.history_bytes`, or what the disk allows."""
    hours: tuple[float, float] = (-math.inf, -math.inf)
    """Two readings of the clock, an hour or more apart. Retention goes by the older, so a jump evicts nothing."""
    shelved: frozenset[str] = frozenset()
    """Models that another daemon serves. Their rows are kept in case they return, but hold no place against others."""


class History:
    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        """With no folder, the rows stay in memory."""
        self.settings, self.folder, self.manifest = settings, folder, Manifest()
        self.models: dict[str, Snapshot] = {}
        self.index = Index()
        self.ids = self.bytes = 0
        """Predictions that have an id; and the size of all rows."""
        self.dropped: list[Part] = []
        """Their files can go once a checkpoint has done without them."""
        self.names: dict[int, str] = {}
        """Of the index's owners."""
        self._owners: dict[str, int] = {}
        self._serials: dict[tuple[str, str], int] = {}

    def snapshot(self, model: str) -> Snapshot:
        return Snapshot(model) if (known := self.models.get(model)) is None else known

    def serial(self, model: str, name: str) -> int | None:
        return self._serials.get((model, name))

    def room_for_versions(self, now: float) -> int:
        """A version that another has replaced gives up its place once it has been idle for `retire_after`."""
        scorers = [each for each in self.manifest.scorers.values() if each.model not in self.manifest.shelved]
        newest = {each.model: each for each in sorted(scorers, key=lambda each: each.last_score)}
        return self.settings.limits.versions - sum(
            each is newest[each.model]
            or max(each.last_score, each.last_label) + self.settings.of(each.model).retire_after > now
            or now == -math.inf
            for each in scorers
        )

    def new_version(self, model: str, name: str, now: float) -> int:
        """Serial numbers are never used twice, so nothing stored for a deleted version passes to another."""
        self.manifest.last_serial += 1
        self.add_version(self.manifest.last_serial, Scorer(model, name, last_score=now))
        return self.manifest.last_serial

    def add_version(self, serial: int, scorer: Scorer) -> None:
        self.manifest.scorers[serial], self._serials[scorer.model, scorer.name] = scorer, serial
        known = self._own(scorer.model)
        self.models[scorer.model] = replace(known, versions={**known.versions, serial: scorer.name})

    def meaning(self, model: str, spelling: str, outcome: int) -> int:
        known = self.models[model]
        if (spelling, outcome) not in known.meanings:
            known = self.models[model] = replace(known, meanings=(*known.meanings, (spelling, outcome)))
        return known.meanings.index((spelling, outcome))

    def begins_after(self, model: str, since: float, periods_since: float) -> None:
        known = self._own(model)
        since, periods_since = max(known.since, since), max(known.periods_since, periods_since)
        self.models[model] = replace(known, since=since, periods_since=periods_since)

    def set_feed(self, model: str, feed: Feed) -> None:
        self.models[model] = replace(self.models[model], feed=feed)

    def append(self, model: str, columns: Columns, waits: Flags, now: float) -> Ints:
        """`waits` flags the rows that are no pairs. Returns the rows' numbers."""
        known = self._own(model)
        table, runs = self._appended(model, known.predictions, columns, now)
        self.models[model], keys = replace(known, predictions=table), columns.get("key")
        for part, at, numbers in runs:
            if np.count_nonzero(waits[at]):
                before = -math.inf if part.record.waiting is None else part.record.waiting
                part.record.waiting = float(np.fmax.reduce(columns["time"][at][waits[at]], initial=before))
            if keys is not None and len(some := keys[at].nonzero()[0]):
                part.record.ids += len(some)
                self.ids += len(some) * (model != STRAYS)
                self.index.add(self._owners[model], numbers.take(some), keys[at].take(some))
        return _numbers(runs)

    def note(self, model: str, name: str, targets: Ints, columns: Columns, now: float) -> None:
        """Add labels or additions, in order."""
        known = self.models[model]
        notes: Notes = getattr(known, name)
        previous, order = notes.latest(targets, known.predictions), None
        if ((ascending := np.sort(targets))[1:] == ascending[:-1]).any():
            order = targets.argsort(kind="stable")
        columns = {"about": targets.astype(np.uint32), **columns}
        if order is not None or (previous >= 0).any():
            columns["previous"] = np.zeros(len(targets), np.uint32)
        table, runs = self._appended(model, notes.table, columns, now)
        numbers = _numbers(runs)
        if order is not None:
            again = np.flatnonzero(ascending[1:] == ascending[:-1])
            previous[order[again + 1]] = numbers[order[again]]
        for part, at, own in runs:
            part.record.target = max(part.record.target, int(targets[at].max()))
            if "previous" in columns:  # Only now are the numbers known. No reader has these rows yet.
                part.read(own[0] - part.first, own[-1] + 1 - part.first)["previous"] = np.where(
                    previous[at] < 0, 0, own - previous[at]
                )
        notes = notes.holding(table)
        notes.point(targets, numbers, known.predictions)
        self.models[model] = replace(known, **{name: notes})  # type: ignore[arg-type]

    def _own(self, model: str) -> Snapshot:
        if model not in self.models:
            self.manifest.last_owner += 1
            self._enter(Snapshot(model), self.manifest.last_owner)
        return self.models[model]

    def _enter(self, known: Snapshot, owner: int) -> None:
        self.models[known.model], self._owners[known.model], self.names[owner] = known, owner, known.model

    def _appended(self, model: str, table: Table, columns: Columns, now: float) -> tuple[Table, list[Run]]:
        def new_part(record: PartRecord) -> Part:
            record.number = self.manifest.last_part = self.manifest.last_part + 1
            return Part(record, self.folder)

        ids, size = self.settings.limits.ids, min(_PART_BYTES, self.manifest.room // _PARTS)
        most = PartLimits(size, ids // _PARTS if "key" in columns else 2**31, self._retention(model) / _PARTS)
        longer, runs = table.appended(columns, now, new_part, most)
        self.bytes += sum(len(run.numbers) * run.part.layout.itemsize for run in runs)
        return longer, runs

    # Bounds.

    def _retention(self, model: str) -> float:
        models = self.settings.every_policy if model == STRAYS else [self.settings.of(model)]
        return max(max(each.retention, each.labels.wait + each.labels.correct_for) for each in models)

    def _is_awaited(self, model: str, part: Part, clock: Clock) -> bool:
        """Whether a stated or learned wait forbids evicting it."""
        labels, latest = self.settings.of(model).labels, part.record.waiting
        if model == STRAYS or model in self.manifest.shelved or latest is None or not labels.wait_is_known:
            return False
        return latest + labels.wait > clock.reached or part.record.arrived + labels.grace > clock.now

    def vacancies(self, rows: int, size: int, clock: Clock) -> tuple[float, float, float]:
        """How many predictions with ids could be made room for; and how many bytes of predictions, and of pairs.

        A tenth of the bytes is kept for labels and pairs, which wait for nothing.
        """
        limit, room = self.settings.limits.ids, self.manifest.room
        if self.ids + rows <= limit and self.bytes + size <= 0.9 * room:
            return math.inf, math.inf, math.inf
        ids, held = self.awaited(clock)
        return limit - ids, 0.9 * room - held, room - held

    def awaited(self, clock: Clock) -> tuple[float, float]:
        """The ids and the bytes that cannot be evicted now."""
        ids = held = 0.0
        for model, known in list(self.models.items()):
            parts = known.predictions.parts
            kept = parts[
                next((n for n, part in enumerate(parts) if self._is_awaited(model, part, clock)), len(parts)) :
            ]
            ids += sum(part.record.ids for part in kept)
            held += known.nbytes * sum(part.size for part in kept) / len(known) if kept else 0
        return ids, held

    def excess(self, clock: Clock, with_retention: bool) -> Iterator[tuple[str, Part, bool]]:
        """Each oldest part that must go, and whether for its age; else of a shelved model, or the one that holds most.

        The caller evicts one before it takes the next.
        """
        if with_retention and clock.now >= self.manifest.hours[1] + HOUR:
            self.manifest.hours = self.manifest.hours[1], clock.now
        for model in list(self.models) if with_retention else ():
            while (part := self._evictable(model, clock)) and (
                part.record.arrived + self._retention(model) < self.manifest.hours[0]
            ):
                yield model, part, True
        limit = self.settings.limits.ids
        while len(strays := self.snapshot(STRAYS)) > limit:
            if len(strays) - (part := strays.predictions.parts[0]).size < _NEARLY * limit:
                break
            yield STRAYS, part, False
        while (too_large := self.bytes > self.manifest.room) or self.ids > limit:
            holds = {
                model: known.nbytes if too_large else _ids(known) * (model != STRAYS)
                for model, known in self.models.items()
                if self._evictable(model, clock)
            }
            if not any(holds.values()):
                return
            _, _, model = max((name in self.manifest.shelved, size, name) for name, size in holds.items() if size)
            part = self.models[model].predictions.parts[0]
            left = self.bytes - part.nbytes if too_large else self.ids - part.record.ids
            if left < _NEARLY * (self.manifest.room if too_large else limit):
                return
            yield model, part, False

    def _evictable(self, model: str, clock: Clock) -> Part | None:
        parts = self.models[model].predictions.parts
        return parts[0] if parts and not self._is_awaited(model, parts[0], clock) else None

    def evict(self, model: str) -> None:
        """The model's oldest part, and the notes that are only about rows which have gone."""
        known = self.models[model]
        part, *rest = known.predictions.parts
        predictions = Table(tuple(rest), known.predictions.end)

        def trimmed(notes: Notes) -> Notes:
            parts = notes.table.parts
            kept = next((n for n, each in enumerate(parts) if each.record.target >= predictions.first), len(parts))
            self._drop(model, parts[:kept])
            return notes.holding(Table(parts[kept:], notes.table.end))

        self._drop(model, [part])
        self.index.drop(self._owners[model], part.end)
        labels, additions = trimmed(known.labels), trimmed(known.additions)
        self.models[model] = replace(known, predictions=predictions, labels=labels, additions=additions)
        self.begins_after(model, latest := float(part.zones[:, 1].max()), latest)
        if model != STRAYS:
            self.manifest.evicted[model] = self.manifest.evicted.get(model, 0) + part.size

    def discard(self, model: str) -> None:
        """All of a model's own rows. No file is changed in place."""
        self.manifest.shelved -= {model}
        if (known := self.models.pop(model, None)) is None:
            return
        for serial in known.versions:
            del self._serials[model, self.manifest.scorers.pop(serial).name]
        self._drop(model, list(_parts(known)))
        self.index.drop(owner := self._owners.pop(model), math.inf)
        del self.names[owner]
        self.manifest.evicted.pop(model, None)

    def _drop(self, model: str, parts: Collection[Part]) -> None:
        self.dropped += parts if self.folder else ()
        self.bytes -= sum(part.nbytes for part in parts)
        self.ids -= sum(part.record.ids for part in parts) * (model != STRAYS)

    # Erasing and mending. See `Part.edit` for what must come before.

    def erase(self, model: str, version: str | None) -> None:
        """A model or one version, with the labels that name it and those that only it had a use for."""
        known = self.snapshot(model)
        if version is None:
            # Its files stay for as long as a reader holds them, so they are emptied first.
            self._blank(model, lambda _, rows: np.ones(len(rows), np.bool_))
            self.discard(model)
        elif serials := [serial for serial, name in known.versions.items() if name == version]:
            for serial in serials:
                del self._serials[model, self.manifest.scorers.pop(serial).name]
            self.models[model] = replace(known, versions={s: n for s, n in known.versions.items() if s not in serials})
            self._blank(model, lambda _, rows: np.isin(rows["version"], serials))
        strays = self.snapshot(STRAYS)

        def is_theirs(first: int, rows: Rows) -> Flags:
            named: Flags = rows["model"] == model.encode()
            if version is not None:
                named &= rows["version"] == version.encode()
            claimed = strays.labels.latest(np.arange(first, first + len(rows)), strays.predictions) >= 0
            orphans: Flags = np.isin(rows["model"], [b"", model.encode()]) & (claimed | (rows["flags"] & WAITS == 0))
            for owner, places, numbers in self.index.find(rows["key"]):
                others = self.models[name := self.names[owner]].read(numbers)
                if name == STRAYS:  # It may follow a label that still waits, as its correction.
                    needs = (others.rows["flags"] & WAITS != 0) & (
                        strays.labels.latest(numbers, strays.predictions) < 0
                    )
                    scope = others.rows["model"], others.rows["version"]
                else:  # The index still has the rows that were just blanked.
                    needs, names = others.key == rows["key"][places], others.snapshot.versions
                    versions = [names.get(serial, "").encode() for serial in others.version.tolist()]
                    scope = np.array([name.encode()]), np.array(versions, np.bytes_)
                for theirs, own in zip(scope, (rows["model"][places], rows["version"][places]), strict=True):
                    needs &= (own == theirs) | (own == b"") | ((theirs == b"") & (name == STRAYS))
                orphans[places[needs]] = False
            return named | orphans

        self._blank(STRAYS, is_theirs)

    def _blank(self, model: str, chosen: Callable[[int, Rows], Flags]) -> None:
        known = self.snapshot(model)
        for part in known.predictions.parts:
            left = [0]

            def blank(first: int, rows: Rows, left: list[int] = left) -> None:
                rows[chosen(first, rows)] = np.zeros(1, rows.dtype)
                left[0] += int(np.count_nonzero(column(rows, "key")))

            part.edit(blank)
            self.ids -= (part.record.ids - left[0]) * (model != STRAYS)
            part.record.ids = left[0]

        def blank_fields(_: int, rows: Rows) -> None:
            targets = known.additions.targets(rows, known.predictions)
            erased = targets < 0
            erased[~erased] = column(known.predictions.take(targets[~erased]), "version") == 0
            for name in filter(lambda name: name.startswith(FIELD), rows.dtype.names or ()):
                rows[name][erased] = b""

        for part in known.additions.table.parts:
            part.edit(blank_fields)

    def set_back(self, now: float, latest: float) -> None:
        """The clock has been far ahead. What it stamped meanwhile, which lies past `latest`, happened about `now`."""

        def mend(_: int, rows: Rows) -> None:
            for name in filter(lambda name: has(rows, name), ("time", "arrival", "known")):
                rows[name][rows[name] > latest] = now

        for model, known in self.models.items():
            for part in _parts(known):
                if part.record.arrived > now and model != STRAYS:
                    part.edit(mend)
                    part.rezone()
                    part.record.waiting = part.record.waiting and min(part.record.waiting, latest)
                part.record.opened, part.record.arrived = min(part.record.opened, now), min(part.record.arrived, now)
            self.set_feed(model, known.feed.set_back(now))
        for scorer in self.manifest.scorers.values():
            scorer.last_score, scorer.last_label = min(scorer.last_score, now), min(scorer.last_label, now)
        self.manifest.hours = min(self.manifest.hours[0], now), now

    def mend(self) -> dict[str, int]:
        """Erase the damaged blocks. Returns how many rows each model has lost."""
        lost: dict[str, int] = {}
        for model, known in self.models.items():
            for part in [part for part in _parts(known) if part.damaged]:
                damaged = np.array(sorted(part.damaged)) + part.first // BLOCK

                def blank(first: int, rows: Rows, damaged: Ints = damaged, model: str = model) -> None:
                    gone = np.isin(np.arange(first, first + len(rows)) // BLOCK, damaged)
                    rows[gone], lost[model] = np.zeros(1, rows.dtype), lost.get(model, 0) + int(gone.sum())

                part.edit(blank)
        return lost

    # Checkpoints.

    def spill(self) -> None:
        """For `replay`, which has no checkpoints: move rows to the files, unsynced, once they take much memory."""
        if self.bytes > _UNSPILLED_BYTES and sum(part.unsaved_bytes for part in self.parts()) > _SPILLED_AT_ONCE:
            for part in self.parts():
                part.save(part.size, sync=False)
                part.let_go()

    def parts(self) -> Iterator[Part]:
        return (part for known in self.models.values() for part in _parts(known))

    def described(self) -> Manifest:
        """A copy, for a checkpoint."""
        models = {
            model: ModelRecord(
                self._owners[model],
                [([part.record.number for part in table.parts], table.end) for table in _tables(known)],
                known.meanings,
                known.since,
                known.periods_since,
                known.feed,
            )
            for model, known in self.models.items()
        }
        scorers = {serial: structs.replace(scorer) for serial, scorer in self.manifest.scorers.items()}
        return structs.replace(self.manifest, models=models, scorers=scorers, evicted=dict(self.manifest.evicted))

    def restore(self, manifest: Manifest, records: Mapping[int, PartRecord]) -> None:
        """Check every file, and build the index and the pointers from them."""
        self.manifest = structs.replace(manifest, models={}, scorers={})
        items, end = np.empty(sum(record.ids for record in records.values()), np.uint64), 0
        for model, stored in manifest.models.items():
            rows, *others = (Table(tuple(Part(records[n], self.folder) for n in own), e) for own, e in stored.tables)
            notes = [Notes(name).holding(table) for name, table in zip(_TABLES[1:], others, strict=True)]
            known = Snapshot(model, rows, notes[0], notes[1], {}, stored.meanings, stored.since, stored.periods_since)
            self._enter(replace(known, feed=stored.feed), stored.owner)
            self.bytes, self.ids = self.bytes + known.nbytes, self.ids + _ids(known) * (model != STRAYS)
            for part in rows.parts:
                for start, some in part.checked():
                    if part.record.ids and len(at := np.flatnonzero(keys := some["key"].copy())):
                        items[end : end + len(at)] = self.index.items(stored.owner, at + part.first + start, keys[at])
                        end += len(at)
            for each in notes:
                for part in each.table.parts:
                    for start, some in part.checked():
                        targets = each.targets(some, rows)
                        at = np.flatnonzero(targets >= 0)
                        each.point(targets[at], at + part.first + start, rows)
        items.resize(end, refcheck=False)
        self.index.adopt(items)
        for serial, scorer in manifest.scorers.items():
            self.add_version(serial, scorer)


def _numbers(runs: list[Run]) -> Ints:
    return runs[0].numbers if len(runs) == 1 else np.concatenate([run.numbers for run in runs])


def _tables(known: Snapshot) -> tuple[Table, Table, Table]:
    return known.predictions, known.labels.table, known.additions.table


def _parts(known: Snapshot) -> Iterator[Part]:
    return (part for table in _tables(known) for part in table.parts)


def _ids(known: Snapshot) -> int:
    return sum(part.record.ids for part in known.predictions.parts)
