"""From each released format to the next. What an old format lacks is settled here, once.

A migration reads plain decoded values, and knows none of the old structs. The caller runs the chain in one transaction,
so one that is killed halfway leaves the old format whole.

The format is the database's `user_version`: 1 is release 0.1; 2 is 0.2, where time became a command and each signal got
its own row; 3 is 0.3, where the history replaced the held ids and the cohorts' rows. For a new one, raise
`folder.FORMAT`, add a step here, and write its fixture with `python -m tests.promises.write_state`.
"""

import math
import shutil
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import convert, json, msgpack

from aucsketch.arrays import Floats, groups
from aucsketch.cohorts.cohort import NEGATIVE, UNLABELLED, Cohort, Members
from aucsketch.cohorts.pooling import Tally
from aucsketch.cohorts.profile import Profile
from aucsketch.pairs import Pairs
from aucwatch.codec import Damaged, dump, encode, load, seal, unseal
from aucwatch.commit.checkpoint import HistoryChanges, put
from aucwatch.config.model import Settings
from aucwatch.config.spelling import spell_id, spell_value
from aucwatch.events import Batch, Texts, Words, outcomes, padded
from aucwatch.history.arrivals import Arrivals, fingerprints
from aucwatch.history.history import STRAYS, History, Scorer
from aucwatch.history.index import keys_of
from aucwatch.history.join import Join
from aucwatch.history.rules import CORRECTS, DATED, NEW_SCORE, Label
from aucwatch.history.snapshot import FIELD
from aucwatch.monitor.cohorts import Earlier, HeldCohort, Periods, members_of
from aucwatch.monitor.follower import Follower
from aucwatch.monitor.waits import Cursor

Plain = Any


def _from_format_1(database: sqlite3.Connection, _: Path) -> None:
    """Time passes by a command of its own, and each signal's state has its own row, which names its checkpoint."""
    for (number,) in database.execute("SELECT number FROM journal").fetchall():
        (stored,) = database.execute("SELECT command FROM journal WHERE number = ?", (number,)).fetchone()
        if (command := msgpack.decode(unseal(stored))).get("end_waits"):
            tick = msgpack.encode({"type": "tick", "clock": command["clock"]})
            database.execute("REPLACE INTO journal VALUES (?, ?)", (number, seal(tick)))
    for name, stored in database.execute("SELECT name, value FROM signals WHERE name LIKE 'stream[%'").fetchall():
        stream = msgpack.decode(unseal(stored))
        if sequential := stream["sequential"]:
            # These were logarithms, the first in units of 2**-32. The recovery cleared at 8.
            sequential["streaks"] = [math.exp(each / 2**32) for each in sequential.pop("cusum")]
            sequential["recovery"] /= 8
        rows = {
            signal + name.removeprefix("stream"): stream.pop(signal) for signal in ("sequential", "level", "scores")
        }
        database.executemany(
            "REPLACE INTO signals VALUES (?, ?)",
            [(row, seal(msgpack.encode(state))) for row, state in (rows | {name: stream}).items() if state],
        )
    database.execute("UPDATE signals SET name = 'scores' || substr(name, 7) WHERE name LIKE 'stream-page[%'")
    database.execute("ALTER TABLE signals RENAME TO old")
    database.execute(
        "CREATE TABLE signals (name TEXT, checkpoint INTEGER, value BLOB NOT NULL, PRIMARY KEY (name, checkpoint))"
    )
    database.execute("INSERT INTO signals SELECT name, 0, value FROM old")
    database.execute("DROP TABLE old")


