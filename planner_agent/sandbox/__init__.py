"""Where a plan's code runs: in another process, with no files, network or environment, and limited time and memory."""

from planner_agent.sandbox.evaluation import CodeError, evaluate, warm_up

__all__ = ["CodeError", "evaluate", "warm_up"]
