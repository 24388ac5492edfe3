"""The events of several files, in the order in which they are applied."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from aucwatch.config.model import Config, FileSource
from aucwatch.decode import Checked, check
from aucwatch.decode.fields import part_name, user_fields
from aucwatch.decode.raw import listed
from aucwatch.errors import Failure
from aucwatch.events import Batch, Rejection
from aucwatch.replay.inputs import Input, InputWarnings
from aucwatch.replay.recording import Recording
from aucwatch.replay.sorting import Sorter
from aucwatch.replay.spool import Spool
from aucwatch.replay.terminal import Bar, say
from aucwatch.sources.files.listing import GlobMatches

_LINES = 1 << 40
"""An event's `line` becomes its file's rank times this, plus its line. That breaks ties and names the file."""


class Events:
    """Take all of `untimed`, which reads the files, and then `timed`. The counts are known in between."""

    def __init__(
        self,
        inputs: Sequence[Input],
        config: Config,
        until: float,
        spool: Spool,
        required: Collection[str],
        recording: Recording | None,
    ) -> None:
        """A field in `required` that no input has is an error, and not just a warning."""
        self._required, self._recording = required, recording
        self._inputs, self._config, self._until, self._spool = inputs, config, until, spool
        self._by_name = sorted(inputs, key=lambda source: source.name)
        self._mappings = {
            inode: source.mapping
            for source in config.sources
            if isinstance(source, FileSource)
            for inode in GlobMatches(source.path).matches
        }
        self._sorter, self.warnings = Sorter(spool), InputWarnings()
        self._fields_seen: set[str] = set()
        self._named: dict[str, str] = {}
        """Our fields that were mapped for some input, with the name that they were given."""
        self._columns: dict[str, None] = {}
        self.rejected = self.after_until = self.timed_count = self.untimed_count = 0
        self.first, self.last = math.inf, -math.inf

    def untimed(self, bar: Bar) -> Iterator[Batch | Checked]:
        """In the order of the files, but those with labels alone last. Rejections come as they are found."""
        put_off, ranks = [], {source.name: rank for rank, source in enumerate(self._by_name)}
        for source in self._inputs:
            rank, has_scores = None, False
            for checked in self._checked(source, bar):
                if checked.rejections[0]:
                    yield Checked(checked.batch[:0], [0], checked.rejections, [])
                if not len(batch := checked.batch):
                    continue
                has_scores = has_scores or not np.isnan(batch.score).all()
                if rank is None:
                    # At equal times, a file of predictions goes before one whose pairs may be their labels.
                    rank = ranks[source.name] + len(ranks) * any(batch.label.values)
                batch.line = batch.line + rank * _LINES
                if not len(batch := self._without_timed(batch)):
                    continue
                self.untimed_count += len(batch)
                if has_scores or len(ranks) == 1:
                    yield batch
                else:
                    put_off.append(self._spool.put(batch))
        self._warn_of_unseen_fields()
        for extent in put_off:
            yield self._spool.get(extent, Batch)

    def timed(self) -> Iterator[Batch]:
        return self._sorter.sorted()

    def note_refusals(self, refusals: list[Rejection]) -> None:
        for found in refusals:
            rank, line = divmod(found.line, _LINES)
            source = self._by_name[rank % len(self._by_name)]
            self.warnings.reject(source, [Rejection(line, found.reason, found.message)])

    def _checked(self, source: Input, bar: Bar) -> Iterator[Checked]:
        fresh = self._read(source, bar)
        for checked in self._recording.checked(source.name, fresh) if self._recording else fresh:
            self.warnings.warn(source, checked.notices)
            self.warnings.reject(source, checked.rejections[0])
            self.rejected += len(checked.rejections[0])
            yield checked

    def _read(self, source: Input, bar: Bar) -> Iterator[Checked]:
        unmatched = source.mapping_among(self._config.sources) or self._config.mapping
        mapping, seen = self._mappings.get(source.inode, unmatched), set[str]()
        for raw in source.raw_batches(mapping, self._config.settings, bar):
            seen.update(raw.columns, mapping.fill)
            self._columns |= dict.fromkeys(raw.names)
            yield check([raw], self._config.settings, None)
        self._fields_seen |= seen
        for ours in mapping.fields:
            self._named |= {part_name(ours, place): theirs for place, theirs in enumerate(mapping.theirs(ours))}
        if seen and "time" in mapping.fields and "time" not in seen and len(self._inputs) > 1:
            self.warnings.warn(source, [f"there is no {mapping.fields['time']!r}, so its events have no time"])

    def _without_timed(self, batch: Batch) -> Batch:
        untimed = np.isnan(batch.time)
        if untimed.all():
            return batch
        wanted = batch.time <= self._until
        self.after_until += int(np.count_nonzero(~untimed & ~wanted))
        if len(timed := batch if wanted.all() else batch[wanted]):
            self.timed_count += len(timed)
            self.first, self.last = min(self.first, float(timed.time.min())), max(self.last, float(timed.time.max()))
            self._sorter.add(timed)
        return batch[untimed]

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
