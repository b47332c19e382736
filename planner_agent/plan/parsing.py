"""From the text that a person wrote to a plan.

What a line means depends on the tools: their parameters in order, and which have effects. So a text is read twice.
`Plan.parse` reads it without them, and the plan keeps the text. A run reads it again with its agent's `Vocabulary`.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import networkx as nx

from planner_agent.errors import PlanError
from planner_agent.plan.calls import Vocabulary, callee, names_in_call, with_arguments_named
from planner_agent.plan.code import names_in
from planner_agent.plan.dag import Patch, Plan, Source, unknown
from planner_agent.plan.exact import are_same, exact_subtask, with_keys_sorted
from planner_agent.plan.expressions import forgotten_f
from planner_agent.plan.names import Before, Names
from planner_agent.plan.outline import Outline, Statement, outline_of, reported_at
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.patching import completed, recalled
from planner_agent.plan.statements import Translator
from planner_agent.plan.subtask import ERROR, LAST, Subtask, is_computed, is_one_call
from planner_agent.plan.syntax import call, parse, unparse
from planner_agent.plan.values import value_of

NO_TOOLS = Vocabulary(is_known=False)
RESULT = "result"
"""The name of what `return` gives, unless that is the template."""
_GIVE_TEXT = ("join", "format", "strip", "replace", "upper", "lower")
_MOST_PROBLEMS = 10


@dataclass
class Reading:
    """What the statements of a text come to."""

    source: Source
    vocabulary: Vocabulary
    names: Names
    subtasks: list[Subtask] = field(default_factory=list)
    template: str | None = None
    directives: dict[str, list[str]] = field(default_factory=lambda: {"drop": [], "redo": [], "keep": []})
    statements: dict[str, Statement] = field(default_factory=dict)
    """By id, where each subtask is from."""
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._translator = Translator(self.vocabulary, self.names)
        self._returns = False  # if so, `answer` is a name like any other
        self._waits: dict[str, list[str]] = {}  # what the order of lines adds to the subtasks that are spelt out

    def read(self, statements: list[Statement]) -> "Reading":
        braced = []
        self._returns = bool(statements) and isinstance(statements[-1].node, ast.Return)
        for written in statements:
            statement = Statement(written.line, with_arguments_named(written.node, self.vocabulary))
            try:
                with reported_at(self.source, statement.line, statement):
                    subtasks = self._translate(statement.node, written is statements[-1])
            except PlanError as error:
                self.problems += error.problems
                continue
            self.subtasks += subtasks
            self.statements |= dict.fromkeys((subtask.id for subtask in subtasks), statement)
            braced += [(statement, name) for name in self._translator.braced]
        if self._waits:
            self._add_waits()
        self.problems += [
            f"{self.source.place(statement.line)}A string lacks its `f`: {forgotten_f(name)}."
            for statement, name in braced
            if name in self.names and self.statements.get(name) is not statement
        ]
        return self

    def checked(self) -> "Reading":
        if self.problems:
            raise PlanError(*self.problems[:_MOST_PROBLEMS])
        return self

    def place_of(self, subtask: Subtask) -> str:
        """The start of a sentence about it. In a block, that names the line of its call."""
        if not (statement := self.statements.get(subtask.id)):
            return ""
        name = "task" if subtask.args is None else subtask.task.partition("(")[0]
        calls = [node for node in ast.walk(statement.node) if callee(node) == name]
        same = [node for node in calls if unparse(node) == subtask.task]
        return self.source.place(statement.line_of([*same, *calls, statement.node][0]))

    def free_names(self) -> list[str]:
        """Those that no line gives a value. `n = n + 1` as the first mention of `n` needs one, too."""
        used = [name for each in self.subtasks for name in each.needs if name == each.id or name not in self.statements]
        used += [name for name in names_in(self.template or "0") if name not in self.statements]
        return [name for name in dict.fromkeys(used) if name not in self.names.planned]

    def with_recalled(self) -> list[Subtask]:
        return [*recalled(self.subtasks, self.template, self.names), *self.subtasks]

    def patch(self) -> Patch:
        patch = Patch.model_validate({"add": self.with_recalled(), "answer": self.template, **self.directives})
        return completed(patch, self.names, self._translator.acting)

    def _translate(self, node: ast.stmt, is_last: bool) -> list[Subtask]:
        if any(isinstance(each, ast.Return) for each in _own_parts(node)) and not (
            is_last and isinstance(node, ast.Return)
        ):
            raise ValueError("`return` must be the last line, outside any block; write `return a if test else b`")
        if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
            raise ValueError("a plan has no `yield`; return a list")
        match node:
            case ast.Return(value=None | ast.Constant(value=None)) | ast.Pass():
                return []
            case ast.Raise() | ast.If(body=[ast.Raise()], orelse=[]):
                raise ValueError('a plan has no `raise`; write assert condition, "why"')
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=ast.Name(id="Subtask")) as spelt_out):
                return [self._exact(name, spelt_out)]
            case ast.Assign(targets=[ast.Name(id="answer")]) if self._returns:
                pass
            case ast.Return(value=value) | ast.Assign(targets=[ast.Name(id="answer")], value=value) if (
                value and _is_template(value, is_returned=isinstance(node, ast.Return))
            ):
                if not is_last:
                    raise ValueError("the answer must be the last line")
                self.template = self._template(value)
                return []
            case ast.Return(value=ast.expr() as value):
                node = ast.Assign([ast.Name(RESULT, ast.Store())], value)
            case ast.Expr(value=ast.Call(func=ast.Name(id="drop" | "redo" | "keep" | "remember" as word)) as value) if (
                word not in self.vocabulary.tools and (self.vocabulary.is_known or word in ("drop", "remember"))
            ):
                if word == "remember" or not self.names.planned:
                    raise ValueError(f"`{word}` has no place in a plan that is written by hand")
                self.directives[word] += map(self.names.planned_id, names_in_call(value))
                return []
            case ast.Expr() | ast.AnnAssign(value=None) if not _does_something(node):
                raise ValueError("it does nothing. A comment begins with #")
        for name, suffix in ((LAST, "until"), (ERROR, "otherwise")):
            if name in self.names.inputs and _is_read_under(node, name, suffix):
                raise ValueError(f"with .{suffix}, `{name}` has a meaning of its own; give the parameter another name")
        return self._translator.subtasks(node)

    def _template(self, node: ast.expr) -> str:
        match node:
            case ast.Call(func=ast.Name(id="Template"), args=[ast.Constant(value=str()) | ast.JoinedStr() as text]):
                code: str = value_of(text)
                names_in(code)  # raises if it cannot be read
                return code
        return self._translator.template(node)

    def _exact(self, name: str, node: ast.Call) -> Subtask:
        """A line of the same kind is translated in its place, so that it has its part in the order of lines."""
        subtask = exact_subtask(name, node)
        like: ast.expr = call("task", ast.Constant(""))
        if subtask.check is not None and "check" not in self.vocabulary.tools:
            like = call("check", ast.Constant(True))
        elif is_computed(subtask) or subtask.ask:
            like = ast.Constant(None)
        elif is_one_call(subtask):
            like = next(
                (call(alias) for alias, tool in self.vocabulary.tools.items() if tool.name == subtask.tool), like
            )
        (stand_in,) = self._translator.subtasks(ast.Assign([ast.Name(name, ast.Store())], like))
        id = stand_in.id if name in self.statements else name
        if waits := [other for other in stand_in.depends_on if other not in subtask.needs]:
            self._waits[id] = waits
        return subtask.model_copy(update={"id": id})

    def _add_waits(self) -> None:
        """After a repair, a check may stand above the call that it tests. That call cannot wait for it."""
        graph = Plan.model_construct(subtasks=self.subtasks).to_networkx()
        places = {subtask.id: n for n, subtask in enumerate(self.subtasks)}
        is_in_order = all(places[need] < places[id] for need, id in graph.edges)
        for id, waits in self._waits.items():
            below = set() if is_in_order else nx.descendants(graph, id)
            subtask, added = self.subtasks[places[id]], [other for other in waits if other not in below]
            graph.add_edges_from((other, id) for other in added)
            self.subtasks[places[id]] = subtask.model_copy(update={"depends_on": [*subtask.depends_on, *added]})


def _own_parts(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _own_parts(child)


def _is_read_under(statement: ast.stmt, name: str, suffix: str) -> bool:
    """A loop's name holds in its whole call, and a fallback's only in that."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == suffix:
            parts = (each for part in ([node] if suffix == "until" else node.args) for each in ast.walk(part))
            if any(isinstance(each, ast.Name) and each.id == name for each in parts):
                return True
    return False


