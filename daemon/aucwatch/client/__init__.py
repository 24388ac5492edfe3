"""Report scores and labels from a model server, without ever making it wait or fail.

This package imports only the standard library and msgspec.
"""

import os
from datetime import datetime
from time import time as now
from typing import Any, Self

from aucwatch.client._credentials import Credentials, File
from aucwatch.client._encode import MAX_LINE_BYTES, PLAIN, check, plain, plain_id, to_json
from aucwatch.client._outbox import Outbox, Stats
from aucwatch.client._post import Endpoint

__all__ = ["Client"]


class Client:
    """Queues events, and sends them to the daemon at `url` from a background thread.

    `model` and `version` serve every call that states none. Events that pile up wait in a private temporary file;
    past its bound, or past `max_queued`, more are dropped and counted. A request may stall for `timeout` seconds.
    `flush`, `close` and the end of the process wait for as long as events get through, and give up after
    `flush_timeout` seconds in which none does. One client can be shared by threads, inherited through a fork and
    pickled.

    `token_file`, a private `ca_file`, and a client certificate in `cert_file` and `key_file` are read again when they
    change. Events are kept while the daemon refuses the token.

    Only the constructor raises: ValueError, for an argument that could never work.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:9282",
        *,
        model: str | None = None,
        version: str | int | None = None,
        token: str | None = None,
        token_file: File = None,
        ca_file: File = None,
        cert_file: File = None,
        key_file: File = None,
        max_queued: int | None = None,
        timeout: float = 10.0,
        flush_timeout: float = 3.0,
    ) -> None:
        if not ((max_queued is None or max_queued >= 1) and 0 < timeout <= 86_400 and 0 <= flush_timeout <= 86_400):
            raise ValueError("max_queued and timeout must be above zero, and both timeouts from zero to a day")
        self._endpoint = Endpoint(url, Credentials(token, token_file, ca_file, cert_file, key_file), timeout)
        self._model = model
        self._version = version
        self._max_queued = max_queued
        self._flush_timeout = flush_timeout
        self._outboxes: dict[int, Outbox] = {}

    def score(
        self,
        id: Any,
        score: Any,
        *,
        label: Any = None,
        model: str | None = None,
        version: str | int | None = None,
        time: float | str | datetime | None = None,
        weight: float | None = None,
        **segments: Any,
    ) -> None:
        """Report a prediction, whose label follows under the same id. With `label` it is a pair, and needs no id.

        `score` is a number or, for a multiclass model, one for each class. Other keywords are segments and
        features. A tuple as `id` is an id of several fields.
        """
        segments["score"] = score
        if label is not None:
            segments["label"] = label
        self._report(segments, id, model, self._version if version is None else version, time, weight)

    def label(
        self,
        id: Any,
        label: Any,
        *,
        model: str | None = None,
        version: str | int | None = None,
        time: float | str | datetime | None = None,
        weight: float | None = None,
        replace: bool = False,
    ) -> None:
        """Report an outcome. Unless this call states a version, it serves every version that scored the id.

        With `replace` it corrects the id's earlier label or, if `label` is None, takes that back.
        """
        event = {"label": label, "replace": True} if replace else {"label": label}
        self._report(event, id, model, version, time, weight, takes_back=label is None and len(event) > 1)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until every event reported so far has been sent or dropped. False if the time ran out first."""
        return self._outbox().flush(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flush, and stop. What is still unsent, and any later event, is counted as dropped."""
        self._outbox().close(timeout)

    def stats(self) -> Stats:
        """What became of this process's events: `sent`, `waiting`, and `dropped` by reason."""
        return self._outbox().stats()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_outboxes": {}}

    def _report(
        self, event: dict[str, Any], id: Any, model: Any, version: Any, time: Any, weight: Any, takes_back: bool = False
    ) -> None:
        outbox = self._outboxes.get(os.getpid()) or self._outbox()
        try:
            # msgspec has no hook for bytes, so whatever may be text is looked at first.
            for name in event:
                if type(value := event[name]) not in PLAIN:
                    event[name] = plain(value)
            if id is not None:
                event["id"] = id if type(id) in PLAIN else plain_id(id)
            if model is not None or (model := self._model) is not None:
                event["model"] = model if type(model) in PLAIN else plain(model)
            if version is not None:
                event["version"] = version if type(version) in PLAIN else plain(version)
            if weight is not None:
                event["weight"] = weight
            event["time"] = now() if time is None else time.timestamp() if isinstance(time, datetime) else time
            # Encoded now, since the caller may reuse an array as soon as we return.
            line = to_json(event)
            if len(line) > MAX_LINE_BYTES or line.partition(b"null")[1]:  # Faster than `in` or `find`.
                check(line, takes_back)
        except Exception as error:
            outbox.refuse("invalid", f"{type(error).__name__}: {error}")
        else:
            outbox.add(line)

    def _outbox(self) -> Outbox:
        """This process's own. A forked child starts afresh, and leaves what its parent had queued to the parent.

        Asking for the process id also notices forks made in C, as by uWSGI, which run none of Python's hooks.
        """
        pid = os.getpid()
        outbox = self._outboxes.get(pid)
        if outbox is None:
            outbox = self._outboxes.setdefault(pid, Outbox(self._endpoint, self._max_queued, self._flush_timeout))
        return outbox
