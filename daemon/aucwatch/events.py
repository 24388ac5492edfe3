"""Checked events as column batches: what `decode` hands to the engine."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from enum import StrEnum
from functools import cache
from itertools import count

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, pick
from aucwatch.config.model import ModelSettings
from aucwatch.config.spelling import spelling
from aucwatch.priority import giving_way

Rows = slice | Flags | Ints
Words = NDArray[np.bytes_]
"""Texts in UTF-8, as they are stored. An empty one is none."""

IGNORED = -1
"""The outcome of a label that takes its prediction out. Other outcomes are 0 and 1, or the index of a class."""
NO_OUTCOME = -2
"""There is no label, or it has been taken back."""


class Reason(StrEnum):
    """Why an event was rejected."""

    BAD_SYNTAX = "bad_syntax"
    BAD_SCORE = "bad_score"
    BAD_LABEL = "bad_label"
    BAD_TIME = "bad_time"
    BAD_WEIGHT = "bad_weight"
    BAD_TEXT = "bad_text"
    INCOMPLETE = "incomplete"
    LINE_TOO_LONG = "line_too_long"
    TEXT_TOO_LONG = "text_too_long"
    FUTURE_TIME = "future_time"
    TOO_MANY_VERSIONS = "too_many_versions"
    TOO_MANY_IDS = "too_many_ids"


class Rejection(Struct, frozen=True):
    line: int
    reason: Reason
    message: str


@cache
def outcomes(model: ModelSettings) -> dict[str, int]:
    """What each spelling means to a model."""
    if model.classes is None:
        known = dict.fromkeys(model.negative_label, 0) | dict.fromkeys(model.positive_label, 1)
    else:
        known = {spelling(name): index for index, name in enumerate(model.classes)}
    if model.classes is None and {"true", "false"} <= known.keys():
        known = {"t": known["true"], "f": known["false"]} | known  # As Postgres writes them.
    return known | dict.fromkeys(model.ignored_label, IGNORED)


def padded(words: list[bytes]) -> Words:
    return np.array(words, f"S{_width(max(map(len, words), default=0))}")


def split_lines(lines: bytes, ends: Ints) -> Words:
    """As `padded`, with no object for a word. `ends` are the places of the newlines."""
    lengths = np.diff(ends, prepend=-1) - 1
    width = _width(lengths.max(initial=0))
    from_each_byte = np.ndarray(len(lines), f"S{width}", lines + bytes(width), strides=1)
    words: Words = from_each_byte[ends - lengths]
    if (shortest := lengths.min(initial=width)) < width:
        tails = words.view(np.uint8).reshape(-1, width)[:, shortest:]
        tails *= np.arange(shortest, width) < lengths[:, None]
    return words


def _width(longest: int) -> int:
    """A multiple of four bytes, since a wider column needs a new part in the history."""
    return -(-longest // 4) * 4 or 4


class Texts(Struct):
    """A column of few distinct texts. Row i holds `values[codes[i]]`; None is absent. Values need not differ."""

    values: list[str | None]
    codes: NDArray[np.int32]

    @staticmethod
    def of(cells: Sequence[str | None]) -> "Texts":
        index = {value: code for code, value in enumerate(dict.fromkeys(cells))}
        return Texts(list(index), np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)))

    @staticmethod
    def same(value: str | None, rows: int) -> "Texts":
        return Texts([value], np.zeros(rows, np.int32))

    @staticmethod
    def concat(parts: Sequence["Texts"]) -> "Texts":
        index: dict[str | None, int] = defaultdict(count().__next__)
        codes = [np.fromiter(map(index.__getitem__, part.values), np.int32)[part.codes] for part in giving_way(parts)]
        return Texts(list(index), np.concatenate(codes))

    def __getitem__(self, rows: Rows) -> "Texts":
        return Texts(self.values, pick(self.codes, rows))

    def where(self, rows: Flags, other: "Texts") -> "Texts":
        """This column in the flagged rows, and the other in the rest."""
        joined = Texts.concat([self, other])
        return Texts(joined.values, np.where(rows, *np.split(joined.codes, 2)))

    def numbered(self, numbers: Mapping[str, int], otherwise: int) -> Ints:
        """Each cell's number. An absent cell is looked up as the empty text."""
        return np.array([numbers.get(value or "", otherwise) for value in self.values], np.int64).take(self.codes)

    def among(self, texts: Container[str | None]) -> Flags:
        found = [value in texts for value in self.values]
        return np.array(found).take(self.codes) if len(set(found)) > 1 else np.full(len(self.codes), any(found))

    def cells(self) -> list[str | None]:
        return list(map(self.values.__getitem__, self.codes.tolist()))


