"""What a stranger gets under the default and the shipped settings."""

import stat

import pytest

from aucwatch.service import guards
from aucwatch.web.app import build_app
from tests.support.daemon import TAKEN_FOR_OUTSIDE, ClockedDaemon, DaemonProcess, aucwatch

PAIRS = [{"score": 0.912345, "label": 1}, {"score": 0.212345, "label": 0}]
ADDRESS = "ann@example.org"
PROBES = {"/-/healthy", "/-/ready"}


@pytest.fixture
def beyond_loopback(monkeypatch):
    monkeypatch.setattr(guards, "is_loopback", lambda host: False)


def bearer(token):
    return {"Authorization": f"Bearer {token.strip()}"}


def open_paths(daemon, headers=None):
    """Of all that are registered, in the table or not."""
    routes = {(route.method, route.resource.canonical) for route in build_app(daemon.daemon).router.routes()}
    return {path for method, path in routes if daemon.request(method, path, None, headers).status not in (401, 403)}


def test_with_only_an_admin_token_a_stranger_gets_no_id_score_or_quoted_input(tmp_path):
    (tmp_path / "token").write_text("s3cret")
    with ClockedDaemon(tmp_path, {"auth": {"token_file": "token"}}, in_memory=True) as daemon:
        daemon.post(
            [*PAIRS, {"id": "order-77", "score": 0.5}, {"score": ADDRESS, "label": 1}], headers=bearer("s3cret")
        )
        paths = open_paths(daemon)
        assert {"/metrics", "/v1/report", *PROBES} <= paths
        assert paths.isdisjoint({"/", "/v1/sketch", "/v1/report.html", "/-/page/overview", "/-/page/detail"})
        for path in paths:
            text = daemon.get(path).text
            assert not [secret for secret in (ADDRESS, "order-77", "912345", "212345") if secret in text], path
        assert ADDRESS in daemon.request("GET", "/-/page/overview", None, bearer("s3cret")).text


def test_a_write_token_reads_no_more_than_a_stranger(tmp_path):
    for name in ("admin", "write"):
        (tmp_path / name).write_text(name)
    auth = {"token_file": "admin", "write_token_file": "write"}
    with ClockedDaemon(tmp_path, {"auth": auth}, in_memory=True) as daemon:
        assert open_paths(daemon, bearer("write")) - open_paths(daemon) == {"/v1/events", "/v1/kserve", "/v1/forwarded"}


def test_beyond_loopback_a_token_is_generated_and_kept(tmp_path, beyond_loopback, caplog):
    with ClockedDaemon(tmp_path) as daemon:
        token = (file := tmp_path / "aucwatch-data/generated.token").read_text()
        assert str(file) in caplog.text
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert open_paths(daemon) == {"/metrics", *PROBES}
        assert "generated.token" in daemon.post(PAIRS).json["error"]
        assert daemon.request("GET", "/metrics", None, {"Host": "aucwatch.ml:9282"}).status == 200
        daemon.restart()
        assert daemon.post(PAIRS, headers=bearer(token)).json["accepted"] == 2
        assert "$TOKEN" in daemon.request("GET", "/-/page/overview", None, bearer(token)).json["curl"]
    assert token.strip() not in caplog.text
    assert aucwatch("backup", tmp_path / "copy", "-c", daemon.config_file).returncode == 0
    assert not (tmp_path / "copy/generated.token").exists()


def test_a_reload_that_takes_the_token_away_opens_nothing(tmp_path, beyond_loopback):
    (tmp_path / "token").write_text("s3cret")
    with ClockedDaemon(tmp_path, {"auth": {"token_file": "token"}}) as daemon:
        assert not (tmp_path / "aucwatch-data/generated.token").exists()
        daemon.write_config({})
        daemon.daemon.reload()
        assert open_paths(daemon, bearer("s3cret")) == {"/metrics", *PROBES}


def test_auth_open_serves_everybody_under_any_name(tmp_path, beyond_loopback):
    with ClockedDaemon(tmp_path, {"auth": {"open": True}}) as daemon:
        assert {"/", "/v1/sketch", "/v1/streams"} <= open_paths(daemon, {"Host": "aucwatch.ml"})
    assert not (tmp_path / "aucwatch-data/generated.token").exists()


