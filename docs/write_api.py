"""Rewrites the signatures in api.md from the source. Run: python docs/write_api.py"""

import ast
import inspect
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from textwrap import indent

from langchain_core.tools import StructuredTool

PAGE = Path(__file__).resolve().with_name("api.md")
MARK = "<!-- The rest is generated. To rewrite it, run: python docs/write_api.py -->"
SUBMODULES = ["tools", "testing", "local", "strategies", "environments", "evaluation", "temporal"]
MODULES = ["planner_agent", *(f"planner_agent.{name}" for name in SUBMODULES)]


def page() -> str:
    """The page as it should be. What stands above the mark is written by hand."""
    parts = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for module in map(import_module, MODULES):
        names = sorted(module.__all__, key=str.lower)
        parts += [f"## Module `{module.__name__}`", ", ".join(f"[`{name}`](#{name.lower()})" for name in names)]
        parts += [f"### `{name}`\n\n{entry(name, getattr(module, name))}" for name in names]
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(PAGE)]
    return subprocess.check_output(ruff, input="\n\n".join(parts) + "\n", encoding="utf-8")


def entry(name: str, value) -> str:
    if isinstance(value, StructuredTool):
        arguments = ", ".join(f"`{argument}`" for argument in value.tool_call_schema.model_fields)
        return f"A LangChain tool that takes {arguments}. Its description is:\n\n{indent(value.description, '> ')}"
    if not (inspect.isclass(value) or inspect.isfunction(value)):  # a union of types
        kinds = ", ".join(f"`{kind.__name__}`" for kind in value.__args__)
        file = value.__args__[0].__module__.replace(".", "/") + ".py"
        return f"Any one of these types, which [`{file}`](../{file}) defines: {kinds}."

    # From the source, since evaluated annotations are long and differ between versions of Python.
    module = sys.modules[value.__module__]
    tree = ast.parse(inspect.getsource(module))
    node = [each for each in tree.body if getattr(each, "name", None) == name][-1]
    if not (docstring := ast.get_docstring(node)):
        raise ValueError(f"{name} has no docstring.")
    if inspect.isclass(value):
        return f"{docstring}\n\n```pyi\n{class_stub(node, module)}\n```"
    return f"{docstring}\n\n```pyi\n{signature(node, module)}\n```{keywords(node, module)}"


def signature(node, module) -> str:
    def spelt_out(default):
        constant = getattr(module, default.id, None) if isinstance(default, ast.Name) else None
        return ast.Constant(constant) if isinstance(constant, int | float | str | tuple) else default

    node.args.defaults = list(map(spelt_out, node.args.defaults))
    node.args.kw_defaults = list(map(spelt_out, node.args.kw_defaults))
    node.body = [ast.Expr(ast.Constant(...))]
    return ast.unparse(node)


def keywords(node, module) -> str:
    """What `**options: Unpack[Options]` stands for."""
    match node.args.kwarg:
        case ast.arg(arg=name, annotation=ast.Subscript(value=ast.Name(id="Unpack"), slice=ast.Name(id=options))):
            keys = ", ".join(f"`{key}`" for key in getattr(module, options).__annotations__)
            return f"\n\n`**{name}` takes {keys}."
    return ""


def class_stub(node: ast.ClassDef, module) -> str:
    """Its public fields and methods, each under its docstring as a comment."""
    lines = []
    for member, following in pairwise([*node.body, None]):
        if isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_"):
            is_documented = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            lines += [*comment(following.value.value if is_documented else ""), ast.unparse(member)]
        elif isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef) and is_for_users(member):
            lines += [*comment(ast.get_docstring(member) or ""), signature(member, module)]
    bases = [base for base in map(ast.unparse, node.bases) if not base.startswith("_")]
    return f"class {node.name}({', '.join(bases)}):\n" + indent("\n".join(lines) or "...", "    ")


def is_for_users(method) -> bool:
    """Only a run has a `ctx` to give."""
    is_public = not method.name.startswith("_") or method.name == "__init__"
    return is_public and "ctx" not in [arg.arg for arg in method.args.args]


def comment(text: str) -> list[str]:
    return [f"# {line}".rstrip() for line in inspect.cleandoc(text).splitlines()]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
