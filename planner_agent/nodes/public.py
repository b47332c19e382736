"""The four nodes, for a `StateGraph` over `PlannerState` that is wired by hand."""

from collections.abc import Sequence
from typing import Any

from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.memory import Memory
from planner_agent.models.model import Model, ModelLike
from planner_agent.nodes.plan import PlanNode
from planner_agent.nodes.replan import ReplanNode
from planner_agent.nodes.respond import RespondNode
from planner_agent.nodes.roles import Player, RoleLike
from planner_agent.nodes.schedule import ScheduleNode
from planner_agent.nodes.structured import ResponseFormat
from planner_agent.react.approval import InterruptOn
from planner_agent.react.forms import ToolMode
from planner_agent.runtime.graph import Node
from planner_agent.scheduling.team import Team, Workers


def plan_node(
    planner: RoleLike,
    tools: Sequence[ToolLike] = (),
    *,
    workers: Workers | None = None,
    limits: Limits | None = None,
    review: bool = False,
    memory: Memory | None = None,
) -> Node:
    """Turns `goal` or `messages` into `plan`, or into `answer` when no tool is needed."""
    team = Team(None, tools, workers)
    return Node("plan", PlanNode(Player("planner", planner), team, limits or Limits(), review, memory))


def schedule_node(
    model: ModelLike | None = None,
    tools: Sequence[ToolLike] = (),
    *,
    workers: Workers | None = None,
    limits: Limits | None = None,
    replanner: RoleLike | None = None,
    system_prompt: str = "",
    interrupt_on: InterruptOn | None = None,
    tool_mode: ToolMode | None = None,
) -> Node:
    """Runs `plan` into `results`. Without a `replanner`, it returns `contradictions` for your own edge."""
    team = Team(None if model is None else Model.of(model), tools, workers, system_prompt, interrupt_on, tool_mode)
    limits = limits or Limits()
    player = Player("replanner", replanner, team.model, system_prompt)
    replan = None if replanner is None else ReplanNode(player, team, limits, review=False)
    return Node("schedule", ScheduleNode(team, limits, replan))


def replan_node(
    replanner: RoleLike,
    tools: Sequence[ToolLike] = (),
    *,
    workers: Workers | None = None,
    limits: Limits | None = None,
    review: bool = False,
) -> Node:
    """Turns `contradictions` into a revised `plan`. It leads back to `schedule`."""
    player = Player("replanner", replanner)
    return Node("replan", ReplanNode(player, Team(None, tools, workers), limits or Limits(), review))


def respond_node(
    responder: RoleLike | None = None,
    *,
    response_format: Any = None,
    limits: Limits | None = None,
    find_gaps: bool = False,
) -> Node:
    """Writes `answer` from `results`. With `find_gaps` it may set `contradictions` and lead to `replan`."""
    format = None if response_format is None else ResponseFormat(response_format)
    return Node("respond", RespondNode(Player("responder", responder), limits or Limits(), find_gaps, format))
