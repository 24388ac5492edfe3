import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain, repeat

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.client._credentials import Credentials
from aucwatch.client._post import Endpoint
from aucwatch.commands.send import chunks
from aucwatch.commands.send.sender import Delivered, Sender
from aucwatch.commands.send.upload import upload
from aucwatch.commit.submission import Receipt
from aucwatch.errors import Failure
from aucwatch.replay.inputs import find_inputs
from tests.support.daemon import ClockedDaemon, fetch
from tests.support.outside import free_port

ROWS = 450
ONE_PAIR = chunks.Request([chunks.Chunk(None, "key", [b'{"score":1,"label":1}'], [1])])


@pytest.fixture
def daemon(command):
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as started:
        yield started


@pytest.fixture(autouse=True)
def pairs(command, monkeypatch):
    """Without ids, so that only the keys can keep them from counting twice."""
    monkeypatch.setattr(chunks, "MOST_EVENTS", 100)
    monkeypatch.delenv("AUCWATCH_TOKEN", raising=False)
    random = np.random.default_rng(0)
    table = pandas.DataFrame({"label": random.integers(2, size=ROWS)})
    table["score"] = random.normal(table.label).round(3)
    table.to_csv("pairs.csv", index=False)
    return table


def assert_holds_once(daemon, pairs):
    window = daemon.window()
    assert window["positives"] + window["negatives"] == len(pairs)
    assert window["auc"] == pytest.approx(roc_auc_score(pairs.label, pairs.score), abs=1e-12)


@contextmanager
def proxy(daemon, fates):
    """Each request meets the next of the fates: a status to answer with, or its reply passed on or lost."""
    fates = iter(fates)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = next(fates, "pass"), self.rfile.read(int(self.headers["Content-Length"]))
            content = b""
            if status in ("pass", "lose"):
                reply = fetch(daemon.url + self.path, "POST", body, dict(self.headers))
                if status == "lose":
                    return
                status, content = reply.status, reply.body
            self.send_response_only(status)
            self.send_header("Retry-After", "7" if status == 503 else "0")
            self.end_headers()
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_lost_replies_count_nothing_twice(command, daemon, pairs):
    with proxy(daemon, ["pass", "lose", "lose", "pass", 502, "pass", "lose"]) as url:
        assert command("send", "pairs.csv", "--url", url) == f"{ROWS} accepted, 0 duplicates, 0 rejected.\n"
    assert "The reply for 200 events was lost" in command.said
    assert_holds_once(daemon, pairs)


def test_running_it_again_resumes(command, daemon, pairs):
    with proxy(daemon, ["pass", "pass", "lose"]) as url:
        command("send", "pairs.csv", "--url", url, "--retry-for", "0s", status=1)
    assert "Until then: 200 accepted" in command.said
    assert command("send", "./pairs.csv", "--url", daemon.url).startswith("150 accepted, 300 duplicates")
    assert_holds_once(daemon, pairs)
    assert command("send", "pairs.csv", "--url", daemon.url, "--again").startswith("450 accepted")
    assert command("send", "pairs.csv", "--url", daemon.url, "--set", "model=a&b=c").startswith("450 accepted")
    assert daemon.window()["model"] == "a&b=c"


def test_equal_chunks_and_equal_files_are_not_taken_for_repeats(command, daemon):
    files = [command.file(name, "score,label\n" + "0.5,1\n" * 300) for name in ("a.csv", "b.csv")]
    assert command("send", *files, "--url", daemon.url).startswith("600 accepted")


@pytest.mark.parametrize("body_bytes", [1000, 2**20])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_small_files_share_requests_and_each_is_known_again(command, daemon, pairs, kind, body_bytes):
    def write(number, rows):
        text = rows.to_csv(index=False) if kind == "csv" else rows.to_json(orient="records", lines=True)
        return command.file(f"{number:02}.{kind}", text)

    daemon.reload({"limits": {"body_bytes": body_bytes}})
    files = [write(number, pairs[15 * number :][:10]) for number in range(30)]
    with proxy(daemon, chain(["pass"] * 3, repeat(404 if body_bytes > 1000 else "pass"))) as url:
        assert command("send", *files, "--url", url) == "300 accepted, 0 duplicates, 0 rejected.\n"
    assert command("send", *files[:0:-2], "--url", daemon.url).startswith("0 accepted, 150 duplicates")
    files = [write(number, pairs[15 * number :][:15]) for number in range(30)]
    assert command("send", *files, "--url", daemon.url).startswith("150 accepted, 300 duplicates")
    assert_holds_once(daemon, pairs)


