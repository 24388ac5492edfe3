"""`features`: one of a model's inputs is not what it was. It also ranks the likeliest causes of any episode."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.drift.change import Change
from aucsketch.drift.goal import Goal
from aucsketch.features.binning import MISSING, WIDTH, Binning, Codes, Kind
from aucsketch.features.findings import Cause, Finding
from aucsketch.features.own_auc import OwnAuc
from aucsketch.features.predictions import SPAN, Predictions
from aucsketch.features.rows import BLOCK, unpacked

MOST_FEATURES = 64
MOST_CAUSES = 5
FEWEST = 100
"""The rows that a reference file needs, and those that a PSI needs."""
LISTED = 0.8
"""The evidence that gets a feature among the causes."""
CALM = 4
"""The checks in a row that a feature must pass to stop firing."""


class Rows(NamedTuple):
    """A step's predictions, or its pairs."""

    codes: Codes
    """A column for each feature."""
    time: Floats
    order: Ints
    """Each one's row in the step, ascending. It puts predictions and pairs into one sequence."""
    label: Flags | None = None


class Figures(Struct, frozen=True):
    feature: str
    kind: Kind
    psi: float | None
    missing: float | None
    reference_missing: float | None
    auc: float | None
    reference_auc: float | None


@dataclass
class Outcome:
    """Of one step."""

    changes: list[tuple[int, Change]]
    """With the row that decided each. Events and onsets count predictions, even where a pair decided."""
    rankings: list[tuple[int, list[Cause]]]

    def causes_at(self, row: int) -> list[Cause]:
        """The likeliest causes as they stood just after that row of the step."""
        return next(causes for since, causes in reversed(self.rankings) if since <= row)


class Check(Struct):
    """The latest findings of one side, and the features that they keep firing."""

    findings: list[Finding] = []
    held: dict[int, int] = {}
    """By column: the checks that it has passed since it was last found."""

    def take(self, findings: list[Finding], confirm: bool) -> list[Finding]:
        """Returns those that fire. With `confirm`, the last check must have found the feature too."""
        earlier = {finding.column: finding for finding in self.findings}
        firing = [new for new in findings if new.evidence >= 1 and (not confirm or new.column in earlier)]
        found = {finding.column for finding in findings}
        held = {column: 0 if column in found else calm + 1 for column, calm in self.held.items()}
        self.held = {column: calm for column, calm in held.items() if calm < CALM} | {new.column: 0 for new in firing}
        self.findings = findings
        return firing


