"""Subtasks on other machines, through Temporal. The run itself, with its one scheduler, stays where it is."""

from importlib.util import find_spec

from planner_agent.errors import SetupError

if not find_spec("temporalio"):
    raise SetupError("Running on Temporal needs an extra: pip install 'planner-agent[temporal]'")

from planner_agent.temporal.executor import TemporalExecutor
from planner_agent.temporal.worker import serve

__all__ = ["TemporalExecutor", "serve"]
