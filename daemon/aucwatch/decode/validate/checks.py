"""Raw batches to one batch: every check of an event that needs no state."""

import time
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, chain, compress, groupby, pairwise
from operator import attrgetter

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.config.model import DEFAULT_MODEL, ModelSettings, Settings
from aucwatch.decode.fields import FOLDER_TIME, TIMESTAMP, is_own, user_fields
from aucwatch.decode.raw import Column, RawBatch, listed, shown
from aucwatch.decode.validate.faults import Explain, Faults, Groups, complaint
from aucwatch.decode.validate.features import read_binned, read_feature
from aucwatch.decode.validate.fill import gather
from aucwatch.decode.validate.label_rows import find_corrections, make_up_ids, split_pairs
from aucwatch.decode.validate.predicted import NEEDS_PREDICTED, seems_confidence, turn_confidence
from aucwatch.decode.validate.scores import find_unscored, read_scores, read_weights
from aucwatch.decode.validate.texts import read_ids, read_labels, read_names
from aucwatch.decode.validate.times import format_advice, parse_time, parse_times, proven_formats
from aucwatch.decode.validate.unread_times import notice_unread_times
from aucwatch.events import Batch, Reason, Rejection, Texts, outcomes, padded


class Checked(Struct):
    batch: Batch
    """The good events of all raw batches, in order."""
    sizes: list[int]
    """How many rows of the batch each raw batch gave. With `label_time`, one of its rows can give two."""
    rejections: list[list[Rejection]]
    """For each raw batch, by line."""
    notices: list[str]
    """Things to warn about. The same text comes again with each batch that earns it."""


def check(raw_batches: Sequence[RawBatch], settings: Settings, now: float | None) -> Checked:
    """Check many raw batches in one go, leaving them as they are. Without `now`, they are a replay's."""
    rows = _Rows(raw_batches, settings, live=now is not None)
    batch, faults = rows.batch(now), rows.faults
    sizes = [len(raw.lines) for raw in raw_batches]
    rejections = [list(raw.rejections) for raw in raw_batches]
    if faults.causes:
        for index, (start, stop) in enumerate(pairwise(accumulate(sizes, initial=0))):
            if found := faults.rejections(batch.line, start, stop):
                sizes[index] -= len(found)
                rejections[index] += found
                rejections[index].sort(key=attrgetter("line"))
        batch = batch[faults.cause == 0]
        for column in (batch.model, batch.version, batch.label, *batch.segments.values()):
            _drop_unused(column)
        if batch.id is not None:  # A rejected event's id must not widen the column.
            batch.id = padded(batch.id.tolist())
    if rows.label_time is not None:
        batch, origin = split_pairs(batch, rows.label_time[faults.cause == 0])
        sizes = np.diff(np.searchsorted(origin, np.cumsum([0, *sizes]))).tolist()
    notices = dict.fromkeys(chain(*(raw.notices for raw in raw_batches), rows.notices))
    return Checked(batch, sizes, rejections, list(notices))


