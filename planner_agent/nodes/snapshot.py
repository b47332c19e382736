"""The state of a run that has not ended, brought up to date from its journal. Nothing here locks or writes.

A node writes the state only when it returns, and `schedule` may run for an hour. So the journal is replayed as a
resume would replay it, and its events say what the facts leave out: what has started, and what is being drafted.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START
from langgraph.types import Interrupt, StateSnapshot

from planner_agent.compat.config import configurable, graph_place, outermost_step, task_config
from planner_agent.compat.graph import Compiled, state_checkpointer, with_private_keys
from planner_agent.compat.savers import with_exact_types
from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlanError, PlannerError, SetupError
from planner_agent.events import Event, SubtaskEnded, SubtaskStarted
from planner_agent.facts import Answered
from planner_agent.limits import Limits
from planner_agent.nodes.edits import edited_plan
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turn import PlannerRun, account, nothing_yet, progress
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.results import Effect, SubtaskResult
from planner_agent.runtime.config import thread_of
from planner_agent.runtime.graph import Node, refuse_to_block
from planner_agent.runtime.run import saved_run_id
from planner_agent.runtime.steers import Steers
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.runtime.turn import Turn
from planner_agent.scheduling.attempts import UNFINISHED
from planner_agent.scheduling.scheduler import Scheduler
from planner_agent.storage.journal import Journal
from planner_agent.storage.savers import underlying

logger = logging.getLogger(__name__)

Latest = dict[str, SubtaskStarted | SubtaskEnded]
"""By subtask, the last event that gave it a status."""


async def snapshot_of(scope: Scope, graph: Compiled, config: RunnableConfig) -> dict[str, Any]:
    if scope.loop is None:
        refuse_to_block(state_checkpointer(graph, config), "`await asnapshot(...)`")
    values, run, turn = await load_unfinished(scope, graph, config)
    shown = {key: value for key, value in values.items() if key in graph.output_channels and key != "turn"}
    return {**shown, "paused": False, **(_update(run, turn, values) if run else {})}


async def brought_up_to_date(
    scope: Scope, graph: Compiled, config: RunnableConfig, state: StateSnapshot
) -> StateSnapshot:
    """What `get_state` gave, with the work of the node that is running. The checkpoint stands if there is none."""
    if not (state.tasks and state.values) or configurable(config).get("checkpoint_id"):
        return state
    try:
        values, run, turn = await load_unfinished(scope, graph, config)
        if run is None or run.journal.size <= (turn.records if turn else 0):
            return state
        # These values may be written back, and half a plan would then run as if it were whole.
        update = _update(run, turn, values, shows_draft=False)
    except Exception:  # a thread whose journal is damaged, or from a newer release, must stay readable
        logger.warning("The run's journal could not be read, so its state is that of the checkpoint.", exc_info=True)
        return state
    return state._replace(values=state.values | {key: update[key] for key in update if key in graph.channels})


async def load_unfinished(
    scope: Scope, graph: Compiled, config: RunnableConfig
) -> tuple[dict[str, Any], PlannerRun | None, Turn | None]:
    """The checkpoint's values, the run unless it has ended, and its turn unless the state does not have that yet."""
    limits, saver = _limits_of(graph), underlying(state_checkpointer(graph, config))
    if saver is None or thread_of(config) is None:
        raise SetupError("A snapshot is read from a thread, so it needs a checkpointer and a thread_id.")
    saver = with_exact_types(saver)
    reader = with_private_keys(graph, saver)
    state = await scope.call(reader.get_state, reader.aget_state, config)
    if state.created_at is None:
        raise PlannerError(f"Thread {thread_of(config)!r} has no run in this checkpointer.")
    if not state.tasks or configurable(config).get("checkpoint_id"):
        return state.values, None, None

    thread, places = thread_of(config), [task_config(state.config, task) for task in state.tasks]
    values = state.values
    if state.tasks[0].name == START:  # the new input is not in the state yet, so all else is the last turn's
        values = {"messages": values.get("messages", [])}
    turn = values.get("turn")
    # The node that begins a run puts its name in the state only when it returns.
    begun = [await Journal.read(scope, saver, thread, saved_run_id(place)) for place in places]
    journal = max(begun, key=lambda each: each.size)
    if turn and journal.size and journal.name != turn.id:
        turn = None
    if turn and turn.next == END:  # only nodes of the user's own are left
        return state.values, None, None
    if turn and journal.name != turn.journal_name:
        journal = await Journal.read(scope, saver, thread, turn.journal_name)

    of_thread = await Journal.read(scope, saver, thread, "thread")
    ledger = ThreadLedger(of_thread, saver, thread, graph_place(places[0]), outermost_step(places[0]))
    run = PlannerRun(turn.id if turn else journal.name, limits, journal, thread=ledger)
    await run.effects.recall_earlier_turns(scope)
    run.steers = Steers(saver, thread, run.id)
    await run.steers.look(scope)
    run.scheduler = Scheduler(run, values.get("inputs") or {})
    return values, run, turn


