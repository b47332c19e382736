"""The plan, and the patch that revises it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Self

import networkx as nx
from pydantic import BaseModel, ConfigDict, Field, model_validator

from planner_agent.errors import PlanError
from planner_agent.plan.code import names_in
from planner_agent.plan.mermaid import mermaid
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import is_name


def unknown(name: str, known: Collection[str], kind: str) -> str:
    """The end of a sentence about a name that does not exist, with the likeliest fix."""
    if close := get_close_matches(name, list(known)[:1000], n=1):
        return f"unknown {kind} {name!r}. Did you mean {close[0]!r}?"
    return f"unknown {kind} {name!r}. Known: {', '.join(list(known)[:30]) or 'none'}."


def _missing(id: str, ids: Collection[str]) -> str:
    if (fan_out := id.partition("[")[0]) in ids:  # the likeliest id would stand for all of the items
        return f"{id!r}, which is one item of {fan_out!r}. Write that line again with a filter, or reject the call."
    return unknown(id, ids, "subtask")


def _repeats(subtasks: Iterable[Subtask]) -> list[str]:
    counts = Counter(subtask.id for subtask in subtasks)
    return [f"The id {id!r} is used {n} times; give each subtask its own." for id, n in counts.items() if n > 1]


def _reached(graph: "nx.DiGraph[str]", ids: Collection[str]) -> set[str]:
    if missing := [id for id in ids if id not in graph]:
        raise PlanError(f"The plan has an {unknown(missing[0], graph, 'subtask')}")
    return {edge[1] for edge in nx.edge_bfs(graph, ids)} if ids else set()


class Patch(BaseModel):
    """A revision. An added subtask whose id exists replaces that subtask."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    add: list[Subtask] = []
    drop: list[str] = []
    redo: list[str] = []
    """Subtasks that run again, and make their calls with effects again."""
    keep: list[str] = []
    """Subtasks that stay as they are: a finished one keeps its result, and one on a false premise goes on."""
    answer: str | None = None
    """The revised plan's template. The one before is always discarded."""

    def __bool__(self) -> bool:
        return bool(self.add or self.drop or self.redo or self.keep)


