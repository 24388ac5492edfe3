import logging

import pytest
import yaml

from aucwatch.config.load import load_config
from aucwatch.errors import ConfigError
from aucwatch.sources.kafka import check, groups
from aucwatch.sources.kafka.clients import Clients
from tests.support.daemon import aucwatch

SOURCE = {"type": "kafka", "brokers": "127.0.0.1:1", "topics": ["scores"]}


@pytest.fixture
def sources(tmp_path):
    def load(*changes):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump({"sources": [SOURCE | change for change in changes]}))
        return load_config(tmp_path / "c.yaml").sources

    return load


def test_without_the_extra_the_error_says_how_to_install_it(sources, monkeypatch):
    monkeypatch.setattr(check, "find_spec", lambda _: None)
    check.check_kafka([])
    with pytest.raises(ConfigError, match=r"^[^\n]*pip install 'aucwatch\[kafka\]'$"):
        check.check_kafka(sources({}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("enable.auto.commit", True),
        ("auto.offset.reset", "latest"),
        ("topic.auto.offset.reset", "latest"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("group.protocol", "consumer"),
        ("acks", 0),
        ("debug", "all"),
        ("sasl.pasword", "x"),
    ],
)
def test_options_that_would_break_exactness_or_are_unknown_are_refused(sources, name, value):
    with pytest.raises(ConfigError, match=name):
        check.check_kafka(sources({"options": {name: value}}))


OAUTH = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (OAUTH, "exactly one source of tokens"),
        ({"security.protocol": "sasl_plaintext", "sasl.mechanisms": "OAUTHBEARER"}, "exactly one source of tokens"),
        (OAUTH | {groups.TOKEN_FILE: "token", "sasl.oauthbearer.method": "oidc"}, "exactly one source of tokens"),
        (OAUTH | {"oauth_cb": "signer.token"}, groups.TOKEN_FILE),
        (OAUTH | {"sasl.mechanism": "AWS_MSK_IAM"}, groups.TOKEN_FILE),
        ({groups.TOKEN_FILE: "token"}, "needs sasl.mechanism: OAUTHBEARER"),
        (OAUTH | {groups.TOKEN_FILE: "missing"}, "cannot read the secret in"),
        (OAUTH | {groups.TOKEN_FILE: "token"}, "an OAuth token and nothing else"),
        ({"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512"}, "sasl.username and sasl.password"),
    ],
)
def test_a_login_that_cannot_work_is_refused(sources, tmp_path, options, message):
    (tmp_path / "token").write_text('{"access_token": "hunter2"}')
    with pytest.raises(ConfigError, match=message) as refusal:
        check.check_kafka(sources({"options": options}))
    assert "hunter2" not in str(refusal.value)


def test_an_option_may_repeat_what_is_fixed(sources):
    found = sources({"options": {"enable.auto.commit": False, "session.timeout.ms": 9000}})
    check.check_kafka(found)
    assert Clients(groups.groups_of(found)[0]).session_seconds == 9


def test_check_config_refuses_a_bad_value_without_repeating_it(sources, tmp_path):
    sources({"options": {"security.protocol": "hunter2"}})
    done = aucwatch("check-config", tmp_path / "c.yaml")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "security.protocol" in done.stderr
    assert "hunter2" not in done.stderr


def test_librdkafka_cannot_log_a_secret_or_a_word_of_one(sources, caplog):
    options = {"sasl.password": "p4ss", "sasl.oauthbearer.config": "principal=me token=abcdef"}
    clients = Clients(groups.groups_of(sources({"options": options}))[0])
    clients.log(logging.ERROR, "%s [%s] %s", "FAIL", "client", "p4ss was refused; unknown text at: token=abcdef")
    assert "<hidden> was refused" in caplog.text
    assert "p4ss" not in caplog.text
    assert "abcdef" not in caplog.text


def test_sources_of_one_group_share_a_consumer_and_keep_their_own_fields(sources):
    (group,) = groups.groups_of(sources({}, {"topics": ["labels"], "fields": {"id": "ref"}}))
    assert {topic: mapping.fields for topic, mapping in group.mappings.items()} == {
        "scores": {},
        "labels": {"id": "ref"},
    }


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"topics": ["labels"], "brokers": "127.0.0.1:2"}, "share one consumer"),
        ({"group": "other", "brokers": "127.0.0.1:2"}, "two Kafka sources name the topic"),
        ({"topics": ["^labels.*"]}, "no Kafka topic name"),
        ({"topics": ["aucwatch-references"]}, "keeps its references"),
    ],
)
def test_sources_that_cannot_run_together_are_refused(sources, second, message):
    with pytest.raises(ConfigError, match=message):
        check.check_kafka(sources({}, second))
