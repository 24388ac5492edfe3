"""Bad questions, limits and access; the commands and the notebook; and grouped AUC in windows."""

import csv
import io
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from aucwatch.commands.app import app
from aucwatch.errors import ConfigError, Failure
from tests.support.daemon import START, ClockedDaemon
from tests.support.outside import eventually
from tests.support.questions import as_csv, payments

ODD = ["=1+1", "@sum;-2+3", 'a,"b"&c=d', "-1", "007"]
FRAME = payments(1500).assign(model="fraud", version="v1", shop=ODD * 300)
CONFIG = {"defaults": {"segments": ["country"], "tags": ["device", "shop"]}, "limits": {"window_pairs": 100_000}}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with ClockedDaemon(tmp_path_factory.mktemp("daemon"), CONFIG) as daemon:
        daemon.post(as_csv(pd.concat([FRAME, FRAME[:4].assign(model="churn")])))
        yield daemon


@pytest.fixture
def command(capfd):
    def run(*arguments):
        app.main(list(map(str, arguments)), standalone_mode=False)
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("query", "name a model; there are 'churn', 'fraud'"),
        ("pairs?model=frod", "no model 'frod'; there are 'churn', 'fraud'"),
        ("slices?model=fraud&version=v9", "'v9'; there is 'v1'"),
        ("gate?model=fraud&candidate=v1&baseline=v9", "'v9'; there is 'v1'"),
        ("gate?model=fraud&candidate=v1", "baseline is required"),
        ("gate?model=fraud&candidate=v1&baseline=v1", "name two versions"),
        ("gate?model=fraud&candidate=v2&baseline=v1&margin=-1", "margin: '-1'"),
        ("pairs?model=fraud&where=land=DE", "'land'; there are 'version', 'country', 'device', 'shop'"),
        ("query?model=fraud&by_field=land", "'land'; there are"),
        ("query?model=fraud&where=DE", "where: 'DE' is not FIELD=VALUE"),
        ("slices?model=fraud&start=2026-02-01&end=2026-01-01", "end '2026-01-01' is not after start '2026-02-01'"),
        ("query?model=fraud&start=yesterday", "start: 'yesterday' is not a time"),
        ("query?model=fraud&horizon=30", "horizon: '30' is not a duration"),
        ("query?model=fraud&by=decade", "no period 'decade'; there are 'hour'"),
        ("query?model=fraud&segment=x", "no parameter 'segment'; there are 'model'"),
        ("query?model=fraud&model=churn", "model is given twice"),
        ("pairs?model=fraud&format=xml", "no format 'xml'"),
        ("pairs?model=fraud&limit=-1", "limit: '-1' is not a count"),
    ],
)
def test_a_bad_question_gets_a_400_that_names_the_fault(daemon, asked, said):
    reply = daemon.get(f"/v1/{asked}")
    assert (reply.status, said in reply.json["error"]) == (400, True), reply.text


def test_an_answer_with_no_pairs_says_why(daemon):
    answer = daemon.get("/v1/query?model=fraud&where=country=Germany").json
    assert (answer["rows"][0]["positives"], answer["rows"][0]["auc"]) == (0, None)
    assert "country 'Germany'" in answer["notes"][0]
    assert daemon.get("/v1/query?model=fraud&end=2020-01-01&by=day").json["notes"][0].count("2026-01-1") == 2
    assert daemon.get("/v1/pairs?model=fraud&end=2020-01-01&format=csv").text.startswith("id,version,time")


def test_an_offset_may_lose_its_plus_sign(daemon):
    asked = ("2026-01-16T14:00:00+02:00", "2026-01-16T12:00:00Z")
    one, other = (daemon.get(f"/v1/query?model=fraud&start={start}").json["rows"][0]["positives"] for start in asked)
    assert one == other == FRAME.label[FRAME.time >= pd.Timestamp(asked[1]).timestamp()].sum()


def test_values_stay_text_in_filters_and_in_a_spreadsheet(daemon):
    for value in ODD:
        lines = daemon.get(f"/v1/pairs?model=fraud&where=shop={quote(value)}").text.splitlines()
        assert [json.loads(line)["shop"] for line in lines] == [value] * 300
    rows = csv.DictReader(io.StringIO(daemon.get("/v1/pairs?model=fraud&format=csv&limit=5").text))
    assert [row["shop"] for row in rows] == ["'=1+1", "'@sum;'-2+3", *ODD[2:]]


