"""Source text as a syntax tree, and back, in the same way on every version of Python. Nothing here runs it."""

import ast
import json
import keyword
import re
import reprlib
import threading
import unicodedata
from collections.abc import Callable
from math import inf, nan
from typing import Any, TypeVar

from planner_agent.plan.literals import PLACEHOLDER, with_no_path
from planner_agent.plan.scanner import FIELD, Scanner

CONSTANTS = {"true": True, "false": False, "null": None, "Infinity": inf, "NaN": nan}
MAX_DEPTH = 100
LINES = re.compile(r"[^\n]*\n|[^\n]+")
TOO_DEEP = "it is nested too deeply"

Node = TypeVar("Node", bound=ast.AST)
_SPELT_OUT = {r"\b": r"\u0008", r"\f": r"\u000c"}
_parsing = threading.Lock()  # before Python 3.11.8, two threads in the parser can raise SystemError


def parse(source: str, is_strict: bool = False) -> list[ast.stmt]:
    """Raises SyntaxError or ValueError."""
    scanner = Scanner(is_strict)
    for line in LINES.findall(source):
        scanner.add(line)
    if is_strict and scanner.fault:
        raise ValueError(scanner.fault)
    return parse_scanned(scanner)


def parse_scanned(scanner: Scanner) -> list[ast.stmt]:
    text = scanner.text
    fields: list[tuple[str, ast.expr]] = []  # each with its label, which is `n=` in `{n=}`

    def put_back(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.JoinedStr):
            return ast.copy_location(ast.JoinedStr([piece for part in node.values for piece in filled(part)]), node)
        return None

    def filled(part: ast.expr) -> list[ast.expr]:
        if not (isinstance(part, ast.FormattedValue) and isinstance(part.value, ast.Name)):
            return [rewrite(part, put_back)]
        number = FIELD.fullmatch(part.value.id)
        assert number
        label, value = fields[int(number[1])]
        spec = part.format_spec and rewrite(part.format_spec, put_back)
        if not label:
            return [ast.FormattedValue(value, part.conversion, spec)]
        conversion = ord("r") if part.conversion < 0 and spec is None else part.conversion
        return [ast.Constant(label), ast.FormattedValue(value, conversion, spec)]

    for field, span in zip(scanner.fields, scanner.spans, strict=True):  # those inside another come first
        code, label = field.rstrip(), ""
        if code.endswith("="):
            code, label = code[:-1], text[span].replace("\r\n", "\n")
        try:
            (statement,) = _parse(f"({code}\n)").body
        except SyntaxError as error:
            error.lineno = text.count("\n", 0, span.start) + 1  # the parser has counted within the field
            raise
        if not code.strip() or not isinstance(statement, ast.Expr):
            raise ValueError("the braces of an f-string are empty; write {{ and }} for braces that are text")
        fields.append((label, _within_depth(rewrite(statement.value, put_back))))
    module = _parse(scanner.source)
    return _within_depth(rewrite(module, put_back)).body if fields else module.body


def _parse(source: str) -> ast.Module:
    with _parsing:
        try:
            return _within_depth(ast.parse(source))
        except (RecursionError, MemoryError):  # the parser's own stack runs out with the latter
            raise ValueError(TOO_DEEP) from None


def _within_depth(tree: Node) -> Node:
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise ValueError(TOO_DEEP)


def rewrite(node: Node, replace: Callable[[ast.AST], ast.AST | None]) -> Node:
    """A copy of the tree. Where `replace` gives a node, that takes the place of the one that it was shown."""
    replacement: Any = replace(node)
    return replacement or with_children(node, lambda child: rewrite(child, replace))


def with_children(node: Node, convert: Callable[[Any], ast.AST]) -> Node:
    """A copy of the node, with each of its children converted, in their order."""

    def converted(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(converted, value))
        return convert(value) if isinstance(value, ast.AST) else value

    copy = type(node)(**{name: converted(value) for name, value in ast.iter_fields(node)})
    return ast.copy_location(copy, node)


def unparse(node: ast.AST) -> str:
    """Source that `parse` reads back as this tree."""
    return ast.unparse(ast.fix_missing_locations(rewrite(node, _spelt)))


def _spelt(node: ast.AST) -> ast.AST | None:
    """A part that we spell ourselves, as a name that holds its source, since `ast.unparse` writes names as they are."""
    match node:
        case ast.Constant(value=str(text)):
            return ast.Name(string_source(text))
        case ast.JoinedStr():
            return ast.Name(f'f"{_inside_f_string(node)}"')
        case ast.Call(func=function, args=[ast.GeneratorExp() as only], keywords=[]):  # not `sum((x for x in xs))`
            return ast.Call(rewrite(function, _spelt), [ast.Name(unparse(only)[1:-1])], [])
    return None


def _inside_f_string(node: ast.expr) -> str:
    match node:
        case ast.JoinedStr(values=parts):
            return "".join(map(_inside_f_string, parts))
        case ast.FormattedValue(value=value, conversion=conversion, format_spec=spec):
            code = unparse(value)
            code = f"({code})" if code.startswith(("{", "lambda")) else code
            code += f"!{chr(conversion)}" if conversion > 0 else ""
            return f"{{{code}:{_inside_f_string(spec)}}}" if spec else f"{{{code}}}"
    assert isinstance(node, ast.Constant)
    return plain_source(with_braces_doubled(str(node.value)))[1:-1]


def string_source(text: str) -> str:
    """Text that looks like a forgotten f-string is written as one, with its braces doubled."""
    return f"f{plain_source(with_braces_doubled(text))}" if PLACEHOLDER.search(text) else plain_source(text)


def with_braces_doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def plain_source(value: Any) -> str:
    """JSON, but with none of the escapes that the reader takes for text, or for a path."""
    source = json.dumps(value, ensure_ascii=False, default=reprlib.repr)
    source = re.sub(r"\\.", lambda escape: _SPELT_OUT.get(escape[0], escape[0]), source)
    return with_no_path(source)


def is_name(name: str) -> bool:
    """Whether it reads back as itself without quotes."""
    plain = name.isidentifier() and re.fullmatch(r"\w+", name) and unicodedata.is_normalized("NFKC", name)
    return bool(plain) and not keyword.iskeyword(name) and name not in CONSTANTS


def identifier(name: str) -> str:
    """A parameter's name as it is written in a call."""
    safe = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{safe}_" if keyword.iskeyword(safe) else safe


def call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(args), [])


def index(value: ast.expr, key: str | int) -> ast.expr:
    parts = value.elts if isinstance(value, ast.Tuple) else []
    if isinstance(key, int) and 0 <= key < len(parts) and not any(isinstance(part, ast.Starred) for part in parts):
        return parts[key]
    return ast.Subscript(value, ast.Constant(key))
