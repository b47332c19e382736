"""What one statement of the wire form means. It is parsed as Python, and never run."""

import ast
import keyword
import re
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, nan
from typing import Any

from planner_agent.plan.dag import unknown
from planner_agent.plan.literals import PLACEHOLDER, placeholders
from planner_agent.plan.refs import ITEM, Ref, Text
from planner_agent.plan.schemas import Schema
from planner_agent.plan.subtask import Subtask

CONSTANTS = {"true": True, "false": False, "null": None, "Infinity": inf, "NaN": nan}
_FLAGS = {"partial": "allow_partial", "answer": "final"}
_KEY_IN_F_STRING = re.compile(r'(?<=[\w\]])\["(\w+)"\](?=[\[}.])')
_parsing = threading.Lock()  # before Python 3.11.8, two threads in the parser can raise SystemError


@dataclass(frozen=True)
class Signature:
    """A tool as the wire form knows it: its real name, and its parameters in order."""

    name: str
    parameters: Sequence[str] = ()


def own_tool(worker: str, alias: str) -> str:
    """The name under which a reader knows a worker's tool, where another worker has a different one of that name."""
    return f"{alias} of {worker}"


def identifier(name: str) -> str:
    """A parameter's name as it is written in a call."""
    safe = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{safe}_" if keyword.iskeyword(safe) else safe


def read_subtask(
    id: str, code: str, tools: Mapping[str, Signature], inputs: Collection[str], types: Mapping[str, Schema]
) -> Subtask:
    """`code` is what follows `id =`. Raises SyntaxError or ValueError."""
    code, call = _parse(code)
    call, suffix_calls = _unchain(call)
    suffixes = [(method, _values(each)) for method, each in suffix_calls]

    fields: dict[str, Any] = {"id": id}
    # Workers may have different tools of one name.
    workers = [name for method, values in suffixes if method == "by" for name in _ids(values[:1])]
    own = tools.get(own_tool(workers[0], _callee(call))) if workers else None
    after: list[str] = []
    if (name := _callee(call)) == "task":
        if not call.args or any(word.arg not in ("after", "depends_on") for word in call.keywords):
            raise ValueError('write task("what to do", ids it uses)')
        text, *uses = _values(call)
        suffixes.append(("label", [text, *uses]))
    else:
        fields |= {"tool": name, "args": _arguments(call, name, {name: own} if own else tools)}
    for method, values in reversed(suffixes):
        _apply(method, values, fields, after, types)

    fields.setdefault("task", _source_of(call, code))
    fields["follow_up"] = "args" in fields and any(method == "then" for method, _ in suffixes)
    if fields.get("tool") in tools:
        fields["tool"] = tools[fields["tool"]].name
    waits = [name for name in after if name not in inputs and (name != ITEM or "for_each" not in fields)]
    return Subtask(**fields, depends_on=list(dict.fromkeys(waits)))


def read_names(code: str) -> list[str]:
    """The ids or texts in a call such as `drop(a, b)`."""
    call = _parse(code)[1]
    if not isinstance(call.func, ast.Name):
        raise ValueError("it takes no suffix")
    return _ids(_values(call))


def names_in_braces(code: str) -> list[str]:
    """The names that a call's arguments would fill in, if each of their strings were an f-string."""
    if not PLACEHOLDER.search(code):
        return []
    call, _ = _unchain(_parse(code)[1])
    if _callee(call) == "task":  # a worker can tell what is meant
        return []
    return list(dict.fromkeys(name for node in (*call.args, *call.keywords) for name in placeholders(node)))


def _parse(code: str) -> tuple[str, ast.Call]:
    code = f"({code}\n)"  # in brackets, a suffix may begin a line
    with _parsing:
        try:
            node = ast.parse(code, mode="eval").body
        except SyntaxError:
            code = _KEY_IN_F_STRING.sub(r"['\1']", code)  # f"{a["b"]}" needs Python 3.12
            node = ast.parse(code, mode="eval").body
    if not isinstance(node, ast.Call):
        raise ValueError("a subtask must be one call to `task` or to a tool")
    return code, node


def _unchain(call: ast.Call) -> tuple[ast.Call, list[tuple[str, ast.Call]]]:
    """The first call of a chain, and its suffixes by name, the last first."""
    suffixes = []
    while isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Call):
        suffixes.append((call.func.attr, call))
        call = call.func.value
    return call, suffixes


def _source_of(call: ast.Call, code: str) -> str:
    # ast.get_source_segment does the same, a character at a time.
    lines = code.encode().splitlines(keepends=True)[call.lineno - 1 : call.end_lineno]
    lines[-1] = lines[-1][: call.end_col_offset]
    return b"".join(lines)[call.col_offset :].decode()


def _callee(call: ast.Call) -> str:
    match call.func:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="functions" | "tools"), attr=name):
            return name
    raise ValueError("a subtask must begin with `task(` or a tool's name")


