"""The act step: the calls of one move, checked, approved and made side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage

from planner_agent.limits import MAX_CALLS_A_TURN
from planner_agent.plan.dag import unknown
from planner_agent.prompts.evidence import OBSERVATION_CHARS
from planner_agent.react.approval import Approvals
from planner_agent.react.job import Job, Move, Request
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import observations
from planner_agent.results import Call, Step
from planner_agent.runtime.calls import perform
from planner_agent.runtime.codec import digest
from planner_agent.runtime.effects import Parked
from planner_agent.runtime.io import Stopped
from planner_agent.runtime.run import CacheEntry, Paused, Site
from planner_agent.text import arguments_text, preview

REPEAT = "You have made this exact call already, so it was not repeated. Use its result, or try something else."
READ_MORE = "read_more"


def is_refused_repeat(step: Step) -> bool:
    return isinstance(step.observation, str) and step.observation == REPEAT


def tool_state(job: Job, moves: Sequence[Move], beside: Sequence[Request] = ()) -> dict[str, Any]:
    """What a tool sees as the graph's state. `calls` are those that succeeded, then those `beside` it in its turn."""
    made = [s.call for move in moves for s in move.steps if s.call and s.outcome == "ok"]
    calls = made + [Call(name=r.name, args=r.args) for r in beside]
    return {
        "messages": job.conversation or [HumanMessage(job.subtask.task)],
        "goal": job.goal,
        "subtask": job.subtask,
        "inputs": job.values,
        "calls": calls,
    }