def _from_format_2(database: sqlite3.Connection, folder: Path) -> None:
    """Held ids become the history, cohorts keep only their figures, and fields are stored under their own names."""
    shutil.rmtree(folder, ignore_errors=True)  # Of a migration that was killed.
    folder.mkdir(0o700)
    database.execute("CREATE TABLE parts (number INTEGER PRIMARY KEY, value BLOB NOT NULL)")
    stored = database.execute("SELECT value FROM summary").fetchone()
    summary = stored and _plain(stored[0])
    names = _respellings(summary) if summary else {}
    for number, stored in database.execute("SELECT number, command FROM journal").fetchall():
        database.execute("REPLACE INTO journal VALUES (?, ?)", (number, dump(_command(_plain(stored), names))))
    if summary:
        for part in "versions", "streams":
            summary[part] = _respelled(summary[part], names)
        for version in summary["versions"]:
            version.setdefault("lowest", 0.0)  # Format 1 did not note it. This one gives no warning.
        history = History(convert(_settings(summary["settings"], names), Settings), folder)
        progress = _HeldIds(database, history, summary, names).moved()
        _signals(database, history, summary, names)
        (changes := HistoryChanges(history)).sync()
        changes.put(database)
        put(database, "summary", [(1, dump(summary | {"progress": progress, "history": history.described()}))])
    _kafka_positions(database)
    for table in "id_chunks", "id_hashes", "id_pages":
        database.execute(f"DROP TABLE {table}")


def _kafka_positions(database: sqlite3.Connection) -> None:
    """Format 1 did not keep the time of the latest record applied. It was before now."""
    for name, stored in database.execute("SELECT name, position FROM positions WHERE source = 'kafka'").fetchall():
        if name.rpartition(b"/")[2].isdigit() and (position := _plain(stored)).get("latest_time", math.inf) == math.inf:
            settled = dump(position | {"latest_time": time.time()})
            database.execute("REPLACE INTO positions VALUES ('kafka', ?, ?)", (name, settled))


def _plain(stored: bytes) -> Plain:
    return msgpack.decode(unseal(stored))


def _respellings(summary: Plain) -> dict[str, str]:
    """Versions and segments that events now spell otherwise. One whose new name is taken stays, until it retires."""
    known = {name for stream in summary["streams"] for name in stream["key"][1:]}
    new = {version["name"]: spell_value(version["name"]) for version in summary["versions"]}
    for field, _, value in (stream["key"][2].partition("=") for stream in summary["streams"]):
        if value and field != "class":
            new[f"{field}={value}"] = f"{field}={spell_value(value)}"
    return {old: name for name, old in {name: old for old, name in new.items() if name not in known}.items()}


def _respelled(value: Plain, names: dict[str, str]) -> Plain:
    if not names or not isinstance(value, str | list | tuple | dict):
        return value
    if isinstance(value, dict):
        return {_respelled(key, names): _respelled(each, names) for key, each in value.items()}
    return names.get(value, value) if isinstance(value, str) else type(value)(_respelled(each, names) for each in value)


def _settings(settings: Plain, names: dict[str, str]) -> Plain:
    for model in settings["defaults"], *settings["models"].values():
        model["labels"]["auto"], model["champion"] = [], _respelled(model["champion"], names)
    return settings


def _spelled(ids: list[str | None]) -> Words:
    return padded([spell_id(each or "").encode() for each in ids])


def _command(command: Plain, names: dict[str, str]) -> Plain:
    if clock := command.get("clock"):
        clock["watermark"] = clock.pop("horizon")
    if "settings" in command:
        _settings(command["settings"], names)
    if command["type"] == "forget":
        command["version"] = command["version"] and spell_value(command["version"])
    for batch in command.get("batch"), command.get("pairs"), *(each[1] for each in command.get("reference_files", ())):
        if batch:
            batch["id"] = _spelled(batch["id"]) if batch["id"] else None
            if lists := batch.get("class_scores"):
                width = max(len(each or ()) for each in lists)
                batch["class_scores"] = np.array([[*(each or ()), *[np.nan] * width][:width] for each in lists])
            for texts in batch["version"], *batch["segments"].values():
                texts["values"] = [each and spell_value(each) for each in texts["values"]]
    return command


_REMEMBERED, _WAITING_PREDICTION, _WAITING_LABEL, _MATCHED_LABEL = 1, 2, 3, 4
_CHUNK, _PAGE, _AT_ONCE = 1024, 8, 20_000
_FIELDS = (
    "id time arrival version score weight segments features outcome label",
    "id time arrival place states_time model version spelling weight served replace",
    "id time arrival prediction outcome weight",
)


