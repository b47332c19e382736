"""What is rewritten only in some programs: those with JSON replies, a no in words, time zones, or for people."""

import ast
from collections.abc import Callable
from typing import Any

from planner_agent.plan.syntax import call, with_children

_TEXT_METHODS = frozenset(dir(str)) - frozenset(dir(list))
_PATTERN_METHODS = ("search", "match", "fullmatch", "findall", "finditer")
_DICT_METHODS = ("get", "keys", "values", "items")
_MAKE_TEXT = ("_string", "_piece", "_formatted")
_BY_INSTANT = ("astimezone", "now", "fromtimestamp")
_BY_WALL_TIME = ("replace", "combine", "datetime")


def method_call(owner: ast.expr, method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(owner, method), list(args), [])


def _bottom_up(module: ast.Module, change: Callable[[Any], ast.AST]) -> ast.Module:
    def visit(node: Any) -> Any:
        return change(with_children(node, visit))

    changed: ast.Module = visit(module)
    return changed


def for_replies(module: ast.Module, own: frozenset[str]) -> ast.Module:
    """Each use of a value says whether it means a reply's text or its data. See `inside.replies`."""
    meanings = _meanings(module)

    def meaning(node: ast.expr) -> ast.expr:
        return ast.Constant(meanings.get(_variable(node)))

    def text(node: ast.expr) -> ast.expr:
        return node if isinstance(node, ast.Starred | ast.Constant) else call("_text", node)

    def change(node: ast.AST) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="_length"), args=[value]):
                node.args = [value, meaning(value)]
            case ast.Name(id="len") if "len" not in own:
                return ast.Name("_length")
            case ast.Name(id="isinstance") if "isinstance" not in own:
                return ast.Name("_is_instance")
            case ast.Call(func=ast.Name(id="map"), args=[ast.Name(id="str"), *rest]) if "str" not in own:
                node.args = [ast.Name("_text_of"), *rest]
            case ast.Call(func=ast.Name(id=name), args=[value, *rest]) if name in (*_MAKE_TEXT, "_loads"):
                node.args = [text(value), *rest]
            case ast.Call(func=ast.Name(id="_field"), args=[value, name]):
                node.args = [call("_opened", value), name]
            case ast.Call(func=ast.Attribute(value=ast.Name(id="re")) | ast.Name(id="_sub" | "_subn")):
                node.args = list(map(text, node.args))
            case ast.Call(func=ast.Attribute(value=ast.Name(id="json"), attr="dumps"), args=[value, *rest]):
                node.args = [call("_passed_on", call("_opened", value)), *rest]
            case ast.Call(func=ast.Attribute(value=owner, attr="join"), args=[items]):
                return method_call(text(owner), "join", call("_texts", items))
            case ast.Call(func=ast.Attribute(value=owner, attr=name) as method):
                if name in _TEXT_METHODS or name in _PATTERN_METHODS:
                    method.value, node.args = text(owner), list(map(text, node.args))
                    node.keywords = [ast.keyword(each.arg, text(each.value)) for each in node.keywords]
                elif name in _DICT_METHODS:
                    method.value = call("_opened", owner)
                elif name in ("count", "index"):
                    method.value = call("_sequence", owner, meaning(owner))
            case ast.Subscript(value=value, slice=ast.Slice()):
                node.value = call("_sequence", value, meaning(value))
            case ast.Subscript(value=value):
                node.value = call("_opened", value)
            case ast.Compare(left=part, ops=[ast.In() | ast.NotIn() as op], comparators=[whole]):
                found = call("_contains", part, whole, meaning(whole))
                return found if isinstance(op, ast.In) else ast.UnaryOp(ast.Not(), found)
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as op], comparators=[right]):
                equal = call("_equals", left, right)
                return equal if isinstance(op, ast.Eq) else ast.UnaryOp(ast.Not(), equal)
            case ast.BinOp(op=ast.Add()):
                return call("_plus", node.left, node.right)
            case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod(), right=ast.Tuple(elts=parts)):
                node.right = ast.Tuple(list(map(text, parts)))
            case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod(), right=right):
                node.right = text(right)
            case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=value):
                node.value = call("_like", value, ast.Name(name))
        return node

    return _bottom_up(module, change)


