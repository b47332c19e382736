"""Tools to start with. Both are free of side effects."""

from planner_agent.tools.calculator import calculator
from planner_agent.tools.documents import search_documents

__all__ = ["calculator", "search_documents"]
