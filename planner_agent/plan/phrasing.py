"""The ways in which one line of a plan might have been written, the likeliest first. `printing` tests them.

The `task` of a subtask that came from text is the source of its call, with the names that its writer chose.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import groupby, permutations

from planner_agent.plan.code import PROVIDED, tree_of, unpacking_in, variables_of
from planner_agent.plan.names import name_of, statement_of
from planner_agent.plan.pure import changed_by
from planner_agent.plan.refs import ITEM, Each, Ref
from planner_agent.plan.subtask import LAST, Subtask
from planner_agent.plan.syntax import parse, rewrite, unparse
from planner_agent.plan.writing import id_source, operand, side_by_side, suffixes_of, value_source, write_line

_MOST_VARIABLES = 4
_SHOWN = re.compile(r"<([^<>\n]+)>")


def phrasings(
    subtask: Subtask, helpers: list[Subtask], known: Collection[str], aliases: Mapping[str, str]
) -> Iterator[str]:
    """What may stand after `id = `, or a whole block. `known` are the names that have values."""
    nested = {helper.id: helper for helper in helpers}
    with suppress(SyntaxError, ValueError):  # its task is no code
        if subtask.compute is not None:
            yield subtask.task
        for head in _heads(subtask, nested, known):
            for phrase in _around(head, subtask, nested, known):
                yield from dict.fromkeys([by_latest_names(phrase), phrase])
    if not helpers:
        yield from dict.fromkeys([by_latest_names(line := write_line(subtask, aliases)), line])


def statements(subtasks: list[Subtask]) -> Iterator[tuple[int, int, str]]:
    """Statements that may each have made several lines' subtasks, with the slice of those that they would give.

    The code that ends a block, a change in place or an unpacking has its source as its `task`.
    """
    end = 0
    for source, same in groupby(subtasks, lambda each: None if each.compute is None else each.task):
        computed = list(same)
        start, end = end, end + len(computed)
        if source is None or not (text := _statement(source, computed)):
            continue
        yield start, end, text
        ids = {each.id for each in computed}
        while start and ((above := subtasks[start - 1]).task in source or statement_of(above.id) in ids):
            start -= 1
            ids.add(above.id)
            yield start, end, text


def _statement(source: str, computed: list[Subtask]) -> str | None:
    try:
        (statement,) = parse(source)
    except (SyntaxError, ValueError):
        return None
    if isinstance(statement, ast.Expr) and not changed_by(statement):
        if unpacking := unpacking_in(getattr(tree_of(str(computed[0].compute)).body[-1], "value", statement)):
            return unparse(ast.Assign([unpacking[0]], statement.value))
        names = [name_of(each.id) for each in computed]
        return f"{', '.join(names)} = {source}" if len(names) > 1 and isinstance(statement.value, ast.Tuple) else None
    return source


def by_latest_names(code: str) -> str:
    """With `rows` for `rows__2`."""

    def plain(node: ast.AST) -> ast.AST | None:
        return ast.Name(name_of(node.id)) if isinstance(node, ast.Name) else None

    return _rewritten(code, plain) if "__" in code else code


def _rewritten(code: str, replace: Callable[[ast.AST], ast.AST | None]) -> str:
    try:
        return unparse(rewrite(ast.Module(parse(code), []), replace))
    except (SyntaxError, ValueError):
        return code


def _heads(subtask: Subtask, nested: Mapping[str, Subtask], known: Collection[str]) -> Iterator[str]:
    """The call with its suffixes."""
    after = list(map(id_source, subtask.depends_on))
    suffixes = "".join(suffixes_of(subtask))
    waits = f".after({', '.join(after)})" if after else ""
    if subtask.check is not None:
        head = subtask.task
        if not head.startswith("check("):
            head = f"check({_inlined(subtask.check, nested)}, {value_source(subtask.task)})"
        yield head + waits + suffixes
    elif subtask.args is not None and not subtask.follow_up:
        yield subtask.task + waits + suffixes
    elif subtask.args is None and subtask.compute is None and subtask.recall is None:
        shown = list(subtask.given or ())
        inside = [name for name in _SHOWN.findall(subtask.task) if name in known or name in shown]
        if subtask.for_each is not None and not shown:  # the item has no name of its own in the subtask
            inside += [name for name in _SHOWN.findall(subtask.task) if name.isidentifier()]
        text = value_source(subtask.task)
        if inside:
            text = re.sub(r"[{}]", r"\g<0>\g<0>", text) if text[0] == '"' else text[1:]
            text = "f" + _SHOWN.sub(lambda name: f"{{{name[1]}}}" if name[1] in inside else name[0], text)
        uses = [name for name in (*after, *shown) if name not in inside]
        if subtask.for_each is not None and not shown and not set(inside) - set(known):
            uses.append(ITEM)
        using = f".using({id_source(subtask.tool)})" if subtask.tool else ""
        yield f"{'ask' if subtask.ask else 'task'}({', '.join([text, *uses])}){using}{suffixes}"


def _around(head: str, subtask: Subtask, nested: Mapping[str, Subtask], known: Collection[str]) -> Iterator[str]:
    """The head under its condition, and in its comprehension."""
    if subtask.for_each is None or ".each(" in head:
        yield head if subtask.when is None else f"{head} if {operand(_inlined(subtask.when, nested))} else None"
        if not isinstance(subtask.for_each, list):
            return
        head = head.replace(suffixes_of(subtask)[0], "", 1)  # a comprehension over a literal list is read as `each`
    every = subtask.for_each.sources if isinstance(subtask.for_each, Each) else [subtask.for_each]
    # A call that is nested in the head is a source too, but the head has it already.
    sources = [each for each in every if not ((helper := _helper(each, nested)) and helper.for_each is not None)]
    if len(sources) == 1 and (helper := _helper(sources[0], nested)) and helper.task.startswith("for "):
        yield f"[{head} {helper.task}]"
        return
    items = [_inlined(value_source(Ref(each) if isinstance(each, str) else each), nested) for each in sources]
    codes = [each if isinstance(each, int) else code for each, code in zip(sources, items, strict=True)]
    source = side_by_side(codes)
    for variables in _variables(head, items, known):
        element = head
        if subtask.when is not None:
            element += f" if {operand(_with_variables(subtask.when, variables))} else None"
        test = "" if subtask.where is None else f" if {operand(_with_variables(subtask.where, variables))}"
        yield f"[{element} for {', '.join(variables)} in {source}{test}]"


def _helper(source: object, nested: Mapping[str, Subtask]) -> Subtask | None:
    return nested.get(source.id) if isinstance(source, Ref) else None


def _variables(head: str, sources: list[str], known: Collection[str]) -> Iterator[tuple[str, ...]]:
    """What the loop's variables may have been: the names in the head that have no value."""
    tree = ast.Module(parse(head), [])
    no_values = {id(part) for node in ast.walk(tree) if isinstance(node, ast.Call) for part in _no_values(node)}
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in no_values]
    names = [name for name in dict.fromkeys(names) if name not in {LAST, "error", *variables_of(tree)}]
    unknown = [name for name in names if name not in known and name not in PROVIDED]
    unknown = unknown or [name for name in names if name not in known]
    yield from _orders(unknown or [ITEM], len(sources))
    # In a `for` block, what a pass assigns has the name of the whole fan-out.
    if own := [name for name in map(name_of, sources) if name in names]:
        yield from _orders([*unknown, *own], len(sources))