class Source(BaseModel):
    """The text that a plan was read from."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: str
    file: str = ""
    lines: tuple[int, ...] | None = None
    """The number that each line has in the file, where that is not its own."""

    def place(self, line: int | None = None) -> str:
        """The start of a sentence about the text, or about one of its lines."""
        if line and self.lines is not None:
            line = self.lines[line - 1] if line <= len(self.lines) else None
        if self.file:
            return f"{self.file}, line {line}: " if line else f"{self.file}: "
        return f"Line {line}: " if line else ""


def _is_empty(value: Any) -> bool:
    return not value


class Plan(BaseModel):
    """A goal and a DAG of subtasks. Building an invalid one raises `PlanError`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    goal: str = ""
    subtasks: list[Subtask] = []
    answer: str | None = None
    """A template: code that gives the answer's text, so that no model call need write it."""
    name: str = Field(default="", exclude_if=_is_empty)
    parameters: dict[str, Parameter] = Field(default={}, exclude_if=_is_empty)
    """What a run must be given in `inputs`, in order. `{name}` in the goal stands for one."""
    source: Source | None = Field(default=None, exclude_if=_is_empty, repr=False)
    """A run reads this again with its agent's tools. It is no part of what makes two plans equal."""

    @classmethod
    def parse(cls, text: str, file: str = "") -> "Plan":
        """The plan that a text in the plan language gives. Errors name the line, and `file` if there is one."""
        from planner_agent.plan.parsing import parsed, source_of_text  # the reader builds on this module

        if not isinstance(text, str):
            raise PlanError(f"Plan.parse takes a plan's text, not a {type(text).__name__}.")
        return parsed(source_of_text(text, str(file)))

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> "Plan":
        """The plan that a function in the plan language gives. Its source is read, and it is never called."""
        from planner_agent.plan.functions import source_of_function
        from planner_agent.plan.parsing import parsed

        return parsed(source_of_function(function))

    def to_text(self) -> str:
        """The text that `parse` reads back as this plan."""
        from planner_agent.plan.printing import plan_text

        return plan_text(self)

    @property
    def free_names(self) -> list[str]:
        """The inputs that its subtasks and its template use."""
        ids = {subtask.id for subtask in self.subtasks}
        used = [*(name for subtask in self.subtasks for name in subtask.needs), *names_in(self.answer or "0")]
        return [name for name in dict.fromkeys(used) if name not in ids]

    @property
    def all_parameters(self) -> dict[str, Parameter]:
        """`parameters`, and the inputs that it uses without declaring them, as a model's plan does."""
        return self.parameters | {name: Parameter() for name in self.free_names if name not in self.parameters}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Plan):
            return NotImplemented
        is_same = all(getattr(self, key) == getattr(other, key) for key in ("goal", "name", "answer", "subtasks"))
        return is_same and list(self.all_parameters.items()) == list(other.all_parameters.items())

    @model_validator(mode="after")
    def _check(self) -> Self:
        graph = self.to_networkx()
        problems = _repeats(self.subtasks)
        if self.name and (self.name == "_" or not is_name(self.name)):
            problems.append(f"A plan's name must be one that a function could have, not {self.name!r}.")
        problems += [f"{name!r} names both a subtask and a parameter." for name in self.parameters if name in graph]
        if self.answer is not None:
            try:
                names_in(self.answer)
            except PlanError as error:
                raise PlanError(f"{error} An `answer` is code, so text in it needs quotes of its own.") from None
        for subtask in self.subtasks:
            for name in subtask.depends_on:
                if name not in graph and len(problems) < 20:
                    problems.append(f"Subtask {subtask.id!r} depends on {unknown(name, graph, 'subtask')}")
        if loops := list(nx.nodes_with_selfloops(graph)):
            problems += [f"Subtask {id!r} depends on itself." for id in loops]
        elif not nx.is_directed_acyclic_graph(graph):
            knot = next(part for part in nx.strongly_connected_components(graph) if len(part) > 1)
            cycle = [edge[0] for edge in nx.find_cycle(graph.subgraph(knot), min(knot))]
            problems.append(f"These subtasks form a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one link.")
        if problems:
            raise PlanError(*problems)
        return self

    def __getitem__(self, id: str) -> Subtask:
        for subtask in self.subtasks:
            if subtask.id == id:
                return subtask
        raise KeyError(id)

    def apply(self, patch: Patch) -> "Plan":
        """The revised plan. A replacement keeps its place; new subtasks go last."""
        kept = {subtask.id: subtask for subtask in self.subtasks}
        problems = _repeats(patch.add)
        problems += [f"The patch drops {_missing(id, kept)}" for id in patch.drop if id not in kept]
        gone = set(patch.drop) - {subtask.id for subtask in patch.add}
        kept |= {subtask.id: subtask for subtask in patch.add}
        subtasks = [subtask for id, subtask in kept.items() if id not in gone]
        for word, ids in (("redo", patch.redo), ("keep", patch.keep)):
            problems += [f"`{word}` names {_missing(id, kept)}" for id in ids if id not in kept]
            problems += [f"The patch both drops {id!r} and names it in `{word}`." for id in ids if id in gone]
        problems += [f"The patch names {id!r} in both `redo` and `keep`." for id in patch.redo if id in patch.keep]
        problems += [
            f"Subtask {subtask.id!r} still needs {name!r}, which is dropped. Drop or replace it too."
            for subtask in subtasks
            for name in subtask.needs
            if name in gone
        ]
        if problems:
            raise PlanError(*problems)
        return Plan(**{**dict(self), "subtasks": subtasks, "answer": patch.answer})

    def diff(self, other: "Plan") -> Patch:
        """The patch that turns this plan into `other`."""
        mine, theirs = ({subtask.id: subtask for subtask in plan.subtasks} for plan in (self, other))
        add = [subtask for id, subtask in theirs.items() if mine.get(id) != subtask]
        return Patch(add=add, drop=[id for id in mine if id not in theirs])

    def levels(self) -> list[list[str]]:
        """Ids by depth: the subtasks of one level do not depend on each other."""
        return list(nx.topological_generations(self.to_networkx()))

    def critical_path(self, durations: Mapping[str, float] | None = None) -> list[str]:
        """The longest chain. Without `durations`, every subtask counts as 1."""
        graph = self.to_networkx()
        length: dict[str, float] = {}
        before: dict[str, str | None] = {}
        for id in nx.topological_sort(graph):
            previous = before[id] = max(graph.pred[id], key=length.__getitem__, default=None)
            own = 1 if durations is None else durations.get(id, 0)
            length[id] = own + (0 if previous is None else length[previous])
        path = []
        last = max(reversed(length), key=length.__getitem__, default=None)
        while last is not None:
            path.append(last)
            last = before[last]
        return path[::-1]

    def descendants(self, *ids: str) -> set[str]:
        """Every subtask that needs one of `ids`, directly or not."""
        return _reached(self.to_networkx(), ids)

    def ancestors(self, *ids: str) -> set[str]:
        """Every subtask that one of `ids` needs, directly or not."""
        return _reached(self.to_networkx().reverse(copy=False), ids)

    def to_networkx(self) -> "nx.DiGraph[str]":
        """A graph with an edge from each dependency to its dependant. Nodes carry their `subtask`."""
        graph: nx.DiGraph[str] = nx.DiGraph(goal=self.goal)
        graph.add_nodes_from((subtask.id, {"subtask": subtask}) for subtask in self.subtasks)
        # networkx would create a node for a name that is an input, or unknown.
        graph.add_edges_from((name, s.id) for s in self.subtasks for name in s.needs if name in graph)
        return graph

    @classmethod
    def from_networkx(cls, graph: "nx.DiGraph[Any]", goal: str | None = None) -> "Plan":
        """Edges become dependencies. A node's attributes are its `subtask`, or `Subtask` fields."""
        subtasks = []
        for node, attributes in graph.nodes(data=True):
            fields = dict(attributes.get("subtask", {"task": str(node)}))
            fields |= {name: value for name, value in attributes.items() if name in Subtask.model_fields}
            listed = fields.get("depends_on", [])
            fields |= {"id": str(node), "depends_on": []}
            implied = Subtask(**fields).needs
            edges = [str(name) for name in graph.pred[node]]
            fields["depends_on"] = [name for name in edges if name in listed or name not in implied]
            subtasks.append(Subtask(**fields))
        return cls(goal=graph.graph.get("goal", "") if goal is None else goal, subtasks=subtasks)

    def to_mermaid(self) -> str:
        """The DAG as a Mermaid flowchart."""
        return mermaid(self.to_networkx(), self.answer)

    def to_svg(self) -> str:
        """The DAG as a self-contained SVG document."""
        from planner_agent.view import show  # view/ builds on plan/, so it loads on first use

        return show(self).to_svg()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from planner_agent.view import show

        return show(self)._repr_mimebundle_()


def ends_of(plan: Plan) -> list[str]:
    """The subtasks that no other needs, in their order."""
    needed = {name for subtask in plan.subtasks for name in subtask.needs}
    return [subtask.id for subtask in plan.subtasks if subtask.id not in needed]
