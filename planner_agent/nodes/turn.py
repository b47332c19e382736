"""Beginning a turn, and finding its live run again in each node."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, cast

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig

from planner_agent.compat.config import configurable, graph_namespace, with_entries
from planner_agent.compat.streams import keep_out_of_stream
from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlannerError
from planner_agent.limits import MAX_GOAL_CHARS, Limits
from planner_agent.nodes.partial import targets_in
from planner_agent.nodes.state import PlannerState
from planner_agent.plan import Plan
from planner_agent.plan.inputs import checked_inputs, filled_goal
from planner_agent.results import Effect, SubtaskResult, leaves
from planner_agent.roles.planner import as_plan
from planner_agent.roles.situation import Situation
from planner_agent.runtime.config import ATTACH, saver_of, session_of, thread_of
from planner_agent.runtime.graph import Commit
from planner_agent.runtime.identity import Identities
from planner_agent.runtime.past import Past
from planner_agent.runtime.run import CallContext, Run, new_run_id
from planner_agent.runtime.steers import Steers
from planner_agent.runtime.turn import Turn
from planner_agent.scheduling.driver import Driver, Inbox
from planner_agent.scheduling.scheduler import Scheduler
from planner_agent.storage.codec import digest
from planner_agent.storage.savers import GivenInputs
from planner_agent.text import storable
from planner_agent.usage import usage_of

GOAL_OF_A_PLAN = "Carry out the plan and report the results."
NO_INPUT = 'Give a goal: {"goal": "..."}, {"messages": [...]} with a user message, or {"plan": Plan(...)}.'


class PlannerRun(Run):
    """A run with a plan. It passes from node to node in memory, with whatever one node leaves to the next."""

    scheduler: Scheduler
    draft: Inbox | None = None
    """From `plan` to `schedule`: where the rest of the plan will arrive."""
    driver: Driver | None = None
    """From `schedule` to `replan` and back: the subtasks that are still running."""

    @property
    def is_steered(self) -> bool:
        """Whether a steer has been found that is yet to be dealt with, and can be."""
        now = self.scheduler.state
        return self.steers.count > now.steers_done and not now.halted

    async def may_end(self, scope: Scope) -> bool:
        """False if a steer has come first. Otherwise none can come any more."""
        now = self.scheduler.state
        return now.halted or await self.steers.close_after(scope, now.steers_done)


async def open_turn(
    scope: Scope, config: RunnableConfig, state: PlannerState, limits: Limits
) -> tuple[CallContext, PlannerRun]:
    """The turn's live run. After a pause or a crash it is rebuilt from the journal."""
    turn = turn_of(state)
    journal = turn.journal_name
    run = await turn.open(scope, config, limits, PlannerRun)
    if turn.journal_name != journal:  # a fork: `snapshot`, `steer` and a resume find it by the latest checkpoint
        raise Commit({"turn": turn})
    if attach := configurable(config).get(ATTACH):
        config = with_entries(config, {ATTACH: None})  # an agent inside this one has its own
    if not hasattr(run, "scheduler"):
        if attach:
            attach(run, state)
        if session_of(config) and not graph_namespace(config):  # `steer` reaches only an agent that is called itself
            await run.take_steers(scope, Steers(saver_of(config), thread_of(config), run.id))
        run.scheduler = Scheduler(run, state.get("inputs", {}))
        if saver := saver_of(config):
            earlier = state.get("messages", [])[: turn_of(state).history]
            run.past = await Past.load(scope, saver, thread_of(config), earlier, 2 * limits.max_history_tokens)
    return CallContext(scope, config, run), run


def begin_turn(state: PlannerState, config: RunnableConfig) -> dict[str, Any]:
    """The update that opens a turn: its goal, its plan if one is given, and nothing from the turn before."""
    messages = state.get("messages", [])
    given_goal, plan = _given(state)
    inputs, is_stale = state.get("inputs") or {}, _has_last_turns_inputs(state, config)
    checked = {} if is_stale else inputs
    if plan and plan.parameters:
        checked = checked_inputs(plan, checked)
    goal = given_goal or _implied_goal(plan, messages)
    if plan and goal in (plan.goal, filled := filled_goal(plan, checked)):
        goal = filled  # the plan keeps its own, for a run with other inputs
    elif plan:
        plan = plan.model_copy(update={"goal": goal})
    if not goal.strip():
        raise PlannerError(NO_INPUT)
    if targets_in(state.get("up_to")) and plan is None:
        raise PlannerError("`up_to` names subtasks, so it needs a `plan` in the input.")
    if len(goal) > MAX_GOAL_CHARS:
        raise PlannerError(f"The goal has over {MAX_GOAL_CHARS:,} characters. Pass large data in `inputs`.")

    # The goal joins the conversation, unless it came from there.
    came_from_messages = not (given_goal or plan) or (_user_spoke_last(messages) and messages[-1].text == goal)
    added = [] if came_from_messages else [HumanMessage(goal)]
    for message in added:
        keep_out_of_stream(config, message)
    history = max(n for n, message in enumerate([*messages, *added]) if message.type == "human")
    turn = Turn(id=new_run_id(config), history=history, goal=goal, given=plan is not None, next="plan")
    if checked and _keeps_inputs(config):
        turn.inputs = Identities().of("inputs", checked)
    is_same = checked.keys() == inputs.keys() and all(checked[name] is inputs[name] for name in inputs)
    return {
        **({} if is_same else {"inputs": checked}),
        "turn": turn,
        "goal": storable(goal),
        "plan": plan,
        "messages": added,
        **nothing_yet(),
    }


