"""Early warnings, causes and doubtful input on the status page, and finding one's way about it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.daemon.monitor.signals import test_causes, test_early
from tests.e2e.test_page import MARKUP, auc_of, browser, events, expect_charts, headline, page, serve  # noqa: F401
from tests.support.daemon import aucwatch, json_lines

# ruff: noqa: F811


class Sender:
    """A daemon, as `test_early.live` wants it."""

    def __init__(self, daemon):
        self.now, self.advance = daemon.now, daemon.advance
        self.send = lambda *sent: daemon.post(sent)


def weekly_versions(daemon):
    return test_early.live(
        Sender(daemon), test_early.BAD_DAY + 12, lambda day: 1.8 if day < test_early.BAD_DAY else 0.9
    )


def test_a_bad_retrain_shows_in_the_model_as_a_whole_before_its_labels_mature(page, serve):
    daemon = serve({"defaults": test_early.CONFIG})
    for day in weekly_versions(daemon):
        if day == 5:
            page.goto(daemon.url)
            expect(page.locator("#verdict")).to_have_text("Not watched")
            expect(page.locator("#advice")).to_contain_text("early is not armed")
            expect(page.locator("#watching .figure", has_text="early")).to_contain_text("expected about 2026-03-19")
            page.goto("about:blank")
    report = daemon.report()
    (fire,), (projection,) = report["drift"], report["projections"]
    page.goto(f"{daemon.url}/#model=default")
    expect(page.locator("#heading h2")).to_have_text("default as a whole firing")
    expect(page.locator("#verdict .bad")).to_contain_text("1 of ")
    why = f"Early labels show a drop in newer predictions, to about {projection['auc']:.2f}"
    expect(page.locator(".stream").first.locator(".why")).to_have_text(why)
    expect(page.locator(".stream .why")).to_have_count(1)
    expect(page.locator("#coverage")).to_contain_text("the newest is 30 days old")
    expect(page.locator("#coverage")).to_be_in_viewport()
    expect(headline(page)).to_have_text(f"{report['models'][0]['auc']:.3f}")
    expect(page.locator("#episodes")).to_contain_text(f"First affected predictions{fire['onset_scored_time'][:10]}")
    expect(page.locator("#outlook")).to_contain_text(f"{projection['auc_lower']:.3f} to {projection['auc_upper']:.3f}")
    cohorts = daemon.get("/v1/cohorts").json["cohorts"]
    expect(page.locator(".age")).to_have_count(len(cohorts))
    expect(page.locator(".age.incomplete")).to_have_count(sum(not row["complete"] for row in cohorts))
    newest = max((row for row in cohorts if row["complete"]), key=lambda row: row["start"])
    expect(page.locator(".age.under").first).to_have_text(f"{newest['auc']:.3f}")
    expect(page.locator("#cohort-chart .trace").first).to_be_attached()
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    page.locator("#episodes").get_by_role("link", name="version 8").click()
    expect(page.locator("#heading h2")).to_contain_text("version 8")
    expect(page.locator("#episodes")).to_contain_text("early")


def test_the_cohort_chart_has_readable_axes_with_one_period_and_with_a_wild_one(page, serve):
    daemon = serve({"defaults": {"labels": {"wait": "2d", "cohort": "day", "horizons": ["1d"]}}})

    def send(day, sent):
        daemon.post({"id": f"{day}-{n}", "score": event["score"]} for n, event in enumerate(sent))
        daemon.post({"id": f"{day}-{n}", "label": event["label"]} for n, event in enumerate(sent))

    send(0, events(1000))
    page.goto(daemon.url)
    expect(page.locator("#cohort-chart .xtick")).to_have_text(["2026-02-25"])
    daemon.advance(3 * 86_400)
    send(3, [{"score": 0.1, "label": 1}, {"score": 0.9, "label": 0}])
    daemon.advance(1)  # The page shows cohorts as of the last look.
    expect(page.locator("#cohort-table")).to_contain_text("0.000*")
    low, high = page.locator("#cohort-chart .plot").evaluate("plot => plot.layout.yaxis.range")
    assert 0.75 < low < float(auc_of(events(1000))) < high < 0.95


def with_a_fault(fault, name="income"):
    rng = np.random.default_rng(5)
    sent = test_causes.events(rng, 14_000) + test_causes.events(rng, 7000, **fault)
    config = {"defaults": {"reference": {"first": 8000}, "windows": [4000], "features": [name, "channel"]}}
    return config, [{name: event.pop("income")} | event for event in sent]


@pytest.mark.parametrize("mailed", [False, True])
def test_an_incident_leads_with_mix_or_model_and_names_the_feature(page, serve, tmp_path, mailed):
    config, sent = with_a_fault({"cut_off": 0} if mailed else {"noise": 3, "income": None}, name := "<img>")
    daemon = serve(config)
    if mailed:
        (tmp_path / "log.jsonl").write_bytes(json_lines(sent))
        done = aucwatch("replay", "log.jsonl", "-c", daemon.config_file, "--html", "out.html", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    else:
        daemon.post(sent)
    page.goto((tmp_path / "out.html").as_uri() if mailed else daemon.url)
    expect(page.locator(".incident")).to_have_count(1)
    expect(page.locator(".incident")).to_contain_text(
        "began with the mix" if mailed else "no longer mean what they did"
    )
    for signal in "sequential", "level", "features":
        expect(page.locator(".incident table")).to_contain_text(signal)
    expect(page.locator(".facts")).to_contain_text(name if mailed else "missing in 0% of rows before, 100% after")
    expect(page.locator("#features tbody tr").first).to_contain_text(f"{name} suspect")
    expect(page.locator("#outlook")).to_contain_text("blind to a change in what the scores mean")
    assert page.locator("img").count() == 0


def test_doubtful_input_is_announced_to_whoever_gives_the_browser_a_token(browser, serve, tmp_path):
    (tmp_path / "token").write_text("a-long-enough-secret")
    daemon = serve({"defaults": {"ignored_score": -1}, "auth": {"token_file": "token"}})
    token = {"Authorization": "Bearer a-long-enough-secret"}
    for sent in (
        [{"id": f"{MARKUP}{n}", "score": n / 50} for n in range(50)] + [{"id": "none", "score": -1}],
        [{"id": f"order-{n}", "label": 1} for n in range(50)],
        [{"id": "order-1", "label": 0}, {"id": "order-2", "label": 0, "replace": True}],
        events(300, auc=0.1, model="backwards"),
    ):
        daemon.post(sent, headers=token)
    assert daemon.post(events(1)).status == 401
    page = browser.new_page(http_credentials={"username": "anyone", "password": "a-long-enough-secret"})
    page.goto(daemon.url)
    expect(page.locator("#notices")).to_contain_text("almost none meet")
    expect(page.locator("#notices")).to_contain_text("backwards: The AUC is far below 0.5")
    expect(page.locator("#notices code")).to_have_count(6)
    assert b"order-" not in daemon.get("/-/page/overview").body
    assert page.locator("img").count() == 0
    expect(page.locator("#intake .tile", has_text="Requests refused")).to_contain_text("unauthorized")
    for label in "Labels corrected", "Conflicting labels", "Unscored":
        expect(page.locator("#intake .tile", has_text=label).locator("b")).to_have_text("1")
    expect_charts(page)
    page.close()


def test_a_chart_zooms_stays_so_through_a_refresh_and_goes_back(page, serve):
    daemon = serve()
    daemon.post(sent := events(300))
    page.goto(daemon.url)
    expect_charts(page)
    expect(page.locator("#ranges a")).to_have_text(["1m", "10m", "all"])

    def span(name):
        return page.locator(f"#{name} .plot").evaluate(
            "({_fullLayout: {xaxis: x}}) => x.r2l(x.range[1]) - x.r2l(x.range[0])"
        )

    page.locator("#timeline .nsewdrag").hover(force=True)
    before, top = span("timeline"), page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function("top => scrollY >= top + 200", arg=top)
    assert span("timeline") == before

    for number, name in enumerate(["timeline", "roc", "histogram"]):
        area = page.locator(f"#{name} .nsewdrag")
        area.scroll_into_view_if_needed()
        whole, box = span(name), area.bounding_box()
        x, y = box["x"] + box["width"] / 4, box["y"] + box["height"] / 2
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + box["width"] / 2, y, steps=4)
        page.mouse.up()
        expect(page.locator(f"#{name} .reset")).to_be_visible()
        daemon.advance(1)
        daemon.post(sent[:1])
        page.evaluate("refresh()")
        expect(page.locator("#headline b").nth(2)).to_have_text(str(301 + number))
        assert span(name) / whole == pytest.approx(0.5, abs=0.05)
        page.locator(f"#{name} .reset").click()
        assert span(name) == pytest.approx(whole)


def test_the_keyboard_keeps_its_stream_through_a_new_order_and_long_names_hide_nothing(page, serve):
    daemon, name = serve({"defaults": {"segments": ["shop"], "windows": [200]}}), "long-" * 40
    for shop in range(12):
        daemon.post(events(200, auc=0.6 + shop / 40, model=name, version="v7", shop=f"s{shop}"))
    page.goto(f"{daemon.url}/#model={name}")
    expect(page.locator("#heading")).to_contain_text("version v7")
    page.focus("#filter")
    for key in "Tab", "Home", "ArrowDown":
        page.keyboard.press(key)
    focused = page.locator(".stream:focus")
    expect(focused.locator(".segment")).to_have_text("shop=s1")
    for part in ".version", ".segment":
        expect(focused.locator(part)).to_be_in_viewport(ratio=1)
    daemon.post(events(200, auc=0.99, model=name, version="v7", shop="s1"))
    expect(page.locator(".stream").nth(1)).to_contain_text("shop=s2")
    expect(focused.locator(".segment")).to_have_text("shop=s1")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_be_focused()
    expect(page.locator("#heading .segment")).to_have_text("shop=s1")
