"""Where a plan's code runs: in another process, with no files, network or environment, and limited time and memory."""

from planner_agent.sandbox.evaluation import CodeError, evaluate

__all__ = ["CodeError", "evaluate"]
