"""Random questions about a random history. pandas redoes the join, and scikit-learn the figures."""

import io
import json
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support.daemon import START, ClockedDaemon

DAY = 86_400
COUNT = 2400
CLASSES = ["cat", "dog", "owl"]
VALUES = {"country": ["DE", "FR", "a=b&c", ""], "shop": ["1", "Zürich Hauptbahnhof", "Zürich Hauptpost", ""]}
MODELS = [
    {},
    {"weighted": True, "labels": {"wait": "5d"}},
    {"higher_score": "negative", "labels": {"wait": "3d", "release": "on_maturity", "missing": "negative"}},
    {"classes": CLASSES, "weighted": True},
    {"labels": {"wait": "4d"}, "evicts": True},
]


class World:
    """Predictions of the last 60 days, most with a label, and some of those corrected or taken back."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.model = model = dict(MODELS[seed % len(MODELS)])
        self.evicts, self.classes = model.pop("evicts", False), model.get("classes")
        self.labels = {"release": "on_label", "missing": "drop", "cohort": "week"} | model.get("labels", {})
        self.zone = ["UTC", "America/New_York"][seed % 2]
        self.frame = frame = pd.DataFrame(
            {
                "id": [f"p{number}" for number in range(COUNT)],
                "time": START - np.sort(rng.integers(1, 60 * DAY, COUNT))[::-1],
                "version": rng.choice(["v1", "v2"], COUNT),
                "user": rng.integers(0, 15, COUNT).astype(str),
                "weight": rng.integers(1, 9, COUNT) / 2 if model.get("weighted") else 1.0,
                "first": rng.integers(0, len(self.classes or "01"), COUNT),
                "delay": rng.integers(0, 8 * DAY, COUNT),
                "fate": rng.choice(["labelled", "never", "corrected", "taken back"], COUNT, p=[0.7, 0.1, 0.15, 0.05]),
                **{name: rng.choice(values, COUNT) for name, values in VALUES.items()},
            }
        )
        frame.loc[frame.time + frame.delay > START, "fate"] = "never"
        scores = rng.integers(1, 12, (COUNT, 3)) + 4 * np.eye(3)[frame["first"]]
        frame["score"] = (scores / 32).tolist() if self.classes else scores[:, 1] / 16

    @property
    def config(self):
        fields = {"segments": ["country"], "tags": ["shop"], "group": "user", "labels": self.labels}
        return {"defaults": self.model | fields, "timezone": self.zone, "limits": {"ids": 1500} if self.evicts else {}}

    def send(self, daemon):
        names = self.classes or [0, 1]
        for start in range(0, COUNT, 400):
            part = self.frame[start : start + 400]
            columns = ["id", "time", "version", "score", "user", "weight", *VALUES]
            assert daemon.post(part[columns].to_dict("records")).json["accepted"] == 400
            daemon.advance(700)
        events = []
        for row in self.frame[self.frame.fate != "never"].itertuples():
            events.append({"id": row.id, "label": names[row.first], "time": row.time + row.delay})
            if row.fate != "labelled":
                label = {"label": names[(row.first + 1) % len(names)]} if row.fate == "corrected" else {"label": None}
                events.append({"id": row.id, "replace": True, "time": row.time + row.delay} | label)
        assert daemon.post(events).json["rejected"] == 0
        daemon.advance(0)
        if self.evicts:
            evicted = int(daemon.metric("evicted_predictions_total"))
            assert 900 <= evicted < 1500
            self.frame = self.frame[evicted:]

    def question(self):
        """The parameters, and the predictions that they mean, with `label`, `awaited` and `counts`."""
        rng, rows, asked = self.rng, self.frame, []
        for name, values in {"version": ["v1", "v2"], **VALUES}.items():
            if rng.random() < 0.4:
                chosen = rng.choice(values, 1 if name == "version" else rng.integers(1, 3), replace=False).tolist()
                asked += [(name, value) if name == "version" else ("where", f"{name}={value}") for value in chosen]
                rows = rows[rows[name].isin(chosen)]
        # Times that predictions have, so that the edges count.
        start, end = rng.choice(self.frame.time[:400]), rng.choice(self.frame.time[-400:])
        if rng.random() < 0.5:
            asked, rows = [*asked, ("start", int(start))], rows[rows.time >= start]
        if rng.random() < 0.5:
            asked, rows = [*asked, ("end", pd.Timestamp(end, unit="s", tz="UTC").isoformat())], rows[rows.time < end]
        horizon = int(self.labels.get("wait", "0d")[:-1]) * DAY or None
        if rng.random() < 0.4:
            asked.append(("horizon", f"{(horizon := int(rng.integers(1, 10)) * DAY) // DAY}d"))
        # A correction counts however late it is.
        given = (rows.fate == "corrected") | ((rows.fate == "labelled") & (rows.delay <= (horizon or np.inf)))
        label = ((rows["first"] + (rows.fate == "corrected")) % len(self.classes or "01")).where(given, 0)
        awaited = ~given & (rows.time + horizon > START + 700 * COUNT // 400) if horizon else None
        counts = given | (self.labels["missing"] == "negative")
        return asked, rows.assign(label=label, given=given, awaited=awaited, counts=counts)

    def sides(self, rows):
        """Labels and scores, for each class against the rest."""
        if self.classes:
            scores = np.array(rows.score.tolist()).reshape(-1, 3)
            return [(rows.label.to_numpy() == index, scores[:, index]) for index in range(3)]
        return [(rows.label.to_numpy() == 1, rows.score.to_numpy() * (-1 if "higher_score" in self.model else 1))]

    def auc(self, rows, by, size):
        """The mean over classes of the weighted mean over groups."""
        found = {}
        for _, own in rows.groupby(by):
            for index, (label, score) in enumerate(self.sides(own)):
                if 0 < label.sum() < len(own):
                    auc = metrics.roc_auc_score(label, score, sample_weight=own.weight)
                    found.setdefault(index, []).append((auc, size(own.weight.to_numpy(), label)))
        return np.mean(
            [np.average(np.array(each)[:, 0], weights=np.array(each)[:, 1]) for each in found.values()] or np.nan
        )

    def figures(self, rows):
        found = {"auc": self.auc(rows, "version", lambda weight, label: weight[label].sum() * weight[~label].sum())}
        if self.classes:
            return found | {"positives": len(rows), "negatives": 2 * len(rows)}
        [(label, score)] = self.sides(rows)
        found |= {"positives": label.sum(), "negatives": (~label).sum(), "average_precision": np.nan}
        if 0 < label.sum() < len(rows):
            chance = score % 1
            found["brier"] = metrics.brier_score_loss(label, chance, sample_weight=rows.weight)
            found["calibration_ratio"] = (chance * rows.weight).sum() / (label * rows.weight).sum()
            if rows.version.nunique() == 1:
                found["average_precision"] = metrics.average_precision_score(label, score, sample_weight=rows.weight)
        return found


@pytest.fixture(scope="module", params=range(len(MODELS)))
def served(request, tmp_path_factory):
    world = World(request.param)
    with ClockedDaemon(tmp_path_factory.mktemp("daemon"), world.config) as daemon:
        world.send(daemon)

        def ask(route, asked):
            reply = daemon.get(f"/v1/{route}?{urlencode(asked)}")
            assert reply.status == 200, reply.text
            return reply

        yield world, ask


def expect(row, figures):
    found = {key: np.nan if row[key] is None else row[key] for key in figures}
    assert found == pytest.approx(figures, abs=1e-10, nan_ok=True)


def test_figures(served):
    world, ask = served
    for _ in range(8):
        asked, rows = world.question()
        [row] = ask("query", asked).json["rows"]
        expect(row, world.figures(rows[rows.counts]))
        if rows.awaited.notna().all():
            assert (row["waiting"], "immature" in row["incomplete"]) == (rows.awaited.sum(), rows.awaited.any())
        assert ("before_history" in row["incomplete"]) == (world.evicts and "start" not in dict(asked))
        assert row["complete"] == (not row["incomplete"])


def test_grouped_auc(served):
    world, ask = served
    asked, rows = world.question()
    expected = world.auc(rows[rows.counts], ["version", "user"], lambda weight, _: len(weight))
    expect(ask("query", asked).json["rows"][0], {"grouped_auc": expected})


def test_by_period_and_field(served):
    world, ask = served
    for by, pattern, field in (("week", "%G-W%V", "version"), ("month", "%Y-%m", "shop")):
        asked, rows = world.question()
        answer = ask("query", [*asked, ("by", by), ("by_field", field)]).json["rows"]
        found = {
            (row["period"], row["where"][field] or ""): row for row in answer if row["positives"] + row["negatives"]
        }
        rows = rows[rows.counts]
        period = pd.to_datetime(rows.time, unit="s", utc=True).dt.tz_convert(world.zone).dt.strftime(pattern)
        expected = dict(list(rows.groupby([period, field])))
        assert found.keys() == expected.keys()
        assert [row["period"] for row in answer] == sorted(row["period"] for row in answer)
        for key, own in expected.items():
            expect(found[key], world.figures(own))


def exported(world, rows):
    presumed = rows.counts & ~rows.given
    return rows[rows.given | (presumed & ~rows.awaited.astype(bool))]


def test_export(served):
    world, ask = served
    for format in ("jsonl", "csv", "jsonl"):
        asked, rows = world.question()
        if (young := rows[rows.counts & rows.awaited.astype(bool)]).size:  # Their positives alone would mislead.
            horizon = int(dict(asked).get("horizon", world.labels.get("wait"))[:-1]) * DAY
            rows = rows[rows.time + horizon <= START + 700 * COUNT // 400]
            assert rows.time.max() < young.time.min()
        text, rows = io.StringIO(ask("pairs", [*asked, ("format", format)]).text), exported(world, rows)
        found = pd.read_csv(text, dtype=str) if format == "csv" else pd.read_json(text, lines=True, dtype=False)
        assert list(found) == ["id", "version", "time", "score", "label", "label_time", "weight", *VALUES, "user"]
        for name in ("id", "version", "user", *VALUES):
            assert found[name].fillna("").tolist() == rows[name].tolist()
        assert found.label.astype(str).tolist() == [(world.classes or "01")[label] for label in rows.label]
        assert found.weight.astype(float).tolist() == rows.weight.tolist()
        scores = found.score.map(json.loads) if format == "csv" else found.score
        np.testing.assert_allclose(scores.tolist(), rows.score.tolist(), atol=1e-12)
        for name, seconds in (("time", rows.time), ("label_time", (rows.time + rows.delay).where(rows.given))):
            epoch = pd.Timestamp(0, tz="UTC")
            np.testing.assert_array_equal((pd.to_datetime(found[name]) - epoch).dt.total_seconds(), seconds)


def test_worst_first(served):
    world, ask = served
    asked, rows = world.question()
    placed = {}
    for _, own in rows[rows.counts].groupby("version"):
        for label, score in world.sides(own):
            wins = (np.sign(score[label, None] - score[~label]) + 1) / 2
            placed |= dict(zip(own.id[label], np.average(wins, axis=1, weights=own.weight[~label]), strict=True))
    ids = pd.read_json(io.StringIO(ask("pairs", [*asked, ("order", "worst")]).text), lines=True).id.tolist()
    assert sorted(ids) == sorted(exported(world, rows).id)
    assert [placed[each] for each in ids[: len(placed)]] == pytest.approx(sorted(placed.values()))
    first = pd.read_json(io.StringIO(ask("pairs", [*asked, ("order", "worst"), ("limit", 7)]).text), lines=True)
    assert first.id.tolist() == ids[:7]
