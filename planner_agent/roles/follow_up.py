"""The responder's own second try at a look-up that found too little.

Handing that to the planner would take one more model call, and two prompts that list every tool and result.
It is only for an agent that cannot act, since in any other, what is found may call for an effect.
"""

from dataclasses import dataclass
from functools import cached_property

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.limits import Limits
from planner_agent.plan import Patch, Subtask
from planner_agent.plan.subtask import is_one_call
from planner_agent.questions import QUESTION
from planner_agent.roles.situation import Situation
from planner_agent.workers.registry import WorkerRegistry


@dataclass(frozen=True)
class FollowUp:
    registry: WorkerRegistry
    situation: Situation

    @property
    def gap_rule(self) -> str:
        """What the responder is to reply if something is missing."""
        return prompts.GAP_OR_CALLS.format(tools=" or ".join(self._tools)) if self._tools else prompts.GAP

    def patch_in(self, gap: str, limits: Limits) -> Patch | None:
        """None unless each line of the gap is a further call of those tools, which needs no other result."""
        situation = self.situation
        if not any(f"{tool}(" in gap for tool in self._tools):
            return None
        calls = list(filter(None, (line.strip("`-* \t") for line in gap.splitlines())))
        reader = self.registry.reader(situation.inputs, situation.before())
        # With names, they do not wait for each other.
        reader.feed("".join(f"more{n} = {call}\n" for n, call in enumerate(calls, 1)) + "end")
        try:
            reader.close()
            patch = reader.patch
            self.registry.check(situation.plan.apply(patch), situation.inputs, limits, situation.results)
        except PlanError:
            return None
        reads = [each for each in patch.add if self._tool_of(each) in self._tools and not each.needs]
        return patch if len(reads) == len(calls) and patch == Patch(add=reads) else None

    @cached_property
    def _tools(self) -> list[str]:
        """Those that the plan has read from. The results show how they are called."""
        situation = self.situation
        taken = (subtask for subtask in situation.plan.subtasks if situation.results[subtask.id].taken)
        return list(dict.fromkeys(filter(None, map(self._tool_of, taken))))

    def _tool_of(self, subtask: Subtask) -> str | None:
        tool = self.registry.planned_tool(subtask) if is_one_call(subtask) and not subtask.worker else None
        return tool.alias if tool and tool.name != QUESTION else None
