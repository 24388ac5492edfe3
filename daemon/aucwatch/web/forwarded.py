"""Apply a forwarder's batch: each request in it as if it had come straight here, and none of them twice."""

import asyncio
import logging
from collections.abc import Iterator

from aiohttp import web

from aucwatch.commit.rejections import cause_of
from aucwatch.commit.rereads import passes_in
from aucwatch.commit.submission import Submission
from aucwatch.config.model import MIB
from aucwatch.decode import RawBatch, gunzip, parse_body, parse_parts
from aucwatch.errors import Failure, WritesRefused
from aucwatch.service.daemon import Daemon
from aucwatch.web.bodies import Bodies
from aucwatch.web.envelope import ENVELOPE_BYTES, Complaint, Envelope, Outcome, Request, Spooled, unpack
from aucwatch.web.replies import Refusal, json_reply
from aucwatch.web.writes import LARGE_BODY, PART, mapping_of, parse_reply, unless_skipped

log = logging.getLogger(__name__)

_ERRORS_SHOWN = 10
_GROUP_BYTES = 2 * MIB


class Forwarded:
    def __init__(self, daemon: Daemon, bodies: Bodies) -> None:
        self._daemon, self._bodies = daemon, bodies
        # One at a time, so that a retry cannot overtake the try that it repeats. Those that wait send larger batches.
        self._turn = asyncio.Lock()

    async def take(self, request: web.Request) -> web.Response:
        limit = self._daemon.config.settings.limits.body_bytes + ENVELOPE_BYTES
        async with self._bodies.read(request, limit) as body, self._turn:
            return json_reply(await asyncio.to_thread(self._apply, body))

    def _apply(self, body: bytes) -> Outcome:
        forwarders, writer = self._daemon.forwarders, self._daemon.writer
        envelope, requests = unpack(body)
        forwarders.greet(writer, envelope.run, envelope.name, envelope.earlier_runs)
        batch = _Batch(self._daemon, envelope)
        for spooled, request, content in requests:
            batch.add(spooled, request, content)
        batch.commit()
        if envelope.goodbye:
            forwarders.dismiss(writer, envelope.run)
        else:
            forwarders.advance(envelope.run, envelope.caught_up)
        return batch.outcome


def _source(run: str) -> str:
    """Holds the number of the last request applied. It is kept for good, so no outage is too long."""
    return f"forward:{run}"


class _Batch:
    """Commits in order, so one number for each run tells what has been applied."""

    def __init__(self, daemon: Daemon, envelope: Envelope) -> None:
        self._daemon, self._name = daemon, envelope.name
        runs = {each.run for each in envelope.requests}
        self._applied = {run: int(daemon.writer.positions(_source(run)).get("last", b"0")) for run in runs}
        self._group: list[tuple[Spooled, Submission]] = []
        self._group_bytes = 0
        self.outcome = Outcome()

    def add(self, spooled: Spooled, request: Request, content: memoryview) -> None:
        if spooled.number <= self._applied[spooled.run]:
            self.outcome.duplicates += spooled.events
            return
        place = f"POST /v1/{'kserve' if request.kserve else 'events'} through {self._name!r}"
        position = {(_source(spooled.run), "last"): b"%d" % spooled.number}
        events: list[RawBatch] | Iterator[RawBatch] = []
        time = min(spooled.time, self._daemon.now())
        try:
            body = gunzip(bytes(content), self._daemon.config.settings.limits.body_bytes)
            events = self._parse(request, body, time)
            self._group_bytes += len(body)
        except (Failure, Refusal) as error:
            self._refuse(spooled, place, str(error))
        except Exception:
            # One request must not hold up all that are behind it.
            log.exception("cannot read the events of %s", place)
            self._refuse(spooled, place, "the events could not be read; the daemon's log says why")
        submission = Submission(f"{place}, line", events, {**position}, request.key)
        submission.readings = passes_in(request.headers.get("aucwatch-upload"), time)
        if isinstance(events, list):
            self._group.append((spooled, submission))
            if self._group_bytes >= _GROUP_BYTES:
                self.commit()
        else:
            self.commit()
            self._submit([(spooled, submission)])

    def _parse(self, request: Request, body: bytes, time: float) -> list[RawBatch] | Iterator[RawBatch]:
        def timed(raw: RawBatch) -> RawBatch:
            raw.default_times = [time] * len(raw.lines)
            return raw

        if request.kserve:
            raw = parse_reply(self._daemon, body, request.headers, request.query)
            return list(map(timed, unless_skipped(self._daemon, raw)))
        mapping = mapping_of(self._daemon, request.headers.get("aucwatch-fields"), request.query)
        reading = request.headers.get("content-type", ""), mapping, self._daemon.config.settings
        if len(body) > LARGE_BODY:
            return map(timed, parse_parts(body, *reading, PART))
        if not (raw := parse_body(body, *reading)):
            raise Failure("the body holds no event")
        return [timed(raw)]

    def commit(self) -> None:
        group, self._group, self._group_bytes = self._group, [], 0
        if group:
            self._submit(group)

    def _submit(self, group: list[tuple[Spooled, Submission]]) -> None:
        try:
            receipts = self._daemon.writer.submit([submission for _, submission in group]).result()
        except WritesRefused:
            raise
        except Failure as error:
            if len(group) > 1:  # Nothing was applied. Find the one that is at fault.
                for each in group:
                    self._submit([each])
            else:
                self._refuse(group[0][0], group[0][1].place.removesuffix(", line"), str(error))
            return
        for (spooled, submission), receipt in zip(group, receipts, strict=True):
            self.outcome.accepted += receipt.accepted
            self.outcome.duplicates += receipt.duplicates
            self.outcome.rejected += receipt.rejected
            for found in receipt.errors[:1]:
                self._complain(f"{submission.place} {found.line}: {cause_of(found.reason)}")
            if receipt.rejected and not receipt.accepted and not receipt.duplicates:
                self.outcome.unapplied.append(spooled.number)

    def _refuse(self, spooled: Spooled, place: str, message: str) -> None:
        self._daemon.refused_requests["bad_request"] += 1
        self._daemon.note_refusal(place, "bad_request", message)
        self.outcome.rejected += spooled.events
        self.outcome.unapplied.append(spooled.number)
        self._complain(f"{place}: {cause_of('bad_request')}")

    def _complain(self, message: str) -> None:
        """The forwarder logs it, so it must not quote the input."""
        if len(self.outcome.errors) < _ERRORS_SHOWN:
            self.outcome.errors.append(Complaint(message))
