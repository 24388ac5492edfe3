"""The rules, which take one event at a time, are the oracle of the path that takes a batch."""

import math
from contextlib import closing

import numpy as np
import pytest
from msgspec import to_builtins

from aucwatch.history import first_labels
from aucwatch.history.entries import GONE
from aucwatch.history.index import keys_of
from aucwatch.monitor import engine
from tests.support.daemon import START
from tests.support.rig import HOUR, Rig


def traffic(rng, hour):
    """Mostly first labels, among repeats, corrections, pairs, shared ids and labels that are early, late or astray."""
    for _ in range(400):
        event = {"id": str(rng.integers(hour * 100 - 400, hour * 100 + 150)), "c": str(rng.integers(2))}
        if (kind := rng.random()) < 0.45:
            event |= {"id": str(rng.integers(hour * 100, hour * 100 + 300)), "score": rng.random(), "model": "a"}
        if kind > 0.43:
            event |= {"label": rng.choice([0, 1, "skip", "yes"], p=[0.5, 0.4, 0.05, 0.05]).item()}
            event |= {"replace": True} if rng.random() < 0.05 and "score" not in event else {}
        for name, value, share in (
            ("model", str(rng.choice(["a", "b"])), 0.3),
            ("version", "2", 0.1),
            ("weight", 2, 0.2),
            ("time", START + (hour - 5 * rng.random() ** 4) * HOUR, 0.5),
        ):
            event |= {name: value} if rng.random() < share else {}
        yield event


def held(ledger):
    entries = [list(ledger.entries(chunk, *range(GONE + 1, len(ledger.counts)))) for chunk in ledger.chunks.values()]
    return to_builtins([ledger.chunks, entries, ledger.counts, ledger.states])


@pytest.mark.parametrize(
    "labels",
    [{}, {"release": "on_maturity", "missing": "negative", "correct_for": "2h"}, {"release": "on_maturity"}],
)
def test_a_batch_gives_what_the_rules_give(tmp_path, monkeypatch, labels):
    defaults = {"windows": [300, "3h"], "segments": ["c"], "weighted": True, "ignored_label": ["skip"]}
    config = {
        "defaults": defaults | {"labels": {"wait": "3h"} | labels},
        "models": {"b": {"labels": {"wait": "1h", "sample": 0.5}, "positive_label": ["yes"], "negative_label": [0]}},
    }
    outcomes, met, meet_all = [], [], first_labels.FirstLabels._meet_all
    monkeypatch.setattr(first_labels.FirstLabels, "_meet_all", lambda *given: met.extend(given[2]) or meet_all(*given))
    for fewest in math.inf, 1:
        monkeypatch.setattr(first_labels, "FEWEST", fewest)
        (folder := tmp_path / str(fewest)).mkdir()
        rng, seen = np.random.default_rng(1), []
        with closing(Rig(folder, config)) as rig:
            for hour in range(15):
                seen.append(to_builtins(rig.send(*traffic(rng, hour))))
                seen.append(held(rig.engine.ledger))
                rig.advance(HOUR)
                if hour % 5 == 4:
                    seen += rig.report(), rig.cohorts(segment="")
                    rig.restart(checkpoint=True)
        outcomes.append(seen)
    assert len(met) > 100
    assert outcomes[0] == outcomes[1]


def test_a_label_never_meets_another_id_with_the_same_hash(rig_with, monkeypatch):
    monkeypatch.setattr(engine, "keys_of", lambda ids: keys_of([each.lower() for each in ids]))
    rig = rig_with()
    rig.send(*({"id": f"a{n}", "score": n} for n in range(100)))
    rig.send(*({"id": f"a{n}" if n < 30 else f"A{n}", "label": 1} for n in range(100)))
    assert (rig.counts(), rig.report()["pending_labels"]) == ((30, 0), 70)
