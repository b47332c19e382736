"""The short form in which models write plans and patches. It is parsed as Python, and never run.

weather = forecast(city="Seoul").assumes("It stays dry")
parks = find_places(kind="park").after(weather)
hours = search(query=f"{item} opening hours").each(parks).then("Give the hours")
pick = task("Pick the best park", parks, hours).partial().answer()
end
"""

import ast
import json
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan.refs import ITEM, Ref, Text
from planner_agent.plan.subtask import Subtask

ANSWER = "answer:"
RESERVED = frozenset({"task", "drop", "ref", "text", "end"})
_CONSTANTS = {"true": True, "false": False, "null": None}
_FLAGS = {"partial": "allow_partial", "answer": "final"}
_STATEMENT = re.compile(r"""(?:[-*]\s+|\d+[.)]\s+)?("(?:[^"\\]|\\.)+"|[\w-]+)\s*=(?!=)\s*(.*)""", re.S)
_MOST_LINES = 200  # of one statement


@dataclass(frozen=True)
class Signature:
    """A tool as the wire form knows it: its real name, and its parameters in order."""

    name: str
    parameters: Sequence[str] = ()


def identifier(name: str) -> str:
    """A parameter's name as it is written in a call."""
    safe = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{safe}_" if keyword.iskeyword(safe) else safe


@dataclass
class Reader:
    """Takes a reply piece by piece and gives each subtask once its line has closed."""

    tools: Mapping[str, Signature] = field(default_factory=dict)
    inputs: Collection[str] = ()
    subtasks: list[Subtask] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    answer: str | None = None
    problems: list[str] = field(default_factory=list)
    ended: bool = False
    _line: str = ""
    _unclosed: list[str] = field(default_factory=list)
    _thinking: bool = False

    def feed(self, text: str) -> list[Subtask]:
        if self.answer is not None:
            self.answer = (self.answer + text).lstrip()
            return []
        before = len(self.subtasks)
        self._line += text
        while not self.ended:
            head = self._line.lstrip()
            if head[: len(ANSWER)].lower() == ANSWER and not (self._begun or self._thinking):
                self.answer = head[len(ANSWER) :].lstrip()
                break
            if self._thinking or head.startswith("<think>"):
                _, closed, rest = self._line.partition("</think>")
                self._thinking = not closed
                self._line = rest if closed else self._line[-len("</think>") :]
                if self._thinking:
                    break
            elif "\n" in self._line:
                line, _, self._line = self._line.partition("\n")
                self._read(line.strip())
            else:
                break
        return self.subtasks[before:]

    def close(self) -> None:
        """Raise `PlanError` unless the reply was whole and every line could be read."""
        self.feed("" if self.answer is not None else "\n")
        if self.answer is not None:
            if not self.answer.strip():
                raise PlanError(f"Nothing follows `{ANSWER}`.")
            return
        if self._unclosed:
            self.problems.append(f"A bracket is never closed in: {self._unclosed[0][:200]}")
        elif not self.ended and self._begun:
            self.problems.append("The plan stops without its last line, `end`.")
        elif not self.ended:
            self.problems.append("The reply holds no line of the form `id = tool(...)` or `id = task(...)`.")
        if self.problems:
            raise PlanError(*self.problems[:10])

    @property
    def _begun(self) -> bool:
        return bool(self.subtasks or self.drop or self.problems or self._unclosed)

    def _read(self, line: str) -> None:
        if line.lower() in ("end", "end()", "end."):
            self.ended = True
            return
        lines, self._unclosed = [*self._unclosed, line], []
        source = "\n".join(lines)
        try:
            if statement := _STATEMENT.match(source):
                id = json.loads(statement[1]) if statement[1][0] == '"' else _normal(statement[1])
                self.subtasks.append(self._subtask(id, statement[2].strip()))
            elif source.startswith("drop("):
                self.drop += _ids(map(_value, _call(ast.parse(source, mode="eval").body).args))
            elif re.match(r"[\w.]+\(", source) or (
                self._begun and line and not line.startswith(("#", "```"))
            ):
                raise ValueError("write each subtask on one line that begins with `id = `")
        except SyntaxError as error:
            if "never closed" in error.msg and len(lines) < _MOST_LINES:
                self._unclosed = lines
            else:
                self.problems.append(f"Cannot read `{source[:200]}`: {error.msg}. Put text in double quotes.")
        except ValidationError as error:
            first = error.errors()[0]
            self.problems.append(f"Cannot read `{source[:200]}`: {first['loc'][0]}: {first['msg']}.")
        except (ValueError, TypeError, PlanError, RecursionError, MemoryError) as error:
            self.problems.append(f"Cannot read `{source[:200]}`: {error}.")

    def _subtask(self, id: str, source: str) -> Subtask:
        call = _call(ast.parse(source, mode="eval").body)
        fields: dict[str, Any] = {"id": id}
        after: list[str] = []
        while isinstance(call.func, ast.Attribute):
            method, values = call.func.attr, [_value(node) for node in call.args]
            match method, values:
                case "after", _:
                    after[:0] = _ids(values)
                case "each", [str() | Ref(path=()) | int() as source_id]:
                    fields["for_each"] = _ids([source_id])[0]
                case "each", [list() as items] if not any(isinstance(item, Ref | Text) for item in items):
                    fields["for_each"] = items
                case "then" | "label", [text, *uses]:
                    fields |= {"task": _sentence(text, after), "follow_up": method == "then"}
                    after += _ids(uses)
                case "assumes", [text]:
                    fields["assumes"] = _sentence(text, [])
                case "by" | "using", [name]:
                    fields["worker" if method == "by" else "tool"] = _ids([name])[0]
                case "returns", [dict() as schema]:
                    fields["output_schema"] = schema
                case "partial" | "answer", []:
                    fields[_FLAGS[method]] = True
                case _:
                    raise ValueError(
                        f"`.{method}(...)` does not fit; use .then(text), .assumes(text), .after(ids), "
                        ".each(id or a list of literals), .by(worker), .partial() or .answer()"
                    )
            call = _call(call.func.value)
        if not isinstance(call.func, ast.Name):
            raise ValueError("a subtask must begin with `task(` or a tool's name")
        values = [_value(node) for node in call.args]
        if call.func.id == "task":
            if not values or call.keywords:
                raise ValueError('write task("what to do", ids it uses)')
            after[:0] = _ids(values[1:])
            fields["task"] = " ".join(filter(None, [_sentence(values[0], after), fields.get("task")]))
            fields["follow_up"] = False
        else:
            fields |= {"tool": call.func.id, "args": self._arguments(call.func.id, values, call.keywords)}
            fields.setdefault("task", ast.get_source_segment(source, call))
        if fields.get("tool") in self.tools:
            fields["tool"] = self.tools[fields["tool"]].name
        given = {*self.inputs, ITEM} if "for_each" in fields else self.inputs
        return Subtask(**fields, depends_on=[name for name in dict.fromkeys(after) if name not in given])

    def _arguments(self, tool: str, values: list[Any], keywords: list[ast.keyword]) -> dict[str, Any]:
        parameters = self.tools[tool].parameters if tool in self.tools else ()
        if tool in self.tools and len(values) > len(parameters):
            raise ValueError(f"{tool} takes only these arguments: {', '.join(parameters) or 'none'}")
        real = {identifier(name): name for name in parameters}
        args = dict(zip(parameters, values, strict=False))
        for word in keywords:
            args |= {real.get(word.arg, word.arg): _value(word.value)} if word.arg else _value(word.value)
        return args