class _HeldIds:
    """Move the entries of formats 1 and 2 into a history: released predictions, waiting ones, then labels."""

    def __init__(self, database: sqlite3.Connection, history: History, summary: Plain, names: dict[str, str]) -> None:
        self._database, self._history, self._summary, self._names = database, history, summary, names
        chunks = (_plain(value) for (value,) in database.execute("SELECT value FROM id_chunks"))
        self._chunks = sorted(chunks, key=lambda chunk: chunk[0]["born"])
        if len(self._chunks) != summary["chunks"]:
            raise Damaged("held ids are missing")
        self._rows = np.zeros((max((chunk["slot"] for chunk, _ in self._chunks), default=0) + 1) * _CHUNK, np.int64)
        self._serials = np.zeros(len(self._rows), np.int32)
        """Of the prediction at each address."""
        self._reached: dict[str, float] = defaultdict(lambda: -math.inf)
        self._keys = [np.zeros((1, 2), np.uint64)]
        """The old hash and the new, of ids that are now spelled otherwise."""

    def moved(self) -> Plain:
        """Returns the engine's progress."""
        history, now = self._history, self._summary["now"]
        history.manifest.last_serial = self._summary["last_serial"]
        for each in self._summary["versions"]:
            arrivals = each.get("last_score_arrival", each["last_event"]), each["last_label"]
            history.add_version(each["serial"], Scorer(each["model"], each["name"], each["predictions"], *arrivals))
            # Any of these predictions may be missing, since ids were forgotten and pairs without one never held.
            history.begins_after(each["model"], each["last_scored"], -math.inf)
        for entries in self._entries(0, _REMEMBERED):
            self._add_predictions(entries, have_ended=True)
        cursors = {model: Cursor(self._reached[model], each.predictions.end) for model, each in history.models.items()}
        for entries in self._entries(0, _WAITING_PREDICTION):
            self._add_predictions(entries, have_ended=False)
        self._rekey_pairs()
        pending = sum(
            self._add_labels(entries, state)
            for state in (_REMEMBERED, _WAITING_LABEL)
            for entries in self._entries(1, state)
        )
        for entries in self._entries(2, _MATCHED_LABEL):  # Their labels may have been forgotten.
            self._add_standing(
                [(e["prediction"], Label(e["outcome"], e["time"], DATED, e["weight"] or 0, 0)) for e in entries]
            )
        followers = {
            model: Follower(
                history.settings.of(model).labels, (each.predictions.end, each.labels.table.end), cursors[model]
            )
            for model, each in history.models.items()
            if model != STRAYS
        }
        return {"now": now, "totals": self._summary["totals"], "followers": followers, "pending_labels": pending}

    def _entries(self, kind: int, state: int) -> Iterator[list[Plain]]:
        found: list[Plain] = []
        for chunk, states in self._chunks:
            first, pages = (
                chunk["slot"] * _CHUNK,
                "SELECT value FROM id_pages WHERE number >= ? AND number < ? ORDER BY number",
            )
            if state not in states:
                continue
            cells = [
                cell
                for (page,) in self._database.execute(pages, (first // _PAGE, (first + _CHUNK) // _PAGE))
                for cell in _plain(page)
            ]
            if len(cells) < len(states):
                raise Damaged("held ids are missing")
            for address, (own, cell) in enumerate(zip(states, cells, strict=False), first):
                if own == state and cell[0] == kind:
                    found.append(
                        defaultdict(type(None), zip(_FIELDS[kind].split(), cell[1:], strict=False), address=address)
                    )
            if len(found) >= _AT_ONCE:
                yield found
                found = []
                self._history.spill()
        if found:
            yield found

    def _add_predictions(self, entries: list[Plain], have_ended: bool) -> None:
        history, by_model = self._history, defaultdict(list)
        for entry in entries:
            # Format 1 kept no score for a pair, and a retired version has nothing to show.
            if entry["score"] is not None and (scorer := history.manifest.scorers.get(entry["version"])):
                by_model[scorer.model].append(entry)
        for model, own in by_model.items():
            settings, ids = history.settings.of(model), _spelled([entry["id"] for entry in own])
            columns: dict[str, Any] = {
                name: np.array([entry[name] for entry in own], np.float64) for name in ("time", "score", "arrival")
            }
            if settings.classes:
                columns |= {"classes": columns["score"], "score": fingerprints(columns["score"])}
            columns |= {
                "version": np.array([entry["version"] for entry in own], np.uint32),
                "key": keys_of(ids),
                "id": ids,
            }
            keys = np.column_stack([keys_of(padded([entry["id"].encode() for entry in own])), columns["key"]])
            self._keys.append(keys[keys[:, 0] != keys[:, 1]])
            columns["meaning"] = np.array([self._meaning(model, entry["outcome"]) for entry in own], np.uint16)
            if settings.weighted:
                columns["weight"] = np.array([entry["weight"] or 0.0 for entry in own])
            if any(entry["features"] for entry in own):
                columns["features"] = np.array([entry["features"] or b"" for entry in own])
            for name in settings.segments:
                columns[FIELD + name] = padded(
                    [spell_value((entry["segments"] or {}).get(name) or "").encode() for entry in own]
                )
            addresses, waits = [entry["address"] for entry in own], columns["meaning"] == 0
            self._rows[addresses] = history.append(model, columns, waits, float(columns["arrival"].max()))
            self._serials[addresses] = columns["version"]
            ends = columns["time"] + settings.labels.wait
            if have_ended:
                self._reached[model] = float(ends[ends <= self._summary["now"]].max(initial=self._reached[model]))
        firsts: list[Plain] = [
            (entry["address"], *entry["label"], None, False)[:5] for entry in entries if entry["label"]
        ]
        self._add_standing(
            [
                (at, Label(outcome, time, DATED | CORRECTS * bool(corrected), weight or 0, 0))
                for at, outcome, time, weight, corrected in firsts
            ]
        )

    def _rekey_pairs(self) -> None:
        """A correction and a recompute know a pair in a window by the hash of its id."""
        keys = np.concatenate(self._keys)
        old, new = keys[keys[:, 0].argsort()].T.copy()
        for (row,) in self._database.execute("SELECT rowid FROM pairs").fetchall() if len(old) > 1 else ():
            (stored,) = self._database.execute("SELECT value FROM pairs WHERE rowid = ?", (row,)).fetchone()
            if (pairs := load(stored, Pairs)).key is not None:
                at = old.searchsorted(pairs.key, "right") - 1
                pairs.key = np.where(old[at] == pairs.key, new[at], pairs.key)
                self._database.execute("UPDATE pairs SET value = ? WHERE rowid = ?", (dump(pairs), row))

    def _meaning(self, model: str, outcome: int | None) -> int:
        """Only the outcome was kept, so any spelling of it serves."""
        spellings = (text for text, meant in outcomes(self._history.settings.of(model)).items() if meant == outcome)
        return 0 if outcome is None else self._history.meaning(model, next(spellings, "?"), outcome)

    def _add_standing(self, labels: list[tuple[int, Label]]) -> None:
        """To those predictions, by address, that have no label yet."""
        history, addresses = self._history, np.array([address for address, _ in labels], np.int64)
        for serial, at in groups(self._serials[addresses]):
            if scorer := history.manifest.scorers.get(serial):
                predictions = history.models[scorer.model].read(self._rows[addresses[at]])
                if len(new := np.flatnonzero(predictions.labels().flags == 0)):
                    outcome, known, flags, weight, _ = zip(*(labels[place][1] for place in at[new]), strict=True)
                    columns = {
                        "after": np.full(len(new), predictions.snapshot.predictions.end).astype(np.uint32),
                        "time": np.maximum(known, predictions.time[new]),
                        "known": np.array(known, np.float64),
                        "meaning": np.array([self._meaning(scorer.model, each) for each in outcome], np.uint16),
                        "flags": np.array(flags, np.uint8),
                        "weight": np.array(weight, np.float64),
                    }
                    history.note(scorer.model, "labels", predictions.numbers[new], columns, self._summary["now"])

    def _add_labels(self, entries: list[Plain], state: int) -> int:
        """They are joined again. Returns how many of them wait."""
        history, count = self._history, len(entries)

        def cells(name: str) -> list[Any]:
            return [entry[name] for entry in entries]

        versions = [each and self._names.get(each, each) for each in cells("version")]
        texts = map(Texts.of, (cells("model"), versions, [each or None for each in cells("spelling")]))
        times = np.where(cells("states_time"), cells("time"), np.nan)
        batch = Batch(np.arange(count), *texts, np.full(count, np.nan), times, _spelled(cells("id")))  # type: ignore[call-arg, arg-type]
        batch.weight, batch.replace = np.array(cells("weight"), np.float64), np.array(cells("replace"), np.bool_)
        arrivals = {serial: scorer.last_label for serial, scorer in history.manifest.scorers.items()}
        joining = Arrivals(
            history, batch, np.full(count, NEW_SCORE), None, np.array(cells("arrival")), self._summary["now"]
        )
        (join := Join(joining, np.zeros(count, np.int64))).apply()
        for serial, arrival in arrivals.items():
            history.manifest.scorers[serial].last_label = arrival
        if state == _REMEMBERED and len(join.labelling.strays):
            history.note(STRAYS, "labels", join.labelling.strays, {}, self._summary["now"])
        return len(join.labelling.unmatched) - len(join.labelling.claimed) if state == _WAITING_LABEL else 0


_RENAMED: dict[str, list[tuple[tuple[str, ...], str, str]]] = {
    "stream": [((), "scored", "scores")],
    "model": [((), "teaching", "source"), (("source",), "teacher", "version")],
    "reference": [((), "teacher", "version")],
    "sequential": [((), "cusum_since", "streaks_since")],
    "model-sequential": [(("detector",), "cusum_since", "streaks_since")],
}
"""By the kind of state: the way to a field, its old name and its new one."""
_OLD_LABEL = np.dtype([("score", "<f8"), ("delay", "<f8"), ("outcome", "i1"), ("count", "i1")])


def _signals(database: sqlite3.Connection, history: History, summary: Plain, names: dict[str, str]) -> None:
    number = summary.get("number", 0)
    latest = "SELECT name, value FROM signals WHERE checkpoint <= ? ORDER BY name, checkpoint"
    stored = {name: unseal(value) for name, value in database.execute(latest, (number,))}
    database.execute("DELETE FROM signals")
    periods, rows = defaultdict[str, Periods](Periods), []
    found: dict[tuple[str, float], dict[tuple[str, str], Members]] = {}
    lacking = {each["model"]: -math.inf for each in summary["versions"]}
    for each in summary["versions"]:
        since = each["last_scored"] if each.get("cohorts_since") is None else each["cohorts_since"]
        lacking[each["model"]] = max(lacking[each["model"]], since)
    for name, data in sorted(stored.items(), key=lambda item: item[0].rpartition(",")[2]):  # Cohorts by period.
        kind, bracket, rest = name.partition("[")
        key = json.decode(bracket + rest)
        if kind == "cohort-page":
            continue
        if kind == "cohort":
            held, rows_of_old = _cohort(data, key, stored, history, names)
            key = key[:1] + _respelled(key[1:], names)
            if rows_of_old is None:
                lacking[key[0]] = max(lacking.get(key[0], -math.inf), held.cohort.start)
            else:
                periods[key[0]].open.add(held.cohort.start)
                if len((earlier := _not_in(history, key, held.cohort, rows_of_old, found)).score):
                    rows.append(("earlier" + json.encode(key).decode(), number, dump(earlier)))
            data = encode(held)
        elif not kind.endswith(("-page", "features")):
            state = msgpack.decode(data)
            for way, old, new in _RENAMED.get(kind, ()):
                if old in (part := state.get(way[0], {}) if way else state):
                    part[new] = part.pop(old)
            data = msgpack.encode(_respelled(state, names))
        rows.append((kind + json.encode(key[:1] + _respelled(key[1:], names)).decode(), number, seal(data)))
    rows += [("periods" + json.encode([model]).decode(), number, dump(each)) for model, each in periods.items()]
    put(database, "signals", rows)
    for model, since in lacking.items():
        history.begins_after(model, -math.inf, since)


def _cohort(
    data: bytes, key: Plain, stored: dict[str, bytes], history: History, names: dict[str, str]
) -> tuple[HeldCohort, Earlier | None]:
    """With its rows, unless it was closed."""
    held, settings = msgpack.decode(data), history.settings.of(key[0])
    old, rules = held["cohort"], settings.labels
    place = _respelled(old["version"], names), old["start"], old["end"]
    if closed := old["closed"]:
        tallies, profile = (
            convert(closed["tallies"], list[tuple[float, Tally]]),
            convert(closed["profile"], Profile | None),
        )
        return HeldCohort(Cohort(*place, tallies, profile, False, True, closed["at"]), bool(held["left_out"])), None

    def buffer(slot: int, kind: Any = np.float64) -> Plain:
        pages: list[bytes] = []
        while page := stored.get("cohort-page" + json.encode([*key, slot, len(pages)]).decode()):
            pages.append(page)
        return np.frombuffer(b"".join(pages), kind)

    def keyed(score: Floats, weight: Floats) -> Plain:
        """Weights stopped short where the rest were 1."""
        return score + 1j * np.append(weight, np.ones(len(score) - len(weight)))

    # A withdrawn label was one more row, with a count of -1.
    labels, every = buffer(2, _OLD_LABEL), np.sort(keyed(buffer(0), buffer(1)))
    given = np.rec.fromarrays([keyed(labels["score"], buffer(3)), labels["delay"], labels["outcome"]])
    distinct, places = np.unique(given, return_inverse=True)
    standing = np.repeat(distinct, np.bincount(places, labels["count"], len(distinct)).clip(0).astype(np.int64))
    rest = every[_without(every, standing["f0"])]
    both, delay = np.append(standing["f0"], rest), np.append(standing["f1"], np.zeros(len(rest)))
    outcome = np.append(standing["f2"], np.full(len(rest), UNLABELLED, np.int8))
    rows = Earlier(both.real, both.imag if settings.weighted else None, delay, outcome)
    horizons = [each.seconds for each in rules.all_horizons]
    members = rows.members(horizons)
    tallies = [(horizon, members.tally(at, old["on_maturity"])) for at, horizon in enumerate(horizons)]
    profile = members.profile(rules.wait, False) if old["on_maturity"] else None
    return HeldCohort(Cohort(*place, tallies, profile, settings.weighted)), rows


def _not_in(
    history: History, key: Plain, cohort: Cohort, rows: Earlier, found: dict[tuple[str, float], Plain]
) -> Earlier:
    """Those of a cohort's rows that the history lacks. `found` remembers what it has of the last period."""
    settings, name = history.settings.of(key[0]), (key[0], cohort.start)
    if name not in found:
        found.clear()
        span = members_of(
            history.snapshot(key[0]), settings, cohort.start, cohort.end, [settings.labels.wait], with_pairs=True
        )
        found[name] = {(version, segment): members for version, segment, members in span}
    order = np.lexsort((-rows.delay, rows.outcome, rows.score))  # Of equals, complete pairs are the last to be taken.
    if own := found[name].get((cohort.version, key[1])):
        outcome = own.outcomes[-1]
        if settings.labels.release == "on_maturity":  # Its negative labels were not kept.
            outcome = np.where(outcome == NEGATIVE, UNLABELLED, outcome)
        order = order[_without((rows.score + 1j * rows.outcome)[order], own.score + 1j * outcome)]
    return Earlier(
        rows.score[order], None if rows.weight is None else rows.weight[order], rows.delay[order], rows.outcome[order]
    )


def _without(ascending: Plain, taken: Plain) -> Plain:
    """The places that are left once one equal value is taken for each of these, as far as there are any."""
    taken = np.sort(taken)
    at = ascending.searchsorted(taken) + np.arange(len(taken)) - taken.searchsorted(taken)
    return np.delete(np.arange(len(ascending)), at[at < ascending.searchsorted(taken, "right")])


MIGRATIONS = {1: _from_format_1, 2: _from_format_2}
"""By the format that each starts from."""


def migrate(database: sqlite3.Connection, folder: Path) -> None:
    """`folder` is for the history's files."""
    while (found := database.execute("PRAGMA user_version").fetchone()[0]) in MIGRATIONS:
        MIGRATIONS[found](database, folder)
        database.execute(f"PRAGMA user_version = {found + 1}")