def _apply(
    method: str, values: list[Any], fields: dict[str, Any], after: list[str], types: Mapping[str, Schema]
) -> None:
    def extend(name: str, text: str) -> None:
        fields[name] = f"{fields[name]} {text}" if name in fields else text

    def once(name: str, value: Any) -> None:
        if fields.setdefault(name, value) != value:
            raise ValueError(f"`.{method}(...)` conflicts with what comes before it")

    match method, values:
        case "after", _:
            after += _ids(values)
        case "each", [str() | Ref(path=()) | int()]:
            once("for_each", _ids(values)[0])
        case "each", [list() as items] if _is_literal(items):
            once("for_each", items)
        case "then" | "label", [text, *uses]:
            extend("task", _sentence(text, after))
            after += _ids(uses)
        case "assumes", [text]:
            extend("assumes", _sentence(text, []))
        case "by" | "using", [str() | Ref(path=())]:
            once("worker" if method == "by" else "tool", _ids(values)[0])
        case "returns", [dict() as schema] if _is_literal(schema):
            once("output_schema", schema)
        case "returns", [str() | Ref(path=())]:
            if (name := _ids(values)[0]) not in types:
                raise ValueError(f"that is an unknown type {name!r}. Known: {', '.join(types) or 'none'}")
            once("output_schema", types[name])
        case "partial" | "answer", []:
            fields[_FLAGS[method]] = True
        case _:
            raise ValueError(
                f"`.{method}(...)` does not fit; use .then(text), .assumes(text), .after(ids), "
                ".each(one id, or a list of literals), .by(worker), .partial() or .answer()"
            )


def _arguments(call: ast.Call, name: str, tools: Mapping[str, Signature]) -> dict[str, Any]:
    tool = tools.get(name) or next((tool for tool in tools.values() if tool.name == name), None)
    parameters = tool.parameters if tool else ()
    if len(call.args) > len(parameters):
        if not tool:
            raise ValueError(f"that is an {unknown(name, tools, 'tool')}")
        raise ValueError(f"{name} takes only these arguments: {', '.join(parameters) or 'none'}")
    real = {identifier(key): key for key in parameters} | {key: key for key in parameters}
    pairs = list(zip(parameters, map(_value, call.args), strict=False))
    for word in call.keywords:
        value = _value(word.value)
        if not (word.arg or isinstance(value, dict)):
            raise ValueError("name each argument")
        pairs += [(real.get(word.arg, word.arg), value)] if word.arg else value.items()
    if len(args := dict(pairs)) < len(pairs):
        raise ValueError("an argument is given twice")
    return args


def _values(call: ast.Call) -> list[Any]:
    return [_value(node) for node in (*call.args, *(word.value for word in call.keywords))]


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str(text)):
            return text.encode("utf-16", "surrogatepass").decode("utf-16")  # joins JSON's surrogate pairs
        case ast.Constant(value=int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=inner) if isinstance(number := _value(inner), int | float):
            return -number
        case ast.Name(id=name):
            return CONSTANTS.get(name, Ref(name))
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            if not all(isinstance(key, ast.Constant) for key in keys):
                raise ValueError("put the keys of a dict in double quotes")
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.JoinedStr(values=parts):
            pieces = list(map(_value, parts))
            return Text(*pieces) if any(isinstance(piece, Ref) for piece in pieces) else "".join(pieces)
        case ast.FormattedValue(value=inner, format_spec=None):
            if isinstance(ref := _value(inner), Ref | int):
                return ref if isinstance(ref, Ref) else Ref(ref)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            sides = [_value(left), _value(right)]
            if not all(isinstance(side, Ref) for side in sides):  # a + b might be a sum
                return _text([p for side in sides for p in (side.parts if isinstance(side, Text) else [side])])
        case ast.Subscript(value=inner, slice=index) if isinstance(ref := _value(inner), Ref):
            if isinstance(part := _value(index), str | int):
                return Ref(ref.id, *ref.path, part)
        case ast.Attribute(value=inner, attr=name) if isinstance(ref := _value(inner), Ref):
            return Ref(ref.id, *ref.path, name)
        case ast.Call(func=ast.Name(id="text")):
            return _text(_values(node))
        case ast.Call(func=ast.Name(id="ref"), args=[ast.Constant(value=str() | int())], keywords=[]):
            return Ref(*_values(node))
    raise ValueError("an argument must be a literal, an id or an f-string; give each call its own line")


def _text(parts: list[Any]) -> Text:
    if not all(isinstance(part, str | Ref) for part in parts):
        raise ValueError("only text and ids can be joined; a plan does no arithmetic")
    return Text(*parts)


def _is_literal(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_literal, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Ref | Text)


def _ids(values: Iterable[Any]) -> list[str]:
    ids = []
    for value in values:
        if isinstance(value, list):
            ids += _ids(value)
        elif isinstance(value, Ref | str | int):
            ids.append(value.id if isinstance(value, Ref) else str(value))
        else:
            raise ValueError("an id is expected, as it stands before its `=`")
    return ids


def _sentence(text: Any, after: list[str]) -> str:
    """Text for a worker to read. An id in an f-string stays a name there, and becomes a dependency."""
    if isinstance(text, str):
        return text
    if not isinstance(text, Text):
        raise ValueError("the text of a task must be in double quotes")
    after += [part.id for part in text.parts if isinstance(part, Ref)]
    return "".join(
        part if isinstance(part, str) else f"<{'.'.join(map(str, (part.id, *part.path)))}>" for part in text.parts
    )
