import json
import ssl
from base64 import b64encode

import pytest
import trustme

from aucwatch.client import Client
from aucwatch.client._credentials import Credentials
from aucwatch.client._post import Endpoint
from aucwatch.commands.send.chunks import Chunk, Request
from aucwatch.commands.send.sender import Sender
from aucwatch.web import access, routes
from aucwatch.web.app import build_app
from tests.support.daemon import ClockedDaemon, DaemonProcess, aucwatch, fetch, json_lines
from tests.support.outside import eventually

PAIR = json_lines([{"score": 0.9, "label": 1}])
AUTH = {"token_file": "admin", "write_token_file": "write", "read_token_file": "read"}
TLS = {"cert_file": "tls.crt", "key_file": "tls.key"}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(routes, "REFRESH_SECONDS", 0.02)
    monkeypatch.setattr(access._throttle, "_allowed_at", {})


@pytest.fixture
def folder(tmp_path):
    for role in ("admin", "write", "read"):
        (tmp_path / role).write_text(f"{role}-s3cret-1\n{role}-s3cret-2\n")
    return tmp_path


@pytest.fixture
def daemon(folder):
    with ClockedDaemon(folder, {"auth": AUTH}, in_memory=True) as daemon:
        yield daemon


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(token):
    return {"Authorization": "Basic " + b64encode(f"anyone:{token}".encode()).decode()}


def test_each_token_opens_the_routes_of_its_role_and_no_others(daemon):
    writes = {"/v1/events", "/v1/kserve", "/v1/forwarded"}
    for route in build_app(daemon.daemon).router.routes():
        method, path = route.method, route.resource.canonical
        role = "read" if method in ("GET", "HEAD") else "write" if path in writes else "admin"
        for holder in ("nobody", "read", "write", "admin"):
            status = daemon.request(method, path, None, bearer(f"{holder}-s3cret-2")).status
            if holder in (role, "admin") or path in ("/-/healthy", "/-/ready"):
                assert status not in (401, 403), (method, path, holder)
            else:
                assert status == (401 if holder == "nobody" else 403), (method, path, holder)


def test_basic_credentials_serve_for_reading_only(daemon):
    assert daemon.get("/").headers["WWW-Authenticate"].startswith("Basic")
    assert daemon.request("GET", "/v1/sketch", None, basic("read-s3cret-1")).status == 200
    assert daemon.request("GET", "/v1/sketch", None, {"Authorization": "Basic é%"}).status == 401
    assert daemon.post(PAIR, headers=basic("admin-s3cret-1")).status == 401


def test_the_url_of_the_logger_takes_a_write_token_and_warns_of_an_admin_token(daemon, caplog):
    statuses = [daemon.post(b"{}", f"/v1/kserve?token={role}-s3cret-1").status for role in ("write", "read", "admin")]
    assert statuses == [200, 403, 200]
    assert daemon.get("/v1/report?token=read-s3cret-1").status == 401
    assert caplog.text.count("which can delete streams") == 1


def test_a_change_is_logged_with_who_and_what_and_no_token(daemon, caplog):
    caplog.set_level("INFO")
    daemon.request("DELETE", "/v1/streams?model=a%0Ab&version=7", None, bearer("admin-s3cret-2"))
    daemon.request("DELETE", "/v1/reference?token=admin-s3cret-1", None, bearer("admin-s3cret-1"))
    assert [record.message for record in caplog.records if record.name == "aucwatch.audit"] == [
        "admin: DELETE /v1/streams model='a\\nb' version='7' by 127.0.0.1 with token 2 of auth.token_file: done",
        "admin: DELETE /v1/reference by 127.0.0.1 with token 1 of auth.token_file: refused",
    ]
    assert "s3cret" not in caplog.text


def test_refusals_are_counted_on_every_route(daemon):
    daemon.get("/v1/report")
    daemon.request("GET", "/v1/curves?modle=a", None, bearer("read-s3cret-1"))
    daemon.post(PAIR, "/v1/event", bearer("write-s3cret-1"))
    assert +daemon.daemon.refused_requests == {"unauthorized": 1, "bad_request": 1, "no_route": 1}


def test_a_swapped_link_is_followed_and_a_broken_file_keeps_the_old_tokens(daemon, folder):
    def status(token):
        return daemon.post(PAIR, headers=bearer(token)).status

    for damage in (lambda file: file.write_text(""), lambda file: file.unlink()):
        damage(folder / "write")
        eventually(lambda: not daemon.daemon.guards.usable)
        assert status("write-s3cret-1") == 200
    for name in ("first", "second"):
        (folder / name).write_text(name)
        (folder / "link").symlink_to(name)
        (folder / "link").rename(folder / "write")
        eventually(lambda name=name: status(name) == 200)
    assert (status("first"), status("write-s3cret-1"), daemon.daemon.guards.usable) == (401, 401, True)


