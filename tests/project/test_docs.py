"""The docs' examples, links and generated signatures.

A page's ```python blocks run top to bottom, in one namespace. A ```python no-run block is only parsed.
"""

import ast
import asyncio
import linecache
import os
import re
import runpy
import sys
from itertools import pairwise
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_page(page, namespace):
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type == "fence" and block.info.split()[:1] == ["python"]:
            source = "\n" * (block.map[0] + 1) + block.content  # so that a traceback points into the page
            # As a notebook does for a cell, so that Plan.from_function finds the source.
            linecache.cache[str(page)] = (len(source), None, source.splitlines(keepends=True), str(page))
            code = compile(source, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if "no-run" not in block.info and (awaiting := eval(code, namespace)):
                asyncio.run(awaiting)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.startswith("PLANNER_AGENT_"):
            monkeypatch.delenv(name)
    module = ModuleType("page")  # importable, as a class in a checkpoint must be
    monkeypatch.setitem(sys.modules, module.__name__, module)
    run_page(page, vars(module))


def test_a_broken_example_is_caught_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```python no-run\nx = 1\n```\n- item\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run_page(page, {})
    assert caught.traceback[-1].lineno + 1 == 9


def anchors(page):
    """As GitHub makes them from headings."""
    blocks = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    headings = (text.content for opening, text in pairwise(blocks) if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    html = MarkdownIt().render(page.read_text(encoding="utf-8"))
    for link in re.findall(r'<(?:a|img) [^>]*?(?:href|src)="([^"]+)"', html):
        url = urlsplit(unquote(link))
        target = page.parent / url.path if url.path else page
        if not url.scheme and not (target.exists() and (not url.fragment or url.fragment in anchors(target))):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `top`, here\n[a](#the-top-here) [b](page.md#end) ![c](no.png) [d](https://example.org)")
    assert list(broken_links(page)) == ["page.md#end", "no.png"]


def test_the_api_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    is_current = script["PAGE"].read_text(encoding="utf-8") == script["page"]()
    assert is_current, "docs/api.md is stale. Run: python docs/write_api.py"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Docs")[2]
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", readme)) == {page.name for page in PAGES[2:]}
