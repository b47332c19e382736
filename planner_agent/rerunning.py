"""Fixing one thing in a finished run, and running only what depends on it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from planner_agent.errors import PlanError
from planner_agent.facts import Earlier, Planned
from planner_agent.plan import Patch, Plan
from planner_agent.plan.dag import unknown
from planner_agent.results import Step, SubtaskResult, by_id, leaves, owner_of


def rerun(
    agent: Runnable[Any, Any],
    result: Mapping[str, Any],
    patch: Patch | None = None,
    *,
    outputs: Mapping[str, Any] | None = None,
    thought: tuple[str, int, str] | None = None,
    repeat: Collection[str] | bool = False,
    config: RunnableConfig | None = None,
    **options: Any,
) -> Any:
    """Run `result` again with a change. Unfinished subtasks run too; all other results are reused.

    `outputs` corrects outputs by id. `thought=(id, step, text)` replaces the thought of `steps[step]`, and the
    subtask goes on from it. A subtask that has made a call with effects runs again only if it is the one
    changed, or is named in `repeat` (True names all). Other options, such as `context`, go to `invoke`.
    """
    return agent.invoke(_input(result, patch, outputs or {}, thought, repeat), config, **options)


async def arerun(
    agent: Runnable[Any, Any],
    result: Mapping[str, Any],
    patch: Patch | None = None,
    *,
    outputs: Mapping[str, Any] | None = None,
    thought: tuple[str, int, str] | None = None,
    repeat: Collection[str] | bool = False,
    config: RunnableConfig | None = None,
    **options: Any,
) -> Any:
    """`rerun` for async code."""
    return await agent.ainvoke(_input(result, patch, outputs or {}, thought, repeat), config, **options)


def _effects(result: SubtaskResult) -> list[Step]:
    return [step for step in result.steps if step.call and step.call.effects and step.outcome in ("ok", "in_doubt")]


def _all_effects(result: SubtaskResult) -> list[Step]:
    return [step for leaf in leaves([result]) for step in _effects(leaf)]


def _asked_again(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The conversation up to the goal, which is said anew, so that on a thread it comes last."""
    last = max((n for n, message in enumerate(messages) if message.type == "human"), default=None)
    return [] if last is None else [*messages[:last], messages[last].model_copy(update={"id": None})]


def _input(
    result: Mapping[str, Any],
    patch: Patch | None,
    outputs: Mapping[str, Any],
    thought: tuple[str, int, str] | None,
    repeat: Collection[str] | bool,
) -> dict[str, Any]:
    result = getattr(result, "value", result)  # as version="v2" wraps it
    old: Plan | None = result.get("plan")
    if not (old and old.subtasks):
        raise PlanError("This result has no plan to run again.")
    patch = patch or Patch()
    plan = old.apply(patch)
    results = [result["results"][s.id] for s in plan.subtasks if s.id in result["results"]]
    known = by_id(results)
    if isinstance(repeat, str):
        repeat = [repeat]
    named = set() if isinstance(repeat, bool) else set(repeat)
    if strange := [id for id in [*outputs, *named, *(thought or ())[:1]] if id not in known]:
        raise PlanError(f"The result has an {unknown(str(strange[0]), known, 'subtask')}")

    steps = {}
    if thought:
        id, index, text = thought
        if not -len(known[id].steps) <= index < len(known[id].steps):
            raise PlanError(f"Subtask {id!r} has {len(known[id].steps)} step(s), so there is no step {index}.")
        steps[id] = [*known[id].steps[:index], Step(thought=text)]

    # A contradiction stands only where it was planned around. Otherwise it is checked again.
    seen = {problem.subtask for revision in result.get("revisions", ()) for problem in revision.problems}
    blocking = {need for s in plan.subtasks if s.id in known and known[s.id].status == "skipped" for need in s.needs}
    unfinished = {
        leaf.id
        for top in results
        for leaf in leaves([top])
        if leaf.status != "done"
        and not (leaf.status == "contradicted" and (leaf.reused or leaf.id in seen) and top.id not in blocking)
    }
    asked = {*(subtask.id for subtask in patch.add), *steps}
    changed = asked | unfinished | named | outputs.keys()
    stale = plan.descendants(*set(map(owner_of, changed)))

    kept = {
        id: SubtaskResult(id=id, status="done", output=output, steps=_all_effects(known[id]))
        for id, output in outputs.items()
    }
    effects = []
    for top in (top for top in results if top.id not in outputs):
        for leaf in (leaf for leaf in leaves([top]) if leaf.id not in outputs):
            names = {leaf.id, top.id}
            again = top.id in stale or bool(names & changed)
            if again and (repeat is True or names & named):
                continue
            effects += [(leaf.id, step) for step in _effects(leaf)]
            if not again:
                kept[leaf.id] = leaf.model_copy(update={"reused": True})
            elif (made := _effects(leaf)) and made[0].call and not names & asked:
                held = top if top.id in stale else leaf  # a stale fan-out may have other items now
                error = f"It has already called {made[0].call.name}. Pass repeat=[{held.id!r}] to run it again."
                kept[held.id] = SubtaskResult(id=held.id, status="skipped", error=error, steps=_all_effects(held))
    return {
        "plan": plan,
        "messages": _asked_again(result.get("messages", [])),
        "inputs": result.get("inputs", {}),
        "earlier": Earlier(Planned(plan, kept, steps), effects),
    }
