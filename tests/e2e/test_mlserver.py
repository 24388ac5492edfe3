"""The replies of a real MLServer go to the daemon untouched, and their labels follow."""

import json
import subprocess

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

from tests.support.daemon import DaemonProcess, fetch
from tests.support.outside import TOOLS, eventually, free_port, program

FEATURES, LABELS = make_classification(1300, n_features=8, flip_y=0.2, random_state=1)
TRAINING, SERVED = slice(1000, None), slice(1000)

# Run by MLServer's own scikit-learn, since a saved model opens only in the version that saved it.
TRAIN = """
import json, sys
import joblib
from sklearn.linear_model import LogisticRegression

features, labels, served = json.load(sys.stdin)
model = LogisticRegression().fit(features, labels)
joblib.dump(model, "model.joblib")
print(json.dumps(model.predict_proba(served)[:, 1].tolist()))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The served model's URL, and its scores as scikit-learn gives them without a server."""
    mlserver, folder = program("mlserver"), tmp_path_factory.mktemp("mlserver")
    data = json.dumps([FEATURES[TRAINING].tolist(), LABELS[TRAINING].tolist(), FEATURES[SERVED].tolist()])
    scores = subprocess.check_output([TOOLS / "mlserver/bin/python", "-c", TRAIN], input=data, text=True, cwd=folder)

    ports = {f"{kind}_port": free_port() for kind in ("http", "grpc", "metrics")}
    # With workers, MLServer 1.7 does not start under a current uvloop.
    (folder / "settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0} | ports))
    settings = {"name": "fraud", "implementation": "mlserver_sklearn.SKLearnModel"}
    parameters = {"uri": "./model.joblib", "version": "3"}
    (folder / "model-settings.json").write_text(json.dumps(settings | {"parameters": parameters}))

    url, log = f"http://127.0.0.1:{ports['http_port']}/v2/models/fraud", folder / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen([mlserver, "start", "."], cwd=folder, stdout=output, stderr=output) as server,
    ):

        def ready():
            assert server.poll() is None, log.read_text()
            return fetch(f"{url}/ready").status == 200

        try:
            eventually(ready, 120)
            yield url, np.array(json.loads(scores))
        finally:
            server.kill()


def infer(url, call_id, rows, outputs=("predict_proba",), headers=None):
    tensor = {"name": "features", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
    request = {"id": call_id, "inputs": [tensor]} | ({"outputs": [{"name": n} for n in outputs]} if outputs else {})
    headers = {"Content-Type": "application/json"} | (headers or {})
    reply = fetch(f"{url}/infer", "POST", json.dumps(request).encode(), headers)
    assert reply.status == 200, reply.text
    return reply.body


def test_replies_and_later_labels_give_scikit_learns_auc(tmp_path, model):
    url, scores = model
    replies = [infer(url, f"order-{row}", FEATURES[row : row + 1]) for row in range(100)]
    replies.append(infer(url, "both", FEATURES[100:500], outputs=("predict", "predict_proba")))
    replies.append(infer(url, "packed", FEATURES[500:1000], headers={"Accept-Encoding": "gzip"}))
    assert replies[-1].startswith(b"\x1f\x8b")
    sizes = {"order-": 100, "both:": 400, "packed:": 500}
    ids = [f"{prefix}{row}" for prefix, size in sizes.items() for row in range(size)]

    with DaemonProcess(tmp_path) as daemon:
        assert sum(daemon.post(reply, "/v1/kserve").json["accepted"] for reply in replies) == 1000
        assert (daemon.report()["pending_predictions"], daemon.window()["auc"]) == (1000, None)

        order = np.random.default_rng(1).permutation(1000).tolist()
        daemon.post([{"id": ids[row], "label": int(LABELS[row])} for row in order])
        window = daemon.window()
        assert (window["model"], window["version"], window["positives"]) == ("fraud", "3", LABELS[SERVED].sum())
        assert window["auc"] == pytest.approx(roc_auc_score(LABELS[SERVED], scores), abs=1e-12)


def test_the_default_reply_is_noticed_to_hold_class_labels(tmp_path, model):
    with DaemonProcess(tmp_path) as daemon:
        daemon.post(infer(model[0], "call", FEATURES[:50], outputs=()), "/v1/kserve")
        assert daemon.metric("scores_are_labels", model="fraud") == 1
        eventually(lambda: "predict_proba" in daemon.log)
