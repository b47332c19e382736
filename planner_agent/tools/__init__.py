"""Tools to start with. All are free of side effects."""

from planner_agent.tools.ask_user import ask_user
from planner_agent.tools.calculator import calculator
from planner_agent.tools.documents import search_documents
from planner_agent.tools.skills import skills

__all__ = ["ask_user", "calculator", "search_documents", "skills"]
