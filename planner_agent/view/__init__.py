"""Pictures of plans and runs. Everything here is drawn from `plan/` and the events, with no network."""

from planner_agent.view.comparing import compare
from planner_agent.view.graphs import graph_bundle
from planner_agent.view.live import awatch, watch
from planner_agent.view.saved import load_run, save_run
from planner_agent.view.showing import save_html, show

__all__ = ["awatch", "compare", "graph_bundle", "load_run", "save_html", "save_run", "show", "watch"]
