"""Runs each page's ```python blocks, top to bottom, in one namespace. A ```python no-run block is only parsed."""

import ast
import asyncio
import os
import sys
from pathlib import Path
from types import ModuleType

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_page(page, namespace):
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type == "fence" and block.info.split()[:1] == ["python"]:
            source = "\n" * (block.map[0] + 1) + block.content  # so that a traceback points into the page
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
