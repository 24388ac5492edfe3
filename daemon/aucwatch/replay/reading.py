"""Read a replay's inputs into a history."""

import math
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import numpy as np

from aucsketch.arrays import groups
from aucsketch.features.binning import SAMPLE
from aucwatch.commit.binning import Binner
from aucwatch.commit.submission import ERRORS_SHOWN
from aucwatch.config.model import Config, FileSource
from aucwatch.decode import RawBatch, check
from aucwatch.decode.fields import part_name, user_fields
from aucwatch.decode.raw import listed
from aucwatch.errors import Failure
from aucwatch.events import Batch, Rejection, Texts
from aucwatch.history.history import History
from aucwatch.history.rules import NO_ROOM_FOR_ID, REFUSALS
from aucwatch.monitor.commands import Choose, Configure, Ingest
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.policy import choose
from aucwatch.monitor.progress import Progress
from aucwatch.monitor.signals.references.features import FeatureReference
from aucwatch.replay.inputs import Input, InputWarnings
from aucwatch.replay.spool import Spool, no_room
from aucwatch.replay.terminal import Bar, say
from aucwatch.service.references import ReferenceFiles
from aucwatch.sources.files.listing import GlobMatches

_GROUP_CELLS, _GROUP_PARTS = 2**18, 256
_LINES = 1 << 40
"""An event's `line` becomes its input's place times this, plus its line."""

Group = list[tuple[int, RawBatch]]
"""Each with the place of its input."""


