"""The early warning, from a topic of scores and one of chargebacks."""

import time

import numpy as np

from tests.e2e.kafka.helpers import mapping, settles
from tests.support.outside import eventually
from tests.support.rig import DAY

DAYS, BAD_DAY, A_DAY = 68, 56, 500


def history(first):
    """Each week has a version on its own scale. No prediction of a bad one has matured."""
    rng, scores, labels = np.random.default_rng(3), [], []
    for day in range(DAYS):
        positive = rng.random(A_DAY) < 0.2
        score = (rng.normal(size=A_DAY) + (1.8 if day < BAD_DAY else 0.7) * positive) * (1 + day // 7)
        for row in range(A_DAY):
            at, name = first + (day + row / A_DAY) * DAY, {"model": "m", "id": f"{day}-{row}"}
            scores.append(("early_scores", 0, name | {"version": day // 7, "score": score[row]}, at))
            if positive[row] and (came := at + rng.lognormal(2, 0.7) * DAY) < first + DAYS * DAY:
                labels.append(("early_labels", 0, name | {"label": 1}, came))
    return scores + sorted(labels, key=lambda record: record[3])


def test_a_bad_retrain_is_named_after_a_kill_and_by_the_daemon_that_takes_over(kafka, start):
    kafka.create(early_scores=1, early_labels=1)
    records = history(time.time() - DAYS * DAY)
    kafka.produce(records[: DAYS * A_DAY])
    labels = {"wait": "30d", "release": "on_maturity", "missing": "negative"}
    config = mapping(kafka, "early", "early_scores", "early_labels", labels=labels, reference={"first": "21d"})
    config["defaults"]["windows"] = ["60d"]

    def named(daemon):
        return [event["versions"][0] for event in daemon.report("version=*")["drift"] if event["signal"] == "early"]

    first = start("first", config)
    eventually(lambda: first.report()["accepted"])
    first.kill()
    # Were they all read before the kill, it might have cut their upload short, and waits would last out the grace.
    kafka.produce(records[DAYS * A_DAY :])
    first.start()
    settles(lambda: first.report()["accepted"], len(records))
    settles(lambda: named(first), [str(BAD_DAY // 7)])
    cohorts = first.get("/v1/cohorts").json["cohorts"]
    first.stop()

    second = start("second", config)
    settles(lambda: named(second), [str(BAD_DAY // 7)])
    assert second.get("/v1/cohorts").json["cohorts"] == cohorts
