"""Asking the history from the status page, in Chromium."""

import pandas as pd
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from tests.e2e.test_page import MARKUP, browser, page, serve  # noqa: F401
from tests.support.daemon import START
from tests.support.questions import as_csv, payments

# ruff: noqa: F811

ODD = MARKUP.strip()


def falling(serve):
    frame = payments(14_000, broken_from=8000, start=START - 14_000 * 60).replace({"mobile": ODD})
    daemon = serve({"defaults": {"tags": ["country", "device"], "reference": {"first": 5000}, "windows": [2000]}})
    daemon.post(as_csv(frame))
    daemon.get("/v1/history")
    return daemon, frame


def asked_span(page, frame):
    chosen = page.evaluate("chosen()")
    start, end = (pd.Timestamp(chosen.get(f"ask.{name}", "2100-01-01")).timestamp() for name in ("start", "end"))
    return frame[frame.time.between(start, end, "left")]


def expect_auc(page, rows):
    expect(page.locator("#ask-whole .tile b").first).to_have_text(f"{roc_auc_score(rows.label, rows.score):.3f}")


def test_from_an_incident_to_its_slice_its_cases_and_their_file(page, serve):
    daemon, frame = falling(serve)
    page.goto(daemon.url)
    expect(page.locator("#episodes .facts")).to_contain_text(f"country = DE and device = {ODD}")
    page.locator("#episodes").get_by_text("Look into its predictions").click()
    page.locator("#ask-slices a").click()
    rows = asked_span(page, frame).query("country == 'DE' and device == @ODD")
    assert len(rows) > 500
    expect_auc(page, rows)
    worst = rows[rows.label == 1].nsmallest(20, "score").id.tolist()
    expect(page.locator("#ask-worst td:first-child")).to_have_text(worst)

    page.reload()
    expect_auc(page, rows)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert pd.read_csv(download.value.path()).id.tolist() == rows.id.tolist()
    page.get_by_role("link", name="Close").click()
    expect(page.locator("#ask")).to_be_empty()


def test_a_drag_over_the_timeline_asks_about_that_span_which_a_field_narrows(page, serve):
    daemon, frame = falling(serve)
    page.goto(daemon.url)
    expect(page.locator("#timeline .trace").first).to_be_attached()
    box = page.locator("#timeline .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 100, steps=5)
    page.mouse.up()
    expect(page.locator("#ask-slices a")).to_contain_text("country = DE")
    rows = asked_span(page, frame)
    assert max(abs(rows.index[0] - 8400), abs(rows.index[-1] - 12_600)) < 200
    expect_auc(page, rows)

    page.get_by_role("group", name="Narrow by").get_by_text("country").click()
    expect(page.locator("#ask-values a").first).to_have_text("DE")
    page.locator("#ask-values").get_by_text("FR").click()
    expect_auc(page, rows[rows.country == "FR"])
    page.locator(".chip").click()
    expect_auc(page, rows)
