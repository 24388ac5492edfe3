"""What a forwarder sends to its daemon, and what it gets back.

A batch is the length of its envelope in four bytes, the envelope as JSON, and then the bodies of its requests as they
were sent. The two ends may be of different releases, so add only fields that have a default.
"""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from aucwatch.errors import Failure

PATH = "/v1/forwarded"
MOST_REQUESTS = 2000
ENVELOPE_BYTES = 2 * 2**20
"""What a batch may have beside one body of the largest size."""

Run = Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]
"""A forwarder from one start to its end. Random, so that a copied or lost spool never uses a number twice."""


class Request(Struct, omit_defaults=True):
    """As a forwarder took it, less its body and its token."""

    kserve: bool = False
    query: dict[str, str] = {}
    headers: dict[str, str] = {}
    """With names in lower case."""
    key: bytes | None = None
    """The digest of its Idempotency-Key."""


class Spooled(Struct, array_like=True):
    run: Run
    """The run that took it, within which numbers ascend."""
    number: Annotated[int, Meta(ge=1)]
    time: float
    size: Annotated[int, Meta(ge=0)]
    events: Annotated[int, Meta(ge=0)]
    """As the forwarder counted them."""
    request: msgspec.Raw


class Envelope(Struct):
    run: Run
    name: Annotated[str, Meta(max_length=300)]
    """For people."""
    earlier_runs: list[Run]
    """Those that used this spool, whose backlog is now this run's."""
    caught_up: float
    """Once this batch is applied, so is all that was taken before this moment."""
    requests: Annotated[list[Spooled], Meta(max_length=MOST_REQUESTS)] = []
    goodbye: bool = False
    """Nothing is left, and nothing more will come."""


class Complaint(Struct):
    message: str


class Outcome(Struct):
    """What became of a forwarder's batch."""

    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    errors: list[Complaint] = []
    """The first few."""
    unapplied: list[int] = []
    """The requests, by number, of which nothing could be used. Their keys may be used again."""


def head_of(envelope: Envelope) -> bytes:
    text = msgspec.json.encode(envelope)
    return len(text).to_bytes(4) + text


def unpack(batch: bytes) -> tuple[Envelope, list[tuple[Spooled, Request, memoryview]]]:
    view, end, parts = memoryview(batch), 4 + int.from_bytes(batch[:4]), []
    try:
        envelope = msgspec.json.decode(view[4:end], type=Envelope)
        for each in envelope.requests:
            parts.append((each, msgspec.json.decode(each.request, type=Request), view[end : (end := end + each.size)]))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        end = -1
    if end != len(batch):
        raise Failure(f"the body is not a forwarder's batch; send events to /v1/events, not to {PATH}")
    return envelope, parts
