"""A plan that a person, or a node of the user's own, has written into the state."""

from planner_agent.facts import Planned, Revised
from planner_agent.nodes.partial import cut_short
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turn import PlannerRun, turn_of
from planner_agent.plan import Patch, Plan
from planner_agent.results import Problem, Revision
from planner_agent.roles.given import bound
from planner_agent.roles.planner import as_plan
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.workers.registry import WorkerRegistry


def edited_plan(run: PlannerRun, state: PlannerState) -> Plan | None:
    """The state's plan, if the scheduler does not know it."""
    if state.get("plan") is None:
        return None
    plan, known = as_plan(state["plan"]), run.scheduler.state.plans
    # After a crash the journal may hold revisions that the state does not show yet.
    candidates = known[len(state.get("revisions", [])) :] or known[-1:]
    if any(each is plan or digest(each.subtasks) == digest(plan.subtasks) for each in candidates):
        return None
    return plan


async def adopt_edits(ctx: CallContext, run: PlannerRun, state: PlannerState, registry: WorkerRegistry) -> None:
    """Tell the scheduler what has been done to the state's plan since it last looked."""
    scheduler, plan = run.scheduler, edited_plan(run, state)
    problems = list(scheduler.state.problems.values())
    if plan is not None:  # the scheduler knows a plan from text as the agent's tools have made it
        plan = edited_plan(run, {**state, "plan": bound(plan, registry, state["inputs"])})
    if plan is None:
        if problems and turn_of(state).next == "replan":  # the user's own edge has gone past the re-plan
            await scheduler.record(ctx, Revised(Revision(patch=Patch(), problems=problems)))
        return
    if scheduler.state.plans:
        patch = scheduler.state.plans[-1].diff(plan)
        untouched = {each.id for each in plan.subtasks} - {each.id for each in patch.add}
        registry.check(plan, state["inputs"], run.limits, untouched)
        problems = problems or [Problem(kind="edit", observation="The plan was edited.")]
        await scheduler.record(ctx, Revised(Revision(patch=patch, problems=problems), is_edit=True))
        return
    registry.check(plan, state["inputs"], run.limits)
    if not run.journal.events:
        ctx.emit("run_started", goal=turn_of(state).goal, origin=ctx.run.id)
    await scheduler.record(ctx, cut_short(Planned(plan), state.get("up_to"), registry))
