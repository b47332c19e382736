"""The methods that the planner stands on. Each is a compiled graph over `messages`, and works as a worker."""

from planner_agent.strategies.affordances import guard
from planner_agent.strategies.graphs import act, cot, cot_sc, cot_sc_then_react, react, react_then_cot_sc, standard
from planner_agent.strategies.robot import saycan

__all__ = ["act", "cot", "cot_sc", "cot_sc_then_react", "guard", "react", "react_then_cot_sc", "saycan", "standard"]
