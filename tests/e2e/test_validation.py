"""The validation report: its walkthrough, its command, and its look on a screen and on paper."""

import csv
import re
import subprocess
from datetime import date

import numpy as np
import pytest
import trustme
from playwright.sync_api import expect
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

from tests.daemon.page.test_validation import events, gini_of, validation_in
from tests.deploy.snippets import shell, snippets
from tests.e2e.test_page import MARKUP, browser, page  # noqa: F401
from tests.support.daemon import ClockedDaemon, aucwatch, json_lines
from tests.support.outside import free_port, program, shared_data


def days_to_default(loan):
    return (date.fromisoformat(loan["defaulted"] or "9999-01-01") - date.fromisoformat(loan["booked"])).days


def gini_at(loans, days):
    bad = [days_to_default(loan) <= days for loan in loans]
    return 2 * roc_auc_score(bad, [-int(loan["points"]) for loan in loans]) - 1


def test_the_walkthrough_gives_the_figures_and_the_verdict_that_it_promises(tmp_path):
    [script] = snippets("guides/check-a-file.md", "Review a credit scorecard")
    with shell(script, tmp_path, stdout=subprocess.DEVNULL) as started:
        assert started.wait(200) == 0
    report = validation_in((tmp_path / "report.html").read_text())
    figures = report["subjects"][0]
    loans = list(csv.DictReader((tmp_path / "book.csv").read_text().splitlines()))
    current, rebuilt = loans[::2], loans[1::2]

    ratings = {"180d": [], "365d": []}
    for row in figures["vintages"]["rows"]:
        year, quarter = row["name"].split("-Q")
        own = [x for x in current if x["booked"][:4] == year and (int(x["booked"][5:7]) + 2) // 3 == int(quarter)]
        assert row["gini"] == pytest.approx(gini_at(own, int(row["horizon"][:-1])))
        ratings[row["horizon"]].append(row["rating"])
    assert ratings["365d"] == ["green"] * 6 + ["red"] * 2 + ["incomplete"] * 4
    assert ratings["180d"][-4:] == ["red", "red", "incomplete", "incomplete"]
    assert report["verdict"]["rating"] == "red"

    matured = [loan for loan in current if loan["booked"] <= "2024-01-01"]
    points, bad = np.array([(int(loan["points"]), loan["outcome"] == "bad") for loan in matured]).T
    assert sum(band["count"] for band in figures["bands"]) == len(matured)
    for band in figures["bands"]:
        inside = (band["lower"] <= points) & (points <= band["upper"])
        expected, count = np.mean(1 / (1 + 50 * 2 ** ((points[inside] - 600) / 20))), bad[inside].sum()
        assert band["p_value"] == pytest.approx(beta.cdf(expected, count + 0.5, inside.sum() - count + 0.5))
    (challenger,) = figures["challengers"]
    gain = gini_at(rebuilt[: len(matured)], 365) - gini_at(matured, 365)
    assert 2 * challenger["champion_auc_difference"] == pytest.approx(gain)
    assert challenger["champion_difference_lower"] > 0
    assert figures["score_psi"] < 0.1 < figures["features"][0]["psi"]


def test_the_command_gets_in_with_a_token_and_a_certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls")
    for role in ("admin", "read"):
        (tmp_path / role).write_text(f"{role}-long-enough-secret")
    config = {
        "auth": {"token_file": "admin", "read_token_file": "read"},
        "tls": {"cert_file": "tls", "key_file": "tls"},
    }
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        command = "report", "--url", daemon.url, "--html", "out.html", "--ca-file", "ca"
        refused = aucwatch(*command, cwd=tmp_path)
        assert (refused.returncode, "--token-file" in refused.stderr) == (1, True)
        assert not (tmp_path / "out.html").exists()
        unknown = aucwatch(*command, "--token-file", "read", "--model", "credit", cwd=tmp_path)
        assert (unknown.returncode, "no model called 'credit'" in unknown.stderr) == (1, True)
        assert aucwatch(*command, "--token-file", "read", cwd=tmp_path).returncode == 0
    document = (tmp_path / "out.html").read_text()
    assert validation_in(document)["verdict"]["rating"] == "not_judged"
    assert "long-enough-secret" not in document
    gone = aucwatch("report", "--url", f"127.0.0.1:{free_port()}", "--html", tmp_path / "out.html")
    assert (gone.returncode, "cannot get an answer" in gone.stderr) == (1, True)
    assert (tmp_path / "out.html").read_text() == document


def test_every_section_is_drawn_and_users_text_stays_text(page, tmp_path):  # noqa: F811
    rng, labels = np.random.default_rng(1), {"wait": "2d", "cohort": "day", "horizons": ["1d"]}
    sent = [event | {"id": n} for n, event in enumerate(events(rng, 500, 0.9, model=MARKUP, version=MARKUP))]
    rival = [event | {"version": "2", "score": rng.random()} for event in sent]
    config = {"defaults": {"champion": MARKUP, "reference": {"auc": 0.85}, "labels": labels, "features": ["<b>"]}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        daemon.post(sent + rival + events(rng, 5, 0.9, model="other"))
        (tmp_path / "out.html").write_text(daemon.get("/v1/report.html").text)
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator(".conclusion h2")).to_contain_text("1 amber, 1 not judged")
    expect(page.locator(".conclusion")).to_contain_text(f"{gini_of(sent):.3f}")
    for title, text in {
        "Gini by age": "incomplete",
        "Score bands": "Jeffreys",
        "Population stability": "<b>",
        "Challenger against": "worse",
        "What this rests on": MARKUP.split("&")[0],
    }.items():
        expect(page.locator("#validation .card", has=page.locator("h3", has_text=title)).last).to_contain_text(text)
    assert page.locator("img").count() == 0


def test_seven_ages_fit_across_a4(page, tmp_path):  # noqa: F811
    rng, days = np.random.default_rng(1), [30, 60, 90, 180, 365, 540, 730]
    sent = [
        event | {"id": n, "version": f"2025-0{n % 2}", "time": f"202{n % 3}-01-01", "label_time": f"202{n % 3}-01-20"}
        for n, event in enumerate(events(rng, 1200, 0.8))
    ]
    (tmp_path / "log.jsonl").write_bytes(json_lines(sent))
    (tmp_path / "c.yaml").write_text("defaults: {reference: {auc: 0.84}, labels: {cohort: month}}")
    flags = "-c", "c.yaml", "--by", "year", *(f"--horizon={each}d" for each in days), "--html", "out.html"
    assert aucwatch("replay", "log.jsonl", *flags, cwd=tmp_path).returncode == 0
    page.goto((tmp_path / "out.html").as_uri())
    page.pdf(path=tmp_path / "out.pdf", format="A4")
    text = subprocess.check_output([program("pdftotext"), "-layout", tmp_path / "out.pdf", "-"], text=True)
    table = text.partition("Gini by age")[2].partition("Score bands")[0]
    assert re.findall(r"\b(\d+)d\b", table)[:7] == list(map(str, days))
    assert len(re.findall(r"0\.\d\d to 0\.\d\d\b", table)) == 6 * 7


def test_the_bands_of_a_rare_event_fill_the_calibration_chart(page, tmp_path):  # noqa: F811
    rng = np.random.default_rng(2)
    rare = [{"score": score, "label": bool(rng.random() < score)} for score in rng.beta(2, 60, 3000).tolist()]
    (tmp_path / "log.jsonl").write_bytes(json_lines(rare))
    assert aucwatch("replay", "log.jsonl", "--html", "out.html", cwd=tmp_path).returncode == 0
    page.goto((tmp_path / "out.html").as_uri())
    expect(dots := page.locator("#calibration .point")).to_have_count(10)
    places = [dot.bounding_box()["x"] for dot in dots.all()]
    assert np.ptp(places) > 0.4 * page.locator("#calibration .plot").bounding_box()["width"]


def test_all_of_the_lending_club_report_is_printed(page, tmp_path):  # noqa: F811
    loans, pdftotext = shared_data("lending_club.csv"), program("pdftotext")
    assert aucwatch("replay", loans, "--segment", "state", "--html", tmp_path / "out.html").returncode == 0
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator("#timeline .trace").first).to_be_attached()
    wide = page.locator("#timeline .main-svg").first.bounding_box()["width"]
    page.pdf(path=tmp_path / "out.pdf", format="A4")
    sheets = subprocess.check_output([pdftotext, "-layout", tmp_path / "out.pdf", "-"], text=True).split("\f")
    assert "NOT JUDGED" in sheets[0]
    assert len(set(re.findall(r"state=\w\w", "".join(sheets)))) == 50
    assert len(re.findall(r"^\s*state=\w\w", "".join(sheets), re.M)) == page.locator("#segments tbody tr").count()
    (timeline,) = (sheet for sheet in sheets if "AUC over time" in sheet)
    assert all(text in timeline for text in ("8k", "Pairs seen"))
    expect(page.locator("#timeline .main-svg").first).to_have_js_property("clientWidth", wide)
