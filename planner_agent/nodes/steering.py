"""What a steer means for a run that ends without having dealt with it."""

from typing import Any

from planner_agent.facts import Revised, Steered
from planner_agent.nodes.turn import PlannerRun
from planner_agent.plan import Patch
from planner_agent.results import Revision
from planner_agent.runtime.run import CallContext
from planner_agent.scheduling.announcing import announce_fact
from planner_agent.text import preview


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
