"""Real scores in over HTTP, and scikit-learn's figures out of a real Prometheus."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.daemon import DaemonProcess
from tests.support.outside import eventually, shared_data
from tests.support.prometheus import Prometheus, promtool

AWKWARD = ['a"} 1 # b', "back\\slash\\n\\", "{{ .Labels }}", "a,b=c", "模型 🙂", "<b>'$x`", "x\naucwatch_auc 0"]


def test_prometheus_gives_scikit_learns_auc_and_gini_for_the_census(tmp_path):
    path = shared_data("census.csv.gz")
    rows = pd.read_csv(path)
    windows = {"10000": rows[-10_000:], "100000": rows[-100_000:], "24h": rows}
    with DaemonProcess(tmp_path / "daemon") as daemon, Prometheus(tmp_path / "prometheus", [daemon.url]) as prometheus:
        reply = daemon.post(path.read_bytes(), headers={"Content-Type": "text/csv", "Content-Encoding": "gzip"})
        assert reply.json["accepted"] == len(rows)
        eventually(lambda: prometheus.value("sum(aucwatch_events_total)") == len(rows))

        assert prometheus.value('aucwatch_build_info{backend="compiled"}') == 1
        for name, held in windows.items():
            auc, window = roc_auc_score(held.label, held.score), f'{{window="{name}"}}'
            assert prometheus.value(f"aucwatch_auc{window}") == pytest.approx(auc, abs=1e-12)
            assert prometheus.value(f"aucwatch_gini{window}") == pytest.approx(2 * auc - 1, abs=1e-12)
            assert prometheus.value(f"aucwatch_positives{window}") == held.label.sum()
        assert promtool("check", "metrics", input=daemon.get("/metrics").text) == ""


def test_awkward_text_stays_label_text_and_an_undefined_auc_has_no_series(tmp_path):
    config = {"defaults": {"windows": [2], "segments": ["place"], "threshold": 0.5}}

    def pairs(*labels):
        return [
            {"model": text, "version": text, "place": text, "score": 0.25 + label / 2, "label": label}
            for text in AWKWARD
            for label in labels
        ]

    with (
        DaemonProcess(tmp_path / "daemon", config) as daemon,
        Prometheus(tmp_path / "prometheus", [daemon.url]) as prometheus,
    ):
        assert promtool("check", "metrics", input=daemon.get("/metrics").text) == ""
        assert daemon.post(pairs(0, 1)).json["accepted"] == 2 * len(AWKWARD)
        assert promtool("check", "metrics", input=daemon.get("/metrics").text) == ""

        found = eventually(lambda: prometheus.query("aucwatch_auc"))
        assert {(labels["model"], labels["version"], labels.get("segment"), auc) for labels, auc in found} == {
            (text, text, segment, 1) for text in AWKWARD for segment in (None, f"place={text}")
        }
        daemon.post(pairs(1))
        eventually(lambda: prometheus.value("max(aucwatch_negatives)") == 0)
        assert prometheus.query("aucwatch_auc or aucwatch_gini") == []