def test_files_that_share_a_request_keep_their_lines_and_their_decimal_marks(command, daemon):
    texts = '0.5;1;"a\nb"\n', "\n0.4;0;\n1.250;maybe;\n", "0,7;1;\n", "1.250;0;\n"
    files = [command.file(f"{number}.csv", f"score;label;note\n{text}") for number, text in enumerate(texts)]
    (command.folder / "broken.csv").write_bytes(b"PK\3\4")
    command("send", *files, "broken.csv", "--url", daemon.url, status=1)
    assert "rejected 1.csv, line 4: label 'maybe'" in command.said
    assert "Until then: 4 accepted, 0 duplicates, 1 rejected" in command.said
    assert daemon.window()["auc"] == 0.5


def test_retry_after_is_obeyed_until_patience_ends(daemon):
    pauses = []
    with proxy(daemon, [503] * 4) as url, pytest.raises(Failure, match=r"gave up .*HTTP 503"):
        list(Sender(Endpoint(url, Credentials(), 60), 20, pauses.append).deliver(ONE_PAIR))
    assert pauses[:2] == [7, 7]
    assert sum(pauses) <= 20


def test_a_daemon_that_may_be_starting_gets_five_seconds():
    pauses, endpoint = [], Endpoint(f"http://127.0.0.1:{free_port()}", Credentials(), 60)
    with pytest.raises(Failure, match="cannot reach a daemon"):
        list(Sender(endpoint, 120, pauses.append).deliver(ONE_PAIR))
    assert sum(pauses[:-1]) < 5 < sum(pauses) + 1


def test_a_body_that_is_too_large_is_split(command, daemon, pairs):
    daemon.reload({"limits": {"body_bytes": 1000}})
    events = pairs.to_dict("records")
    events.insert(123, {"score": 0.5, "label": 1, "note": "x" * 2000})
    arguments = "send", command.file("e.jsonl", events), "--url", daemon.url
    assert command(*arguments) == f"{ROWS} accepted, 0 duplicates, 1 rejected.\n"
    assert "e.jsonl, line 124: the event alone is larger" in command.said
    assert command(*arguments) == f"0 accepted, {ROWS} duplicates, 1 rejected.\n"
    assert_holds_once(daemon, pairs)


def test_rejections_have_the_files_own_lines(command, daemon):
    text = "Export\n\nscore,label\n" + "0.5,1\n\n" * 150 + "0.5,maybe\n0.5,1,3\n0.5,0\n"
    assert command("send", command.file("a.csv", text), "--url", daemon.url).endswith("2 rejected.\n")
    assert "a.csv, line 304: label 'maybe'" in command.said
    assert "a.csv, line 305: the row has 3 cells" in command.said
    command("send", command.file("b.csv", "score,label\n0.5,maybe\n"), "--url", daemon.url, status=1)


def test_lines_are_counted_past_a_cell_that_spans_several(command, daemon):
    command("send", command.file("a.csv", 'score,label,note\n0.5,1,"a\nb"\n0.5,maybe,c\n'), "--url", daemon.url)
    assert "a.csv, line 4: label 'maybe'" in command.said


def test_a_table_that_the_daemon_cannot_read_is_one_message(command, daemon):
    command("send", command.file("a.csv", "p,y\n0.5,1\n0.4,0\n"), "--url", daemon.url, status=1)
    assert "its columns are p, y" in command.said


@pytest.mark.parametrize("name", ["a.parquet", "a.json", "a.csv.gz"])
def test_every_format_is_read_by_the_daemons_mapping(command, daemon, pairs, name):
    daemon.reload({"fields": {"score": "p", "label": "y"}, "defaults": {"segments": ["shop"]}})
    table = pairs.rename(columns={"score": "p", "label": "y"}).assign(shop="x")
    table.to_parquet("a.parquet")
    table.to_json("a.json", orient="records")
    (command.folder / "a.csv.gz").write_bytes(gzip.compress(table.to_csv(index=False).encode()))
    command("send", name, "--url", daemon.url)
    assert_holds_once(daemon, pairs)
    assert daemon.window("segment=shop=x")["positives"] == pairs.label.sum()


def test_the_token_comes_from_a_file_or_the_environment(command, daemon, monkeypatch):
    token = command.file("token", "correct-horse-battery\n")
    daemon.reload({"auth": {"token_file": str(command.folder / token)}})
    command("send", "pairs.csv", "--url", daemon.url, status=1)
    assert "--token-file or AUCWATCH_TOKEN" in command.said
    assert command("send", "pairs.csv", "--url", daemon.url, "--token-file", token).startswith("450 accepted")
    monkeypatch.setenv("AUCWATCH_TOKEN", "correct-horse-battery")
    assert command("send", "pairs.csv", "--url", daemon.url, "--again").startswith("450 accepted")


