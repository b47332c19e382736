"""Places for an agent to act: an encyclopedia to search, and text games."""

from planner_agent.environments.text import TextEnvironment
from planner_agent.environments.wiki import corpus_tools, wikipedia_tools

__all__ = ["TextEnvironment", "corpus_tools", "wikipedia_tools"]
