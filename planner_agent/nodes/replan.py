"""The re-planning node. `schedule` also runs it beside the work that is still going on."""

from collections.abc import Callable, Coroutine
from typing import Any, cast

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.nodes import small
from planner_agent.nodes.answering import account
from planner_agent.nodes.drafting import Feedback, Rejected, compose, reviewed
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import goal_text, turn_of
from planner_agent.plan import Patch, Plan
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts.evidence import blocks, result_texts
from planner_agent.results import Problem, Revision, SubtaskResult, by_id
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.codec import digest
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Paused, Site
from planner_agent.scheduling.messages import Revised
from planner_agent.scheduling.progress import Progress, problems_json
from planner_agent.scheduling.team import Team
from planner_agent.text import arguments_text, preview

_SCALE = 0.25  # of the room that results get when the answer is written from them


class ReplanNode:
    def __init__(self, player: Player, team: Team, limits: Limits, review: bool) -> None:
        self._player, self._team, self._limits, self._review = player, team, limits, review
        self._system = prompts.join(prompts.REPLANNER, team.description, player.instructions)

    async def __call__(self, io: IO, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        turn = turn_of(state)
        site = await turn.enter(io, config, self._limits)
        progress = Progress.of(site.run, state.get("inputs", {}))
        machine = progress.machine
        if state["contradictions"] and machine.replans == turn.replans:  # else it was saved just before a crash
            try:
                await progress.record(site, await self.prepare(state, site, progress, state["contradictions"])())
            except Paused as paused:
                return account(site) | {"turn": await turn.pause(site, "replan", paused.questions)}
        revised = {"plan": machine.plans[-1], "revisions": list(machine.revisions), "contradictions": []}
        return revised | {"turn": turn.then("schedule", replans=machine.replans)}

    def prepare(
        self, state: PlannerState, site: Site, progress: Progress, problems: list[Problem]
    ) -> Callable[[], Coroutine[Any, Any, Revised]]:
        """Look at the run as it is now. What is returned may take its time while the run moves on."""
        machine = progress.machine
        plan, number = machine.plans[-1], machine.replans
        now = {"plan": plan, "results": machine.results(), "revisions": list(machine.revisions)}
        seen = cast(PlannerState, {"inputs": {}, **state, **now, "contradictions": problems})
        place = (number, digest([problem.subtask for problem in problems]))

        def check(patch: Patch) -> None:
            self._team.check(plan.apply(patch), seen["inputs"], self._limits)

        async def write(round: int, feedback: Feedback) -> Patch:
            return await self._write(site, seen, (*place, round), feedback, check)

        async def revise() -> Revised:
            patch, note = Patch(), ""
            if number >= self._limits.max_replans:
                note = f"The limit max_replans={self._limits.max_replans} was reached."
            elif self._player:
                site.emit_once(f"replan {number}", "replan_started", problems=problems_json(problems))
                try:
                    patch = await write(0, [])
                    if patch and self._review:
                        patch = await reviewed(site, ("revision", number), patch, check, write)
                    note = "" if patch else "The re-planner found no other way."
                except (PlanError, Unfinishable, Refused, Rejected) as error:
                    patch, note = Patch(), f"The plan was not revised. {preview(str(error), 600)}"
            return Revised(Revision(patch=patch, problems=problems), note)

        return revise

    async def _write(
        self, site: Site, state: PlannerState, place: Any, feedback: Feedback, check: Callable[[Patch], None]
    ) -> Patch:
        player = self._player
        if not player.model:
            said = [HumanMessage(fault) for _, fault in feedback]
            given = await player.call(site, place, {**state, "messages": [*state.get("messages", []), *said]})
            check(patch := Patch.model_validate(given or {}))
            return patch
        if player.model.hints.get("small"):
            return await small.write_patch(
                site, player.model, place, feedback, self._team, state, player.instructions, check
            )

        def prompt(scale: float) -> list[BaseMessage]:
            return [SystemMessage(self._system), HumanMessage(self._situation(site, state, scale * _SCALE))]

        def build(reader: Reader) -> Patch:
            check(patch := Patch(add=reader.subtasks, drop=reader.drop))
            return patch

        return await compose(
            site, player.model, "replanner", place, prompt, feedback, self._team, state["inputs"], build
        )

    def _situation(self, site: Site, state: PlannerState, scale: float) -> str:
        plan, results = cast(Plan, state["plan"]), state["results"]
        aliases = self._team.all_tools.aliases
        lines = [f"{preview(write_subtask(s, aliases))}  # {results[s.id].status}" for s in plan.subtasks]
        known = [results[s.id] for s in plan.subtasks if results[s.id].status in ("done", "contradicted", "failed")]
        effects = [
            f"{intent.subtask}: {intent.call.name}({arguments_text(intent.call.args)}): {outcome}"
            for intent, outcome in site.run.ledger.all()[-50:]
        ]
        every = by_id(results.values())
        return prompts.join(
            goal_text(state),
            prompts.section("Inputs, usable like ids", ", ".join(state["inputs"])),
            prompts.section("Plan", "\n".join(lines)),
            prompts.section("Results", blocks(result_texts(known), scale)),
            prompts.section("Calls with effects so far", "\n".join(effects)),
            prompts.section("Earlier problems", "\n".join(preview(r.observation, 300) for r in state["revisions"])),
            prompts.section(
                "Problems", "\n".join(_problem(p, every.get(p.subtask or "")) for p in state["contradictions"])
            ),
        )


def _problem(problem: Problem, result: SubtaskResult | None) -> str:
    text = f"{problem.kind}{f' in {problem.subtask}' if problem.subtask else ''}: {preview(problem.observation)}"
    last = next((step for step in reversed(result.steps) if step.call), None) if result else None
    if last and last.call and (seen := preview(last.observation, 1000)) not in text:
        text += f"\n  Its last call, {last.call.name}({arguments_text(last.call.args)}), gave: {seen}"
    return text
