"""The options that commands share, and the model and tools that they name."""

import inspect
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from planner_agent.cli.output import say
from planner_agent.errors import SetupError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.tools import BaseTool

OPENAI_DEFAULT = "openai:gpt-5.4-mini"
MODEL_PANEL, TOOLS_PANEL = "Model", "Tools"

ModelOption = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        envvar="PLANNER_AGENT_MODEL",
        metavar="NAME",
        help=f'"provider:model", "local" (a small demo model) or "local:PATH.gguf". '
        f"With OPENAI_API_KEY set, the default is {OPENAI_DEFAULT}.",
        rich_help_panel=MODEL_PANEL,
    ),
]
BaseUrlOption = Annotated[
    str | None,
    Option(
        "--base-url",
        envvar="PLANNER_AGENT_BASE_URL",
        metavar="URL",
        help="An OpenAI-compatible server, such as http://localhost:11434/v1.",
        rich_help_panel=MODEL_PANEL,
    ),
]
DocsOption = Annotated[
    Path | None,
    Option("--docs", metavar="DIR", help="Search the documents in this folder.", rich_help_panel=TOOLS_PANEL),
]
ToolsOption = Annotated[
    list[Path] | None,
    Option(
        "--tools",
        metavar="FILE.py",
        help="Use this file's TOOLS list, or else its public functions. Repeatable.",
        rich_help_panel=TOOLS_PANEL,
    ),
]


def model_name(model: str | None, base_url: str | None = None) -> str:
    """The model that was named, or the default where there is one."""
    if base_url and not model:
        raise SetupError("--base-url needs --model: the name that the server gives its model.")
    if model or os.environ.get("OPENAI_API_KEY"):
        return model or OPENAI_DEFAULT
    from planner_agent.models.loading import WAYS_TO_A_MODEL

    raise SetupError(
        f"There is no model. {WAYS_TO_A_MODEL}\n"
        "Name it with --model or PLANNER_AGENT_MODEL, and a server with --base-url."
    )


def chat_model(model: str | None, base_url: str | None = None) -> "BaseChatModel":
    from planner_agent.models.loading import load_model

    return load_model(model_name(model, base_url), base_url)


def load_tools(docs: Path | None, files: Sequence[Path] | None) -> "list[BaseTool]":
    """The tools in `files`, a search of `docs`, and the calculator unless a file has its own."""
    from planner_agent.tools import calculator, search_documents

    tools = [tool for path in files or () for tool in _tools_in(path)]
    if docs:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
            tools.append(search_documents(docs))
        for warning in warned:
            say(str(warning.message), "yellow")
    return tools if any(tool.name == calculator.name for tool in tools) else [*tools, calculator]


def _tools_in(path: Path) -> "list[BaseTool]":
    from langchain_core.tools import BaseTool

    from planner_agent.marks import to_tool

    path = path.absolute()
    # Under its own name the file could hide a module in use, as "calendar.py" would.
    spec = spec_from_file_location(f"_tools_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise SetupError(f"There is no Python file at {path}.")
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.parent))  # it may import its neighbours
    try:
        spec.loader.exec_module(module)
        if isinstance(listed := getattr(module, "TOOLS", None) or getattr(module, "tools", None), list | tuple):
            return [to_tool(tool) for tool in listed]
        public = [value for name, value in vars(module).items() if not name.startswith("_")]
        functions = [to_tool(f) for f in public if inspect.isfunction(f) and f.__module__ == spec.name]
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise SetupError(f"Cannot load {where}: {type(error).__name__}: {error}") from error
    # A marked copy, as in `lookup_tool = read_only(lookup)`, takes the place of its function.
    tools = {tool.name: tool for tool in [*functions, *(t for t in public if isinstance(t, BaseTool))]}
    if not tools:
        raise SetupError(f"{path} has no tools: define a function, or a list named TOOLS.")
    return list(tools.values())
