"""Read the pairs that a reference is to be taken from."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from aucwatch.config.model import DEFAULT_MODEL, Config, Reading, Settings
from aucwatch.decode import Draft, check, read_file
from aucwatch.errors import ConfigError, Failure
from aucwatch.events import Batch, Rejection, outcomes


def reference_reading(reading: Reading, model: str) -> Reading:
    return replace(reading, fill={"model": model})


def reference_pairs(drafts: Iterable[Draft], settings: Settings, model: str) -> tuple[Batch, list[Rejection]]:
    """The pairs that name the model or no model, and the events that were rejected."""
    checked = check(list(drafts), settings, None)
    batch, rejections = checked.batch, [rejection for found in checked.rejections for rejection in found]
    known = outcomes(settings.of(model))
    outcome = np.array([known.get(label or "", -1) for label in batch.label.values], np.int64)[batch.label.codes]
    of_model = np.array([name == model for name in batch.model.values], np.bool_)[batch.model.codes]
    usable = of_model & (outcome >= 0) & ~np.isnan(batch.score)
    if np.count_nonzero(np.bincount(outcome[usable]) >= 2) < 2:
        cause = f"; line {rejections[0].line}: {rejections[0].message}" if rejections else ""
        raise Failure(f"a reference needs at least two pairs of both classes, for the model {model!r}{cause}")
    return replace(batch, id=None)[usable], rejections


def reference_files(config: Config) -> tuple[list[tuple[str | None, Batch]], list[str]]:
    """The pairs of every `reference.file`, by model (None for the defaults), and warnings about rejected lines."""
    files, warnings = [], []
    for model, own in [(None, config.settings.defaults), *config.settings.models.items()]:
        if (path := own.reference.file) is None:
            continue
        name = model or DEFAULT_MODEL
        settings = replace(config.settings, models={name: own})
        try:
            with Path(path).open("rb") as stream:
                drafts = read_file(stream, path, reference_reading(config.reading, name), settings)
                batch, rejections = reference_pairs(drafts, settings, name)
        except OSError as error:
            raise ConfigError(f"cannot read reference.file {path}: {error.strerror}") from None
        except Failure as error:
            raise ConfigError(f"reference.file {path}: {error}") from None
        files.append((model, batch))
        if rejections:
            first = rejections[0]
            warnings.append(f"{path}: {len(rejections):,} events left out; line {first.line}: {first.message}")
    return files, warnings
