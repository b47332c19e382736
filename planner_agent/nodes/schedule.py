"""The scheduling node."""

from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END

from planner_agent.errors import PlannerError
from planner_agent.limits import Limits
from planner_agent.nodes.answering import account
from planner_agent.nodes.replan import ReplanNode
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import as_plan, attachments, begin, leave, updated
from planner_agent.plan import Patch, Plan
from planner_agent.react.job import Job
from planner_agent.results import InDoubt, Problem, Revision, RunStatus, by_id
from planner_agent.runtime.codec import digest
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Site
from planner_agent.runtime.turn import Turn
from planner_agent.scheduling.driver import Driver, Executor
from planner_agent.scheduling.machine import Machine
from planner_agent.scheduling.messages import Planned, Revised
from planner_agent.scheduling.progress import Progress
from planner_agent.scheduling.team import Team
from planner_agent.text import arguments_text, preview, storable


class ScheduleNode:
    def __init__(
        self, team: Team, limits: Limits, replanner: ReplanNode | None, executor: Executor | None = None
    ) -> None:
        self._team, self._limits, self._replanner, self._executor = team, limits, replanner, executor or team

    async def __call__(self, io: IO, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        turn = state.get("turn")
        plan = None if state.get("plan") is None else as_plan(state["plan"])
        if turn and plan and not plan.subtasks:
            return {}  # the planner has answered by itself
        update: dict[str, Any] = {}
        if turn is None or turn.next == END or (plan and turn.next == "respond" and _is_new(turn, plan)):
            # The plan comes from a node of the user's own.
            if plan is None:
                raise PlannerError('The schedule node needs a Plan in state["plan"].')
            goal = None if turn and state.get("goal") == turn.goal else state.get("goal")
            update = begin({**state, "goal": goal, "turn": None}, config)
            turn, plan = cast(Turn, update["turn"]), update["plan"]
        state = updated(state, update)
        site = await turn.open(io, config, self._limits)
        progress = Progress.of(site.run, state["inputs"])
        machine = progress.machine
        if plan:
            await self._adopt(site, progress, plan, state)
        elif not (machine.plans or progress.draft):
            return {"turn": turn.then("plan")}  # the run died while the plan was being written

        if machine.replans == turn.replans:  # an edit of the plan may have made the questions void
            turn.await_answer(site)
        job = partial(Job, goal=turn.goal, inputs=state["inputs"], today=turn.today)
        job = partial(job, preferences=state.get("preferences", []), attachments=attachments(state))
        replan = partial(self._replanner.prepare, state) if self._replanner else None
        await Driver(site, progress, self._executor, job, replan).run()

        in_doubt = site.run.ledger.in_doubt()
        update |= {
            "plan": machine.plans[-1] if machine.plans else Plan(goal=turn.goal),
            "results": machine.results(),
            "revisions": list(machine.revisions),
            "contradictions": list(machine.problems.values()),
            "in_doubt": in_doubt,
            **account(site),
        }
        turn = leave(turn, update["plan"], config).model_copy(update={"replans": machine.replans})
        questions = [question for asked in machine.waiting.values() for question in asked]
        if questions and not machine.problems:
            return update | {"turn": await turn.pause(site, "schedule", questions)}
        await site.run.journal.flush(io)
        status, reason = _verdict(machine, in_doubt)
        following = "replan" if machine.problems else "respond"
        return update | {"turn": turn.then(following), "status": None if machine.problems else status, "reason": reason}

    async def _adopt(self, site: Site, progress: Progress, plan: Plan, state: PlannerState) -> None:
        """Take up a plan that someone else wrote or changed in the state."""
        machine = progress.machine
        since = machine.plans[len(state.get("revisions", [])) :] or machine.plans[-1:]
        if any(known is plan or digest(known.subtasks) == digest(plan.subtasks) for known in since):
            if machine.problems and state["turn"] and state["turn"].next == "replan":
                # Sent back unchanged by the user's own edge: the problems stay unmended.
                unmended = Revision(patch=Patch(), problems=list(machine.problems.values()))
                await progress.record(site, Revised(unmended))
            return
        self._team.check(plan, state["inputs"], self._limits)
        if not machine.plans:
            if not site.run.journal.events:
                site.emit("run_started", goal=plan.goal)
            await progress.record(site, Planned(plan))
            return
        problems = list(machine.problems.values()) or [Problem(kind="edit", observation="The plan was edited.")]
        await progress.record(site, Revised(Revision(patch=machine.plans[-1].diff(plan), problems=problems)))


def _is_new(turn: Turn, plan: Plan) -> bool:
    """After finished work, a changed plan for the same goal extends it. Anything else is another turn."""
    return plan.goal not in ("", turn.goal) or digest(plan.model_copy(update={"goal": turn.goal})) == turn.left


def _verdict(machine: Machine, in_doubt: list[InDoubt]) -> tuple[RunStatus, str]:
    unmet = machine.unmet()
    causes = [result for result in unmet if result.status in ("failed", "contradicted")] or unmet
    causes = [result for result in causes if result.error not in machine.notes]
    gaps = [
        f"Subtask {r.id!r} {'was ' * (r.status != 'failed')}{r.status}: {preview(r.error, 600)}" for r in causes[:5]
    ]
    named = {result.id for result in causes[:5]}
    if rest := [result.id for result in unmet if result.id not in named]:
        gaps.append(f"Not done: {', '.join(rest[:10])}{f' and {len(rest) - 10} more' * (len(rest) > 10)}.")
    gaps += [
        f"In doubt: {d.call.name}({arguments_text(d.call.args)}) may or may not have taken effect." for d in in_doubt
    ]
    gaps += [f"Missing: {gap}" for gap in machine.gaps]
    if not (gaps or machine.halted):
        return "done", "The plan was carried out."
    results = by_id(machine.results().values()).values()
    anything = machine.plans and any(result.status in ("done", "contradicted") for result in results)
    return "partial" if anything else "failed", storable("\n".join([*gaps, *dict.fromkeys(machine.notes)]))
