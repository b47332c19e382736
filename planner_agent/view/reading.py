"""From a result to the events and questions that its pictures are drawn from."""

from collections.abc import Mapping
from typing import Any, cast

from planner_agent.endings import ending_of
from planner_agent.events import Event, Question
from planner_agent.questions import questions_in
from planner_agent.results import Reasoning, SubtaskResult
from planner_agent.view.reasoning import check_reasoning, shown_events
from planner_agent.view.run_view import RunView


def events_of(result: Mapping[str, Any], reasoning: Reasoning) -> list[Event]:
    check_reasoning(reasoning)
    if not isinstance(result, Mapping) or "events" not in result:
        kind = type(result).__name__
        raise TypeError(f"Expected the result of a planner agent, with its 'events'; this {kind} has none.")
    return shown_events(result["events"], reasoning)


def questions_of(result: Mapping[str, Any]) -> list[Question]:
    """Those of a paused run, or of a saved one."""
    if "__interrupt__" in result:
        return questions_in(result["__interrupt__"])
    return [] if "messages" in result else list(result.get("questions", ()))  # a state's key would be the user's own


def proposal(result: Mapping[str, Any]) -> list[Event]:
    """A plan that awaits review is in the state but in no event yet. This is its event, if there is one."""
    own = (event for event in result.get("events", []) if not event.get("within"))
    if not result.get("plan") or any(event["type"] in ("plan_ready", "run_ended") for event in own):
        return []
    return [{"type": "plan_ready", "at": 0, "subtask": None, "plan": result["plan"].model_dump()}]


def read(result: Mapping[str, Any], reasoning: Reasoning) -> tuple[RunView, list[Event]]:
    events = events_of(result, reasoning) + proposal(result)
    run_view = RunView(events)
    for subtask in result.get("results", {}).values():
        if subtask.id in run_view.tasks and run_view.tasks[subtask.id].status != "dropped":
            for event in _lost_endings(run_view, subtask):
                events.append(event)
                run_view.add(event)
    questions = questions_of(result)
    is_paused = result.get("paused", bool(questions or run_view.questions()))  # a snapshot knows
    run_view.halt("paused" if is_paused else "unfinished", questions)
    return run_view, events


def _lost_endings(run_view: RunView, subtask: SubtaskResult) -> list[Event]:
    """A result is saved before its event, so a crash may have kept the one and lost the other."""
    lost = [each for each in (*subtask.children, subtask) if _differs(run_view, each)]
    if lost and lost[-1] is not subtask and subtask.status not in ("pending", "running", "waiting"):
        lost.append(subtask)  # to close the fan-out again
    now = {"type": "subtask_ended", "at": run_view.now}
    return [cast(Event, {**now, "subtask": each.id, **ending_of(each, ())}) for each in lost]


def _differs(run_view: RunView, result: SubtaskResult) -> bool:
    if result.status in ("pending", "running") or (result.children and result.status == "waiting"):
        return False
    return run_view.task(result.id).status != (result.status if result.taken else "not taken")
