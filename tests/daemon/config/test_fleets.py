import pytest
from msgspec.structs import replace

from aucwatch.client._credentials import tokens_in
from aucwatch.config.describe import describe
from aucwatch.config.load import load_replay_config
from aucwatch.config.model import Forward, ObjectSource, Tls
from aucwatch.config.values import ObjectPattern

SQL = "{type: sql, url: {env: DSN}, query: 'select * from \"ml\".outcomes', cursor: seq}"


def test_the_keys_of_a_fleet(load, tmp_path, monkeypatch):
    monkeypatch.setenv("DSN", "postgresql://u:s3cret@h/d")
    config = load(
        "forward: {url: 'https://a:1/', token_file: t}\ntls: {cert_file: c, key_file: k}\nlog: {format: json}\n"
        f"auth: {{token_file: a, read_token_file: r}}\nsources: [{SQL}, {{type: file, path: 'S3://b//x/', every: 5m}}]"
    )
    assert config.forward == Forward("https://a:1", tmp_path / "t", 2**30)
    assert config.tls == Tls(tmp_path / "c", tmp_path / "k")
    assert (config.read_token_file, config.log_format) == (tmp_path / "r", "json")
    assert (config.sources[0].name, config.sources[0].url) == ("sql:ml.outcomes", "postgresql://u:s3cret@h/d")
    assert config.sources[1] == ObjectSource("s3://b/x", 300)
    assert "passes all events on to https://a:1." in describe(config)
    assert "s3cret" not in describe(replace(config, forward=None)) + repr(config)


def test_replay_needs_no_database_url(load):
    assert load(f"sources: [{SQL}]", load_replay_config).sources[0].url == ""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("forward: {url: 'https://u:s3cret@a'}", "token_file"),
        ("forward: {url: 'a:1/?s3cret'}", "not a daemon's URL"),
        ("forward: {token_file: t}", "needs url"),
        ("forward: {url: 'http://a', ca_file: c}", "only with https"),
        ("tls: {client_ca_file: c}", "needs cert_file"),
        ("tls: {cert_file: c}", "needs key_file"),
        ("auth: {read_token_file: r}", "needs token_file"),
        (f"sources: [{SQL}, {SQL}]", "give each a name"),
        ("sources: [{type: file, path: 's3://key:s3cret@b/x'}]", "credentials"),
        ("sources: [{type: file, path: 'https://a/x?s3cret'}]", "s3://"),
        ("sources: [{type: file, path: x, every: 1m}]", "only for object storage"),
        ("sources: [{type: file, path: 's3://b/x'}, {type: file, path: 's3://b/x/*.csv'}]", "count twice"),
    ],
)
def test_refusals(refusal, monkeypatch, text, cause):
    monkeypatch.setenv("DSN", "sqlite://")
    assert cause in (message := refusal(text))
    assert "s3cret" not in message


def test_each_line_of_a_token_file_is_a_token(tmp_path):
    (tmp_path / "tokens").write_bytes(b"#a b\r\n\n c \n")
    assert tokens_in(tmp_path / "tokens") == ["#a b", "c"]


@pytest.mark.parametrize(
    ("path", "matched"),
    [
        ("a", "a a/x.csv a/b/y.csv"),
        ("a/*", "a/x.csv"),
        ("**/*.csv", "a/x.csv a/b/y.csv ab/x.csv"),
        ("a/_*/?.csv", "a/_t/z.csv"),
    ],
)
def test_the_keys_that_a_url_matches(path, matched):
    keys = ["a", "a/x.csv", "a/b/y.csv", "a/_t/z.csv", "a/.x.csv", "ab/x.csv"]
    assert list(filter(ObjectPattern(f"s3://b/{path}").matches, keys)) == matched.split()
