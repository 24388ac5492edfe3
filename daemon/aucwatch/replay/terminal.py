"""Talking to the person who ran a command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from aucwatch.errors import Failure

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_listener = ContextVar[Callable[[str], None] | None]("listener", default=None)


def printable(text: str) -> str:
    """Users' text, with whatever a terminal would act on spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    if listener := _listener.get():
        listener(printable(message))
    else:
        print(printable(message), file=sys.stderr)


@contextmanager
def said_to(listener: Callable[[str], None]) -> Iterator[None]:
    """In this thread, messages go there and not to standard error, and no progress bar is drawn."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def show(result: str) -> None:
    try:
        # Past the buffer of sys.stdout, which would fail once more at exit.
        with open(1, "wb", closefd=False) as output:
            output.write(result.encode())
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        raise Failure(f"cannot write to standard output: {error.strerror}") from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Bar:
    """A progress bar that goes through stages. Without a display, it does nothing."""

    def __init__(self, display: "Progress | None" = None) -> None:
        self._display = display
        self._task: TaskID | None = None

    def begin(self, stage: str, total: float | None) -> None:
        if self._display:
            if self._task is not None:
                self._display.remove_task(self._task)
            self._task = self._display.add_task(stage, total=total)

    def advance(self, amount: float) -> None:
        if self._display and self._task is not None:
            self._display.advance(self._task, amount)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    if _listener.get() or not sys.stderr.isatty():
        yield Bar()
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as display:
        yield Bar(display)