def _does_something(statement: ast.stmt) -> bool:
    """A few words of prose may be valid Python, too."""
    return isinstance(statement, ast.Expr) and any(
        isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(statement)
    )


def _is_template(node: ast.expr, is_returned: bool) -> bool:
    """Whether it begins with a string. What is returned must also end up as one."""
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr() | ast.Call(func=ast.Name(id="Template")):
            return True
        case ast.IfExp(body=first) | ast.BinOp(left=first) | ast.BoolOp(values=[first, *_]):
            return _is_template(first, is_returned)
        case ast.Call(func=ast.Attribute(value=first, attr=method)) if method in _GIVE_TEXT or not is_returned:
            return _is_template(first, is_returned)
    return False


def source_of_text(text: str, file: str = "") -> Source:
    return Source(text=text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), file=file)


def reading_of(
    source: Source, vocabulary: Vocabulary, inputs: Collection[str], before: Before | None = None, first: str = ""
) -> Reading:
    """The body of a text, after the lines `first`. Its faults are in `problems`."""
    outline = _outline_of(source)
    statements = [*(Statement(outline.line, node) for node in parse(first)), *outline.statements]
    return Reading(source, vocabulary, Names(inputs, before or Before())).read(statements)


@lru_cache(32)
def _outline_of(source: Source) -> Outline:
    return outline_of(source)


