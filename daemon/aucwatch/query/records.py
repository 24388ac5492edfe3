"""One model's history with what gives it meaning, and the choice of the predictions that a question is about."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from aucsketch.arrays import Flags, Floats, Ints, Keys
from aucsketch.features.binning import SAMPLE
from aucsketch.pairs import Pairs
from aucwatch.config.model import ModelSettings
from aucwatch.config.values import shown
from aucwatch.errors import ConfigError
from aucwatch.events import IGNORED
from aucwatch.history.snapshot import Predictions, Snapshot
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.joined import oriented
from aucwatch.monitor.signals.references.features import FeatureReference
from aucwatch.monitor.signals.references.rows import SuppliedRows
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.query.fields import Bins, Field, Kept, Versions, among
from aucwatch.query.question import Question, listed, unknown

CLASS = "class"
"""In a filter of a multiclass model, it picks one class against the rest."""
_BYTES_A_SCORE = 400
"""Twice what the hungriest question takes, so that it leaves half of a container's memory to the rest."""
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(slots=True)
class Cases:
    """Predictions that are pairs, or may yet be. `pairs` has their own times, and the unlabelled as negatives."""

    pairs: Pairs
    number: Ints
    """Its row in the history."""
    delay: Floats
    """Of its label. NaN if it has none."""
    awaited: Flags
    """It has no label, and is young enough to get one that counts."""
    keys: dict[str, Keys]
    """By field. `version` is always one."""

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, rows: slice | Flags | Ints) -> "Cases":
        keys = {name: column[rows] for name, column in self.keys.items()}
        return Cases(self.pairs[rows], self.number[rows], self.delay[rows], self.awaited[rows], keys)

    @staticmethod
    def concat(parts: Sequence["Cases"]) -> "Cases":
        return Cases(
            Pairs.concat([part.pairs for part in parts]),
            np.concatenate([part.number for part in parts]),
            np.concatenate([part.delay for part in parts]),
            np.concatenate([part.awaited for part in parts]),
            {name: np.concatenate([part.keys[name] for part in parts]) for name in parts[0].keys},
        )

    def counted(self, as_negatives: bool) -> "Cases":
        """Those that are pairs. `as_negatives` says whether the ones with no label are."""
        unlabelled = np.isnan(self.delay)
        return self if as_negatives or not unlabelled.any() else self[~unlabelled]

    def at_age(self, age: float | Floats) -> "Cases":
        """Without the labels that took longer."""
        late = self.delay > age
        label = np.where(late, np.zeros(1, self.pairs.label.dtype), self.pairs.label)
        return replace(self, pairs=replace(self.pairs, label=label), delay=np.where(late, np.nan, self.delay))

    @property
    def scale(self) -> Ints | None:
        """A code for each one's version, if there are several."""
        versions = self.keys["version"].astype(np.int64)
        return None if (versions == versions[:1]).all() else versions - versions.min()

    @property
    def draw(self) -> Floats:
        """For each, a number from 0 to 1 that is as good as random, and is the same whenever it is asked for."""
        return self.number.astype(np.float64) * _GOLDEN % 1