def _normal(name: str) -> str:
    return unicodedata.normalize("NFKC", name)  # as Python's parser does to the names that refer to it


def _call(node: ast.expr) -> ast.Call:
    if not isinstance(node, ast.Call):
        raise ValueError("a subtask must be a call to `task` or to a tool")
    return node


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str(text)):
            return text.encode("utf-16", "surrogatepass").decode("utf-16")  # joins JSON's surrogate pairs
        case ast.Constant(value=int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id=name):
            return _CONSTANTS.get(name, Ref(name))
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.JoinedStr(values=parts):
            return Text(*map(_value, parts))
        case ast.FormattedValue(value=inner, format_spec=None) if isinstance(ref := _value(inner), Ref):
            return ref
        case ast.Subscript(value=inner, slice=index) if isinstance(ref := _value(inner), Ref):
            if isinstance(part := _value(index), str | int):
                return Ref(ref.id, *ref.path, part)
        case ast.Attribute(value=inner, attr=name) if isinstance(ref := _value(inner), Ref):
            return Ref(ref.id, *ref.path, name)
        case ast.Call(func=ast.Name(id="ref" | "text" as name), args=parts):
            return (Ref if name == "ref" else Text)(*map(_value, parts))
    raise ValueError("an argument must be a literal, an id or an f-string; give each call its own line")


def _ids(values: Iterable[Any]) -> list[str]:
    ids = []
    for value in values:
        if isinstance(value, list):
            ids += _ids(value)
        else:
            ids.append(value.id if isinstance(value, Ref) else str(value))
    return ids


def _sentence(text: Any, after: list[str]) -> str:
    """Text for a worker to read. An id in an f-string stays a name there, and becomes a dependency."""
    if isinstance(text, str):
        return text
    if not isinstance(text, Text):
        raise ValueError("the text of a task must be in double quotes")
    after += [part.id for part in text.parts if isinstance(part, Ref)]
    return "".join(
        part if isinstance(part, str) else f"<{'.'.join(map(str, (part.id, *part.path)))}>"
        for part in text.parts
    )