@dataclass(frozen=True)
class Acting:
    site: Site
    job: Job
    moves: Sequence[Move]
    """The last one is the move to carry out."""
    tools: Toolbox
    approvals: Approvals

    @property
    def _turn(self) -> int:
        return len(self.moves) - 1

    async def run(self) -> list[Step]:
        move = self.moves[-1]
        requests = [self._checked(request, move.requests[:n]) for n, request in enumerate(move.requests)]
        reviewed = self.approvals.review(self.site, self._turn, requests, tool_state(self.job, self.moves))
        # Calls to a stateful tool keep their order; all others have a lane each.
        lanes: dict[object, list[int]] = {}
        for n, (request, _) in enumerate(reviewed):
            tool = self.tools.get(request.name)
            lanes.setdefault(tool if tool and tool.stateful else n, []).append(n)
        site = replace(self.site, io=self.site.io.child(), outer=self.site.outer or self.site.io)
        steps: dict[int, Step] = {}
        halts: list[Paused | Parked] = []

        async def lane(numbers: list[int]) -> None:
            for n in numbers:
                try:
                    steps[n] = await self._step(site, n, *reviewed[n])
                except (Paused, Parked) as halt:
                    return halts.append(halt)
                except Stopped:
                    return self.site.io.check()
                if steps[n].outcome == "contradiction":
                    site.io.stop()  # or a sibling would wait at the gate that this has just shut
            return None

        await site.io.gather(*(partial(lane, numbers) for numbers in lanes.values()))
        if halts and not any(step.outcome == "contradiction" for step in steps.values()):
            questions = [q for halt in halts if isinstance(halt, Paused) for q in halt.questions]
            raise Paused(*questions) if questions else halts[0]
        unmade = Step(observation="Not completed, because another call contradicted the plan.", outcome="error")
        made = [steps.get(n) or self._about(request, unmade) for n, (request, _) in enumerate(reviewed)]
        return [made[0].model_copy(update={"thought": move.thought}), *made[1:]]

    def _checked(self, request: Request, before: Sequence[Request]) -> Request:
        tool = self.tools.get(request.name)
        if request.fault or request.name == READ_MORE:
            return request
        if tool is None:
            return replace(request, fault=f"That is an {unknown(request.name, self.tools.signatures, 'tool')}")
        args = request.args
        if self.moves[-1].message:
            args = {key: self._referent(value) for key, value in args.items()}
        fault = tool.fault_in(args)
        if len(before) >= MAX_CALLS_A_TURN:
            fault = f"Only {MAX_CALLS_A_TURN} calls are made in one turn."
        elif self._is_repeat(tool, args, [r.args for r in before if r.name == request.name]):
            fault = REPEAT
        return Request(request.id, tool.name, args, fault)

    def _referent(self, value: Any) -> Any:
        name = value.get("$ref") if isinstance(value, dict) and len(value) == 1 else None
        return self.job.values.get(name, value) if isinstance(name, str) else value

    def _is_repeat(self, tool: Tool, args: dict[str, Any], beside: list[dict[str, Any]]) -> bool:
        steps = [step for move in self.moves for step in move.steps if step.call and not is_refused_repeat(step)]
        # A stateful tool may rightly get the same call again, unless it has stopped changing anything.
        steps = [step for step in (steps[-2:] if tool.stateful else steps) if step.call and step.call.name == tool.name]
        if not steps and not (beside and tool.effects):
            return False
        name = digest(args)
        same = [step for step in steps if step.call and digest(step.call.args) == name]
        made = name in map(digest, beside) or any(step.outcome == "ok" or tool.is_agent for step in same)
        if made and tool.effects and not tool.stateful:
            return True
        return len(same) >= 2 and digest(same[-1].observation) == digest(same[-2].observation)

    def _about(self, request: Request, step: Step) -> Step:
        return step.model_copy(update={"call": Call(name=request.name, args=request.args)})

    async def _step(self, site: Site, n: int, request: Request, answer: Step | None) -> Step:
        tool, began = self.tools.get(request.name), site.run.clock
        about = {"tool": request.name, "args": arguments_text(request.args)}
        if request.name == READ_MORE:
            answer = self._read_more(request.args)
        elif request.fault or tool is None:
            answer = Step(observation=request.fault or f"There is no tool {request.name!r}.", outcome="error")
        entry = self._cache_entry(site, tool, request) if tool and not answer else None
        answer = await entry.get() if entry else answer
        if answer:
            step = self._about(request, answer)
        else:
            assert tool

            def on_start() -> None:
                nonlocal began
                began = site.run.clock
                site.emit("tool_started", **about)

            call = Call(name=tool.name, args=request.args, effects=tool.effects)
            guarded = call.model_copy(update={"effects": False}) if tool.is_agent else call
            state = tool_state(self.job, self.moves, self.moves[-1].requests[:n])
            code = tool.code(request.args, request.id, state, site.run.limits.tool_timeout)
            step = await perform(site, (self._turn, n), guarded, replace(code, on_start=on_start))
            step = step if guarded is call else step.model_copy(update={"call": call})
            if entry and step.outcome == "ok":
                await entry.set(step)
        ended = {"seconds": site.run.clock - began, "outcome": step.outcome, "observation": preview(step.observation)}
        site.emit_once(f"{self._turn}.{n}", "tool_ended", **about, **ended)
        return step

    def _cache_entry(self, site: Site, tool: Tool, request: Request) -> CacheEntry | None:
        # An effect may have changed what is read, and a worker that asks again wants news.
        if not tool.identity or any(each.run.ledger for each in site.lineage):
            return None
        entry = site.cache_entry(tool.identity, request.args)
        earlier = (step.call for move in self.moves for step in move.steps if step.call and step.call.name == tool.name)
        return None if entry and any(digest(call.args) == digest(request.args) for call in earlier) else entry

    def _read_more(self, args: dict[str, Any]) -> Step:
        sources = self.job.sources | observations(self.moves)
        source, start = str(args.get("source")), args.get("start", 0)
        if source not in sources or not isinstance(start, int):
            return Step(observation=f"Give a whole number and one of: {', '.join(sources)}"[:1000], outcome="error")
        text, end = sources[source], start + OBSERVATION_CHARS - 200
        return Step(observation=text[start:end] + (f"\n[More from start={end}]" if end < len(text) else ""))
