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
    metrics = {name.removeprefix("aucwatch_") for name in named("metric", found)}
    added = {name for name in metrics if name.startswith(("kafka_", "pool_"))}
    assert first_cells("metrics.md") == metrics - added
    for name in added:
        topic, _, rest = name.partition("_")
        listed = {cell.split("{")[0] for cell in first_cells({"kafka": "kafka.md", "pool": "pooling.md"}[topic])}
        assert listed & {rest, name, f"aucwatch_{name}"}, name


def test_the_manual_lists_exactly_the_routes(found):
    assert {cell for cell in first_cells("http.md") if " /" in cell} == named("route", found)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"
