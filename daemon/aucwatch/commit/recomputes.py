"""Keep each model's label policy and figures up with its history. It is done beside the writer, a job at a time."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from aucwatch.clock import Clock
from aucwatch.config.model import HOUR, MINUTE
from aucwatch.history.history import STRAYS
from aucwatch.monitor.commands import Choose, Command
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.policy import Policy, choose
from aucwatch.monitor.recompute import Recompute
from aucwatch.priority import run_in_background

SMALL = 500_000
"""A reader waits for the work on a history of up to so many predictions, since it takes about a second at most."""
_LULL, _LONGEST_WAIT_FOR_LULL = 1.0, 5 * MINUTE
_RETRY_AFTER = 10 * MINUTE
_REST = 20
"""Work that nobody waits for is followed by so many times as long a rest."""


@dataclass
class _Job:
    model: str
    changes: int
    began: float
    result: Future[Any]
    then: Callable[[Any], object]


class Recomputes:
    """Only the writer's thread may call, but for `are_awaited`."""

    def __init__(self, engine: Engine, clock: Callable[[], Clock], commit: Callable[[Command], None]) -> None:
        self._engine, self._clock, self._commit = engine, clock, commit
        self._thread, self._closing = ThreadPoolExecutor(1, "recompute", run_in_background), threading.Event()
        self._job: _Job | None = None
        self._chosen: dict[str, tuple[int, float]] = {}
        """By model, its labels when its policy was last chosen, and when time alone is reason to choose again."""
        self._stale_since: dict[str, float] = {}
        self._failed: dict[str, float] = {}
        self._rest_until = -math.inf
        self.swaps = 0

    @property
    def busy(self) -> bool:
        return self._job is not None

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()

    def are_awaited(self) -> bool:
        """Whether a reader would soon see better figures. Any thread may ask."""
        self._engine.follow()
        job, now = self._job, self._engine.now
        if job and not self._is_small(job.model):
            return False
        models = [
            model for model in list(self._engine.followers) if self._is_small(model) and model not in self._failed
        ]
        return job is not None or any(
            self._engine.followers[model].stale or self._has_news(model, now) for model in models
        )

    def advance(self, hurry: bool = False) -> None:
        """Take up what is finished, and begin what is due. With `hurry`, small models wait for no lull and no rest."""
        self._engine.follow()
        if job := self._job:
            if not job.result.done():
                return
            failure = job.result.exception()
            self._job, self._rest_until = None, time.monotonic() + _REST * (time.monotonic() - job.began)
            if job.changes != self._engine.changes[job.model]:
                self._rest_until = -math.inf
                self._chosen.pop(job.model, None)
            elif failure:
                self._engine.cannot_recompute(job.model, failure)
                self._failed[job.model] = self._engine.now
            else:
                job.then(job.result.result())
                if self.busy:
                    return
        now, rested = self._engine.now, time.monotonic() >= self._rest_until
        self._failed = {model: since for model, since in self._failed.items() if now < since + _RETRY_AFTER}
        # The smallest go first, so that they need not wait for a large one.
        due = [
            model for model, follower in self._engine.followers.items() if follower.stale or self._has_news(model, now)
        ]
        for model in sorted(
            set(due) - self._failed.keys(), key=lambda model: len(self._engine.history.snapshot(model))
        ):
            follower, awaited = self._engine.followers[model], hurry and self._is_small(model)
            since = self._stale_since.setdefault(model, now) if follower.stale else now
            in_lull = now >= min(self._engine.disturbed.get(model, -math.inf) + _LULL, since + _LONGEST_WAIT_FOR_LULL)
            if awaited or ((in_lull or not follower.stale) and (rested or follower.paused)):
                self._begin(model, now)
                return

    def _is_small(self, model: str) -> bool:
        return len(self._engine.history.snapshot(model)) <= SMALL

    def _has_news(self, model: str, now: float) -> bool:
        """Whether its policy should be chosen again."""
        if model == STRAYS or not self._engine.settings.of(model).labels.auto:
            return False
        labels, (before, due) = self._engine.history.snapshot(model).labels.table, self._chosen.get(model, (0, now))
        return len(labels) > 0 and (20 * (labels.end - before) >= len(labels) or now >= due)

    def _begin(self, model: str, now: float) -> None:
        engine = self._engine
        work: Future[Any]
        then: Callable[[Any], object]
        if self._has_news(model, now):
            snapshot, before = engine.history.snapshot(model), engine.progress.policies.get(model)
            age = now - (snapshot.start or now)
            self._chosen[model] = snapshot.labels.table.end, now + min(max(age / 20, _LULL), HOUR)
            reached = max(engine.reached, engine.followers[model].cursor.reached)
            work = self._thread.submit(choose, snapshot, engine.settings.stated(model), reached, before)
            then = partial(self._put_in_force, model, before)
        else:
            begun, changes = engine.begin_recompute(model, self._clock()), engine.changes[model]
            work = self._thread.submit(
                lambda: begun.result().run(
                    lambda: (engine.history.snapshot(model), engine.now),
                    lambda: self._closing.is_set() or engine.changes[model] != changes,
                )
            )
            then = partial(self._swap, begun, time.monotonic())
        self._job = _Job(model, engine.changes[model], time.monotonic(), work, then)

    def _put_in_force(self, model: str, before: Policy | None, policy: Policy | None) -> None:
        if policy and policy != before:
            self._commit(Choose(model, policy))

    def _swap(self, begun: Future[Recompute], began: float, _: None) -> None:
        model = (recompute := begun.result()).model
        self._job = _Job(model, self._engine.changes[model], began, self._engine.swap(recompute), bool)
        self._stale_since.pop(model, None)
        self.swaps += 1
