import pytest
from rich.pretty import pretty_repr

from aucwatch.client._credentials import tokens_in
from aucwatch.config.describe import describe
from aucwatch.config.load import load_replay_config

KAFKA = "sources:\n- type: kafka\n  brokers: [a:1, b:2]\n  topics: t\n  options: "


def test_options_come_from_the_config_the_environment_and_files(load, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter1")
    (tmp_path / "key").write_text("hunter2\n")
    config = load(KAFKA + "{a.b: {env: PASSWORD}, c.d: {file: key}, e.f: hunter3, g: 010, ssl.ca.location: ca.pem}")
    (source,) = config.sources
    assert (source.brokers, source.topics, source.group) == ("a:1,b:2", ("t",), "aucwatch")
    assert source.options == {
        "a.b": "hunter1",
        "c.d": "hunter2",
        "e.f": "hunter3",
        "g": "010",
        "ssl.ca.location": str(tmp_path / "ca.pem"),
    }
    assert "hunter" not in repr(config) + pretty_repr(config) + describe(config) + str(source.options)


@pytest.mark.parametrize(
    "value",
    [
        *(f"{start}hunter2" for start in ("*", "&", "!", "!a!", "@", "[", "{", '"', "a,", "a: ")),
        *("[hunter2]", "{hunter2}", "{hunter2: a}", "${hunter2}", "hunter2, sasl.password: hunter2"),
    ],
)
def test_a_badly_quoted_password_is_not_repeated(refusal, value):
    assert "hunter" not in refusal(KAFKA + f"{{sasl.password: {value}}}")


@pytest.mark.parametrize(("origin", "cause"), [("env: AUCWATCH_UNSET", "is unset"), ("file: absent", "No such file")])
def test_a_missing_secret_stops_the_daemon_but_not_replay(load, refusal, origin, cause):
    text = KAFKA + f"{{sasl.password: {{{origin}}}}}"
    assert refusal(text).startswith("5: sources[0].options.sasl.password:")
    assert cause in refusal(text)
    assert load(text, load_replay_config).sources[0].options == {}


def test_a_token_is_stripped(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf s3cret\r\n")
    assert tokens_in(tmp_path / "token") == ["s3cret"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b" \n", "empty"), (b"s3cret\tb", "one line"), (b"s3cret\xff", "ASCII")],
)
def test_an_unusable_token(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    with pytest.raises(ValueError, match=cause) as caught:
        tokens_in(tmp_path / "token")
    assert "s3cret" not in str(caught.value).replace(str(tmp_path), "")
