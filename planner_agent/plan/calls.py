"""What one call and its suffixes mean: a tool's, `task`, `ask` or `check`."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from planner_agent.plan.code import ref, referent, referents, tree_of
from planner_agent.plan.dag import Plan, unknown
from planner_agent.plan.literals import is_damaged_path
from planner_agent.plan.pending import Pending, as_value, held, is_literal
from planner_agent.plan.refs import ITEM
from planner_agent.plan.schemas import NAMED_TYPE, Schema
from planner_agent.plan.subtask import Subtask, is_computed, is_one_call
from planner_agent.plan.syntax import identifier, is_name, rewrite, unparse
from planner_agent.plan.values import CONSTRUCTORS, source_of, value_of

SUFFIXES = frozenset(
    ["after", "answer", "assumes", "by", "each", "label", "otherwise", "partial", "returns", "then", "until", "using"]
)
_METHODS = frozenset([*dir(str), *dir(list), *dir(dict)])
_FLAGS = {"partial": "allow_partial", "answer": "final"}

Suffixes = list[tuple[str, ast.Call]]
Translate = Callable[[ast.expr], ast.expr]


@dataclass(frozen=True)
class Signature:
    """A tool as the language knows it: its real name, and its parameters in order."""

    name: str
    parameters: Sequence[str] = ()
    effects: bool = True
    exclusive: bool = False
    plan: Plan | None = None
    """The saved plan that a call opens into."""


@dataclass(frozen=True)
class Vocabulary:
    """What a plan may call."""

    tools: Mapping[str, Signature] = field(default_factory=dict)
    types: Mapping[str, Schema] = field(default_factory=dict)
    """What `.returns(Name)` may name."""
    workers_act: bool = True
    """Whether a `task` may make a call with effects."""
    is_known: bool = True
    """False for a text that is read before its tools are known. Any call is then taken to have effects."""
    foreign_actors: Collection[str | None] = ()
    """The workers that are foreign code with effects, whatever call they are handed. None is the default worker."""

    def tool(self, name: str, worker: str | None = None) -> Signature | None:
        own = self.tools.get(own_tool(worker, name)) if worker else None
        return own or self.tools.get(name) or next((tool for tool in self.tools.values() if tool.name == name), None)

    def call_acts(self, tool: Signature | None, worker: str | None) -> bool:
        return tool is None or tool.effects or worker in self.foreign_actors

    def may_act(self, subtask: Subtask) -> bool:
        tool = self.tool(subtask.tool, subtask.worker) if subtask.tool else None
        if tool and is_one_call(subtask):
            return self.call_acts(tool, subtask.worker)
        return self.workers_act and not (is_computed(subtask) or subtask.ask)


def position_of(argument: str) -> int | None:
    """Until its tool is known, an argument that is given by position is called `*0`, `*1` and so on."""
    return int(argument[1:]) if argument[:1] == "*" and argument[1:].isdecimal() else None


def with_arguments_named(statement: ast.stmt, vocabulary: Vocabulary) -> ast.stmt:
    """A subtask's `task` is the source of its call. With the names in it, that means the same without the tools."""

    def named(node: ast.AST) -> ast.AST | None:
        tool = vocabulary.tools.get(name := callee(node) or "") or (is_own_name(name) and vocabulary.tool(name))
        if not (tool and isinstance(node, ast.Call) and len(node.args) <= len(tool.parameters)):
            return None
        names = tool.parameters[: len(node.args)]
        if not all(map(is_name, names)) or any(isinstance(each, ast.Starred) for each in node.args):
            return None
        words = [*map(ast.keyword, names, node.args), *node.keywords]
        function = ast.Name(tool.name) if is_own_name(tool.name) else node.func
        return ast.copy_location(ast.Call(function, [], [rewrite(word, named) for word in words]), node)

    has_worker = any(isinstance(node, ast.Attribute) and node.attr == "by" for node in ast.walk(statement))
    return statement if has_worker else rewrite(statement, named)  # a worker's tool may have other parameters


def is_own_name(tool: str) -> bool:
    """Whether text is to have the tool's own name, and not the alias that is made for providers that want ASCII."""
    return not tool.isascii() and is_name(tool)


def own_tool(worker: str, alias: str) -> str:
    """The name under which a reader knows a worker's tool, where another worker has a different one of that name."""
    return f"{alias} of {worker}"


