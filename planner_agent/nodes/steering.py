"""What a steer means for a run that ends without having dealt with it, and for a `rerun` of a steered run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from planner_agent.facts import Earlier, Revised, Steered
from planner_agent.nodes.turn import PlannerRun
from planner_agent.plan import Patch
from planner_agent.results import Problem, Revision
from planner_agent.runtime.run import CallContext
from planner_agent.scheduling.announcing import announce_fact
from planner_agent.text import preview


def not_followed(message: str) -> str:
    return f'The instruction "{preview(message, 300)}" could not be followed, so nothing more was begun.'


def taken_over(earlier: Earlier, of_kin: Sequence[str], left_to_it: Sequence[str]) -> list[Revised]:
    """A `rerun` begins with the steers that its result shows, so that every role is told them.

    Others may have been given since: to that run or its reruns, or to the run that was left unfinished just before
    this one. The plan does not allow for those, so they halt it.
    """
    unchanged = Patch(answer=earlier.planned.plan.answer)

    def revised(message: str, followed: bool) -> Revised:
        problem = Problem(kind="steer", observation=message)
        return Revised(Revision(patch=unchanged, problems=[problem], followed=followed), is_taken_over=True)

    facts = [revised(message, followed=True) for message in earlier.steers]
    if unknown := list(((Counter(of_kin) | Counter(left_to_it)) - Counter(earlier.steers)).elements()):
        facts += [revised(message, followed=False) for message in unknown]
        facts[-1] = replace(facts[-1], note="\n".join(map(not_followed, unknown)))  # none is heard after a halt
    return facts


async def close_steers(ctx: CallContext, run: PlannerRun) -> tuple[list[Steered], dict[str, Any]]:
    """Take no more steers. Gives those that came to a run which could not go on, and the update that lists them."""
    await run.steers.close(ctx.scope)
    now = run.scheduler.state
    left = run.steers.after(now.steers_done)
    revisions = [Revision(patch=Patch(), problems=[steer.problem], followed=False) for steer in left]
    for revision in revisions:
        announce_fact(ctx, Revised(revision))
    return left, {"revisions": [*now.revisions, *revisions]} if left else {}
