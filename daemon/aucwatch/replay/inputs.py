"""The files named on a command line, and what was wrong in them. `send` shares this."""

import math
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64_intdigest

from aucwatch.commit.rejections import Examples, PlacedRejection
from aucwatch.config.model import FieldMapping, ObjectSource, Settings, Source
from aucwatch.config.values import ObjectPattern, is_url, parse_object_url
from aucwatch.decode import RawBatch, read_file
from aucwatch.decode.raw import listed
from aucwatch.decode.validate.unread_times import MISSING_TIME
from aucwatch.errors import ConfigError, Failure
from aucwatch.events import Rejection
from aucwatch.replay.terminal import Bar, printable, said_to, say
from aucwatch.sources.check import require_extra
from aucwatch.sources.files.content import inode_of
from aucwatch.sources.files.positions import Inode

if TYPE_CHECKING:
    from aucwatch.sources.objects.bucket import Bucket, StoredObject

_FEW = 10


@dataclass(frozen=True)
class Input:
    path: Path | None
    """None is standard input."""
    status: os.stat_result

    @property
    def name(self) -> str:
        return printable(str(self.path or "standard input"))

    @property
    def inode(self) -> Inode:
        return inode_of(self.status)

    @property
    def is_file(self) -> bool:
        return self.path is not None and stat.S_ISREG(self.status.st_mode)

    @property
    def can_reread(self) -> bool:
        return self.is_file

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def mapping_among(self, sources: Sequence[Source]) -> FieldMapping | None:
        """That of the source in object storage that would read this."""
        buckets = (source for source in sources if isinstance(source, ObjectSource))
        return next((source.mapping for source in buckets if ObjectPattern(source.path).covers(self.name)), None)

    def raw_batches(
        self, mapping: FieldMapping, settings: Settings, bar: Bar, whole: bool = False
    ) -> Iterator[RawBatch]:
        try:
            with self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer) as stream:
                done, empty = 0, True
                for raw in read_file(stream, self.name, mapping, settings, whole=whole):
                    yield raw
                    empty = False
                    if self.is_file and (reached := stream.tell()) > done:
                        bar.advance(reached - done)
                        done = reached
        except OSError as error:
            raise Failure(f"cannot read {self.name}: {error.strerror or error}") from None
        if empty:
            say(f"{self.name} holds no event")


@dataclass(frozen=True)
class _ObjectInput(Input):
    """Its path and inode are made from its URL. They only tell it from other inputs, in this run and the next."""

    bucket: "Bucket"
    stored: "StoredObject"

    @property
    def name(self) -> str:
        return printable(self.bucket.url_of(self.stored))

    def raw_batches(
        self, mapping: FieldMapping, settings: Settings, bar: Bar, whole: bool = False
    ) -> Iterator[RawBatch]:
        done = 0
        for raw, reached in self.bucket.raw_batches(self.stored, mapping, settings, whole):
            yield raw
            bar.advance(max(reached - done, 0))
            done = max(reached, done)
        if not done:
            say(f"{self.name} holds no event")


def find_inputs(names: Sequence[str]) -> list[Input]:
    """Look at all of them first, so that a mistyped name is found before any work is done."""
    parts = (_in_bucket(parse_object_url(name)) if is_url(name) else _on_disk(name) for name in names)
    return distinct_inputs(chain.from_iterable(parts))


def distinct_inputs(inputs: Iterable[Input]) -> list[Input]:
    found: dict[Inode, Input] = {}
    for source in inputs:
        if found.setdefault(source.inode, source) is not source:
            raise ConfigError(f"{source.name} is named twice, so its events would count twice")
    return list(found.values())


def _on_disk(name: str) -> list[Input]:
    try:
        path = None if name == "-" else Path(name)
        paths = _files_in(path) if path and path.is_dir() else [path]
        sources = [Input(each, each.stat() if each else os.fstat(0)) for each in paths]
    except OSError as error:
        raise Failure(f"cannot read {printable(str(error.filename or name))}: {error.strerror}") from None
    if not sources:
        raise Failure(f"{printable(name)} is a directory with no file to read in it")
    return sources


def _in_bucket(url: str) -> list[Input]:
    require_extra(printable(url), "obstore", "cloud")
    from aucwatch.sources.objects.bucket import Bucket

    bucket, sources = Bucket(url), list[Input]()
    for stored in sorted(bucket.listing(), key=lambda each: each.key):
        name = bucket.url_of(stored)
        status = os.stat_result((stat.S_IFREG, xxh3_64_intdigest(name.encode()), -1, 1, 0, 0, stored.size, 0, 0, 0))
        sources.append(_ObjectInput(Path("/", name), status, bucket, stored))
    if not sources:
        raise Failure(f"no object matches {printable(url)}")
    return sources