class Events:
    """They last as long as this does, in a temporary folder, so they can be played and asked about again."""

    def __init__(
        self,
        inputs: Sequence[Input],
        config: Config,
        until: float,
        required: Collection[str],
        files: ReferenceFiles,
        warnings: list[str],
    ) -> None:
        """A field in `required` that no input has is an error, and not just a warning."""
        self._inputs, self._config, self._until, self._required, self._files = inputs, config, until, required, files
        folder = tempfile.mkdtemp(prefix="aucwatch-")
        self._engine = self._new_engine(History(config.settings, Path(folder)))
        weakref.finalize(self._engine.history, shutil.rmtree, folder, ignore_errors=True)
        for warning in warnings:
            self._engine.notices.add(warning)
        self._binner, self._sampled = Binner(self._engine), np.empty(0, np.int64)
        """The lines that the bins come from. As in the daemon, they are not put in them."""
        self._mappings = {
            inode: source.mapping
            for source in config.sources
            if isinstance(source, FileSource)
            for inode in GlobMatches(source.path).matches
        }
        self.warnings = InputWarnings()
        self._fields_seen: set[str] = set()
        self._named: dict[str, str] = {}
        """Our fields that were mapped for some input, with the name that they were given."""
        self._columns: dict[str, None] = {}
        self.rejected = self.after_until = self.timed_count = self.untimed_count = 0
        self.first, self.last = math.inf, -math.inf

    def read(self, bar: Bar) -> None:
        """Rows with equal times are played as they were added, so the inputs are read in the order of their names.

        Rows with no time go by the order in which the inputs were given, and may have to be put off. So is what may
        label another input's predictions: first pairs with ids, then labels. With features, all rows are put off until
        the earliest are known, since the bins come from those.
        """
        names = [source.name for source in self._inputs]
        in_order = next((place for place, (own, after) in enumerate(pairwise(names)) if after < own), len(names) - 1)
        earliest: list[Batch] = []
        with closing(Spool()) as spool:
            put_off, has_features = [], any(model.features for model in self._config.settings.every_model)
            for group in self._groups(bar):
                for turn, part in self._in_turns(self._wanted(group), in_order):
                    is_first = turn in ((0, in_order), (0, len(names)))
                    if is_first and not has_features:
                        self._add(part)
                    else:
                        put_off.append(((0, 0) if is_first else turn, spool.put(part)))
                    if has_features:
                        earliest = [_earliest(Batch.concat([*earliest, _earliest(part)]))]
            self._warn_of_unseen_fields()
            for sample in earliest:
                self._learn_bins(sample)
            for _, extent in sorted(put_off, key=lambda each: each[0]):
                self._add(spool.get(extent, Batch))
        end, engine = self.last if self._until == math.inf else self._until, self._engine
        for model in engine.followers:
            stated = engine.settings.stated(model)
            if stated.labels.auto and (policy := choose(engine.history.snapshot(model), stated, end, None)):
                engine.apply(Choose(model, policy))

    def engine(self) -> tuple[Engine, list[str]]:
        """One that has the history and has yet to play it, with its models."""
        read = self._engine
        engine = self._new_engine(read.history, Progress(totals=deepcopy(read.totals), policies=read.progress.policies))
        engine.progress.pending_labels, engine.tally.join_health = read.progress.pending_labels, read.tally.join_health
        engine.signals.features.own.states.update(read.signals.features.own.states)
        engine.signals.episodes.keeps_all, engine.notices.shown = True, read.notices.shown
        return engine, list(read.followers)

    def _new_engine(self, history: History, progress: Progress | None = None) -> Engine:
        engine = Engine(history, progress)
        # `warnings` tells of rejections, by file, and the summary of the rest.
        engine.notices.warn = engine.notices.say = lambda _: None
        engine.apply(Configure(-math.inf, self._config.settings, self._files))
        return engine

    def _groups(self, bar: Bar) -> Iterator[Group]:
        """Small parts are checked and joined together, since a batch costs as much as a thousand events."""
        group: Group = []
        size = 0
        for place, source in sorted(enumerate(self._inputs), key=lambda each: each[1].name):
            for raw in self._read(source, bar):
                group.append((place, raw))
                size += len(raw) * max(len(raw.columns), 1)
                if size >= _GROUP_CELLS or len(group) == _GROUP_PARTS:
                    yield group
                    group, size = [], 0
        if group:
            yield group

    def _wanted(self, group: Group) -> Batch:
        settings = self._config.settings
        checked = check([raw for _, raw in group], settings, None)
        batch = checked.batch
        batch.line = batch.line + np.repeat([place * _LINES for place, _ in group], checked.sizes)
        for (place, raw), rejections in zip(group, checked.rejections, strict=True):
            if self.warnings.has_news(checked.notices):
                own = check([raw], settings, None) if len(group) > 1 else checked
                self.warnings.warn(self._inputs[place], own.notices)
            self.warnings.reject(self._inputs[place], rejections)
            self.rejected += len(rejections)
            for reason, count in Counter(each.reason for each in rejections).items():
                self._engine.totals.reject(reason.value, count)
        if (after := batch.time > self._until).any():
            self.after_until, batch = self.after_until + int(after.sum()), batch[~after]
        self.untimed_count += (untimed := int(np.isnan(batch.time).sum()))
        self.timed_count += len(batch) - untimed
        self.first = float(np.fmin.reduce(batch.time, initial=self.first))
        self.last = float(np.fmax.reduce(batch.time, initial=self.last))
        return batch

    def _in_turns(self, batch: Batch, in_order: int) -> Iterator[tuple[tuple[int, int], Batch]]:
        """A turn is a kind of row, and then its input's place, or one past the last for rows that have a time.

        The inputs up to the place `in_order` are read as they were given, so they share a turn.
        """
        count = len(self._inputs)
        kind = ~batch.label.among({None}) * (1 + np.isnan(batch.score)) if count > 1 and batch.id is not None else 0
        place = np.where(np.isnan(batch.time), np.maximum(batch.line // _LINES, in_order), count)
        for turn, rows in groups(kind * (count + 1) + place):
            yield divmod(turn, count + 1), batch if len(rows) == len(batch) else batch[rows]

    def _learn_bins(self, sample: Batch) -> None:
        bins: dict[str, FeatureReference] = {}
        Binner(self._engine).bin(sample, bins)
        self._engine.apply(Ingest(None, sample[:0], bins=bins))
        self._sampled = sample.line[sample.model.among(bins)]

    def _add(self, batch: Batch) -> None:
        if not len(batch):
            return
        if (features := self._binner.bin(batch, {})) is not None:
            features[np.isin(batch.line, self._sampled)] = b""
        statuses = self._engine.apply(Ingest(None, batch, features=features))
        for row in np.flatnonzero(statuses >= NO_ROOM_FOR_ID)[:ERRORS_SHOWN]:
            place, line = divmod(batch.line.item(row), _LINES)
            self.warnings.reject(self._inputs[place], [Rejection(line, *REFUSALS[statuses.item(row)])])
        try:
            self._engine.history.spill()
        except OSError as error:
            raise no_room(error) from None

    def _read(self, source: Input, bar: Bar) -> Iterator[RawBatch]:
        unmatched = source.mapping_among(self._config.sources) or self._config.mapping
        mapping, seen = self._mappings.get(source.inode, unmatched), set[str]()
        for raw in source.raw_batches(mapping, self._config.settings, bar):
            seen.update(raw.columns, mapping.fill)
            self._columns |= dict.fromkeys(raw.names)
            yield raw
        self._fields_seen |= seen
        for ours in mapping.fields:
            self._named |= {part_name(ours, place): theirs for place, theirs in enumerate(mapping.theirs(ours))}
        if seen and "time" in mapping.fields and seen.isdisjoint(("time", "label_time")) and len(self._inputs) > 1:
            self.warnings.warn(source, [f"there is no {mapping.fields['time']!r}, so its events have no time"])

    def _warn_of_unseen_fields(self) -> None:
        """A mistyped name would otherwise just give fewer figures."""
        if not self.timed_count + self.untimed_count:
            return
        there = f"; the input has {listed(self._columns)}" if self._columns else ""
        users = user_fields(self._config.settings)
        roles = dict.fromkeys(users.features, "a feature") | dict.fromkeys(users.segments, "the segment")
        for ours in dict.fromkeys([*self._named, *roles, "score", "label"]):
            if ours in self._fields_seen:
                continue
            field = ours.partition("=")[0]
            if ours in self._named or ours in roles:
                theirs, role = self._named.get(ours, ours), roles.get(ours, f"the {field}")
                message = f"no event has the field {theirs!r}, which was named as {role}{there}"
            else:
                message = f"no event has a {ours}{there}. Name yours with --{ours}"
            if field in self._required:
                raise Failure(message)
            say(f"warning: {message}")


def _earliest(batch: Batch) -> Batch:
    """Of each model, the first predictions in the order of play, as many as its bins need."""
    rows = np.flatnonzero(~np.isnan(batch.score))
    rows = rows[np.fmax(batch.time[rows], -np.inf).argsort(kind="stable")]
    models = Texts.concat([batch.model]).codes[rows]
    return batch[np.concatenate([rows[:0], *(rows[at[:SAMPLE]] for _, at in groups(models))])]
