"""What this source needs of the daemon's writer. Beyond `Intake`, it chooses what goes into a commit."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Protocol, TypeVar

from aucsketch.arrays import Ints
from aucwatch.clock import Clock
from aucwatch.engine.commands import Command
from aucwatch.engine.engine import Engine
from aucwatch.sources.intake import Intake

T = TypeVar("T")


class Rejections(Protocol):
    def add_request(self, place: str, reason: str, message: str, now: float) -> None: ...

    def notice(self, text: str) -> None: ...


class Recorder(Protocol):
    """Change nothing outside `Writer.call`."""

    @property
    def engine(self) -> Engine: ...

    @property
    def rejections(self) -> Rejections: ...

    @property
    def durable(self) -> bool: ...

    @property
    def refusal(self) -> str | None: ...

    def clock(self) -> Clock: ...

    def commit(self, command: Command, positions: Mapping[tuple[str, str], bytes | None]) -> Ints: ...


class Writer(Intake, Protocol):
    @property
    def recorder(self) -> Recorder: ...

    def call(self, work: Callable[[], T]) -> Future[T]: ...
