"""What a steer means for the plan, and for a run that ends without having dealt with it."""

from typing import Any

from planner_agent.facts import Revised, Steered
from planner_agent.nodes.turn import PlannerRun
from planner_agent.plan import Patch, Plan
from planner_agent.plan.names import helpers_of
from planner_agent.results import Revision
from planner_agent.runtime.run import CallContext
from planner_agent.scheduling.announcing import announce_fact
from planner_agent.text import preview


def with_dependants(patch: Patch, plan: Plan) -> Patch:
    """A dropped subtask takes with it what rests on it, unless the patch rewrites that, and its own inner calls."""
    planned, written = {each.id: each for each in plan.subtasks}, {each.id: each for each in patch.add}
    graph = plan.to_networkx()
    gone, stack = set(), [id for id in patch.drop if id in planned]
    while stack:
        if (id := stack.pop()) not in gone and id not in written:
            gone.add(id)
            stack += graph.succ[id]
    helpers = {helper for id in gone for helper in helpers_of(id, planned)} - written.keys()
    staying = (each for id, each in (planned | written).items() if id not in gone and id not in helpers)
    needed = {name for each in staying for name in each.needs} & helpers
    gone |= helpers - needed
    drop = dict.fromkeys([*patch.drop, *(id for id in planned if id in gone)])
    return patch.model_copy(update={"drop": list(drop)})


def not_followed(message: str) -> str:
    return f'The instruction "{preview(message, 300)}" could not be followed, so nothing more was begun.'


async def close_steers(ctx: CallContext, run: PlannerRun) -> tuple[list[Steered], dict[str, Any]]:
    """Take no more steers. Gives those that came to a run which could not go on, and the update that lists them."""
    await run.steers.close(ctx.scope)
    now = run.scheduler.state
    left = run.steers.after(now.steers_done)
    revisions = [Revision(patch=Patch(), problems=[steer.problem]) for steer in left]
    for revision in revisions:
        announce_fact(ctx, Revised(revision))
    return left, {"revisions": [*now.revisions, *revisions]} if left else {}