class _Rows:
    """The rows of some raw batches, end to end."""

    def __init__(self, raw_batches: Sequence[RawBatch], settings: Settings, live: bool) -> None:
        self.raw_batches = [raw for raw in raw_batches if raw.lines]
        self.settings = settings
        self.text_bytes = settings.limits.text_bytes
        self.columns = gather(self.raw_batches, settings, live)
        self.count = sum(len(raw.lines) for raw in self.raw_batches)
        self.faults = Faults(self.count)
        self.notices: list[str] = []
        self.label_time: Floats | None = None

    def batch(self, now: float | None) -> Batch:
        model = self._names("model")
        groups = self._by_settings(model)
        score, class_scores = self._scores(groups)
        scored = ~np.isnan(score)
        unscored = find_unscored(score, class_scores, groups)
        self._turn_confidence(groups, score, scored if unscored is None else scored & ~unscored)
        # A label without a model serves them all, so it is held to no one model's settings.
        shared = _absent(model) & ~scored
        label = self._labels(groups, shared)
        batch = Batch(
            self._lines(),
            _default(model, scored, DEFAULT_MODEL),
            _default(self._names("version"), scored, ""),
            label,
            score,
            self._event_times(now),
            class_scores=class_scores,
            unscored=unscored,
        )
        has_id = np.zeros(self.count, np.bool_)
        if "id" in self.columns:
            ids = read_ids(self.columns["id"], self.text_bytes, self.faults, self.notices)
            has_id = ids.astype("S1") != b""
            batch.id = ids if has_id.any() else None
        if "weight" in self.columns:
            batch.weight = self._weights(groups, shared)
        users = user_fields(self.settings)
        for name in users.segments:
            if name in self.columns:
                batch.segments[name] = self._segment(name, groups, shared, name in users.binned)
        for name in users.features:
            if name in self.columns and (column := read_feature(self.columns[name], name, groups, self.settings)):
                batch.features[name] = column
        labelled = ~_absent(label)
        replace = np.zeros(self.count, np.bool_)
        if self._has("replace"):
            filled = any("replace" in raw.mapping.fill for raw in self.raw_batches)
            replace = find_corrections(self.columns, scored, labelled, has_id, filled, self.faults, self.notices)
            batch.replace = replace if replace.any() else None
        if any("label_time" in raw.mapping.fields for raw in self.raw_batches) and is_own("label_time", self.settings):
            has_id |= self._read_label_time(batch, scored & ~has_id, labelled, now)
        untimed = np.isnan(batch.time if self.label_time is None else np.fmax(batch.time, self.label_time))
        if not any("time" in raw.mapping.fields for raw in self.raw_batches):
            untimed &= labelled
        if np.count_nonzero(untimed := untimed & has_id & (scored != labelled)):
            self.notices += notice_unread_times(
                self.raw_batches, batch, untimed, self.settings, now is not None, self.faults
            )
        self._default_times(batch.time, now)
        complete = np.where(scored, labelled | has_id, labelled & has_id) | (replace & has_id)
        self.faults.add(~complete, Reason.INCOMPLETE, lambda row: _incomplete(scored[row], labelled[row]))
        return batch

    def _has(self, optional: str) -> bool:
        return optional in self.columns and is_own(optional, self.settings)

    def _turn_confidence(self, groups: Groups, score: Floats, scored: Flags) -> None:
        if self._has("predicted"):
            for model, rows in groups:
                if not model.classes:
                    turn_confidence(score, self.columns["predicted"], rows & scored, model, self.faults, self.notices)
        elif seems_confidence(self.raw_batches, score, scored):
            self.notices.append(NEEDS_PREDICTED)

    def _segment(self, name: str, groups: Groups, shared: Flags, binned: bool) -> Texts:
        if binned:
            return read_binned(self.columns[name], name, groups, shared, self.settings, self.faults, self.notices)
        return self._names(name, self._where([rows for model, rows in groups if name in model.kept_fields]) | shared)

    def _read_label_time(self, batch: Batch, nameless: Flags, labelled: Flags, now: float | None) -> Flags:
        """Flags the rows that get an id, by which the label that is split off finds its prediction."""
        named = ["label_time" in raw.mapping.fields for raw in self.raw_batches]
        self.label_time = self._times("label_time")
        self._refuse_future(self.label_time, now)
        mapped = np.repeat(named, [len(raw.lines) for raw in self.raw_batches])
        untimed = np.isnan(self.label_time)
        positive = {name for model in self.settings.every_model for name in model.positive_label}
        if (mapped & untimed & ~np.isnan(batch.score) & batch.label.among(positive)).any():
            self.notices.append("a positive label has no label_time, so it counts from the time of its score")
        named_here: Flags = nameless & mapped & ~(labelled & untimed)
        if named_here.any():
            make_up_ids(batch, named_here)
        return named_here

    def _lines(self) -> Ints:
        spans = [raw.lines for raw in self.raw_batches]
        ranges = [lines for lines in spans if isinstance(lines, range)]
        if len(ranges) == len(spans) < self.count / 16:
            return np.concatenate([np.arange(lines.start, lines.stop, lines.step) for lines in ranges])
        return np.fromiter(chain.from_iterable(spans), np.int64, self.count)

    def _names(self, field: str, read: Flags | bool = True) -> Texts:
        if field not in self.columns:
            return Texts.same(None, self.count)
        return read_names(self.columns[field], field, self.text_bytes, self.faults, read)

    def _by_settings(self, model: Texts) -> Groups:
        each = [self.settings.stated(name or DEFAULT_MODEL) for name in model.values]
        return [
            (settings, np.array([other is settings for other in each])[model.codes])
            for settings in {id(settings): settings for settings in each}.values()
        ]

    def _where(self, parts: list[Flags]) -> Flags:
        return parts[0] if len(parts) == 1 else np.any([np.zeros(self.count, np.bool_), *parts], axis=0)

    def _scores(self, groups: Groups) -> tuple[Floats, Floats | None]:
        if "score" not in self.columns:
            return np.full(self.count, np.nan), None
        field = next((raw.mapping.theirs("score")[0] for raw in self.raw_batches if "score" in raw.columns), "score")
        return read_scores(self.columns, field, groups, self.faults, self.notices)

    def _labels(self, groups: Groups, shared: Flags) -> Texts:
        if "label" not in self.columns:
            return Texts.same(None, self.count)
        cells = self.columns["label"]
        label = read_labels(cells, self.faults)
        readers = [([model], rows & ~shared) for model, rows in groups]
        if shared.any():
            readers.append((self.settings.every_model, shared))
        for models, rows in readers:
            known = {None}.union(*map(outcomes, models))
            if not known.issuperset(label.values):
                unknown = np.array([value not in known for value in label.values])[label.codes]
                self.faults.add(unknown & rows, Reason.BAD_LABEL, partial(_unknown_label, cells, models))
        return label

    def _event_times(self, now: float | None) -> Floats:
        times = self._times("time")
        if TIMESTAMP in self.columns and (open_rows := np.isnan(times) | self._dated_by_folder()).any():
            stamps = self._times(TIMESTAMP)
            past = stamps <= (time.time() if now is None else now) + self.settings.limits.future
            times = np.where(open_rows & past, stamps, times)
        return times

    def _default_times(self, times: Floats, now: float | None) -> None:
        if any(raw.default_times for raw in self.raw_batches):
            defaults = chain.from_iterable(raw.default_times or [None] * len(raw.lines) for raw in self.raw_batches)
            np.copyto(times, np.array(list(defaults), np.float64), where=np.isnan(times))
        self._refuse_future(times, now)

    def _dated_by_folder(self) -> Flags:
        dated = [FOLDER_TIME in raw.mapping.fill and "time" not in raw.columns for raw in self.raw_batches]
        return np.repeat(dated, [len(raw.lines) for raw in self.raw_batches])

    def _times(self, field: str) -> Floats:
        times = np.full(self.count, np.nan)
        cells = self.columns.get(field, [])
        start, reading = 0, attrgetter("mapping.time_format", "mapping.timezone")
        for (time_format, zone), raw_batches in groupby(self.raw_batches if cells else [], reading):
            rows = slice(start, start := start + sum(len(raw.lines) for raw in raw_batches))
            failed = np.zeros(self.count, np.bool_)
            times[rows], failed[rows] = parse_times(cells[rows], time_format, zone)
            if field != TIMESTAMP and failed.any():
                self.faults.add(failed, Reason.BAD_TIME, _bad_time(field, cells, time_format))
        return times

    def _refuse_future(self, times: Floats, now: float | None) -> None:
        if now is not None:
            limit = self.settings.limits.future
            self.faults.add(
                times > now + limit,
                Reason.FUTURE_TIME,
                lambda row: (
                    f"time is {times[row] - now:,.0f} s ahead of the daemon's clock, past limits.future "
                    f"({limit:,.0f} s); a time that names no zone is read in `timezone` ({self.settings.timezone})"
                ),
            )

    def _weights(self, groups: Groups, shared: Flags) -> Floats | None:
        cells = self.columns["weight"]
        weighted = self._where([rows for settings, rows in groups if settings.weighted])
        if any(settings.weighted for settings in self.settings.every_model):
            weighted = weighted | shared
        if any(cells[row] not in (None, "") for row in np.flatnonzero(~weighted).tolist()):
            self.notices.append("events have a weight, which is ignored unless their model has `weighted: true`")
        return read_weights(cells, weighted, self.faults) if weighted.any() else None


