"""The status page and the mailed file, in Chromium."""

import os
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import roc_auc_score

from tests.support.daemon import ClockedDaemon, aucwatch, json_lines
from tests.support.drifting import simulate
from tests.support.outside import eventually, program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "</script><!--<img src=x onerror=alert(1)><b>%{y}&amp;\"'$title #?"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on any console error or dialog, and on a request to anywhere but the page's own origin."""
    page = browser.new_page(viewport={"width": 1300, "height": 800})
    page.warnings, page.asked = [], []
    page.on("console", lambda said: said.type in ("error", "warning") and page.warnings.append(said.text))
    page.on("pageerror", lambda error: page.warnings.append(str(error)))
    page.on("dialog", lambda dialog: (page.warnings.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: page.asked.append(request.url))
    yield page
    page.close()
    assert not page.warnings
    assert len({tuple(url.split("/")[:3]) for url in page.asked}) <= 1  # A test that skips asks for nothing.


@pytest.fixture
def serve(tmp_path, page):
    daemons = []

    def serve(config=None):
        daemons.append(ClockedDaemon(tmp_path, config, in_memory=True))
        daemons[-1].start()
        return daemons[-1]

    yield serve
    page.goto("about:blank")
    for daemon in daemons:
        daemon.stop()


def events(size, auc=0.85, seed=1, **fields):
    pairs = simulate(np.random.default_rng(seed), size, auc, prevalence=0.3)
    scores = (1 / (1 + np.exp(-pairs.score))).tolist()
    return [{"score": s, "label": y} | fields for s, y in zip(scores, pairs.label.tolist(), strict=True)]


def auc_of(sent):
    return f"{roc_auc_score([event['label'] for event in sent], [event['score'] for event in sent]):.3f}"


def with_a_fall_in_brazil():
    sent = events(8000) + events(4000, seed=2)
    for number, event in enumerate(sent):
        event["country"] = "BR" if number % 2 else "DE"
    sent[8001::2] = events(2000, auc=0.5, seed=3, country="BR")
    return sent


FALLING = {"defaults": {"windows": [2000, 5000], "segments": ["country"], "reference": {"first": 3000}}}


def headline(page):
    return page.locator("#headline b").first


def expect_charts(page):
    for name in ("timeline", "roc", "precision-recall", "calibration", "histogram"):
        expect(page.locator(f"#{name} .plot .trace").first).to_be_attached()


@pytest.mark.parametrize("kind", ["plain", "own spellings", "classes"])
def test_the_curl_line_of_the_empty_page_gives_a_first_auc(page, serve, tmp_path, kind):
    (tmp_path / "token").write_text("a-long-enough-secret")
    configs = {
        "plain": {},
        "own spellings": {
            "fields": {"score": "it's.p"},
            "defaults": {"positive_label": "bad", "negative_label": "good"},
            "auth": {"token_file": "token"},
        },
        "classes": {"defaults": {"classes": ["cat", "dog", "fox"]}},
    }
    daemon = serve(configs[kind])
    page.set_extra_http_headers({"Authorization": "Bearer a-long-enough-secret"})
    page.goto(daemon.url)
    line = page.locator("#welcome pre").inner_text()
    assert not any("plotly" in url for url in page.asked)
    program("curl")
    environment = os.environ | {"TOKEN": "a-long-enough-secret", "no_proxy": "*"}
    assert b'"rejected":0' in subprocess.run(line, shell=True, env=environment, capture_output=True).stdout
    expect(headline(page)).to_have_text("1.000" if kind == "classes" else "0.750")
    expect(page.locator("#welcome")).to_be_empty()


def test_an_episode_is_shown_in_light_and_dark_and_on_a_phone(page, serve):
    daemon, sent = serve(FALLING), with_a_fall_in_brazil()
    daemon.post(sent[:1500])
    page.goto(daemon.url)
    expect(page.locator("#watching")).to_contain_text("50% learned")
    daemon.advance(60)
    daemon.post(sent[1500:])
    expect(headline(page)).to_have_text(auc_of(sent[-2000:]))
    expect(page.locator(".stream").first).to_contain_text("firing")
    expect(page.locator("#episodes .facts")).to_contain_text("country = BR")
    expect(page.locator("#watching")).to_contain_text("under a day of traffic")
    expect(page.locator("#segments tbody tr").first).to_contain_text(auc_of(sent[8001::2]))
    expect_charts(page)
    expect(page.locator("#timeline .legend")).to_contain_text("AUC signal firing")

    curve = page.locator("#roc .js-line").last
    in_light = curve.evaluate("line => line.style.stroke")
    page.emulate_media(color_scheme="dark")
    expect(curve).not_to_have_css("stroke", in_light)
    page.set_viewport_size({"width": 360, "height": 700})
    eventually(lambda: page.locator("#timeline svg").first.bounding_box()["width"] < 360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_update_keeps_the_choice_the_filter_and_the_scrolling(page, serve):
    daemon = serve({"defaults": {"windows": [100, 1000], "segments": ["shop"]}})
    daemon.post([event for shop in range(150) for event in events(30, seed=shop, shop=f"s{shop}")])
    page.goto(daemon.url)
    expect(page.locator(".stream")).to_have_count(100)
    page.fill("#filter", "s1")
    page.locator(".stream", has_text="shop=s149").click()
    expect(page.locator("#heading")).to_contain_text("shop=s149")
    page.get_by_role("link", name="Last 1,000 pairs").click()
    expect(page.locator("#heading [aria-current]")).to_have_text("Last 1,000 pairs")
    expect_charts(page)
    page.focus("#filter")
    page.evaluate("document.querySelector('.list').scrollTop = 300; scrollTo(0, 250)")

    daemon.post(more := events(500, auc=0.6, shop="s149"))
    expect(headline(page)).to_have_text(auc_of(events(30, seed=149) + more))
    expect(page.locator("#filter")).to_be_focused()
    expect(page.locator(".stream")).to_have_count(61)
    assert page.evaluate("[document.querySelector('.list').scrollTop, scrollY]") == [300, 250]


def test_champion_classes_waiting_labels_and_scores_that_are_labels(page, serve):
    daemon = serve({"models": {"duel": {"champion": "1"}, "pets": {"classes": ["cat", "dog", "fox"]}}})
    for version, auc in (("1", 0.7), ("2", 0.9)):
        daemon.post([e | {"id": n} for n, e in enumerate(events(600, auc, model="duel", version=version))])
    daemon.post([{"model": "pets", "score": [0.6, 0.3, 0.1], "label": "cat"}] * 3)
    daemon.post([{"model": "pets", "score": [0.2, 0.7, 0.1], "label": "dog"}] * 3)
    daemon.post([{"model": "hard", "id": f"h{n}", "score": n % 2} for n in range(25)] + [{"id": "early", "label": 1}])
    page.goto(f"{daemon.url}/#model=duel&version=2")
    expect(page.locator("#versions tbody tr").last).to_contain_text("betterp < 0.001, 600 shared ids")
    expect(page.locator("#roc .legend")).to_contain_text("Champion")
    expect(page.locator("#notices")).to_contain_text("hard: Every score is 0 or 1")
    expect(page.locator("#intake .tile b")).to_have_text(["1,232", "25", "1", "0"])
    page.goto(f"{daemon.url}/#model=pets")
    expect(page.locator("#advice")).to_contain_text("lacks 1 of the 3 classes")
    expect(page.locator("#segments tbody a")).to_have_text(["class=cat", "class=dog", "class=fox"])
    expect(page.locator("#pictures")).to_be_hidden()
    daemon.request("DELETE", "/v1/streams?model=pets")
    expect(page.locator("#advice")).to_contain_text("no such stream")


def test_refused_writes_and_a_lost_daemon_are_announced(page, serve, tmp_path):
    with ClockedDaemon(tmp_path) as daemon:
        daemon.post(sent := events(100))
        daemon.reload({"limits": {"free_disk_bytes": 2**60}})
        assert daemon.post(sent).status == 503
        page.goto(daemon.url)
        expect(page.locator("#notices")).to_contain_text("limits.free_disk_bytes")
        expect_charts(page)
        page.route("**/overview", lambda route: route.abort())
        expect(page.locator("#trouble")).to_contain_text("cannot be reached")
        expect(headline(page)).to_have_text(auc_of(sent))
        page.unroute("**/overview")
        expect(page.locator("#trouble")).to_be_empty()
        page.goto("about:blank")
    page.warnings[:] = [text for text in page.warnings if "ERR_FAILED" not in text]


def test_it_works_under_the_prefix_of_a_proxy(page, serve):
    daemon = serve()
    daemon.post(events(100))

    def proxy(route):
        reply = daemon.get(route.request.url.removeprefix(f"{daemon.url}/tools/auc") or "/")
        route.fulfill(status=reply.status, body=reply.body, content_type=reply.headers["Content-Type"])

    page.route("**/*", proxy)
    page.goto(f"{daemon.url}/tools/auc")
    expect_charts(page)
    assert all(url.startswith(f"{daemon.url}/tools/auc") for url in page.asked)


def test_the_policy_stops_other_origins_and_inline_scripts(page, serve, tmp_path):
    with ClockedDaemon(tmp_path / "other", in_memory=True) as other:
        page.goto(serve().url)
        outcome = page.evaluate("url => fetch(url, {mode: 'no-cors'}).then(() => 'read', () => 'stopped')", other.url)
    page.evaluate("document.head.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert (outcome, page.evaluate("window.ran")) == ("stopped", None)
    page.warnings[:] = [text for text in page.warnings if "Content Security Policy" not in text]


@pytest.mark.parametrize("mailed", [False, True])
def test_users_text_stays_text(page, serve, tmp_path, mailed):
    sent = [
        event | {"id": number}
        for version in (MARKUP, "2")
        for number, event in enumerate(events(200, model=MARKUP, version=version, country=MARKUP))
    ] + [{"score": "<img src=x>", "label": 1}]
    daemon = serve({"defaults": {"segments": ["country"], "champion": MARKUP}})
    if mailed:
        (log := tmp_path / "<img src=x>.jsonl").write_bytes(json_lines(sent))
        done = aucwatch("replay", log, "-c", daemon.config_file, "--html", tmp_path / "out.html")
        assert done.returncode == 0, done.stderr
    else:
        daemon.post(sent)
    page.goto((tmp_path / "out.html").as_uri() if mailed else daemon.url)
    page.locator("#versions").get_by_role("link", name=f"version {MARKUP}").click()
    page.locator("#segments a").click()
    expect(page.locator("#heading bdi")).to_have_text([MARKUP, MARKUP, f"country={MARKUP}"])
    expect(page.locator("#intake")).to_contain_text("<img src=x>")
    expect_charts(page)
    page.locator("#timeline .nsewdrag").hover(force=True)
    assert page.locator("img").count() == 0
    assert "onerror" not in "".join(page.locator(".plot").all_text_contents())


@pytest.mark.parametrize("timed", [False, True])
def test_the_mailed_file_opens_from_disk(page, tmp_path, timed):
    sent = with_a_fall_in_brazil()
    if timed:
        sent = [event | {"time": 1_700_000_000 + 600 * number} for number, event in enumerate(sent)]
    (tmp_path / "log.jsonl").write_bytes(json_lines(sent))
    (tmp_path / "config.yaml").write_bytes(json_lines([FALLING]))
    done = aucwatch("replay", "log.jsonl", "-c", "config.yaml", "--html", "out.html", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    page.context.set_offline(True)
    page.goto((tmp_path / "out.html").as_uri())
    expect(headline(page)).to_have_text(auc_of(sent[-2000:]))
    expect_charts(page)
    expect(page.locator("#timeline .xtitle")).to_have_text("Time (UTC)" if timed else "Pairs seen")
    assert page.locator("#timeline .plot").evaluate("plot => plot.data.at(-1).y.length") > 100
    expect(page.locator("#episodes tr", has_text="sequential")).to_contain_text("2024-01-" if timed else "pair ")
    page.locator("#segments a", has_text="country=DE").click()
    expect(headline(page)).to_have_text(auc_of(sent[8000::2]))
    page.get_by_role("link", name="Last 5,000 pairs").click()
    expect(headline(page)).to_have_text(auc_of(sent[2000::2]))
    assert len(page.asked) == 1