def _limits_of(graph: Compiled) -> Limits:
    """Those of the scheduler, which a replay must share."""
    for node in graph.nodes.values():
        if isinstance(node.bound, Node) and node.bound.limits:
            return node.bound.limits
    raise SetupError(
        "This graph has no `schedule` node. For an agent inside it, see the state of its task in "
        "`get_state(config, subgraphs=True)`."
    )


def _update(run: PlannerRun, turn: Turn | None, values: Mapping[str, Any], shows_draft: bool = True) -> dict[str, Any]:
    now = run.scheduler.state
    is_paused = bool(
        turn and turn.questions and now.replans == turn.replans and not any(map(run.answered, turn.questions))
    )
    if turn and is_paused:  # a node commits before it pauses
        steered = {"contradictions": now.next_problems} if now.open_steer else {}
        return {"status": None, "paused": True, "__interrupt__": turn.questions, **steered, **account(run)}

    for key in now.graph.answered_attempts(run.answered):
        now.handle(Answered(key))
    goal = turn.goal if turn else values.get("goal") or _last_request(values)
    update = ({} if turn else nothing_yet()) | progress(run, goal)
    latest = _latest(update["events"])
    results = {id: _as_started(result, latest) for id, result in update["results"].items()}
    plan, drafted = _with_draft(update["plan"], update["events"] if shows_draft else [])
    if turn and edited_plan(run, cast(PlannerState, values)) and not drafted:  # given, or edited at a breakpoint
        plan = values["plan"]
    if turn and turn.next == "replan" and now.replans == turn.replans:  # a gap is only in the state
        update["contradictions"] = values["contradictions"]
    questions: list[Interrupt[Any]] = now.graph.questions
    return update | {
        "goal": goal,
        "plan": plan if plan.subtasks else None,
        "results": results | {id: _of_draft(id, latest) for id in drafted},
        "effects": _as_under_way(update["effects"], run),
        # The run has ended only once the state says so. After a crash just before that, it answers again.
        "events": [event for event in update["events"] if event["type"] != "run_ended" or event.get("within")],
        "status": None,
        "reason": "",
        **({"__interrupt__": questions} if questions else {}),
    }


def _last_request(values: Mapping[str, Any]) -> str:
    messages = values.get("messages", [])
    return str(messages[-1].text) if messages and messages[-1].type == "human" else ""


def _latest(events: Sequence[Event]) -> Latest:
    latest: Latest = {}
    for event in events:
        if event.get("within"):
            continue
        if event["type"] == "subtask_started" or event["type"] == "subtask_ended":
            latest[str(event["subtask"])] = event
        elif event["type"] == "subtask_planned":  # after a crash the same id may be drafted anew
            latest.pop(event["spec"]["id"], None)
        elif event["type"] == "subtasks_reset":
            for id in event["ids"]:
                latest.pop(id, None)
    return latest


def _has_started(id: str, latest: Latest) -> bool:
    return id in latest and latest[id]["type"] == "subtask_started"


def _as_started(result: SubtaskResult, latest: Latest) -> SubtaskResult:
    """A replay starts nothing, so it takes running work to be pending."""
    if result.status not in UNFINISHED:
        return result
    children = [_as_started(child, latest) for child in result.children]
    is_running = result.status == "pending" and not children and _has_started(result.id, latest)
    if is_running or any(child.status == "running" for child in children):
        return result.model_copy(update={"status": "running", "children": children})
    return result


def _as_under_way(effects: list[Effect], run: PlannerRun) -> list[Effect]:
    """To a resume, a call that has begun and has no outcome is in doubt. Here it may simply not have returned yet."""
    now, shown = run.scheduler.state, []
    waiting = now.graph.waiting
    for effect in effects:
        if now.graph.is_pending(effect.attempt) or effect.attempt in waiting:  # its subtask may yet finish
            has_outcome = effect.outcome != "in_doubt" or effect.observation is not None
            outcome = effect.outcome if has_outcome else "running"
            effect = effect.model_copy(update={"outcome": outcome, "superseded": False})
        shown.append(effect)
    return shown


def _with_draft(plan: Plan, events: Sequence[Event]) -> tuple[Plan, list[str]]:
    """The plan with the lines that the planner has closed since it was last whole, and their ids."""
    specs: dict[str, Any] = {}
    for event in events:
        if event.get("within"):
            continue
        if event["type"] == "subtask_planned":
            specs[event["spec"]["id"]] = event["spec"]
        elif event["type"] in ("plan_ready", "plan_revised"):
            specs.clear()
    if not specs:
        return plan, []
    try:
        return plan.apply(Patch(add=[Subtask.model_validate(spec) for spec in specs.values()])), list(specs)
    except PlanError:  # a line waits for one that is still to come
        return plan, []


def _of_draft(id: str, latest: Latest) -> SubtaskResult:
    """A draft's results are saved only with the whole plan. Until then there is just the preview in an event."""
    event = latest.get(id)
    if event and event["type"] == "subtask_ended":
        return SubtaskResult(id=id, status=event["status"], output=event["output"], error=event["error"])
    has_begun = id in latest or f"{id}[0]" in latest
    return SubtaskResult(id=id, status="running" if has_begun else "pending")
