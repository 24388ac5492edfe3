"""Which pairs the gate compares. Its mathematics is tested in tests/sketches."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import aucwatch
from tests.deploy.snippets import shell, snippets
from tests.support.daemon import START, ClockedDaemon
from tests.support.outside import ROOT
from tests.support.questions import as_csv, payments

DAY = 86_400


def auc_of(frame):
    return roc_auc_score(frame.label, frame.score)


def split(count, auc):
    return pd.concat([payments(count).assign(version="v1"), payments(count, seed=1, auc=auc).assign(version="v2")])


@pytest.mark.parametrize(("count", "auc", "verdict"), [(6000, 0.85, "pass"), (3000, 0.78, "fail"), (300, 0.85, "wait")])
def test_split_traffic(count, auc, verdict):
    frame = split(count, auc)
    answer = aucwatch.replay(frame).gate("v2", "v1")
    assert (answer["verdict"], answer["paired"]) == (verdict, False)
    assert answer["difference"] == pytest.approx(auc_of(frame[count:]) - auc_of(frame[:count]))
    assert answer["lower"] < answer["difference"] < answer["upper"]


def test_shared_ids_are_paired_even_if_scored_an_hour_later():
    baseline = payments(2000, step=1).assign(version="v1")
    noise = np.random.default_rng(1).normal(0, 0.1, 1500)
    candidate = baseline[500:].assign(version="v2", score=baseline.score[500:] + noise, time=baseline.time + 3600)
    answer = aucwatch.replay(pd.concat([baseline, candidate])).gate("v2", "v1")
    assert (answer["verdict"], answer["paired"]) == ("pass", True)
    assert answer["difference"] == pytest.approx(auc_of(candidate) - auc_of(baseline[500:]))


def test_only_the_span_in_which_both_scored_counts():
    """The baseline had a bad week before the canary began, which must not flatter the canary."""
    earlier = payments(10_000, seed=2, auc=0.6, start=START - 47 * DAY).assign(version="v1")
    frame = split(3000, 0.78)
    result = aucwatch.replay(pd.concat([earlier, frame, earlier.assign(version="v0", id=earlier.id + "x")]))
    answer = result.gate("v2", "v1")
    assert (answer["verdict"], answer["baseline"]["auc"]) == ("fail", pytest.approx(auc_of(frame[:3000])))
    apart = result.gate("v2", "v0")
    assert (apart["verdict"], apart["difference"]) == ("wait", None)
    assert "same time" in apart["reason"]


def test_a_growing_canary_is_not_judged_by_its_quick_labels(tmp_path):
    baseline = payments(20_000, start=START - 20 * DAY, step=86).assign(version="v1")
    candidate = payments(20_000, seed=1, auc=0.78).assign(version="v2")
    candidate["time"] = START - DAY * np.append(np.linspace(20, 4, 3000), np.linspace(4, 0, 17_000))
    frame = pd.concat([baseline, candidate])
    labels = frame.assign(time=frame.time + np.where(frame.score > 1.5, 60, 5 * DAY))[frame.label == 1]
    (tmp_path / "config.yaml").write_text(
        "defaults: {labels: {wait: 6d, release: on_maturity, missing: negative, cohort: day}}"
    )
    inputs = [frame.drop(columns="label"), labels[labels.time < START][["id", "time", "label"]]]
    result = aucwatch.replay(inputs, config=tmp_path / "config.yaml")
    so_far = [row["auc"] for row in result.query(by_field="version")["rows"]]
    assert so_far[1] > so_far[0]
    answer = result.gate("v2", "v1")
    assert answer["verdict"] == "fail"
    assert answer["candidate"]["auc"] == pytest.approx(auc_of(candidate[candidate.time <= START - 6 * DAY]))
    young = result.gate("v2", "v1", start=START - 5 * DAY)
    assert (young["verdict"], "6d old" in young["reason"]) == ("wait", True)


def test_a_version_that_only_knows_its_users_is_called_out():
    rng = np.random.default_rng(0)
    user, taste = rng.integers(0, 300, 12_000), rng.standard_normal(12_000)
    keenness = rng.standard_normal(300)[user] * 1.5
    label, blurred = (keenness + taste + rng.logistic(size=12_000) > 0).astype(int), taste + rng.normal(0, 4, 12_000)
    common = pd.DataFrame({"id": range(12_000), "user": user, "label": label})
    frame = pd.concat(
        [common.assign(version="a", score=taste), common.assign(version="b", score=keenness + blurred / 20)]
    )
    result = aucwatch.replay(frame, group="user", window="all")
    answer = result.gate("b", "a")
    assert answer["difference"] > 0.05
    assert "Within each user it ranks worse" in answer["reason"]
    assert [row["grouped_auc"] for row in result.windows] == [
        pytest.approx(answer[side]["grouped_auc"]) for side in ("baseline", "candidate")
    ]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Against v1, v2 passes, v3 fails and v4 must wait."""
    others = [payments(count, seed=seed, auc=0.75).assign(version=f"v{seed}") for seed, count in ((3, 3000), (4, 50))]
    with ClockedDaemon(tmp_path_factory.mktemp("daemon"), in_memory=True) as daemon:
        daemon.post(as_csv(pd.concat([split(6000, 0.85), *others])))
        yield daemon


@pytest.mark.parametrize(("candidate", "status"), [("v2", 0), ("v3", 1), ("v4", 7)])
def test_the_manuals_pipeline_promotes_only_on_a_pass(daemon, tmp_path, candidate, status):
    [script] = snippets("guides/gate-a-release.md", "In a pipeline")
    script = script.replace("v2", candidate).replace("aucwatch gate", f"aucwatch gate --url {daemon.url}")
    with (
        (tmp_path / "output").open("w") as file,
        shell(f"sleep() {{ exit 7; }}\n{script}", tmp_path, stdout=file) as run,
    ):
        assert run.wait(120) == status
    assert ("promote" in (tmp_path / "output").read_text()) == (status == 0)


def test_the_argo_template_succeeds_only_on_a_pass(daemon):
    template = yaml.safe_load((ROOT / "deploy/argo/analysis-template.yaml").read_text())["spec"]
    [metric] = template["metrics"]
    # With one condition, Argo takes its opposite for the other. With a count, it may succeed by reaching that.
    assert ("count" in metric, metric["consecutiveSuccessLimit"], metric["failureLimit"]) == (False, 1, 0)
    conditions = [
        re.fullmatch(r'result\.(\w+) == "(\w+)"', metric[f"{each}Condition"]) for each in ("success", "failure")
    ]
    met = {}
    for candidate in ("v2", "v3", "v4"):
        args = {each["name"]: each.get("value") for each in template["args"]}
        args |= {"url": "", "model": "default", "candidate": candidate, "baseline": "v1"}
        answer = daemon.get(
            re.sub(r"\{\{args\.(\w+)\}\}", r"{\1}", metric["provider"]["web"]["url"]).format(**args)
        ).json
        met[answer["verdict"]] = [answer[each[1]] == each[2] for each in conditions]
    assert met == {"pass": [True, False], "fail": [False, True], "wait": [False, False]}