def test_a_client_loses_nothing_when_the_daemon_gets_a_new_token_first(daemon, folder, caplog):
    (own := folder / "own").write_text("write-s3cret-1")
    with Client(daemon.url, token_file=own, flush_timeout=30) as client:
        (folder / "write").write_text("new-s3cret")
        eventually(lambda: daemon.post(b"", headers=bearer("write-s3cret-1")).status == 401)
        for number in range(500):
            client.score(number, 0.5, time=daemon.now)
        eventually(lambda: "HTTP 401" in caplog.text)
        own.write_text("new-s3cret")
        assert client.flush()
        assert client.stats() == (500, 0, {})
    assert daemon.request("GET", "/v1/report", None, bearer("read-s3cret-1")).json["accepted"] == 500
    assert "s3cret" not in caplog.text


def test_an_upload_under_way_waits_for_its_new_token(daemon, folder):
    (own := folder / "own").write_text("write-s3cret-1")
    endpoint = Endpoint(daemon.url, Credentials(token_file=own), 60)
    sender = Sender(endpoint, 60, sleep=lambda _: own.write_text("new"))
    list(sender.deliver(Request([Chunk(None, "first", [PAIR], [1])])))
    (folder / "write").write_text("new")
    eventually(lambda: daemon.post(b"", headers=bearer("write-s3cret-1")).status == 401)
    assert [each.receipt.accepted for each in sender.deliver(Request([Chunk(None, "second", [PAIR], [2])]))] == [1]


def issue(authority, folder, name):
    """Writes NAME.crt, NAME.key and NAME-ca.crt."""
    leaf = authority.issue_cert("127.0.0.1", common_name=name)
    leaf.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
    leaf.private_key_pem.write_to_path(folder / f"{name}.key")
    authority.cert_pem.write_to_path(folder / f"{name}-ca.crt")


def trusting(folder, showing=None):
    context = ssl.create_default_context(cafile=folder / "tls-ca.crt")
    if showing:
        context.load_cert_chain(folder / f"{showing}.crt", folder / f"{showing}.key")
    return context


def test_certificates_change_with_the_port_open_and_half_a_change_keeps_the_old(folder):
    issue(trustme.CA(), folder, "tls")
    with ClockedDaemon(folder, {"tls": TLS}, in_memory=True) as daemon:
        old = daemon.tls = trusting(folder)
        (folder / "tls.key").write_text("half")
        eventually(lambda: not daemon.daemon.guards.usable)
        assert daemon.post(PAIR, headers={"Origin": daemon.url}).status == 200
        issue(trustme.CA(), folder, "tls")
        daemon.tls = trusting(folder)
        eventually(lambda: daemon.post(PAIR).status == 200)
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(f"{daemon.url}/metrics", tls=old)
        assert "takes a restart" in daemon.reload({}).text


def test_every_sender_and_the_pool_get_in_with_a_client_certificate_and_nobody_without(folder):
    for name in ("tls", "caller", "stranger"):
        issue(trustme.CA(), folder, name)
    config = {"tls": TLS | {"client_ca_file": "caller-ca.crt"}, "auth": AUTH, "log": {"format": "json"}}
    files = {"ca_file": folder / "tls-ca.crt", "cert_file": folder / "caller.crt", "key_file": folder / "caller.key"}
    flags = [f"--{name.replace('_', '-')}={file}" for name, file in files.items()]
    admin = bearer("admin-s3cret-1")
    with DaemonProcess(folder, config) as daemon:
        daemon.tls = trusting(folder)
        assert (daemon.get("/-/ready").status, daemon.post(PAIR, headers=admin).status) == (200, 401)
        with pytest.raises(OSError):
            fetch(f"{daemon.url}/metrics", headers=admin, tls=trusting(folder, "stranger"))

        with Client(daemon.url, token_file=folder / "write", **files) as client:
            client.score(None, 0.1, label=0)
        sent = aucwatch("send", "-", "--url", daemon.url, "--token-file", folder / "write", *flags, input=PAIR.decode())
        assert sent.stdout.startswith("1 accepted"), sent.stderr
        forward = {
            name: str(file) for name, file in (files | {"url": daemon.url, "token_file": folder / "write"}).items()
        }
        with DaemonProcess(folder / "forwarder", {"forward": forward, "log": {"format": "json"}}) as forwarder:
            forwarder.post(PAIR)
        command = ("pool", daemon.url, f"--token-file={folder / 'read'}", *flags)
        with DaemonProcess(folder / "pool", command=command) as pool:
            assert (pool.window()["positives"], pool.window()["negatives"]) == (2, 1)

        daemon.tls = trusting(folder, "caller")
        daemon.request("DELETE", "/v1/streams?model=default", None, admin)
    entries = [json.loads(line) for line in (daemon.log + forwarder.log).splitlines()]
    assert all(entry.keys() >= {"time", "level", "logger", "message"} for entry in entries)
    (change,) = (entry for entry in entries if entry["logger"] == "aucwatch.audit")
    assert (change["model"], "the certificate of 'caller'" in change["caller"]) == ("default", True)
    assert "s3cret" not in daemon.log + forwarder.log + pool.log