def test_limits_of_rows_and_of_pairs(tmp_path, monkeypatch):
    frame = payments(9000)
    with ClockedDaemon(tmp_path, {"defaults": {"windows": [100]}, "limits": {"window_pairs": 4000}}) as daemon:
        daemon.post(as_csv(frame))
        for asked in ("query", "pairs?order=worst"):
            assert "over 4,000 scores at once" in daemon.get(f"/v1/{asked}").json["error"]
        assert len(daemon.get("/v1/pairs").text.splitlines()) == 9000
        by_day = [row["auc"] for row in daemon.get("/v1/query?by=day").json["rows"]]
        assert by_day == pytest.approx(
            [roc_auc_score(day.label, day.score) for _, day in frame.groupby(frame.time // 86_400)]
        )
        monkeypatch.setattr("aucwatch.query.figures.MOST_ROWS", 100)
        assert "over 100 rows" in daemon.get("/v1/query?by=hour").json["error"]


def test_questions_past_the_queue_are_refused_and_writes_go_on(daemon, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr("aucwatch.web.query.MOST_QUEUED", 2)
    monkeypatch.setattr("aucwatch.web.query.answer", lambda *_: go_on.wait(60))
    with ThreadPoolExecutor(3) as threads:
        asked = [threads.submit(daemon.get, "/v1/query") for _ in range(3)]
        eventually(lambda: any(each.done() for each in asked))
        assert daemon.post([{"model": "churn", "score": 0.5, "label": 1}]).status == 200
        go_on.set()
    assert sorted(each.result().status for each in asked) == [200, 200, 503]


def test_a_sample_and_an_open_period_are_not_complete(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"labels": {"sample": 0.5}}}, in_memory=True) as daemon:
        daemon.post(as_csv(payments(100, start=START - 2 * 86_400, step=1728)))
        rows = daemon.get("/v1/query?by=day").json["rows"]
    assert [(row["complete"], row["incomplete"]) for row in rows[-2:]] == [
        (False, ["sampled"]),
        (False, ["immature", "sampled"]),
    ]


def test_no_question_is_answered_without_a_token(tmp_path):
    (tmp_path / "token").write_text("a-long-enough-secret")
    with ClockedDaemon(tmp_path, {"auth": {"token_file": "token"}}, in_memory=True) as daemon:
        assert [daemon.get(f"/v1/{kind}").status for kind in ("query", "pairs", "slices", "gate")] == [401] * 4


def test_the_route_the_command_and_the_notebook_agree(daemon, command, tmp_path):
    expected = daemon.get("/v1/query?model=fraud&where=country=DE&where=country=FR&by_field=device&by=month").json
    for row in expected["rows"]:
        row |= {"complete": False, "incomplete": ["immature"]}  # The month goes on past the end of the file.
    flags = ["--where", "country=DE", "--where", "country=FR", "--by-field", "device", "--by", "month"]
    FRAME.to_parquet(path := tmp_path / "pairs.parquet")
    assert json.loads(command("query", path, *flags, "--json")) == expected
    result = aucwatch.replay(path, tag=["country", "device"])
    assert result.query(where={"country": ["DE", "FR"]}, by_field="device", by="month") == expected
    table = command("query", "--url", daemon.url, "--model", "fraud", *flags)
    assert all(f"{row['auc']:.4f}" in table for row in expected["rows"])
    with pytest.raises(aucwatch.ReplayError, match="no parameter 'were'"):
        result.query(were="country=DE")
    with pytest.raises(ConfigError, match="no model 'frod'"):
        command("query", "--url", daemon.url, "--model", "frod")
    with pytest.raises(Failure, match="'land'"):
        command("query", path, "--by-field", "land")


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv", "rows.jsonl"])
def test_an_export_replays_to_the_same_auc(daemon, command, tmp_path, name, monkeypatch):
    monkeypatch.setattr("aucwatch.commands.tables._ROW_GROUP_BYTES", 50_000)
    command("export", "--url", daemon.url, "--model", "fraud", "--out", tmp_path / name)
    [window] = aucwatch.replay(tmp_path / name, window="all").windows
    assert (window["positives"], window["auc"]) == (
        FRAME.label.sum(),
        pytest.approx(roc_auc_score(FRAME.label, FRAME.score)),
    )
    if name.endswith("parquet"):
        found = pd.read_parquet(tmp_path / name)
        assert (found.shop.tolist(), found.time[0].timestamp()) == (FRAME.shop.tolist(), FRAME.time[0])


def test_a_failed_export_leaves_files_as_they_were(daemon, command, tmp_path):
    FRAME.to_csv(path := tmp_path / "pairs.csv", index=False)
    before = path.read_bytes()
    with pytest.raises(ConfigError, match="is an input"):
        command("export", path, "--out", path)
    with pytest.raises(ConfigError, match="name a model"):
        command("export", "--url", daemon.url, "--out", path)
    assert ([*tmp_path.iterdir()], path.read_bytes()) == ([path], before)


def test_the_gauge_of_grouped_auc_follows_its_window_through_corrections_and_a_restart(tmp_path):
    frame = payments(600).assign(user=np.arange(600) % 37)
    config = {"defaults": {"windows": [400], "segments": ["country"]}}

    def expected():
        groups = [own for _, own in frame[-400:].groupby("user") if own.label.nunique() == 2]
        return np.average([roc_auc_score(own.label, own.score) for own in groups], weights=list(map(len, groups)))

    with ClockedDaemon(tmp_path, {"defaults": config["defaults"] | {"tags": ["user"]}}) as daemon:
        daemon.post(as_csv(frame))
        assert daemon.metric("grouped_auc") is None
        daemon.reload({"defaults": config["defaults"] | {"group": "user"}})
        assert eventually(lambda: daemon.metric("grouped_auc")) == pytest.approx(expected())
        frame.loc[597:, "label"] = 1 - frame.label[597:]
        daemon.post(frame[597:][["id", "label"]].assign(replace=True).to_dict("records"))
        daemon.restart()
        assert daemon.metric("grouped_auc", segment="") == pytest.approx(expected())


def test_each_class_can_be_taken_against_the_rest(tmp_path):
    rng, classes = np.random.default_rng(0), ["cat", "dog", "owl"]
    label, scores = rng.choice(classes, 200), rng.random((200, 3))
    (tmp_path / "config.yaml").write_text(f"defaults: {{classes: {classes}}}")
    result = aucwatch.replay(pd.DataFrame({"score": scores.tolist(), "label": label}), config=tmp_path / "config.yaml")
    expected = {name: roc_auc_score(label == name, scores[:, index]) for index, name in enumerate(classes)}
    assert {row["where"]["class"]: row["auc"] for row in result.query(by_field="class")["rows"]} == pytest.approx(
        expected
    )
    [worst] = result.pairs(where={"class": "dog"}, order="worst", limit=1)
    assert (worst["label"], worst["score"][1]) == ("dog", scores[label == "dog", 1].min())
    with pytest.raises(aucwatch.ReplayError, match="no class 'cow'; there are 'cat'"):
        result.slices(where="class=cow")


@pytest.mark.parametrize(("sent", "asked"), [(1, 1.0), (1.0, "1"), (True, "TRUE"), ("true", True)])
def test_a_filter_is_spelled_as_the_events_are(sent, asked):
    result = aucwatch.replay(FRAME[:100].assign(flag=sent), tag="flag")
    assert result.query(where={"flag": asked})["rows"][0]["positives"] == FRAME.label[:100].sum()


@pytest.mark.parametrize(("filters", "most"), [({}, 55), ({"by_field": "country"}, 40)])
def test_a_query_holds_little_more_than_the_scores(filters, most):
    count, rng = 800_000, np.random.default_rng(0)
    columns = {"score": rng.random(count), "label": rng.integers(0, 2, count), "country": np.arange(count) % 5}
    result = aucwatch.replay(pd.DataFrame(columns), tag="country")
    tracemalloc.start()
    try:
        result.query(**filters)
        assert tracemalloc.get_traced_memory()[1] < most * count
    finally:
        tracemalloc.stop()