def _bad_time(field: str, cells: Column, time_format: str | None) -> Explain:
    cause = complaint(cells, partial(parse_time, time_format=time_format))
    advice = cache(partial(format_advice, proven=proven_formats(cells)))

    def explain(row: int) -> str:
        message, cell = field + cause(row).removeprefix("time"), cells[row]
        return (
            message if type(cell) not in (str, int, float) or "not exist" in message else f"{message}; {advice(cell)}"
        )

    return explain


def _absent(column: Texts) -> Flags:
    if None not in column.values:
        return np.zeros(len(column.codes), np.bool_)
    return np.array([value is None for value in column.values])[column.codes]


def _drop_unused(column: Texts) -> None:
    """The texts of rejected events must not travel on with the batch."""
    used = np.bincount(column.codes, minlength=len(column.values)) > 0
    column.values = list(compress(column.values, used.tolist()))
    column.codes = (np.cumsum(used, dtype=np.int32) - 1)[column.codes]


def _default(column: Texts, rows: Flags, value: str) -> Texts:
    if None not in column.values:
        return column
    if rows.all():
        return Texts([value if text is None else text for text in column.values], column.codes)
    return Texts([*column.values, value], np.where(_absent(column) & rows, np.int32(len(column.values)), column.codes))


def _incomplete(scored: bool, labelled: bool) -> str:
    if scored:
        return "the event has a score, but no label and no id by which a label could find it"
    if labelled:
        return "the event has a label, but no score and no id by which it could find one"
    return "the event has no score and no label"


def _unknown_label(cells: Column, models: list[ModelSettings], row: int) -> str:
    label, model = shown(cells[row]), models[0]
    if len(models) > 1:
        return f"label {label} is not a positive_label, negative_label or ignored_label of any model, nor in `classes`"
    if model.classes:
        return f"label {label} is not one of `classes` ({listed(model.classes)}) or an ignored_label"
    return (
        f"label {label} is not a positive_label ({', '.join(model.positive_label)}) or a negative_label "
        f"({', '.join(model.negative_label)}); set those in the config, or list it under ignored_label"
    )
