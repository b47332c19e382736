"""The examples in the released docs still run, unchanged. The pages are read from git."""

import os
import shutil
import subprocess
import sys
from types import ModuleType

import pytest

from tests.project.test_docs import run_page
from tests.support.paths import ROOT

RELEASE = "db22392"  # 0.1.0


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=True).stdout


def released_pages():
    try:
        names = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").decode().splitlines()
    except subprocess.CalledProcessError:
        return []
    return [name for name in names if name.endswith(".md")]


PAGES = released_pages() if shutil.which("git") else []


@pytest.mark.skipif(not PAGES, reason=f"The commit {RELEASE} is not in this clone")
@pytest.mark.parametrize("name", PAGES)
def test_the_released_examples_run(name, tmp_path, monkeypatch):
    page = tmp_path / os.path.basename(name)
    page.write_bytes(git("show", f"{RELEASE}:{name}"))
    monkeypatch.chdir(tmp_path)
    for variable in list(os.environ):
        if variable.endswith("_API_KEY") or variable.startswith("PLANNER_AGENT_"):
            monkeypatch.delenv(variable)
    module = ModuleType("page")  # importable, as a class in a checkpoint must be
    monkeypatch.setitem(sys.modules, module.__name__, module)
    run_page(page, vars(module))
