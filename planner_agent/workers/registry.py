"""An agent's tools and workers: what a plan may name, and who runs it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pydantic import BaseModel

from planner_agent import prompts
from planner_agent.errors import PlanError, SetupError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.models.model import Model
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.dag import unknown
from planner_agent.plan.wire import Reader
from planner_agent.prompts import extras
from planner_agent.react.approval import Approvals, InterruptOn
from planner_agent.react.loop import Policy, ReactLoop
from planner_agent.react.protocols import ToolMode
from planner_agent.react.standalone import ReactGraph
from planner_agent.react.subgraph import ReactSubgraph
from planner_agent.react.tools import Toolbox
from planner_agent.workers.worker import Runner, Worker

DEFAULT = "default"
Workers = Mapping[str, Worker | Runner]


class WorkerRegistry:
    def __init__(
        self,
        model: Model | None,
        tools: Sequence[ToolLike] = (),
        workers: Workers | None = None,
        system_prompt: str = "",
        interrupt_on: InterruptOn | None = None,
        tool_mode: ToolMode | None = None,
        types: Mapping[str, type[BaseModel]] | None = None,
        policy_for: Callable[[Model | None], Policy | None] = lambda model: None,
    ) -> None:
        """`types` are those that a planner may give to subtasks. `policy_for` suits a ReAct loop to its model."""
        self.model, self.tools, self.types = model, Toolbox(tools), types or {}
        given = {DEFAULT: Worker(), **(workers or {})}
        self.workers = {name: each if isinstance(each, Worker) else Worker(each) for name, each in given.items()}
        self.subgraphs: dict[str, ReactSubgraph] = {}
        """Of the workers that are the ReAct graph. The others are foreign code."""

        def as_worker(loop: ReactLoop, worker: Worker) -> ReactLoop:
            """The loop under the agent's and the worker's settings as well as its own."""
            return replace(
                loop,
                instructions=prompts.join(system_prompt, loop.instructions, worker.instructions),
                approvals=Approvals({**loop.approvals.rules, **(interrupt_on or {})}),
                examples=[*loop.examples, *worker.examples] if loop.examples else worker.examples,
                policy=loop.policy or policy_for(loop.model),
            )

        for name, worker in self.workers.items():
            runner = worker.runner
            if runner is None:
                loop = ReactLoop(
                    model if worker.model is None else Model.of(worker.model),
                    self.tools if worker.tools is None else Toolbox(worker.tools),
                    tool_mode=worker.tool_mode or tool_mode,
                )
                self.subgraphs[name] = ReactSubgraph(as_worker(loop, worker))
            elif isinstance(runner, ReactGraph):
                self.subgraphs[name] = ReactSubgraph(as_worker(runner.loop, worker), runner.options, runner.config)
            elif not (callable(runner) or hasattr(runner, "invoke")):
                raise SetupError(f"The worker {name!r} must be a Worker, a compiled graph or a function.")

        self.loops = {name: subgraph.loop for name, subgraph in self.subgraphs.items()}
        self.all_tools = Toolbox({tool.name: tool for loop in self.loops.values() for tool in loop.tools}.values())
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
        """Raise `PlanError` unless these workers can run the plan."""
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
