"""A line of surface.txt is a promise: it may never be removed. A new public name is declared by adding its line."""

import re
from pathlib import Path

import pytest

from tests.promises.surface import surface
from tests.support.outside import ROOT

DECLARED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def found():
    return surface()


def named(kind, lines):
    return {line.removeprefix(f"{kind} ") for line in lines if line.startswith(f"{kind} ")}


def first_cells(page):
    """What is in code font in the first column of a page's tables."""
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / page).read_text(), re.M)
    return {name for cell in cells for name in re.findall(r"`(.*?)`", cell)}


def test_every_promised_name_is_still_there(found):
    assert DECLARED - found == set()


def test_every_public_name_is_declared(found):
    assert found - DECLARED == set()


def test_the_manual_lists_exactly_the_metrics(found):
    assert {f"aucwatch_{name}" for name in first_cells("reference/metrics.md")} == named("metric", found)


def test_the_manual_lists_exactly_the_routes(found):
    assert {cell for cell in first_cells("reference/http.md") if " /" in cell} == named("route", found)


def test_the_manual_lists_exactly_the_flags(found):
    flags = {name.split()[-1] for name in named("flag", found)}
    listed = re.findall(r"`(-[\w-]+)[ `]", (ROOT / "docs/reference/commands.md").read_text())
    assert set(listed) == flags


@pytest.mark.parametrize(
    ("kind", "pages"), [("command", ["commands"]), ("report", ["http", "metrics"]), ("python", ["python", "commands"])]
)
def test_the_manual_has_every_other_name(found, kind, pages):
    text = "".join((ROOT / f"docs/reference/{page}.md").read_text() for page in pages)
    code = " ".join(re.findall(r"```.*?```|`.*?`", text, re.S)).replace("--", " ").replace("-", "_")
    names = {re.findall(r"[a-zA-Z][\w-]*", re.sub(r" at \d+|\.__init__", "", name))[-1] for name in named(kind, found)}
    # The report also has keys that are the names of signals.
    known = {*re.findall(r"\w+", code), "sequential", "level", "expected"}
    assert {name.replace("-", "_") for name in names} - known == set()


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"


def test_every_page_that_the_code_names_is_there():
    suffixes = {".py", ".js", ".html", ".yaml", ".json"}
    files = [path for top in ("daemon", "sketches", "deploy", "config") for path in (ROOT / top).rglob("*")]
    text = "".join(path.read_text() for path in files if path.suffix in suffixes)
    pages = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert "docs/alerts.md" in pages  # Released alert rules link to it, so it must not move.
    assert [page for page in pages if not (ROOT / page).exists()] == []
