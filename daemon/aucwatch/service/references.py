"""Read the pairs that a reference is to be taken from."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from aucsketch.arrays import Flags, groups
from aucwatch.commit.rejections import cause_of
from aucwatch.commit.submission import Receipt
from aucwatch.config.load import scores_by_label
from aucwatch.config.model import Config, FieldMapping, ModelSettings, Settings
from aucwatch.decode import RawBatch, Unreadable, check, read_file
from aucwatch.decode.raw import listed
from aucwatch.errors import ConfigError, Failure
from aucwatch.events import Batch, Texts, outcomes
from aucwatch.monitor.signals.references.basis import references_of
from aucwatch.monitor.signals.references.state import ReferenceState, reference_notices

_ANY_MODEL = "*"
"""Marks the rows of the defaults' file that name no model. Left empty, they would pass for those of `default`."""

ReferenceFiles = list[tuple[str | None, Batch]]
Reader = Callable[[str, FieldMapping, Settings], Iterator[RawBatch]]


def read_path(path: str, mapping: FieldMapping, settings: Settings) -> Iterator[RawBatch]:
    with Path(path).open("rb") as stream:
        yield from read_file(stream, path, mapping, settings)


def reference_mapping(mapping: FieldMapping, model: str) -> FieldMapping:
    return replace(
        mapping, fill={"model": model}, fields={k: v for k, v in mapping.fields.items() if k != "label_time"}
    )


def reference_pairs(raw_batches: Iterable[RawBatch], settings: Settings, model: str) -> tuple[Batch, Receipt]:
    """The pairs that name the model or no model, and the events that were rejected."""
    batch, receipt = _scored(raw_batches, settings)
    own = _only(batch, batch.model.among({model}))
    if len(batch) and not len(own):
        others = listed(sorted(map(str, set(batch.model.cells()))))
        raise Failure(
            f"no pair is for the model {model!r}: the rows name {others}. "
            f"Name {model!r} in its rows, or leave their model out{_first(receipt)}"
        )
    if (pairs := _usable(own, settings.of(model))) is None:
        raise Failure(f"a reference needs at least two pairs of both classes, for the model {model!r}{_first(receipt)}")
    receipt.accepted = len(pairs)
    return pairs, receipt


def reference_files(config: Config, read: Reader = read_path) -> tuple[ReferenceFiles, list[str]]:
    """The pairs that `reference.file` gives each model (None: every other model), and warnings about them."""
    settings = config.settings
    files: ReferenceFiles = []
    warnings: list[str] = []
    for model, own in [(None, settings.defaults), *settings.models.items()]:
        if (path := own.reference.file) is None:
            continue
        try:
            mapping = reference_mapping(config.mapping, model or _ANY_MODEL)
            raw_batches = _with_score_and_label(path, mapping, settings, read, warnings)
            if model is None:
                found, receipt = _shared_out(raw_batches, settings)
            else:
                batch, receipt = reference_pairs(raw_batches, settings, model)
                found = [(model, batch)]
        except OSError as error:
            raise ConfigError(f"cannot read reference.file {path}: {error.strerror}") from None
        except Failure as error:
            raise ConfigError(f"reference.file {path}: {str(error).removeprefix(f'{path}: ')}") from None
        files += found
        if receipt.rejected:
            warnings.append(f"{path}: {receipt.rejected:,} events left out{_first(receipt)}")
        for name, pairs in found if own.drift.enabled else ():
            warnings += [f"{path}{f', model {name!r}' if name else ''}: {text}" for text in _notices(pairs, own)]
    return files, list(dict.fromkeys(warnings))