def unchain(node: ast.expr) -> tuple[ast.expr, Suffixes]:
    """What a chain of suffixes begins with, and the suffixes by name."""
    suffixes: Suffixes = []
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in SUFFIXES:
        if _is_namespace(node.func.value):
            break
        suffixes.insert(0, (node.func.attr, node))
        node = node.func.value
    return node, suffixes


def chain(head: ast.expr, suffixes: Suffixes) -> ast.expr:
    for method, call in suffixes:
        head = ast.Call(ast.Attribute(head, method), call.args, call.keywords)
    return head


def callee(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name
        case ast.Call(func=ast.Attribute(value=value, attr=name)) if _is_namespace(value):
            return name
    return None


def _is_namespace(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in ("functions", "tools")


def refuse_unknown_suffix(method: str) -> None:
    """For a method of a call's reply. Found only when the code runs, it would be too late."""
    if method not in _METHODS:
        raise _misfit(method)


def _misfit(method: str) -> ValueError:
    return ValueError(
        f"`.{method}(...)` does not fit; use .then(text), .assumes(text), .after(ids), .until(condition), "
        ".otherwise(value), .by(worker), .partial() or .answer()"
    )


@dataclass
class CallReader:
    """Reads one chain into a `Pending`."""

    vocabulary: Vocabulary
    inputs: Collection[str]
    translate: Translate
    """Gives an argument with its names resolved, and each call in it made a subtask."""
    pending: Pending = field(default_factory=lambda: Pending("value"))
    _shown: dict[str, ast.expr] = field(default_factory=dict)

    def read(self, head: ast.expr, suffixes: Suffixes, is_call: bool) -> Pending:
        pending, fields = self.pending, self.pending.fields
        if is_call:
            assert isinstance(head, ast.Call)
            worker = next((_name(call.args[0]) for method, call in suffixes if method == "by" and call.args), None)
            self._read_call(head, worker)
        else:
            pending.code["compute"] = self.translate(head)
        for method, call in suffixes:
            self._read_suffix(method, call)
        fields.setdefault("task", unparse(head))
        if "args" in pending.values and any(method == "then" for method, _ in suffixes):
            fields["follow_up"], pending.acts = True, self.vocabulary.workers_act
        if any(referent(value) != ITEM for value in self._shown.values()):
            is_spelt_out = isinstance(head, ast.Call) and any(word.arg == "given" for word in head.keywords)
            has_item = any(ITEM in referents(value) for value in self._shown.values())
            if "for_each" in fields and not (has_item or is_spelt_out):  # `given` takes the item's place
                self._shown[ITEM] = ref(ITEM)
            pending.values["given"] = self._shown
        return pending

    def _read_call(self, call: ast.Call, worker: str | None) -> None:
        pending, name = self.pending, callee(call)
        assert name
        tool, pending.callee = self.vocabulary.tool(name, worker), name
        match name, call.args:
            case "task", _:
                self._read_task(call)
                pending.acts = self.vocabulary.workers_act
            case "ask", _ if not tool:
                pending.fields["ask"] = True
                self._read_task(call)
            case "check", _ if not tool:
                self._read_check(_arguments(call))
            case "recall", [ast.Constant(value=str(result))] if not tool:
                pending.fields["recall"] = result
            case "code", [source] if not tool:
                pending.fields["compute"] = _text(source)
                tree_of(_text(source))
            case _:
                pending.fields["tool"] = tool.name if tool else name
                pending.values["args"] = self._tool_arguments(call, name, tool)
                pending.acts = self.vocabulary.call_acts(tool, worker)
                pending.is_exclusive = bool(tool and tool.exclusive)

    def _read_check(self, arguments: list[ast.expr]) -> None:
        if not 1 <= len(arguments) <= 2:
            raise ValueError('write check(condition, "what it means")')
        if isinstance(arguments[0], ast.GeneratorExp | ast.Tuple | ast.Lambda):
            raise ValueError('this condition is always true; write check(all(...), "why"), or check(a > b, "why")')
        self.pending.code["check"] = self.translate(arguments[0])
        if arguments[1:]:
            self.pending.fields["task"] = _sentence(arguments[1], lambda value: None)

    def _read_task(self, call: ast.Call) -> None:
        words = {word.arg: word.value for word in call.keywords}
        given = words.pop("given", ast.Dict([], []))
        is_ask = self.pending.fields.get("ask")
        fits = isinstance(given, ast.Dict) and (all(words) if is_ask else words.keys() <= {"after", "depends_on"})
        if not (call.args and fits):
            raise ValueError(f'write {callee(call)}("what to do", what it needs)')
        assert isinstance(given, ast.Dict)
        self._add_text(call.args[0], [*call.args[1:], *words.values()])
        self._shown |= {_text(key): self.translate(value) for key, value in zip(given.keys, given.values, strict=True)}

    def _add_text(self, text: ast.expr, uses: list[ast.expr]) -> None:
        self._extend("task", _sentence(text, self._show))
        for use in uses:
            is_ask = self.pending.fields.get("ask")
            parts = use.elts if isinstance(use, ast.List | ast.Tuple) else [use]
            for each in [use] if is_ask and not all(isinstance(part, ast.Name) for part in parts) else parts:
                if isinstance(each, ast.Constant) and not is_ask:
                    self._wait_for(each)
                else:
                    self._show(each)

    def _show(self, node: ast.expr) -> None:
        """A subtask's whole output is shown as a dependency, and any other value under its own source."""
        value = self.translate(node)
        id = value.id if isinstance(value, ast.Name) else referent(value)  # a later line may have a builtin's name
        is_asked_about = id in self.inputs and self.pending.fields.get("ask")  # and so must be shown whole
        if id not in (None, ITEM) and not is_asked_about and id in (referent(node), getattr(node, "id", None)):
            self._wait_for(node)
        else:
            self._shown[unparse(node)[:80]] = value

    def _wait_for(self, node: ast.expr) -> None:
        if isinstance(node, ast.List | ast.Tuple):
            for each in node.elts:
                self._wait_for(each)
            return
        value = self._by_name(node) if isinstance(node, ast.Constant | ast.JoinedStr) else self.translate(node)
        if isinstance(value, ast.Name):
            value = self._by_name(node)
        if referent(value) != ITEM and referent(value) not in self.inputs:
            self.pending.after.append(value)

    def _by_name(self, node: ast.expr) -> ast.expr:
        """Where only an id can be meant, though a constant or a builtin may have the same name."""
        value = self.translate(ast.Name(_name(node)))
        return ref(_name(node)) if isinstance(value, ast.Name | ast.Constant) else value

    def _read_suffix(self, method: str, call: ast.Call) -> None:
        pending = self.pending
        match method, _arguments(call):
            case "after", others:
                self._wait_for(ast.List(others))
            case "each", [ast.List() | ast.Tuple() as items]:
                self._once(method, "for_each", as_value(self.translate(items)))
            case "each", [source]:
                self._once(method, "for_each", referent(self._by_name(source)))
            case "then" | "label", [text, *uses]:
                self._add_text(text, uses)
            case "assumes", [text]:
                self._extend("assumes", _sentence(text, lambda value: None))
            case "by", [worker]:
                self._once(method, "worker", _name(worker))
                pending.acts = pending.acts or (self.vocabulary.workers_act and "args" not in pending.values)
            case "using", [name]:
                tool = self.vocabulary.tool(_name(name), pending.fields.get("worker"))
                self._once(method, "tool", tool.name if tool else _name(name))
            case "returns", [ast.Dict() as schema] if is_literal(literal := self.translate(schema)):
                self._once(method, "output_schema", as_value(literal))
            case "returns", [ast.Name() | ast.Constant() as name]:
                types = self.vocabulary.types
                if not self.vocabulary.is_known:
                    types = {_name(name): {NAMED_TYPE: _name(name)}}
                if _name(name) not in types:
                    raise ValueError(f"that is an unknown type {_name(name)!r}. Known: {', '.join(types) or 'none'}")
                self._once(method, "output_schema", types[_name(name)])
            case "partial" | "answer", []:
                pending.fields[_FLAGS[method]] = True
            case "until", [condition, *_] if len(call.args) == 1:
                pending.code["until"] = self.translate(condition)
                for word in call.keywords:
                    if word.arg not in ("every", "at_most") or not is_literal(word.value):
                        raise ValueError("write .until(condition, every=seconds, at_most=calls), with plain numbers")
                    pending.fields[word.arg] = as_value(word.value)
            case _:
                raise _misfit(method)

    def _extend(self, name: str, text: str) -> None:
        fields = self.pending.fields
        fields[name] = f"{fields[name]} {text}" if name in fields else text

    def _once(self, method: str, name: str, value: Any) -> None:
        if self.pending.fields.setdefault(name, value) != value:
            raise ValueError(f"`.{method}(...)` conflicts with what comes before it")

    def _tool_arguments(self, call: ast.Call, name: str, tool: Signature | None) -> dict[str, ast.expr]:
        parameters = tool.parameters if tool else ()
        if not self.vocabulary.is_known:
            parameters = [f"*{n}" for n in range(len(call.args))]
        if len(call.args) > len(parameters):
            if not tool:
                raise ValueError(f"that is an {unknown(name, self.vocabulary.tools, 'tool')}")
            raise ValueError(f"{name} takes only these arguments: {', '.join(parameters) or 'none'}")
        real = {identifier(key): key for key in parameters if tool} | {key: key for key in parameters}
        pairs = list(zip(parameters, call.args, strict=False))
        for word in call.keywords:
            if word.arg:
                pairs.append((real.get(word.arg, word.arg), word.value))
            elif isinstance(word.value, ast.Dict) and all(word.value.keys):
                pairs += zip(map(_text, word.value.keys), word.value.values, strict=True)
            else:
                raise ValueError("name each argument")
        if any(isinstance(value, ast.Starred) for value in call.args):
            raise ValueError("name each argument")
        if len(dict(pairs)) < len(pairs):
            raise ValueError("an argument is given twice")
        if damaged := [key for key, value in pairs if is_damaged_path(key, value)]:
            raise ValueError(f"the path in `{damaged[0]}` has a tab or a line break; write each backslash twice")
        return {key: self._argument(value) for key, value in pairs}

    def _argument(self, node: ast.expr) -> ast.expr:
        """A value such as `date(2026, 1, 1)` is kept as it is, so that it needs no sandbox."""
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items) if not any(isinstance(x, ast.Starred) for x in items):
                return ast.List(list(map(self._argument, items)))
            case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
                empty = self.translate(ast.Dict(keys, [ast.Constant(None)] * len(keys)))
                assert isinstance(empty, ast.Dict)
                return ast.Dict(empty.keys, list(map(self._argument, values)))
            case ast.Call() | ast.Set() | ast.Dict() | ast.Constant(value=bytes()):
                with suppress(ValueError):
                    kinds = {name: kind for name, kind in CONSTRUCTORS.items() if name not in self.vocabulary.tools}
                    return held(source_of(value_of(node, kinds)))
        return self.translate(node)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(word.value for word in call.keywords)]