@dataclass(frozen=True)
class Records:
    snapshot: Snapshot
    settings: ModelSettings
    zone: str
    reached: float
    """The time up to which all labels are in."""
    most: int
    """The predictions that one answer may hold in memory."""
    bins: FeatureReference | None
    reference_aucs: Mapping[str, float]
    """By segment."""
    reference_pairs: int | None
    """If the reference was learned, from how many pairs."""
    reference_since: float
    """When its learning began."""
    reference_rows: SuppliedRows | None

    @staticmethod
    def of(engine: Engine, model: str | None, hidden: Collection[str] = ()) -> "Records":
        with engine.caught_up():
            known = engine.history.models.copy()
            models = sorted(name for name, each in known.items() if each.versions and name not in hidden)
            if model is None and len(models) != 1:
                raise ConfigError(f"name a model; {listed(models)}" if models else "no model has been scored yet")
            if (model := models[0] if model is None else model) not in models:
                raise unknown("model", model, models)
            book, follower = engine.signals.references, engine.followers.get(model)
            references = {
                segment: reference
                for owner, segment in book.names()
                if owner == model and (reference := book.of_model(model, segment))
            }
            whole = next((name for name in references if not name or name.startswith(f"{CLASS}=")), "")
            origin, reference = book.of(model, whole).origin, references.get(whole)
            return Records(
                known[model],
                engine.settings.of(model),
                engine.settings.timezone,
                engine.labelled_until(model),
                int(min(engine.settings.limits.window_pairs, _container_bytes() / _BYTES_A_SCORE)),
                engine.signals.features.of(model),
                {segment: reference.auc for segment, reference in references.items()},
                reference.positives + reference.negatives if reference and origin == "learned" else None,
                -math.inf if follower is None or follower.reset_at is None else follower.reset_at,
                engine.signals.reference_rows.of(model, origin),
            )

    @property
    def model(self) -> str:
        return self.snapshot.model

    @property
    def unlabelled_are_negatives(self) -> bool:
        return self.settings.labels.missing == "negative"

    @cached_property
    def fields(self) -> dict[str, Field]:
        found: dict[str, Field] = {"version": Versions(self.snapshot)}
        found |= {name: Kept(name) for name in self.settings.kept_fields}
        features = [each.name for each in self.settings.features if each.name not in found]
        return found | {name: Bins(name, self.bins) for name in features}

    def field(self, name: str) -> Field:
        if name not in self.fields:
            error = unknown(f"field of {shown(self.model)} called", name, self.fields)
            raise ConfigError(f"{error}. `tags` keeps others")
        return self.fields[name]

    def texts(self, field: str, numbers: Ints) -> Sequence[str | None]:
        return self.fields[field].texts(self.snapshot.read(numbers)) if len(numbers) else []

    def horizon(self, question: Question) -> float:
        return self.settings.labels.cutoff if question.horizon is None else question.horizon

    def maturity(self, question: Question) -> float:
        """The age at which a prediction expects no more labels."""
        labels = self.settings.labels
        return question.horizon if question.horizon is not None else labels.wait if labels.waits_end else math.inf

    def class_of(self, question: Question) -> int | None:
        if self.settings.classes is None or CLASS in self.fields or CLASS not in question.where:
            return None
        name, *others = question.where[CLASS]
        if others:
            raise ConfigError("where takes one class, which is judged against the rest; by_field=class gives each")
        if name not in self.settings.classes:
            raise unknown("class", name, self.settings.classes)
        return self.settings.classes.index(name)

    def scan(self, question: Question, fields: Collection[str] = (), ids: bool = False) -> Iterator[Cases]:
        """Some at a time, as they came, and first none. The question is checked before this returns."""
        one_class = self.class_of(question)
        where = [*question.where.items(), *([("version", (question.version,))] * (question.version is not None))]
        conditions = [
            (field := self.field(name), [key for text in texts for key in field.keys_for(text or "")])
            for name, texts in where
            if name != CLASS or one_class is None
        ]
        wanted = {name: self.field(name) for name in ("version", *fields)}

        def pieces() -> Iterator[Cases]:
            nothing = np.empty(0, np.int64)
            yield self._cases(self.snapshot.read(nothing), question, wanted, one_class, ids)
            for predictions in self.snapshot.scan(*question.span):
                for field, keys in conditions:
                    predictions = predictions[np.flatnonzero(among(field.keys(predictions), keys))]
                if len(predictions):
                    yield self._cases(predictions, question, wanted, one_class, ids)

        return pieces()

    def _cases(
        self,
        predictions: Predictions,
        question: Question,
        fields: Mapping[str, Field],
        one_class: int | None,
        ids: bool,
    ) -> Cases:
        settings, labels = self.settings, predictions.labels(self.horizon(question))
        time, given = np.ascontiguousarray(predictions.time), labels.given
        awaited = ~given & ~(time + self.maturity(question) <= self.reached)
        kept = (labels.outcome != IGNORED) & (given | awaited | self.unlabelled_are_negatives)
        if settings.classes is None:
            score, label = oriented(np.ascontiguousarray(predictions.score), settings), labels.outcome == 1
            kept &= predictions.class_scores is None
        else:
            scores, width = predictions.class_scores, len(settings.classes)
            if scores is None or scores.shape[1] < width:  # They came under other `classes`.
                scores, kept[:] = np.zeros((len(time), width)), False
            score, label = np.ascontiguousarray(scores[:, :width]), labels.outcome.clip(0).astype(np.uint16)
            if one_class is not None:
                score, label = score[:, one_class].copy(), labels.outcome == one_class
        pairs = Pairs(score, label, time, weight=predictions.weight(labels) if settings.weighted else None)
        pairs.key = np.ascontiguousarray(predictions.key) if ids else None
        pairs.group = self.fields[settings.group].keys(predictions) if settings.group else None
        delay = np.where(given, np.fmax(labels.pair_time - labels.start, 0), np.nan)
        keys = {name: field.keys(predictions) for name, field in fields.items()}
        cases = Cases(pairs, predictions.numbers, delay, awaited, keys)
        return cases if kept.all() else cases[kept]

    def gather(self, pieces: Iterable[Cases]) -> Cases:
        return Cases.concat(list(self.bounded(pieces)))

    def bounded(self, pieces: Iterable[Cases]) -> Iterator[Cases]:
        count = 0
        for piece in pieces:
            # A pair has a score for each class.
            if (count := count + piece.pairs.score.size) > self.most:
                raise ConfigError(
                    f"this takes over {self.most:,} scores at once, which is all that limits.window_pairs and the "
                    "memory allow; narrow it with start, end or where, or ask a query by period"
                )
            yield piece

    def notes(self, question: Question) -> list[str]:
        """What the history lacks for this question."""
        found = []
        if self.lacks_start(question.span[0]):
            found.append(f"The history may lack predictions made up to {rfc3339(self.snapshot.since)}.")
        if (share := self.settings.labels.sample) < 1:
            found.append(f"labels.sample keeps {100 * share:g}% of the ids.")
        if any(isinstance(self.fields.get(name), Bins) for name in (*question.where, *question.by_field)):
            found.append(f"The first {SAMPLE:,} predictions, from which a feature's bins are learned, may be in none.")
        return found

    def lacks_start(self, start: float) -> bool:
        return -math.inf < self.snapshot.since >= start


@cache
def _container_bytes() -> float:
    """Its limit, under either version of control groups."""
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):  # The first says "max" where there is none.
            return int(Path("/sys/fs/cgroup", name).read_text())
    return math.inf


def thinned(pieces: Iterable[Cases], most: int) -> tuple[Cases, bool]:
    """At most so many positives and so many negatives, drawn evenly, and whether any were left out."""
    held: list[Cases] = []
    shares, counts = np.ones(2), np.zeros(2, np.int64)

    def side(cases: Cases) -> Ints:
        return cases.pairs.label.astype(np.int64) * (cases.pairs.score.ndim == 1)

    def drawn(cases: Cases) -> Cases:
        return cases if shares.min() == 1 else cases[cases.draw < shares[side(cases)]]

    for piece in pieces:
        held.append(piece := drawn(piece))
        counts += np.bincount(side(piece), minlength=2)
        while counts.max() > most:
            shares[counts.argmax()] /= 2
            held = [drawn(Cases.concat(held))]
            counts = np.bincount(side(held[0]), minlength=2)
    return Cases.concat(held), bool(shares.min() < 1)