def _no_values(call: ast.Call) -> list[ast.expr]:
    """The function, and what names a worker, a tool or a type."""
    names_one = isinstance(call.func, ast.Attribute) and call.func.attr in ("by", "using", "returns")
    return [call.func, *call.args] if names_one else [call.func]


def _orders(names: list[str], sources: int) -> Iterator[tuple[str, ...]]:
    """A `zip` gives one value for each source. The item of a single source may be unpacked into any number."""
    if max(len(names), sources) <= _MOST_VARIABLES and (sources == 1 or len(names) <= sources):
        yield from dict.fromkeys(permutations(names + ["_"] * (sources - len(names))))


def _with_variables(code: str, variables: tuple[str, ...]) -> str:
    def named(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Name(id="item") if len(variables) == 1:
                return ast.Name(variables[0])
            case ast.Subscript(value=ast.Name(id="item"), slice=ast.Constant(value=int(n))) if 1 < len(variables) > n:
                return ast.Name(variables[n])
        return None

    return _rewritten(code, named)


def _inlined(code: str, nested: Mapping[str, Subtask]) -> str:
    """The code with each nested call in the place of its id."""

    def source(node: ast.AST) -> ast.AST | None:
        return ast.Name(nested[node.id].task) if isinstance(node, ast.Name) and node.id in nested else None

    return _rewritten(code, source) if nested else code
