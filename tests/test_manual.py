"""The manual's links lead somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("gateway/**/*.md")])


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parsed(page)
    headings = (tokens[n + 1] for n, each in enumerate(tokens) if each.type == "heading_open")
    texts = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def exists(page, link):
    address = urlsplit(link)
    target = page.parent / unquote(address.path) if address.path else page
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_within_the_project_has_its_file_and_heading(page):
    parts = [part for token in parsed(page) for part in token.children or []]
    links = [link for part in parts if (link := part.attrGet("href") or part.attrGet("src"))]
    assert [each for each in links if not urlsplit(each).scheme and not exists(page, each)] == []
