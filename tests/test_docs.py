"""The manual's links lead somewhere, and what the general pages say of the code is true."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_names_real_files_and_lines():
    page = text("architecture.md")
    for path in re.findall(r"`((?:engine|app|tests)/[\w/.]+)`", page):
        assert "NAME" in path or (ROOT / path).exists(), path
    for path, line in re.findall(r"\| `(engine/\S+)` \| `(.*)` \|", page):
        assert line in (ROOT / path).read_text(encoding="utf-8")
