"""Refuse Kafka sources that could not run, or could not be exact."""

import re
from collections.abc import Iterable
from importlib.util import find_spec

from aucwatch.errors import ConfigError
from aucwatch.sources.kafka.groups import FIXED_OPTIONS, TOKEN_FILE, Group, groups_of

# Other spellings of the fixed options, and settings that would lose references or errors.
_REFUSED_OPTIONS = re.compile(
    r"topic\.(?!metadata\.).*|auto\.commit\..*|offset\.store\..*|group\.(protocol\.type|remote\.assignor)"
    r"|acks|request\.required\.acks|transactional\.id|delivery\.report\..*|partitioner|test\..*"
)
_LOGGING_OPTIONS = re.compile(r"debug|logger|log\.queue|.*_cb")


def check_kafka(sources: Iterable[object]) -> None:
    """Raise `ConfigError` unless the Kafka sources can run. No broker is asked."""
    for group in groups_of(sources):
        if find_spec("confluent_kafka") is None:
            raise ConfigError("a Kafka source needs confluent-kafka; install it with: pip install 'aucwatch[kafka]'")
        for topic in group.mappings:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
                raise ConfigError(f"{topic!r} is no Kafka topic name; list each in full, as in [scores, labels]")
            if topic == group.references_topic:
                raise ConfigError(f"the group keeps its references in {topic!r}, so that cannot be one of its topics")
        _check_oauth(group)
        for name, value in group.options.items():
            if FIXED_OPTIONS.get(name, value.lower()) != value.lower() or _REFUSED_OPTIONS.fullmatch(name):
                raise ConfigError(f"the Kafka option {name} could lose or double events, so it cannot be set")
            if _LOGGING_OPTIONS.fullmatch(name):
                raise ConfigError(f"the Kafka option {name} could put secrets in the log, so it cannot be set")

        from aucwatch.sources.kafka.clients import Clients

        Clients(group).check_options()


def _check_oauth(group: Group) -> None:
    """librdkafka accepts OAUTHBEARER with no source of tokens, and then waits for one for ever."""
    options = {name: value.lower() for name, value in group.options.items()}
    mechanism = options.get("sasl.mechanism", options.get("sasl.mechanisms"))
    logs_in = options.get("security.protocol", "").startswith("sasl_")
    uses_oauth = logs_in and mechanism == "oauthbearer"
    token_sources = (
        (TOKEN_FILE in options)
        + (options.get("sasl.oauthbearer.method") == "oidc")
        + (options.get("enable.sasl.oauthbearer.unsecure.jwt") in ("true", "t", "1"))
    )
    if "oauth_cb" in options or (logs_in and mechanism == "aws_msk_iam"):
        problem = f"oauth_cb and AWS_MSK_IAM cannot be used; set sasl.mechanism: OAUTHBEARER and {TOKEN_FILE}: FILE"
    elif uses_oauth and token_sources != 1:
        problem = (
            f"OAUTHBEARER needs exactly one source of tokens; set either {TOKEN_FILE} to a file that holds the token, "
            "or sasl.oauthbearer.method: oidc"
        )
    elif TOKEN_FILE in options and not uses_oauth:
        problem = f"{TOKEN_FILE} needs sasl.mechanism: OAUTHBEARER and security.protocol: SASL_SSL or SASL_PLAINTEXT"
    else:
        return
    raise ConfigError(f"the Kafka options of the group {group.group!r}: {problem}")
