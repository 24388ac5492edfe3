"""One model, version and segment: its pairs, held once, and the windows over them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.figures import Options
from aucsketch.pairs import Pairs
from aucsketch.windows import CountWindow, PairLog, TimeWindow, Window, held_pairs
from aucwatch.config.model import ModelSettings, Settings

ALL_VERSIONS = "*"
"""The version of a model as a whole."""
_FEW_CLASSES = 10
"""With more, a tree for each class and window would take several times the memory of the scores."""


class StreamKey(NamedTuple):
    model: str
    version: str
    segment: str


class StreamState(Struct):
    """What is stored of a stream, beside its pairs."""

    key: StreamKey
    serial: int
    pending: int = 0
    last_active: float = -math.inf
    log_end: int = 0
    cursors: dict[str, Any] = {}
    sizes: dict[str, int] = {}
    """How many pairs each window held, so that a store which has lost some is noticed."""


class Stream:
    def __init__(self, state: StreamState, settings: Settings, log: PairLog | None = None) -> None:
        self.state = state
        self.key = state.key
        self.settings: ModelSettings = settings.of(state.key.model)
        self.binary = self.settings.classes is None or state.key.segment.startswith("class=")
        self.classes = 0 if self.binary else len(self.settings.classes or ())
        self.log = PairLog() if log is None else log
        # Weighted and multiclass figures are computed afresh on reading, so they need no tree.
        self.ranked = ranked = self.binary and not self.settings.weighted
        scores = len(self.settings.classes or ()) or 1
        self.most_pairs, lean = max(settings.limits.window_pairs // scores, 1), scores > _FEW_CLASSES
        self.windows: dict[str, Window] = {
            spec.name: CountWindow(self.log, spec.pairs, ranked, lean)
            if spec.seconds is None
            else TimeWindow(self.log, spec.seconds, self.most_pairs, ranked, lean)
            for spec in self.settings.windows
        }
        self.due = -math.inf
        """Until this time, `advance` would change nothing."""
        for name, cursor in state.cursors.items():
            self.windows[name].resume(cursor)

    def advance(self, now: float) -> None:
        """Bring every window up to date, and let go of the pairs that none holds."""
        for window in self.windows.values():
            window.advance(self.log.end, now)
        self.log.trim(list(self.windows.values()))
        self.due = min(window.next_change for window in self.windows.values())

    def held(self, now: float) -> Pairs:
        self.advance(now)
        return held_pairs(self.log, list(self.windows.values()))

    def rebuilt(self, serial: int, settings: Settings, pieces: Iterable[Pairs], now: float) -> "Stream":
        """This stream with the windows of these settings, filled from these pairs."""
        stream = Stream(StreamState(self.key, serial, self.state.pending, self.state.last_active), settings)
        for pairs in pieces:
            stream.log.append(pairs)
            stream.advance(now)  # A tree takes several times their memory to sort in many pairs at once.
        stream.advance(now)
        return stream

    def saved(self) -> StreamState:
        self.state.log_end = self.log.end
        self.state.cursors = {name: window.cursor() for name, window in self.windows.items()}
        self.state.sizes = {name: len(window) for name, window in self.windows.items()}
        return self.state


@dataclass(slots=True)
class StreamUpdate:
    """What one binary stream gained in one step. Scores are oriented: higher means positive.

    `order` ranks rows across all the updates of a step. `moment` is the engine's clock at each row; it never falls,
    and is minus infinity while `replay` has seen no time.
    """

    key: StreamKey
    settings: ModelSettings
    stream: Stream | None
    """None for a model as a whole."""
    version: Ints | int
    """The serial number of the version of each pair, or of all."""
    pairs: Pairs
    """Released pairs. They are the last in `stream.log`; the windows have not taken them in yet."""
    pair_order: Ints
    pair_moment: Floats
    scores: Floats
    """Each new score once, when it arrives, whether in a pair or a prediction."""
    score_order: Ints
    score_moment: Floats
    score_time: Floats
    pair_features: NDArray[np.bytes_] | None = None
    score_features: NDArray[np.bytes_] | None = None

    @property
    def has_all_rows(self) -> bool:
        """A whole stream has every row of its version, and so has each class of a multiclass model."""
        return not self.key.segment or self.settings.classes is not None


def options_of(settings: ModelSettings) -> Options:
    flipped = settings.higher_score == "negative"
    return Options(settings.max_fpr, settings.threshold, flipped, settings.alert_rate, settings.scorecard)