def _files_in(folder: Path) -> list[Path | None]:
    """At any depth, by name. Spark and its kin start the names of their own notes with `_` or `.`."""
    found: list[Path | None] = []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            if not entry.name.startswith(("_", ".")):
                path = folder / entry.name
                found += _files_in(path) if entry.is_dir() else [path] * entry.is_file()
    return found


def own_ids(inputs: Sequence[Input], names: Sequence[str]) -> list[str]:
    """Each input's name for the id, if no input has two of these names and each is in some input.

    Otherwise nothing, since the names are then the parts of one id.
    """
    if not 1 < len(names) <= len(inputs) or not all(source.can_reread for source in inputs):
        return []
    found: list[list[str]] = []
    for source in inputs:
        found.append([name for name in names if _has_id(source, name)])
        if len(found[-1]) == len(names) and len(inputs) > _FEW:
            return []  # Looking into every file of a folder would slow an id of several parts.
    most, fewest = max(found, key=len), min(filter(None, found), key=len, default=[])
    if len(most) > 1 and len(fewest) < len(most):
        raise ConfigError(
            f"{inputs[found.index(most)].name} has {listed(most)}, which --id takes for the parts of one id, but "
            f"{inputs[found.index(fewest)].name} has only {listed(fewest)}. Name only what joins the two"
        )
    # A file with no rows, such as a night's without a chargeback, has the name that no other has.
    for name in [name for name in names if name not in chain(*found)]:
        for source, own in zip(inputs, found, strict=True):
            own += [name] * (not own and _has_id(source, name, if_empty=True))
    return [(own or names)[0] for own in found] if len(most) == 1 and set(chain(*found)) == set(names) else []


def _has_id(source: Input, name: str, if_empty: bool = False) -> bool:
    # With a label filled in, an id is all that a row needs to be read.
    raw_batches: Any = source.raw_batches(FieldMapping({"id": name}, fill={"label": "1"}), Settings(), Bar())
    # Reading it in earnest will say what is wrong.
    with suppress(Failure), said_to(lambda _: None), closing(raw_batches):
        for raw in raw_batches:
            return any(cell not in (None, "") for cell in raw.columns.get("id", ()))
        return if_empty
    return False


@dataclass(frozen=True, eq=False)
class Wrapped(Input):
    """Another input, to be read in some other way."""

    source: Input

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def can_reread(self) -> bool:
        return self.source.can_reread

    def place(self, line: int) -> str:
        return self.source.place(line)


@dataclass(frozen=True, eq=False)
class WithOwnId(Wrapped):
    id: str

    def raw_batches(
        self, mapping: FieldMapping, settings: Settings, bar: Bar, whole: bool = False
    ) -> Iterator[RawBatch]:
        return self.source.raw_batches(mapping.naming({"id": [self.id]}), settings, bar, whole)


def total_bytes(inputs: Sequence[Input]) -> int | None:
    return sum(source.status.st_size for source in inputs) if all(source.is_file for source in inputs) else None


class InputWarnings:
    """Shows a few different rejections for each reason, and each warning once."""

    def __init__(self) -> None:
        self.shown: list[PlacedRejection] = []
        self._examples = Examples()
        self._warned: set[str] = set()

    def reject(self, source: Input, rejections: Sequence[Rejection]) -> None:
        for found in rejections:
            if found.message.startswith(MISSING_TIME):
                raise Failure(f"{source.name}: {found.message}")
            if self._examples.picks(found.reason, found.message):
                place = source.place(found.line)
                self.shown.append(PlacedRejection(math.nan, place, found.reason, found.message))
                say(f"rejected {place}: {found.message}")

    def nothing_usable(self, *causes: str) -> Failure:
        first = [f"the first rejected was {found.place}: {found.message}" for found in self.shown[:1]]
        return Failure(printable("; ".join(["there is no usable event in the input", *causes, *first])))

    def has_news(self, notices: Sequence[str]) -> bool:
        return not self._warned.issuperset(notices)

    def warn(self, source: Input, notices: Sequence[str], others: str = "") -> None:
        for notice in notices:
            if notice not in self._warned:
                self._warned.add(notice)
                say(f"warning: {source.name}{others}: {notice}")

    def warn_of_report(self, warnings: Iterable[str], by_version: Mapping[tuple[str, str], Sequence[str]]) -> None:
        """Those that no input has had. One that several versions earn names the first, and counts the rest."""
        places: dict[str, list[str]] = {text: [] for text in warnings}
        for (model, version), texts in by_version.items():
            for text in texts:
                places.setdefault(text, []).append(f"model {model}{f', version {version}' if version else ''}")
        for text, names in places.items():
            if text not in self._warned:
                more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
                say(f"warning: {f'{names[0]}{more}: ' if names else ''}{text}")