class Features(Struct):
    """Make one with `learning` or `from_rows`."""

    names: tuple[str, ...]
    predictions: Predictions
    pairs: OwnAuc
    unlabelled: Check
    labelled: Check
    seen: int = 0
    """Predictions, binned or not."""
    causes: list[Cause] = []
    """The likeliest first, as of the last row."""

    @staticmethod
    def learning(binnings: Mapping[str, Binning], seen: int = 0) -> "Features":
        """One that takes its reference from the first rows."""
        if not 1 <= len(binnings) <= MOST_FEATURES:
            raise ValueError(f"a model can have 1 to {MOST_FEATURES} features, not {len(binnings)}")
        columns = tuple(binnings.values())
        return Features(tuple(binnings), Predictions(columns), OwnAuc(columns), Check(), Check(), seen)

    @staticmethod
    def from_rows(binnings: Mapping[str, Binning], codes: Codes, label: Flags | None, seen: int = 0) -> "Features":
        """With a file's rows, in any order, as the reference. What they are too few for is learned from traffic."""
        features = Features.learning(binnings, seen)
        features._check_width(codes)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(codes.max(axis=1) < WIDTH))
        if len(rows) >= FEWEST:
            features.predictions = Predictions.of(features.predictions.binnings, codes[rows])
            if label is not None:
                features.pairs = OwnAuc.of(features.pairs.binnings, _labelled(codes, label)[rows])
        return features

    @property
    def binnings(self) -> tuple[Binning, ...]:
        return self.predictions.binnings

    @property
    def firing(self) -> bool:
        return bool(self.unlabelled.held or self.labelled.held)

    @property
    def armed(self) -> bool:
        return self.predictions.swing is not None

    def progress(self, goal: Goal) -> float:
        """Towards being armed, from 0 to 1."""
        return self.predictions.progress(goal)

    def waiting_for(self, goal: Goal) -> str | None:
        """Why it is not armed."""
        if self.armed:
            return None
        if goal.seconds and self.predictions.rows and self.predictions.cutter.first_time is None:
            return "the reference is a span of time, and no prediction has a time"
        return "the features' reference is being learned from the first predictions"

    def update(self, predictions: Rows | None, pairs: Rows | None, goal: Goal) -> Outcome:
        blocks = []
        scored = np.empty(0, np.int64) if predictions is None else predictions.order
        if predictions is not None:
            self._check_width(predictions.codes)
            cut = self.predictions.cutter.cut(predictions.codes, predictions.time)
            blocks += [(int(scored[block.last]), False, block) for block in cut]
        if pairs is not None and pairs.label is not None:
            self._check_width(pairs.codes)
            cut = self.pairs.cutter.cut(_labelled(pairs.codes, pairs.label), pairs.time)
            blocks += [(int(pairs.order[block.last]), True, block) for block in cut]

        outcome = Outcome([], [(-1, self.causes)])
        for row, has_labels, block in sorted(blocks, key=lambda found: found[:2]):
            was_firing = self.firing
            if has_labels:
                seen = self.seen + int(scored.searchsorted(row, "right"))
                findings = self.pairs.take(block, goal, seen)
                fired = [] if findings is None else self.labelled.take(findings, confirm=False)
            else:
                seen = self.seen + block.last + 1
                fired = self.unlabelled.take(self._dated(self.predictions.take(block, goal), seen), confirm=True)
            if self.firing and not was_firing:
                outcome.changes.append((row, Change("fire", seen, min(seen, *(found.onset for found in fired)))))
            elif was_firing and not self.firing:
                outcome.changes.append((row, Change("clear", seen)))
            self.causes = self._rank()
            outcome.rankings.append((row, self.causes))
        self.seen += len(scored)
        return outcome

    def figures(self) -> list[Figures]:
        """Over the latest 2,000 to 3,000 predictions, and the latest pairs with 400 or so of each class."""
        psi = missing = reference_missing = reference_auc = np.full(len(self.names), np.nan)
        counts = self.predictions.latest()
        if rows := counts[0].sum():
            missing = counts[:, MISSING] / rows
        if self.armed:
            reference_missing = unpacked(self.predictions.counts, np.int64, WIDTH)[:, MISSING] / self.predictions.rows
            if rows >= FEWEST:
                psi = self.predictions.histograms.psi(counts)
        if self.pairs.learned:
            reference_auc = self.pairs.reference[0]
        aucs = np.where([each.tells_apart for each in self.binnings], [self.pairs.latest(), reference_auc], np.nan)
        table = np.column_stack([psi, missing, reference_missing, *aucs]).tolist()
        return [
            Figures(name, binning.kind, *(None if math.isnan(value) else value for value in row))
            for name, binning, row in zip(self.names, self.binnings, table, strict=True)
        ]

    def _dated(self, findings: list[Finding], seen: int) -> list[Finding]:
        """A change began about the middle of the first span that showed it."""
        onsets = {finding.column: finding.onset for finding in self.unlabelled.findings}
        return [replace(new, onset=onsets.get(new.column, seen - SPAN * BLOCK // 2 + 1)) for new in findings]

    def _rank(self) -> list[Cause]:
        """By how much of a feature is affected, in both checks together, times how well it ranked by itself."""
        named: dict[int, Finding] = {}
        extent: dict[int, float] = {}
        for check in self.unlabelled, self.labelled:
            for finding in check.findings:
                if finding.evidence >= LISTED or finding.column in check.held or finding.column in named:
                    named.setdefault(finding.column, finding)
                    extent[finding.column] = extent.get(finding.column, 0.0) + finding.extent
        if named and self.pairs.learned:
            worth = 0.1 + np.nan_to_num(abs(self.pairs.reference[0] - 0.5))
            extent = {column: value * worth[column] for column, value in extent.items()}
        ranked = sorted(named.values(), key=lambda finding: -extent[finding.column])[:MOST_CAUSES]
        return [Cause(self.names[found.column], found.change, found.before, found.after) for found in ranked]

    def _check_width(self, codes: Codes) -> None:
        if codes.dtype != np.uint8 or codes.shape[1:] != (len(self.names),):
            raise ValueError(f"expected {len(self.names)} columns of uint8, not {codes.dtype} of shape {codes.shape}")


def _labelled(codes: Codes, label: Flags) -> Codes:
    return np.concatenate([codes, label.astype(np.uint8)[:, None]], axis=1)
