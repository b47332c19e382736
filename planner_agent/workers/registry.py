"""An agent's tools and workers: what a plan may name, and who runs it."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from textwrap import indent

import networkx as nx
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from planner_agent import prompts
from planner_agent.citations import asks_for_citations
from planner_agent.compat.agents import tools_of
from planner_agent.errors import PlanError, SetupError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.models.model import Model
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.calls import Signature, Vocabulary, own_tool
from planner_agent.plan.code import names_in
from planner_agent.plan.dag import ends_of, unknown
from planner_agent.plan.names import Before
from planner_agent.plan.printing import def_line
from planner_agent.plan.subtask import is_computed
from planner_agent.plan.wire import Reader
from planner_agent.prompts import extras
from planner_agent.react.approval import Approvals, InterruptOn, Reach
from planner_agent.react.built_in import note_on
from planner_agent.react.loop import Policy, ReactLoop
from planner_agent.react.protocols import ToolMode
from planner_agent.react.stages import GraphWithTools
from planner_agent.react.standalone import ReactGraph
from planner_agent.react.subgraph import ReactSubgraph
from planner_agent.react.tool_listing import Listing
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.runtime.graph import Graph
from planner_agent.runtime.run import Approver
from planner_agent.workers.sub_plans import PLANNER, SubPlanner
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
        self.plans: dict[str, Plan] = {}
        """The saved plans that a line may call, by name."""
        self.readings: dict[Hashable, tuple[list[Subtask], str | None]] = {}
        """The subtasks and templates that saved plans' texts have come to with these tools."""
        self.subgraphs: dict[str, ReactSubgraph] = {}
        """Of the workers that are the ReAct graph. The others are foreign code."""

        def as_worker(loop: ReactLoop, worker: Worker) -> ReactLoop:
            """The loop under the agent's and the worker's settings as well as its own."""
            return replace(
                loop,
                instructions=prompts.join(system_prompt, loop.instructions, worker.instructions),
                examples=[*loop.examples, *worker.examples] if loop.examples else worker.examples,
                policy=loop.policy or policy_for(loop.model),
            )

        for name, worker in self.workers.items():
            runner = worker.runner
            if isinstance(worker, SubPlanner):
                continue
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
        # One of each name, the default worker's if it has one.
        named = {tool.name: tool for loop in reversed(self.loops.values()) for tool in loop.tools}
        self.all_tools = Toolbox(named.values())
        self.reach = Reach()
        for name, worker in self.workers.items():
            self.reach |= Reach.of_tools(self.loops[name].tools) if name in self.loops else _reach_of(worker.runner)
        self._approvals = Approvals(interrupt_on, self.reach)

    def add_plan(self, plan: Plan) -> None:
        """It has been checked against these tools, and the plans that it calls have been opened."""
        acts = any(map(self.vocabulary.may_act, plan.subtasks))
        signature = Signature(plan.name, list(plan.parameters), acts, plan=plan)
        self.plans[plan.name] = plan
        self.readings.clear()
        vars(self)["vocabulary"] = replace(self.vocabulary, tools={**self.vocabulary.tools, plan.name: signature})

    def calls_plan(self, subtask: Subtask) -> bool:
        """Whether it is the line that called a saved plan, and gives that plan's value.

        It goes by the `task`, which a label can change. So it may decide what is shown, but never what runs.
        """
        callee, bracket, _ = subtask.task.partition("(")
        return subtask.compute is not None and bool(bracket) and callee in self.plans

    @property
    def read_only(self) -> bool:
        foreign = [worker for name, worker in self.workers.items() if name not in self.loops]
        tools = [tool for loop in self.loops.values() for tool in loop.tools]
        return all(worker.read_only for worker in foreign) and not any(tool.effects for tool in tools)

    def subgraph_for(self, subtask: Subtask) -> ReactSubgraph | None:
        """None if its worker is foreign code."""
        subgraph = self.subgraphs.get(subtask.worker or DEFAULT)
        return subgraph.without_tools if subgraph and subtask.ask else subgraph

    def planned_tool(self, subtask: Subtask) -> Tool | None:
        loop = self.loops.get(subtask.worker or DEFAULT)
        return loop.tools.get(subtask.tool) if loop and subtask.tool else None

    def tools_called_in(self, texts: Iterable[str]) -> list[str]:
        """The tools that text which is no valid plan seems to call."""
        names = [name for text in texts for name in re.findall(r"(?<!\w)(\w++)\(", text)]
        names += [each.tool or "" for name in set(names) & self.plans.keys() for each in self.plans[name].subtasks]
        tools = map(self.all_tools.get, names)
        return list(dict.fromkeys(tool.name for tool in tools if tool))

    def is_function(self, subtask: Subtask) -> bool:
        """Whether its worker is a function, or a sub-plan, which may likewise give a value that no model has seen."""
        if self.has_sub_plan(subtask):
            return True
        runner = self.workers[subtask.worker or DEFAULT].runner
        return runner is not None and not isinstance(runner, Runnable) and not is_computed(subtask)

    def has_sub_plan(self, subtask: Subtask) -> bool:
        return isinstance(self.workers.get(subtask.worker or DEFAULT), SubPlanner)

    def may_cite(self, subtask: Subtask) -> bool:
        return self.has_sub_plan(subtask) or asks_for_citations(subtask.output_schema)

    def is_one_effect(self, subtask: Subtask) -> bool:
        """Whether running it is sure to be a call with effects. What a ReAct worker will call is not known."""
        name = subtask.worker or DEFAULT
        if is_computed(subtask):
            return False
        if name not in self.loops:
            return not (self.workers[name].read_only or isinstance(self.workers[name].runner, Graph))
        tool = self.planned_tool(subtask)
        return bool(tool and tool.effects and not tool.is_agent and subtask.args is not None)

    def resource_of(self, subtask: Subtask) -> object:
        """The exclusive resource that its planned call uses, or None."""
        tool = self.planned_tool(subtask)
        return tool.slots if tool and tool.stateful else None

    def approvers(self, subtask: Subtask) -> tuple[Approver, ...]:
        """The agent's rules, and then its worker's own."""
        loop = self.loops.get(subtask.worker or DEFAULT)
        rules = [self._approvals, loop.approvals] if loop else [self._approvals]
        return tuple(each for each in rules if each.names)

    def reader(self, inputs: Collection[str], before: Before | None = None) -> Reader:
        return Reader(self.vocabulary, inputs, before)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        signatures = dict(self.all_tools.signatures)
        for name, loop in self.loops.items():
            for alias, signature in loop.tools.signatures.items():
                if signature != signatures.get(alias):
                    signatures[own_tool(name, alias)] = signatures[own_tool(name, signature.name)] = signature
        actors = [name for name, worker in self.workers.items() if name not in self.loops and not worker.read_only]
        unnamed = [None] if DEFAULT in actors else []
        return Vocabulary(signatures, self.types, workers_act=not self.read_only, foreign_actors={*actors, *unnamed})

    @cached_property
    def description(self) -> str:
        """For the planner."""
        types = [f"{name}({', '.join(cls.model_fields)})" for name, cls in self.types.items()]
        default = self.loops[DEFAULT].tools if DEFAULT in self.loops else self.tools
        own = {
            name: [tool for tool in loop.tools if not _is_same(tool, default.get(tool.name))]
            for name, loop in self.loops.items()
        }
        listing = Listing([*default, *(tool for tools in own.values() for tool in tools)])
        lines = []
        for name, worker in self.workers.items():
            if name != DEFAULT:
                lines.append(f"{name}: {worker.description}".rstrip(": "))
                lines += [indent(listing.line(tool), "  ") for tool in own.get(name, ())]
                if name in self.loops and (built_in := self.loops[name].tools.built_in) != default.built_in:
                    lines += [indent(line, "  ") for line in note_on(built_in)]
        return prompts.join(
            prompts.section("Tools", "\n".join([*map(listing.line, default), *note_on(default.built_in)])),
            prompts.section('Workers, chosen with .by("name"), each with any tools of its own', "\n".join(lines)),
            prompts.section(extras.PLANS, "\n".join(map(_plan_line, self.plans.values()))),
            listing.shared,
            "\n".join([extras.TYPES, *types]) if types else None,
        )

    def faults_in(self, subtask: Subtask) -> list[str]:
        name = subtask.worker or DEFAULT
        if name == PLANNER and name not in self.workers:
            return [
                f"Subtask {subtask.id!r} names the worker {PLANNER!r}, but the limit max_depth allows no sub-plan at "
                "this depth. Plan its steps here, or leave it to the default worker."
            ]
        if subtask.tool and self.has_sub_plan(subtask):
            return [f"Subtask {subtask.id!r} names a tool, but the worker {PLANNER!r} takes only a task in words."]
        if subtask.tool in self.plans:
            return [f"Subtask {subtask.id!r} names the plan {subtask.tool!r}, which only a line of text can call."]
        if name not in self.workers:
            return [f"Subtask {subtask.id!r} names an {unknown(name, self.workers, 'worker')}"]
        if name not in self.loops and (subtask.ask or subtask.until is not None):
            return [f"Subtask {subtask.id!r} uses `ask` or `until`, which the worker {name!r} cannot do."]
        if subtask.tool and name in self.loops and not self.loops[name].tools.get(subtask.tool):
            if owners := [other for other, loop in self.loops.items() if loop.tools.get(subtask.tool)]:
                return [f"Subtask {subtask.id!r} uses {subtask.tool!r}, which only the worker {owners[0]!r} has."]
            known = self.loops[name].tools.signatures
            return [f"Subtask {subtask.id!r} uses an {unknown(subtask.tool, known, 'tool')}"]
        return []

    def check(self, plan: Plan, inputs: Collection[str], limits: Limits, known_good: Collection[str] = ()) -> None:
        """Raise `PlanError` unless these workers can run the plan. `known_good` are subtasks that it had before."""
        if len(plan.subtasks) > limits.max_subtasks:
            raise PlanError(f"The plan has {len(plan.subtasks)} subtasks; max_subtasks is {limits.max_subtasks}.")
        known = dict.fromkeys([*(subtask.id for subtask in plan.subtasks), *inputs])
        in_answer = names_in(plan.answer) if plan.answer else ()
        problems = [
            f"The answer refers to an {unknown(name, known, 'subtask or input')}"
            for name in in_answer
            if name not in known
        ]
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
        if problems := problems or self._premises_on_effects(plan, known_good) or self._unguarded(plan, known_good):
            raise PlanError(*problems)

    def _unguarded(self, plan: Plan, known_good: Collection[str]) -> list[str]:
        """An effect waits for every check above it. The reader sees to that, but a plan in Python must say it."""
        new = [subtask for subtask in plan.subtasks if subtask.id not in known_good]
        checks = [(n, subtask) for n, subtask in enumerate(new) if subtask.check is not None]
        if not checks:
            return []
        graph, effects = plan.to_networkx(), {subtask.id for subtask in new if self.is_one_effect(subtask)}
        for n, check in checks:
            after = nx.descendants(graph, check.id)
            for each in new[n:]:
                if each.id in effects and each.id not in after and not nx.has_path(graph, each.id, check.id):
                    return [f"Subtask {each.id!r} has effects, so it must depend on the check {check.id!r} above it."]
        return []

    def _premises_on_effects(self, plan: Plan, known_good: Collection[str]) -> list[str]:
        """An assumption is judged from its subtask's result, which is too late to guard that subtask's own effect.

        It can only be meant to if nothing else rests on it, and may be if the call is about earlier results.
        """
        ids, ends = {subtask.id for subtask in plan.subtasks}, set(ends_of(plan))
        return [
            f"Subtask {subtask.id!r} calls {callee}, which has effects, and its assumption would be judged only "
            "afterwards. Put the assumption on a subtask that it depends on, or on a task that reads its result. "
            f"If {callee} only reads, mark it `read_only`."
            for subtask in plan.subtasks
            if subtask.assumes
            and subtask.id not in known_good
            and (callee := self._judged_afterwards(subtask))
            and self.is_one_effect(subtask)
            and (subtask.id in ends or not ids.isdisjoint(subtask.needs))
        ]

    def _judged_afterwards(self, subtask: Subtask) -> str | None:
        """The tool or function from whose reply its assumption is judged. With no model, a function judges it."""
        if self.is_function(subtask):
            return f"the worker {subtask.worker or DEFAULT!r}" if self.model else None
        return subtask.tool if self.planned_tool(subtask) else None


def _plan_line(plan: Plan) -> str:
    signature = def_line(plan.name, plan.parameters).removeprefix("def ").removesuffix(":")
    gives = "" if plan.answer is None else f" -> {extras.REPORT}"
    return f"{signature}{gives}: {' '.join(plan.goal.split())}".removesuffix(": ")


def _reach_of(runner: object) -> Reach:
    if isinstance(runner, GraphWithTools):
        return runner.reach
    names, asked = tools_of(runner)
    return Reach(frozenset(names & asked), frozenset(names - asked))


def _is_same(tool: Tool, other: Tool | None) -> bool:
    return other is not None and other.line == tool.line