def nothing_yet() -> dict[str, Any]:
    """The update that clears what the turn before has left."""
    return {
        "answer": "",
        "status": None,
        "reason": "",
        "results": {},
        "revisions": [],
        "contradictions": [],
        "effects": [],
        "in_doubt": [],
        "preferences": [],
        "structured_response": None,
    }


def _given(state: PlannerState) -> tuple[str | None, Plan | None]:
    """The goal and the plan that came with this turn's input."""
    goal, last = state.get("goal"), state.get("turn")
    if not isinstance(goal, str | None):
        raise PlannerError(f"`goal` must be text, not {type(goal).__name__}.")
    plan = None if state.get("plan") is None else as_plan(state["plan"])
    if last is None:
        return goal, plan
    # On a thread, the state of a hand-wired graph still holds the last turn's goal and plan.
    has_new_message, same_goal = _user_spoke_last(state.get("messages", [])), goal == last.goal
    is_given_again = same_goal and last.given and not has_new_message
    if plan and digest(plan) == last.left and not is_given_again:
        plan = None
    if same_goal and (has_new_message or plan):
        goal = None
    return goal, plan


def _keeps_inputs(config: RunnableConfig) -> bool:
    """Inputs last one turn, but a hand-wired graph on a thread does not clear them."""
    return bool(saver_of(config)) and not session_of(config)


def _has_last_turns_inputs(state: PlannerState, config: RunnableConfig) -> bool:
    inputs, last = state.get("inputs"), state.get("turn")
    if not (inputs and last and _keeps_inputs(config)) or isinstance(inputs, GivenInputs):
        return False
    return last.inputs == Identities().of("inputs", inputs)


def _implied_goal(plan: Plan | None, messages: Sequence[BaseMessage]) -> str:
    if plan is None:
        asked = (
            str(message.text) or "See the attachment." for message in reversed(messages) if message.type == "human"
        )
        return next(asked, "")
    if plan.goal:
        return plan.goal
    return str(messages[-1].text) if _user_spoke_last(messages) else GOAL_OF_A_PLAN


def _user_spoke_last(messages: Sequence[BaseMessage]) -> bool:
    return bool(messages) and messages[-1].type == "human"


def updated(state: PlannerState, update: dict[str, Any]) -> PlannerState:
    """The state as it will be once the node has returned `update`."""
    messages = [*state.get("messages", []), *update.get("messages", [])]
    return cast(PlannerState, {"inputs": {}, **state, **update, "messages": messages})


def note_plan(turn: Turn, plan: Plan, config: RunnableConfig) -> Turn:
    """Note the plan that stays in the state. The agent's own graph clears it at the next input instead."""
    if session_of(config):
        return turn
    return turn.model_copy(update={"left": digest(plan)})


def turn_of(state: PlannerState) -> Turn:
    assert state["turn"]
    return state["turn"]


def situation_in(state: PlannerState, run: PlannerRun) -> Situation:
    turn = turn_of(state)
    plan = as_plan(state.get("plan") or Plan(goal=turn.goal))
    ids = {subtask.id for subtask in plan.subtasks}  # a round that was halted as a draft is no part of it
    return Situation(
        goal=turn.goal,
        today=turn.today,
        messages=state.get("messages", []),
        history=turn.history,
        inputs=state.get("inputs", {}),
        preferences=state.get("preferences", []),
        plan=plan,
        results=state.get("results", {}),
        revisions=state.get("revisions", []),
        problems=state.get("contradictions", []),
        effects=state.get("effects", []),
        earlier_effects=run.effects.earlier_turns,
        earlier_steers=run.earlier_steers,
        status=state.get("status"),
        reason=state.get("reason", ""),
        direct_answer=state.get("answer", ""),
        state={**state, "earlier_effects": run.effects.earlier_turns},
        past=run.past,
        said=copy(run.scheduler.conversation),
        finished={id: key for id, key in run.scheduler.state.graph.finished_attempts().items() if id in ids},
        changes=run.scheduler.changes(),
        legend=turn.legend,
    )


def account(run: Run) -> dict[str, Any]:
    """The update that brings `events`, `usage` and `in_doubt` up to date."""
    events = list(run.journal.events)
    in_doubt = [*run.effects.in_doubt_from_earlier_turns(), *run.effects.in_doubt()]
    return {"events": events, "usage": usage_of(events), "in_doubt": in_doubt}


def progress(run: PlannerRun, goal: str) -> dict[str, Any]:
    """The update that shows the work so far."""
    state = run.scheduler.state
    results = state.results()
    return {
        "plan": state.plans[-1] if state.plans else Plan(goal=goal),
        "results": results,
        "revisions": list(state.revisions),
        "contradictions": state.next_problems,
        "effects": effects_beside(results, run),
        **account(run),
    }


def effects_beside(results: Mapping[str, SubtaskResult], run: PlannerRun) -> list[Effect]:
    """The run's effects. The ledger knows which of our attempts were replaced, and each sub-plan which of its own."""
    inside = {id for leaf in leaves(results.values()) if leaf.sub_plan for id in leaf.sub_plan.superseded}
    effects = run.effects.report(run.scheduler.state.graph.shown_attempts())
    return [effect.model_copy(update={"superseded": True}) if effect.id in inside else effect for effect in effects]
