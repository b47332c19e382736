import os
import sys

import pytest
from typer.testing import CliRunner

from planner_agent.cli import app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command in this process, which spares the imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "PLANNER_AGENT_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PLANNER_AGENT_RUNS_DIR", str(tmp_path / "runs"))
    return lambda *args, **options: CliRunner().invoke(app, args, catch_exceptions=False, **options)