def _variable(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _meanings(module: ast.Module) -> dict[str, str]:
    """By variable, "text" or "data", if the code plainly uses it as only one of them."""
    as_text: set[str] = set()
    as_data: set[str] = set()
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="re")) | ast.Name(id="_sub" | "_subn"), args=args):
                as_text.update(map(_variable, args))
            case ast.Call(func=ast.Name(id="_loads"), args=[value]):
                as_text.add(_variable(value))
            case ast.Call(func=ast.Attribute(value=value, attr=name)) if name in _TEXT_METHODS:
                as_text.add(_variable(value))
            case ast.Call(func=ast.Attribute(value=value, attr=name)) if name in _DICT_METHODS:
                as_data.add(_variable(value))
            case ast.Subscript(value=value, slice=index) if not isinstance(index, ast.Slice):
                as_data.add(_variable(value))
            case ast.Call(func=ast.Name(id="_field"), args=[value, _]) | ast.comprehension(iter=value):
                as_data.add(_variable(value))
            case ast.For(iter=value):
                as_data.add(_variable(value))
    return {name: "text" if name in as_text else "data" for name in (as_text ^ as_data) - {""}}


def for_noes(module: ast.Module) -> ast.Module:
    """Whatever is tested goes through `inside.basics.condition`."""

    def change(node: ast.AST) -> ast.AST:
        match node:
            case ast.If() | ast.IfExp() | ast.While():
                node.test = call("_condition", node.test)
            case ast.comprehension():
                node.ifs = [call("_condition", each) for each in node.ifs]
            case ast.UnaryOp(op=ast.Not()):
                node.operand = call("_condition", node.operand)
            case ast.BoolOp(op=ast.And(), values=[*tested, last]):  # `or` mostly gives a default
                node.values = [*(call("_condition", each) for each in tested), last]
            case ast.Call(func=ast.Name(id="bool"), args=[value]):
                node.args = [call("_condition", value)]
            case ast.Call(func=ast.Name(id="any" | "all"), args=[items]):
                node.args = [call("_conditions", items)]
        return node

    return _bottom_up(module, change)


def for_people(module: ast.Module, own: frozenset[str]) -> ast.Module:
    """Whatever becomes text is written as a person would write it. See `inside.people`."""

    def shown(node: ast.expr) -> ast.expr:
        return node if isinstance(node, ast.Starred) else call("_without_repr", node)

    def change(node: ast.AST) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="_piece"), args=[ast.Call(func=ast.Name(id="_text"), args=[value])]):
                return call("_for_people", value)
            case ast.Call(func=ast.Name(id="_piece"), args=[value]):
                return call("_for_people", value)
            case ast.Call(func=ast.Name(id="_formatted"), args=args):
                return call("_formatted_for_people", *args)
            case ast.Call(func=ast.Name(id="_string" | "_quoted"), args=[value]):
                return call("_string_for_people", value)
            case ast.Call(func=ast.Name(id="map"), args=[ast.Name(id="str" | "_text_of"), *rest]) if "str" not in own:
                node.args = [ast.Name("_string_for_people"), *rest]
            case ast.Call(func=ast.Attribute(value=ast.Constant(value=str()), attr="format")):
                node.args = list(map(shown, node.args))
            case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod(), right=ast.Tuple(elts=parts)):
                node.right = ast.Tuple(list(map(shown, parts)))
        return node

    return _bottom_up(module, change)


def for_zones(module: ast.Module, zones: frozenset[str]) -> ast.Module:
    """Each new datetime gets the offset that its zone has at that time. See `inside.zones`."""
    keys = ast.Tuple([ast.Constant(key) for key in sorted(zones)])

    def change(node: ast.AST) -> ast.AST:
        match node:
            case ast.BinOp(op=ast.Add()) | ast.Call(func=ast.Name(id="_plus")):
                return call("_by_wall_time", node, keys)
            case ast.BinOp(op=ast.Sub()):
                return call("_minus", node.left, node.right, keys)
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name in _BY_WALL_TIME:
                return call("_by_wall_time", node, keys)
            case ast.Call(func=ast.Attribute(attr=name)) if name in _BY_INSTANT:
                return call("_by_instant", node, keys)
            case ast.AugAssign(target=target, op=ast.Add() | ast.Sub()):
                put_right = ast.Assign([target], call("_by_wall_time", target, keys))
                return ast.If(ast.Constant(True), [node, put_right], [])
        return node

    return _bottom_up(module, change)
