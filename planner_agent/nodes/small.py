"""Planning, re-planning and answering with a small model: short prompts, and replies held to a grammar."""

from collections.abc import Callable
from typing import cast

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.models.model import Model
from planner_agent.nodes.drafting import Feedback, compose
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import standing_orders, turn_of
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.plan.grammar import Scope, patch_grammar, plan_grammar
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts import extras, small
from planner_agent.prompts.evidence import cut, result_texts
from planner_agent.results import owner_of
from planner_agent.runtime.journal import Key
from planner_agent.runtime.run import Site
from planner_agent.scheduling.team import DEFAULT, Team
from planner_agent.text import fair_share, preview


def grammar(team: Team, state: PlannerState) -> str:
    return plan_grammar(_scope(team, list(state["inputs"])))


def planner_prompt(team: Team, state: PlannerState, player: Player, past: list[BaseMessage]) -> list[BaseMessage]:
    ask = prompts.join(
        team.description, prompts.section("Inputs, usable like ids", ", ".join(state["inputs"])), _goal(state, player)
    )
    return [*small.PLANNER, *past, HumanMessage(ask)]


async def write_patch(
    site: Site,
    model: Model,
    place: Key,
    feedback: Feedback,
    team: Team,
    state: PlannerState,
    instructions: str,
    check: Callable[[Patch], None],
) -> Patch:
    """Have one subtask rewritten.

    It is kept from the model's known mistakes: changing an assumption in place of the work that rests on it,
    repeating the call that brought the bad news, repeating an effect, and going in circles.
    """
    plan, results = cast(Plan, state["plan"]), state["results"]
    acted = {owner_of(intent.subtask) for intent, _ in site.run.ledger.all()}
    tried = {subtask.id for revision in state["revisions"] for subtask in revision.patch.add}
    failed = [subtask for subtask in plan.subtasks if results[subtask.id].status == "failed"]
    shown = [
        subtask
        for subtask in failed or plan.subtasks
        if results[subtask.id].status != "contradicted"
        and subtask.id.isidentifier()
        and subtask.id not in acted
        and subtask.id not in tried
    ]
    ids, aliases = [subtask.id for subtask in plan.subtasks], team.all_tools.aliases
    choices = {}
    for subtask in shown:
        scope = _scope(team, [*state["inputs"], *ids[: ids.index(subtask.id)]])
        if not failed and (tool := aliases.get(subtask.tool or "", "")) in scope.tools:
            scope = Scope({tool: scope.tools[tool]}, [], scope.ids)
        if scope:
            choices[subtask.id] = scope
    if not choices:
        return Patch()
    problems = [f"Problem: {preview(p.observation, small.RESULT_CHARS)}" for p in state["contradictions"]]
    ask = prompts.join(
        team.description,
        prompts.section("Plan", "\n".join(write_subtask(s, aliases) for s in shown)),
        _lines(*problems, instructions),
    )

    def build(reader: Reader) -> Patch:
        # Copying a call back mends nothing, and must not let it go ahead on a false assumption.
        changed = [s for s in reader.subtasks if s.id not in ids or _work(s) != _work(plan[s.id])]
        check(patch := Patch(add=changed))
        return patch

    def prompt(scale: float) -> list[BaseMessage]:
        return [*small.REPLANNER, HumanMessage(ask)]

    rules = patch_grammar(choices)
    return await compose(site, model, "replanner", place, prompt, feedback, team, state["inputs"], build, grammar=rules)


def responder_prompt(state: PlannerState, player: Player, scale: float) -> list[BaseMessage]:
    found = [
        (subtask.task, text.removeprefix("[contradicted] "))  # or the mark ends up in the answer
        for subtask in cast(Plan, state["plan"]).subtasks
        for text in result_texts([state["results"][subtask.id]]).values()
    ]
    share = fair_share([len(text) for _, text in found], int(small.RESULTS_CHARS * scale))
    size = max(min(share, small.RESULT_CHARS), 40)
    results = "\n\n".join(f"{preview(task, 200)}\n{cut(text, size)}" for task, text in found)
    ask = prompts.join(prompts.section("Results", results or state["answer"] or ""), _goal(state, player))
    return [*small.RESPONDER, HumanMessage(ask)]


def _work(subtask: Subtask) -> object:
    return subtask.task if subtask.args is None else (subtask.tool, subtask.args)


def _scope(team: Team, ids: list[str]) -> Scope:
    tools = {tool.alias: tool.parameters for tool in team.loops[DEFAULT].tools} if DEFAULT in team.loops else {}
    return Scope(tools, [name for name in team.workers if name != DEFAULT], ids)


def _goal(state: PlannerState, player: Player) -> str:
    """Instructions come last, where a small model heeds them. Examples come first, or it takes their goal."""
    goal = extras.goal_text(turn_of(state).goal, "", state.get("preferences", ()))
    return prompts.join(player.examples, _lines(goal, player.rules, standing_orders(state)))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
