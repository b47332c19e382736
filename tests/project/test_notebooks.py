"""Executes every notebook. Run as a module (`make notebooks`), it also saves their outputs."""

import os
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.paths import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def executed(path):
    """With no key or model in the environment, each notebook uses its scripted one."""
    env = {k: v for k, v in os.environ.items() if not (k.endswith("_API_KEY") or k.startswith("PLANNER_AGENT_"))}
    client = NotebookClient(nbformat.read(path, 4), kernel_name="python3", timeout=110, record_timing=False)
    return client.execute(cwd=str(path.parent), env=env)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_without_a_warning(path):
    outputs = [output for cell in executed(path).cells for output in cell.get("outputs", ())]
    assert outputs
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_saved_with_outputs_and_no_local_path(path):
    assert all(cell.execution_count for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    assert not re.search(r"(?<![\w+/])/(home|Users|root|work|tmp)/", path.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for notebook in NOTEBOOKS:
        nbformat.write(executed(notebook), notebook)
        print(f"Refreshed {notebook.name}")