class FeatureColumn(Struct):
    """One input of a model. A row has a number, a text or, if the value is missing, neither."""

    numbers: Floats
    """NaN where the cell is no finite number."""
    texts: Texts | None = None

    @staticmethod
    def missing(rows: int) -> "FeatureColumn":
        return FeatureColumn(np.full(rows, np.nan))

    @staticmethod
    def concat(parts: Sequence["FeatureColumn"]) -> "FeatureColumn":
        joined = FeatureColumn(np.concatenate([part.numbers for part in parts]))
        if any(part.texts for part in parts):
            joined.texts = Texts.concat([part.texts or Texts.same(None, len(part.numbers)) for part in parts])
        return joined

    def __getitem__(self, rows: Rows) -> "FeatureColumn":
        return FeatureColumn(self.numbers[rows], self.texts and self.texts[rows])


class Batch(Struct):
    """Events that passed every check which needs no state. A column that no event has is None.

    A row is a pair (score and label), a prediction (score and id) or a label (label and id). A row with `replace`
    may have an id alone, and then takes the id's label back.
    """

    line: Ints
    """Where each event stood in its input, for messages."""
    model: Texts
    """Absent only on a label, which then serves every model."""
    version: Texts
    """Absent only on a label, which then serves every version. An event with a score and no version has ""."""
    label: Texts
    """Spellings, each one known to the row's model or, without a model, to some model."""
    score: Floats
    """As sent, but with -0.0 made 0.0. NaN is absent. A row with `class_scores` has 0."""
    time: Floats
    """Unix seconds. NaN: the event stated none."""
    id: Words | None = None
    weight: Floats | None = None
    """NaN is absent, as it is for every event of a model that is not `weighted`."""
    class_scores: Floats | None = None
    """A row for each event. That of a multiclass model has its `classes` in order, and all else is NaN."""
    segments: dict[str, Texts] = {}
    replace: Flags | None = None
    """The label, or its absence, takes the place of any earlier one. Never set on a prediction."""
    unscored: Flags | None = None
    """The score is an `ignored_score`, so the row is to be counted and dropped."""
    features: dict[str, FeatureColumn] = {}

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, rows: Rows) -> "Batch":
        return Batch(
            self.line[rows],
            self.model[rows],
            self.version[rows],
            self.label[rows],
            self.score[rows],
            self.time[rows],
            None if self.id is None else self.id[rows],
            None if self.weight is None else self.weight[rows],
            None if self.class_scores is None else self.class_scores[rows],
            {name: column[rows] for name, column in self.segments.items()},
            None if self.replace is None else self.replace[rows],
            None if self.unscored is None else self.unscored[rows],
            {name: column[rows] for name, column in self.features.items()},
        )

    @staticmethod
    def concat(parts: Sequence["Batch"]) -> "Batch":
        """One or more batches, end to end."""
        if len(parts) == 1:
            return parts[0]
        joined = Batch(
            np.concatenate([part.line for part in parts]),
            Texts.concat([part.model for part in parts]),
            Texts.concat([part.version for part in parts]),
            Texts.concat([part.label for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.time for part in parts]),
        )
        if any(part.id is not None and len(part) for part in parts):
            joined.id = np.concatenate([np.zeros(len(p), "S4") if p.id is None else p.id for p in parts])
        if any(part.weight is not None for part in parts):
            joined.weight = np.concatenate([np.full(len(p), np.nan) if p.weight is None else p.weight for p in parts])
        if widths := [part.class_scores.shape[1] for part in parts if part.class_scores is not None]:
            joined.class_scores, start = np.full((len(joined), max(widths)), np.nan), 0
            for part in parts:
                rows = slice(start, start := start + len(part))
                if part.class_scores is not None:
                    joined.class_scores[rows, : part.class_scores.shape[1]] = part.class_scores
        for name in dict.fromkeys(name for part in parts for name in part.segments):
            joined.segments[name] = Texts.concat([p.segments.get(name) or Texts.same(None, len(p)) for p in parts])
        joined.replace = _concat_flags([part.replace for part in parts], parts)
        joined.unscored = _concat_flags([part.unscored for part in parts], parts)
        for name in dict.fromkeys(name for part in parts for name in part.features):
            columns = [part.features.get(name) or FeatureColumn.missing(len(part)) for part in parts]
            joined.features[name] = FeatureColumn.concat(columns)
        return joined


def _concat_flags(columns: Sequence[Flags | None], parts: Sequence[Batch]) -> Flags | None:
    if all(flags is None for flags in columns):
        return None
    both = zip(columns, parts, strict=True)
    return np.concatenate([np.zeros(len(part), np.bool_) if flags is None else flags for flags, part in both])