def names_in_call(call: ast.Call) -> list[str]:
    """The ids or texts in a call such as `drop(a, b)`."""
    lists = (each.elts if isinstance(each, ast.List | ast.Tuple) else [each] for each in _arguments(call))
    return [_name(node) for nodes in lists for node in nodes]


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Constant(value=int(number)):
            return str(number)
        case ast.Constant(value=str()) | ast.JoinedStr():
            return _text(node)
        case ast.Subscript(value=whole):
            return _name(whole)
    if (id := referent(node)) is None:
        raise ValueError("an id is expected, as it stands before its `=`")
    return id


def _text(node: ast.expr | None) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text.encode("utf-16", "surrogatepass").decode("utf-16")  # joins JSON's surrogate pairs
        case ast.JoinedStr(values=parts):
            return "".join(map(_text, parts))
    raise ValueError("plain text in double quotes is expected")


def _sentence(node: ast.expr, show: Callable[[ast.expr], None]) -> str:
    """Text for a worker to read. A value in it stays a name there, and is shown beside it as data."""

    def piece(part: ast.expr) -> str:
        match part:
            case ast.Constant(value=str()):
                return _text(part)
            case ast.JoinedStr(values=parts) | ast.Call(func=ast.Name(id="text"), args=parts):
                return "".join(map(piece, parts))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return piece(left) + piece(right)
            case ast.FormattedValue(value=ast.Constant(value=int(id))):
                part = ref(str(id))
            case ast.FormattedValue(value=value):
                part = value
        show(part)
        return f"<{referent(part) or unparse(part)[:80]}>"

    has_text = any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in ast.walk(node))
    if not (has_text or isinstance(node, ast.JoinedStr)):
        raise ValueError("the text of a task must be in double quotes")
    return piece(node)