def parsed(source: Source) -> Plan:
    """The plan, as far as it can be known without the tools."""
    outline = _outline_of(source)
    parameters = outline.parameters
    reading = reading_of(source, NO_TOOLS, parameters or ()).checked()
    free = [name for name in reading.free_names() if name not in (parameters or ())]
    if parameters is None:
        parameters = dict.fromkeys(free, Parameter())
        reading = reading_of(source, NO_TOOLS, free).checked() if free else reading
    elif free:
        known = [*parameters, *(id for id in reading.statements if id not in free)]
        raise PlanError(
            *(f"{_first_use(source, name)}It uses an {unknown(name, known, 'name')}" for name in free[:_MOST_PROBLEMS])
        )
    try:
        return Plan(
            name=outline.name,
            goal=outline.goal,
            parameters=parameters,
            subtasks=reading.subtasks,
            answer=reading.template,
            source=source,
        )
    except PlanError as error:
        raise PlanError(*(f"{source.place()}{problem}" for problem in error.problems)) from None


as_parsed = lru_cache(32)(parsed)
"""Only to compare with, since it is shared."""


def says_the_same(source: Source, plan: Plan) -> bool:
    """Whether the plan's subtasks are still those of its text."""
    try:
        original = as_parsed(source)
    except PlanError:
        return False
    ones, others = original.subtasks, plan.subtasks
    return original.answer == plan.answer and (
        are_same(ones, others) or are_same(list(map(with_keys_sorted, ones)), list(map(with_keys_sorted, others)))
    )


def place_of(plan: Plan, name: str) -> str:
    """The start of a sentence about a parameter: where its text first has it."""
    if not (plan.source and says_the_same(plan.source, plan)):
        return ""
    outline = _outline_of(plan.source)
    return _first_use(plan.source, name) if outline.parameters is None else plan.source.place(outline.line)


def _first_use(source: Source, name: str) -> str:
    for statement in _outline_of(source).statements:
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Name) and node.id == name:
                return source.place(statement.line_of(node))
    return source.place()
