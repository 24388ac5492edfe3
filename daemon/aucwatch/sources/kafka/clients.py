"""librdkafka clients for one group, and the group's log, from which secrets are removed."""

import logging
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from aucwatch.client._credentials import tokens_in
from aucwatch.config.model import MIB, MINUTE
from aucwatch.errors import ConfigError
from aucwatch.sources.kafka.groups import FIXED_OPTIONS, TOKEN_FILE, Group
from aucwatch.throttle import Throttle

log = logging.getLogger(__name__)

_DEFAULTS = {
    "client.id": "aucwatch",
    "session.timeout.ms": "30000",
    "reconnect.backoff.max.ms": "2000",
    "topic.metadata.refresh.interval.ms": "60000",
    "log.connection.close": "false",
    # librdkafka would prefetch 64 MiB, and then rest for a second.
    "queued.max.messages.kbytes": "4096",
    "queued.min.messages": "20000",
    "max.partition.fetch.bytes": str(MIB // 2),
    "fetch.max.bytes": str(2 * MIB),
    "fetch.queue.backoff.ms": "5",
    "fetch.wait.max.ms": "200",
}
_PRODUCER = {
    "message.timeout.ms": 5000,
    "max.in.flight": 1,
    # A broker refuses a batch whole, so a large record must travel alone.
    "batch.size": 16384,
}
_SECRET_NAME = re.compile(r"password|passphrase|secret|(key|token)(?!.*\.location)|jaas|config|extensions|username")
_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 6750.
_TOKEN_SECONDS = 3
_REPEAT_AFTER = MINUTE
_CLOSE_SECONDS = 1.5


class Clients:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._options = _DEFAULTS | group.options | FIXED_OPTIONS
        if "message.max.bytes" in group.options and "fetch.max.bytes" not in group.options:
            del self._options["fetch.max.bytes"]
        self._token_file = self._options.pop(TOKEN_FILE, None)
        self._token = "no-token-yet"
        secrets = [value for name, value in group.options.items() if _SECRET_NAME.search(name)]
        # librdkafka may quote one word of a value, or its start.
        parts = {part for secret in secrets for part in re.split(r"[\s=\"';,]+", secret) if len(part) > 3}
        self._secrets = sorted({*secrets, *parts, *(part[:32] for part in parts)} - {""}, key=len, reverse=True)
        self._throttle = Throttle(_REPEAT_AFTER)

    @property
    def session_seconds(self) -> float:
        return int(self._options["session.timeout.ms"]) / 1000

    def check_options(self) -> None:
        if self._token_file is not None:
            self._read_token()
        try:
            Consumer(self._options | {"group.id": self._group.group, "log_level": 0}).close()
        except KafkaException as error:
            reason = re.sub(r'(?s)value ".*" for', "value for", self.redact(error))
            raise ConfigError(f"the Kafka options of the group {self._group.group!r}: {reason}") from None

    def consumer(self, instance: str | None = None) -> Consumer:
        """With `instance`, the group keeps the member's partitions for it while it restarts."""
        named = {"group.instance.id": instance} if instance else {}
        return Consumer(named | self._settings() | {"group.id": self._group.group})

    def admin(self) -> AdminClient:
        return AdminClient(self._settings())

    def producer(self) -> Producer:
        return Producer(self._settings() | _PRODUCER)

    def redact(self, error: object) -> str:
        """What an error says, on one line and without secrets."""
        if isinstance(error, KafkaException):
            error = error.args[0]
        text = str(error.str() if hasattr(error, "str") else error)
        for secret in (self._token, *self._secrets):
            text = text.replace(secret, "<hidden>")
        return " ".join(text.split())

    def say(self, level: int, text: str) -> None:
        log.log(level, "Kafka group %r: %s", self._group.group, text)

    def warn(self, kind: str, text: str) -> None:
        """Each kind of problem is logged at most once a minute."""
        if self._throttle.allows(kind):
            self.say(logging.WARNING, text)

    def log(self, level: int, _: str, facility: str, __: str, text: str) -> None:
        """librdkafka's logger. CONFWARN only says that an option is meant for another kind of client."""
        if level >= logging.WARNING and facility != "CONFWARN":
            self.warn(facility, self.redact(text))

    def _settings(self) -> dict[str, Any]:
        login = {"oauth_cb": self._refresh_token} if self._token_file else {}
        return self._options | login | {"bootstrap.servers": self._group.brokers, "logger": self}

    def _read_token(self) -> str:
        try:
            token = tokens_in(Path(self._token_file or ""))[0]
        except ValueError as error:
            raise ConfigError(str(error)) from None
        if not _BEARER_TOKEN.fullmatch(token):
            raise ConfigError(f"{self._token_file} must hold an OAuth token and nothing else")
        return token

    def _refresh_token(self, _: str | None) -> tuple[str, float]:
        """The broker judges the token's real expiry. The short one given here makes librdkafka ask again soon."""
        try:
            self._token = self._read_token()
        except ConfigError as error:
            self.warn("token", f"keeping the last token: {error}")
        return self._token, time.time() + _TOKEN_SECONDS


def close_promptly(close: Callable[[], object]) -> None:
    """Closing a client waits for its broker, which may be down. Nothing is lost by not waiting."""
    closing = threading.Thread(target=close, name="kafka-close", daemon=True)
    closing.start()
    closing.join(_CLOSE_SECONDS)
