"""An agent's tools and workers: what a plan may name, and how one attempt at a subtask is run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from langgraph.types import Interrupt
from pydantic import BaseModel

from planner_agent import prompts
from planner_agent.errors import PlanError, SetupError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.dag import unknown
from planner_agent.plan.wire import Reader
from planner_agent.prompts import extras
from planner_agent.react.approval import InterruptOn
from planner_agent.react.forms import ToolMode
from planner_agent.react.graph import ReactGraph
from planner_agent.react.job import Job, Move
from planner_agent.react.loop import React
from planner_agent.react.observing import steps_of
from planner_agent.react.tools import Toolbox
from planner_agent.results import Status, SubtaskResult
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.io import Stopped
from planner_agent.runtime.run import Paused, Site
from planner_agent.scheduling.messages import Finished
from planner_agent.scheduling.workers import Runner, Worker, run_foreign

DEFAULT = "default"
Workers = Mapping[str, Worker | Runner]


class Team:
    def __init__(
        self,
        model: Model | None,
        tools: Sequence[ToolLike] = (),
        workers: Workers | None = None,
        system_prompt: str = "",
        interrupt_on: InterruptOn | None = None,
        tool_mode: ToolMode | None = None,
        types: Mapping[str, type[BaseModel]] | None = None,
    ) -> None:
        self.model, self.tools, self.types = model, Toolbox(tools), types or {}
        given = {DEFAULT: Worker(), **(workers or {})}
        self.workers = {name: w if isinstance(w, Worker) else Worker(w) for name, w in given.items()}
        self.loops: dict[str, React] = {}
        for name, worker in self.workers.items():
            if isinstance(worker.runner, ReactGraph):
                loop = worker.runner.loop
                asked = {**loop.approvals.rules, **(interrupt_on or {})}
                self.loops[name] = loop.within(system_prompt, asked)
            elif worker.runner is None:
                self.loops[name] = React(
                    model if worker.model is None else Model.of(worker.model),
                    self.tools if worker.tools is None else Toolbox(worker.tools),
                    prompts.join(system_prompt, worker.instructions),
                    interrupt_on,
                    worker.tool_mode or tool_mode,
                    examples=worker.examples,
                )
            elif not (callable(worker.runner) or hasattr(worker.runner, "invoke")):
                raise SetupError(f"The worker {name!r} must be a Worker, a compiled graph or a function.")
        self.all_tools = Toolbox({t.name: t for loop in self.loops.values() for t in loop.tools}.values())
        for name in interrupt_on or {}:
            if name not in self.all_tools.aliases:  # a misspelt name would let the call through unasked
                raise SetupError(f"interrupt_on names an {unknown(name, self.all_tools.aliases, 'tool')}")

    @property
    def read_only(self) -> bool:
        foreign = [worker for name, worker in self.workers.items() if name not in self.loops]
        return all(worker.read_only for worker in foreign) and not any(tool.effects for tool in self.all_tools)

    def reader(self, inputs: Collection[str]) -> Reader:
        return Reader(self.all_tools.signatures, inputs, self.types)

    @cached_property
    def description(self) -> str:
        """For the planner."""
        types = [f"{name}({', '.join(cls.model_fields)})" for name, cls in self.types.items()]
        default = self.loops[DEFAULT].tools if DEFAULT in self.loops else self.tools
        lines = []
        for name, worker in self.workers.items():
            if name != DEFAULT:
                lines.append(f"{name}: {worker.description}".rstrip(": "))
                own = list(self.loops[name].tools) if name in self.loops else []
                lines += [f"  {tool.line}" for tool in own if default.get(tool.name) is None]
        return prompts.join(
            prompts.section("Tools", "\n".join(tool.line for tool in default)),
            prompts.section('Workers, chosen with .by("name"), each with any tools of its own', "\n".join(lines)),
            "\n".join([extras.TYPES, *types]) if types else None,
        )

    def faults_in(self, subtask: Subtask) -> list[str]:
        name = subtask.worker or DEFAULT
        if name not in self.workers:
            return [f"Subtask {subtask.id!r} names an {unknown(name, self.workers, 'worker')}"]
        if subtask.tool and name in self.loops and not self.loops[name].tools.get(subtask.tool):
            if owners := [other for other, loop in self.loops.items() if loop.tools.get(subtask.tool)]:
                return [f"Subtask {subtask.id!r} uses {subtask.tool!r}, which only the worker {owners[0]!r} has."]
            known = self.loops[name].tools.signatures
            return [f"Subtask {subtask.id!r} uses an {unknown(subtask.tool, known, 'tool')}"]
        return []

    def check(self, plan: Plan, inputs: Collection[str], limits: Limits) -> None:
        """Raise `PlanError` unless this team can run the plan."""
        if len(plan.subtasks) > limits.max_subtasks:
            raise PlanError(f"The plan has {len(plan.subtasks)} subtasks; max_subtasks is {limits.max_subtasks}.")
        known = dict.fromkeys([*(subtask.id for subtask in plan.subtasks), *inputs])
        problems = []
        for subtask in plan.subtasks:
            problems += self.faults_in(subtask)
            for name in (name for name in subtask.needs if name not in known):
                problems.append(f"Subtask {subtask.id!r} refers to an {unknown(name, known, 'subtask or input')}")
            if subtask.id in inputs:
                problems.append(f"{subtask.id!r} names both a subtask and an input. Rename the subtask.")
            if isinstance(subtask.for_each, list) and len(subtask.for_each) > limits.max_subtasks:
                problems.append(f"Subtask {subtask.id!r} has more items than max_subtasks={limits.max_subtasks}.")
            if len(problems) >= 10:
                break
        if problems:
            raise PlanError(*problems)

    async def run(self, site: Site, job: Job) -> Finished:
        """One attempt, to wherever it stops. Only a fault of set-up, or a bug, is raised."""
        name = job.subtask.worker or DEFAULT
        moves: list[Move] = []

        def stopped(status: Status, error: str | None = None) -> Finished:
            steps = steps_of([move for move in moves if move.steps or not move.requests])
            return Finished(site.key, SubtaskResult(id=job.id, status=status, error=error, steps=steps))

        try:
            if name in self.loops:
                return Finished(site.key, await self.loops[name].run(site, job, moves))
            return Finished(site.key, await run_foreign(site, job, name, self.workers[name]))
        except Paused as paused:
            return replace(stopped("waiting"), questions=[_from(job.id, each) for each in paused.questions])
        except (Unfinishable, Refused) as error:
            return replace(stopped("failed", str(error)), mendable=False)
        except Stopped:
            return stopped("pending")


def _from(subtask: str, question: Interrupt[Any]) -> Interrupt[Any]:
    """A request from a worker's own middleware says which subtask it is about, as ours do."""
    if not (isinstance(question.value, dict) and "action_requests" in question.value):
        return question
    value = {**question.value, "subtask": question.value.get("subtask") or subtask}
    return Interrupt(value, question.id, response_schema=question.response_schema)