@pytest.mark.parametrize("command", [("run", "--in-memory"), ("pool", "127.0.0.1:1")])
def test_beyond_loopback_with_no_token_and_no_folder_nothing_starts(tmp_path, command):
    refused = aucwatch(*command, "--listen", TAKEN_FOR_OUTSIDE, cwd=tmp_path)
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "auth.token_file" in refused.stderr and "auth.open" in refused.stderr


def test_a_forwarder_generates_a_token_and_keeps_its_spool_private(tmp_path):
    (state := tmp_path / "forwarder/aucwatch-data").mkdir(0o755, parents=True)
    with (
        ClockedDaemon(tmp_path / "daemon", in_memory=True) as daemon,
        DaemonProcess(state.parent, {"forward": {"url": daemon.url}}, listen=TAKEN_FOR_OUTSIDE, umask=0) as forwarder,
    ):
        assert (forwarder.post(PAIRS).status, forwarder.get("/metrics").status) == (401, 200)
        token = bearer((state / "generated.token").read_text())
        assert forwarder.post([*PAIRS, {"score": ADDRESS, "label": 1}], headers=token).status == 200
        assert forwarder.post(PAIRS, headers=token | {"Content-Encoding": ADDRESS}).status == 415
        assert {stat.S_IMODE(file.stat().st_mode) for file in state.iterdir()} == {0o600}
        assert (state / "spool.db-wal").exists()
        forwarder.stop()
        assert daemon.report()["accepted"] == 2
    assert "line 3: bad_score" in forwarder.log
    assert ADDRESS not in forwarder.log
    assert not [file for file in state.iterdir() if ADDRESS.encode() in file.read_bytes()]


def test_with_no_token_a_foreign_name_gets_only_the_probes(tmp_path):
    with ClockedDaemon(tmp_path, {"hosts": ["Watch.example.org"]}, in_memory=True) as daemon:
        assert open_paths(daemon, {"Host": "rebound.example:9282"}) == PROBES
        for host in ("localhost.rebound.example", "127.0.0.1.rebound.example", "[rebound.example]", ""):
            assert "`hosts`" in daemon.request("GET", "/v1/report", None, {"Host": host}).json["error"]
        for host in ("localhost", "LOCALHOST.:1", "10.0.0.7:9282", "[::1]:9282", "watch.example.org:443"):
            assert daemon.request("GET", "/v1/report", None, {"Host": host}).status == 200, host


def test_a_rejection_is_logged_with_its_place_and_cause_and_not_its_input(tmp_path, caplog):
    caplog.set_level("DEBUG")
    (tmp_path / "good.csv").write_text(f"score,label\n0.5,{ADDRESS}\n" + "0.9,1\n0.1,0\n0.4,1\n0.6,0\n" * 50)
    with ClockedDaemon(tmp_path, {"defaults": {"reference": {"file": "good.csv"}}}, in_memory=True) as daemon:
        good = {"score": 0.5, "label": 1}
        daemon.post([good | {field: ADDRESS} for field in ("score", "label", "time")] + [good | {"id": [ADDRESS]}])
        daemon.post(f'"{ADDRESS}"\n'.encode(), headers={"Content-Type": "application/x-ndjson"})
        assert ADDRESS in daemon.post(f"{ADDRESS},0.5,1\n".encode() * 2, headers={"Content-Type": "text/csv"}).text
    assert "rejected POST /v1/events, line 2: bad_label (" in caplog.text
    assert "; line 2: bad_label (" in caplog.text
    assert "rejected POST /v1/events: bad_request (" in caplog.text
    assert ADDRESS not in caplog.text


def test_neither_a_parameter_nor_a_segment_is_quoted_in_the_log(tmp_path, caplog):
    config = {"defaults": {"segments": ["user"]}, "limits": {"segments": 1}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        daemon.post([pair | {"user": ADDRESS + end} for end in "ab" for pair in PAIRS], "/v1/events?s3cret")
        assert "s3cret" not in daemon.get("/v1/report").text
    for said in "is no field, segment or tag", "limits.segments is reached":
        assert said in caplog.text
    assert ADDRESS not in caplog.text and "s3cret" not in caplog.text