def _with_score_and_label(
    path: str, mapping: FieldMapping, settings: Settings, read: Reader, warnings: list[str]
) -> Iterator[RawBatch]:
    """A validation set often comes from elsewhere than the events, so it may use the names `score` and `label`."""
    renamed = [ours for ours in ("score", "label") if mapping.theirs(ours) != (ours,)]
    if not renamed:
        return read(path, mapping, settings)
    problems = []
    for usual in [[], *([ours] for ours in renamed), *[renamed] * (len(renamed) > 1)]:
        # A predicted class belongs to the score that it was named with.
        fields = {k: v for k, v in mapping.fields.items() if k != "predicted" or "score" not in usual}
        tried = replace(mapping, fields=fields).naming({ours: [ours] for ours in usual})
        if scores_by_label(tried):
            continue
        try:
            first = next(rest := read(path, tried, settings), RawBatch(tried))
        except Unreadable as error:
            problems.append(str(error))
            continue
        if not (lacking := [ours for ours in ("score", "label") if ours not in first.columns]):
            warnings += [f"{path} has no {mapping.fields[ours]!r}, so its {ours!r} is read" for ours in usual]
            return chain([first], rest)
        sought = " or ".join(f"{ours} ({tried.theirs(ours)[0]!r})" for ours in lacking)
        problems.append(f"it has no {sought}; it has {listed(first.names) or 'no events'}")
    raise Failure(problems[0])


def _shared_out(raw_batches: Iterable[RawBatch], settings: Settings) -> tuple[list[tuple[str | None, Batch]], Receipt]:
    """The defaults' file, for each model that it names and for the rest. A model under `models` reads its own."""
    batch, receipt = _scored(raw_batches, settings)
    names = Texts.concat([batch.model])  # This makes the values distinct.
    unnamed = np.flatnonzero(names.among({_ANY_MODEL}))
    found: list[tuple[str | None, Batch]] = []
    for code, rows in groups(names.codes):
        name = names.values[code] or _ANY_MODEL
        if (pairs := _usable(batch[np.union1d(rows, unnamed)], settings.of(name))) is not None:
            found.append((None if name == _ANY_MODEL else name, pairs))
    if not found:
        raise Failure(f"a reference needs at least two pairs of both classes, of one model{_first(receipt)}")
    # The rest are always given their share, even an empty one, so that it replaces that of an earlier file.
    shares: dict[str | None, Batch] = {None: batch[:0]} | dict(found)
    return [(name, pairs) for name, pairs in shares.items() if name not in settings.models], receipt


def _scored(raw_batches: Iterable[RawBatch], settings: Settings) -> tuple[Batch, Receipt]:
    parts, receipt = [], Receipt()
    # A part at a time, since raw cells take several times the room of checked ones.
    for raw in chain(raw_batches, [RawBatch(FieldMapping())]):
        checked = check([raw], settings, None)
        receipt.reject(len(checked.rejections[0]), checked.rejections[0])
        parts.append(replace(checked.batch, id=None)[_has_score(checked.batch)])
    return Batch.concat(parts), receipt


def _only(batch: Batch, rows: Flags) -> Batch:
    """Usually that is all of them, and a large reference is not copied."""
    return batch if rows.all() else batch[rows]


def _has_score(batch: Batch) -> Flags:
    return ~np.isnan(batch.score) if batch.unscored is None else ~np.isnan(batch.score) & ~batch.unscored


def _usable(batch: Batch, settings: ModelSettings) -> Batch | None:
    """The rows with an outcome. None unless two classes have two each."""
    known = outcomes(settings)
    outcome = batch.label.numbered(known, -1)
    return _only(batch, outcome >= 0) if np.count_nonzero(np.bincount(outcome[outcome >= 0]) >= 2) >= 2 else None


def _notices(pairs: Batch, settings: ModelSettings) -> Iterator[str]:
    found = references_of(pairs, settings).items()
    statuses = [ReferenceState("file", reference).status("", segment, settings) for segment, reference in found]
    return reference_notices(statuses, multiclass=settings.classes is not None)


def _first(receipt: Receipt) -> str:
    return f"; line {receipt.errors[0].line}: {cause_of(receipt.errors[0].reason)}" if receipt.errors else ""
