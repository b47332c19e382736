"""Reading a turn's input out of the state."""

from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from pydantic import ValidationError

from planner_agent.errors import PlanError, PlannerError
from planner_agent.limits import MAX_GOAL_CHARS, Limits
from planner_agent.nodes.state import PlannerState
from planner_agent.plan import Plan
from planner_agent.prompts import extras
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import estimate_tokens
from planner_agent.runtime.codec import digest
from planner_agent.runtime.turn import Turn
from planner_agent.text import describe_error, preview, storable

GOAL_OF_A_PLAN = "Carry out the plan and report the results."
NO_INPUT = 'Give a goal: {"goal": "..."}, {"messages": [...]} with a user message, or {"plan": Plan(...)}.'


def as_plan(given: Any) -> Plan:
    try:
        return given if isinstance(given, Plan) else Plan.model_validate(given)
    except ValidationError as error:
        raise PlanError(f"The given plan is invalid: {describe_error(error)}") from None


def begin(state: PlannerState, config: RunnableConfig) -> dict[str, Any]:
    """The update that opens a turn: its goal, its plan if one is given, and nothing from the turn before."""
    goal, messages, last = state.get("goal"), state.get("messages", []), state.get("turn")
    plan = None if state.get("plan") is None else as_plan(state["plan"])
    asked = bool(messages) and messages[-1].type == "human"
    if last:  # a hand-wired graph on a thread, whose state still holds the last turn's goal and plan
        same_goal = goal == last.goal
        if plan and digest(plan) == last.left and (asked or not (same_goal and last.given)):
            plan = None
        if same_goal and (asked or plan):
            goal = None
    if not isinstance(goal, str | None):
        raise PlannerError(f"`goal` must be text, not {type(goal).__name__}.")
    if not goal and plan:
        goal = plan.goal or (str(messages[-1].text) if asked else GOAL_OF_A_PLAN)
    elif not goal:
        goal = next((str(m.text) or "See the attachment." for m in reversed(messages) if m.type == "human"), "")
        asked = True
    if not goal.strip():
        raise PlannerError(NO_INPUT)
    if len(goal) > MAX_GOAL_CHARS:
        raise PlannerError(f"The goal has over {MAX_GOAL_CHARS:,} characters. Pass large data in `inputs`.")
    said = asked and (goal != state.get("goal") or messages[-1].text == goal)
    said = said and not (plan and plan.goal and messages[-1].text != goal)
    new = [] if said else [HumanMessage(goal)]
    for message in new:
        pregel.keep_out_of_stream(config, message)
    history = max(n for n, m in enumerate([*messages, *new]) if m.type == "human")
    return {
        "turn": Turn(id=pregel.new_run_id(config), history=history, goal=goal, given=plan is not None, next="plan"),
        "goal": storable(goal),
        "plan": plan and plan.model_copy(update={"goal": goal}),
        "messages": new,
        "answer": "",
        "status": None,
        "reason": "",
        "results": {},
        "revisions": [],
        "contradictions": [],
        "in_doubt": [],
        "preferences": [],
        "structured_response": None,
    }


def updated(state: PlannerState, update: dict[str, Any]) -> PlannerState:
    """The state as it will be once the node has returned `update`."""
    messages = [*state.get("messages", []), *update.get("messages", [])]
    return cast(PlannerState, {"inputs": {}, **state, **update, "messages": messages})


def leave(turn: Turn, plan: Plan, config: RunnableConfig) -> Turn:
    """Note the plan that stays in the state. The agent's own graph clears it at the next input instead."""
    if pregel.configurable(config).get(pregel.SESSION):
        return turn
    return turn.model_copy(update={"left": digest(plan)})


def turn_of(state: PlannerState) -> Turn:
    assert state["turn"]
    return state["turn"]


def goal_text(state: PlannerState) -> str:
    turn = turn_of(state)
    return extras.goal_text(turn.goal, turn.today, state.get("preferences", ()))


def attachments(state: PlannerState) -> list[dict[str, Any]]:
    """The images and files in the message that holds the goal."""
    asked = state.get("messages", [])[turn_of(state).history :][:1]
    blocks = [block for message in asked if isinstance(message.content, list) for block in message.content]
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]


def conversation(state: PlannerState, limits: Limits, scale: float) -> list[BaseMessage]:
    """What user and assistant said before this turn: the most recent that fits, as plain text."""
    room = int(limits.max_history_tokens * scale)
    kept: list[BaseMessage] = []
    for message in reversed(state.get("messages", [])[: turn_of(state).history]):
        if message.type in ("human", "ai") and message.text:
            text = preview(str(message.text), max(room, 200))  # a long one leaves room for what led to it
            if (room := room - estimate_tokens(text)) < 0:
                break
            kept.append(HumanMessage(text) if message.type == "human" else AIMessage(text))
    while kept and kept[-1].type != "human":  # providers want the user to speak first
        kept.pop()
    return kept[::-1]


def standing_orders(state: PlannerState) -> str:
    """System messages in the input."""
    orders = (str(message.text) for message in state.get("messages", []) if message.type == "system")
    return "\n\n".join(dict.fromkeys(orders))
