"""`aucwatch repair`: bring a state that the daemon refuses back into use, giving up as little as possible."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from aucwatch.codec import encode
from aucwatch.commit.folder import require_state
from aucwatch.commit.rejections import STORED_AT
from aucwatch.commit.store import CommandFailed, Commit, Store
from aucwatch.monitor.commands import Forget, Ingest

SET_ASIDE = "set_aside"
"""The reason under which the events of a failing command are counted as rejected."""
DAMAGED = "damaged"
"""And the rows of the history that are dropped."""


def repair(path: Path, forget: Sequence[str]) -> Iterator[str]:
    """Yields what it does, in words."""
    require_state(path)
    failing: list[int] = []
    while True:
        try:
            store = Store.open(path, skipping=failing)
            break
        except CommandFailed as failure:
            if failure.number in failing:
                raise
            failing.append(failure.number)
    with closing(store):
        for number in failing:
            command, copy = store.command(number), path / f"command-{number}.msgpack"
            copy.touch(0o600)
            copy.write_bytes(encode(command))
            events = len(command.batch) if isinstance(command, Ingest) else 0
            store.engine.totals.reject(SET_ASIDE, events)
            yield f"A failing {type(command).__name__} command with {events:,} events is set aside in {copy.name}."
        for model, count in store.lost_rows.items():
            store.engine.totals.reject(DAMAGED, count)
            whose = f"the model {model!r}" if model else "the labels that have no prediction"
            yield f"The history was damaged: {count:,} rows of {whose} are dropped."
        store.checkpoint()
        if forget:
            store.commit([Forget(list(forget))], Commit({STORED_AT: None}))
            store.erase_traces()
        yield f"The state can be used as it now is, with {store.engine.totals.accepted:,} accepted events."
