import re
from pathlib import Path

import pytest

from docs import generate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = ["langview/**/*.py", "benchmarks/**/*.py", "jobs/*", "cluster/**/*.yaml", "notebooks/*.ipynb", "*.yaml"]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_reference_is_what_make_docs_writes():
    stored = {page.name: page.read_text(encoding="utf-8") for page in generate.FOLDER.iterdir()}
    assert stored == generate.pages(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_every_page_that_the_code_names_exists():
    files = [file for pattern in SOURCES for file in ROOT.glob(pattern) if file.is_file()]
    named = {link for file in files for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))}
    assert "docs/cluster.md" in named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


def test_every_module_that_a_page_names_exists():
    named = {path for page in PAGES[2:] for path in re.findall(r"\b[a-z_]+/[a-z_/]+\.py\b", page.read_text("utf-8"))}
    assert "inference/executor.py" in named
    roots = ROOT, ROOT / "langview", ROOT / "tests/plugins/example"
    assert [path for path in named if not any((root / path).exists() for root in roots)] == []
