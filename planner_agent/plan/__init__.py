"""Plans as data: the DAG, its validation and analysis, and its wire form. No I/O and no LangGraph."""

from planner_agent.plan.dag import Patch, Plan
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.refs import Each, Expr, Ref, Text
from planner_agent.plan.subtask import Subtask

__all__ = ["Each", "Expr", "Parameter", "Patch", "Plan", "Ref", "Subtask", "Text"]
