"""Subtasks on other machines, through Temporal. The run itself, with its one scheduler, stays where it is."""

from importlib.util import find_spec

from planner_agent.errors import missing_extra

if not find_spec("temporalio"):
    raise missing_extra("Running on Temporal", "temporal")

from planner_agent.temporal.executor import TemporalExecutor
from planner_agent.temporal.worker import serve

__all__ = ["TemporalExecutor", "serve"]