def test_a_wrong_address_is_one_line(command, daemon):
    for url, status, message in (
        (f"127.0.0.1:{free_port()}", 1, "cannot reach a daemon"),
        (f"{daemon.url}/elsewhere", 1, "HTTP 404"),
        ("http://127.0.0.1:port", 2, "--url must look like"),
    ):
        assert command("send", "pairs.csv", "--url", url, "--retry-for", "0s", status=status) == ""
        assert message in command.said
        assert command.said.count("\n") == 1


def test_labels_that_were_not_applied_and_warnings_are_told(tmp_path, capfd):
    class Answering:
        def deliver(self, request):
            yield from [
                Delivered(Receipt(2, 1, corrected=1, conflicting=1, late=1, warnings=["mind this"]), request)
            ] * 2

    (tmp_path / "labels.csv").write_text("id,label\na,1\n")
    upload([(Answering(), find_inputs([str(tmp_path / "labels.csv")]))], {}, again=True)
    shown, said = capfd.readouterr()
    assert shown == "4 accepted, 2 duplicates, 0 rejected (2 corrected, 2 conflicting, 2 late).\n"
    assert (said.count("mind this"), said.count("--replace"), said.count("set to auto")) == (1, 1, 1)


def test_a_rejected_row_is_applied_once_the_config_is_mended(command, daemon):
    arguments = "send", command.file("a.csv", "score,label\n0.9,1\n0.6,no way\n0.2,0\n0.3,1\n"), "--url", daemon.url
    assert command(*arguments) == "3 accepted, 0 duplicates, 1 rejected.\n"
    daemon.reload({"defaults": {"positive_label": ["1"], "negative_label": ["0", "no way"]}})
    assert command(*arguments) == "1 accepted, 3 duplicates, 0 rejected.\n"
    assert daemon.window()["auc"] == 0.75


def test_rows_that_found_no_room_are_applied_once_there_is_some(command, daemon):
    daemon.reload({"limits": {"versions": 1}})
    texts = {"a.csv": "1,0.9,1\n2,0.6,0\n", "b.csv": "1,0.2,0\n2,0.3,1\n"}
    files = [command.file(name, f"version,score,label\n{rows}") for name, rows in texts.items()]
    arguments = "send", *files, "--url", daemon.url
    assert command(*arguments) == "2 accepted, 0 duplicates, 2 rejected.\n"
    daemon.reload({})
    assert command(*arguments) == "2 accepted, 2 duplicates, 0 rejected.\n"


@pytest.mark.parametrize("more", [{}, {"id": range(ROWS)}, {"time": 1.7e9, "known": 1.7e9 + 60}])
def test_a_file_that_has_grown_counts_once_although_a_month_has_passed(command, daemon, pairs, more):
    flags = ["--label-time", "known"] * ("known" in more)
    for rows in 2, 130, ROWS:
        pairs.assign(**more)[:rows].to_csv("a.csv", index=False)
        command("send", "a.csv", "--url", daemon.url, *flags)
        daemon.advance(30 * 86_400)
    assert_holds_once(daemon, pairs)


def test_two_files_with_their_own_columns_need_no_config_and_a_flag_mends_a_rejection(command, daemon):
    scores = command.file("scores.csv", "tx,p,at\na,.9,01.02.2026\nb,.6,01.02.2026\nc,.2,02.02.2026\nd,.3,02.02.2026\n")
    labels = command.file("labels.csv", "ref,fraud\na,1\nb,0\nc,0\nd,1\n")
    times = "--time", "at", "--time-format", "%d.%m.%Y", "--timezone", "Europe/Berlin"
    command("send", labels, "--url", daemon.url, "--id", "ref", "--label", "fraud")
    command("send", scores, "--url", daemon.url, "--id", "tx", "--score", "p", *times)
    assert daemon.window()["auc"] == 0.75
    mixed = "send", command.file("a.csv", "score,label,time\n0.5,1,\n0.4,0,01.02.2026\n"), "--url", daemon.url
    assert command(*mixed) == "1 accepted, 0 duplicates, 1 rejected.\n"
    assert command(*mixed, "--time-format", "%d.%m.%Y") == "1 accepted, 1 duplicate, 0 rejected.\n"
