"""A file of MCP servers, as editors and desktop apps write it."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planner_agent.errors import SetupError
from planner_agent.reading import read_text, unfenced

_VARIABLE = re.compile(r"\$\{(?:(env|input|command|config):(?!-))?([\w./-]+)(?::-((?:[^{}]|\{[^{}]*\})*))?\}")
_EXPANDED = ("command", "args", "cwd", "env", "envFile", "url", "headers", "auth")
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo")
_LONGEST_TIMEOUT_IN_SECONDS = 3600


@dataclass(frozen=True)
class Server:
    config: dict[str, Any]
    """As FastMCP takes it."""
    included: list[str] | None
    excluded: list[str]

    def offers(self, tool: str) -> bool:
        return tool not in self.excluded and (self.included is None or tool in self.included)


def read_servers(path: Path) -> dict[str, Server]:
    """The servers that are switched on, by name, with their variables filled in."""
    import json5

    try:
        document = json5.loads(unfenced(read_text(path)))  # VS Code allows comments and trailing commas
    except ValueError as error:
        raise SetupError(f"It is not valid JSON: {str(error).replace('<string>:', 'line ')}.") from None
    entries, inputs = _layout(document)
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in _EDITOR_FOLDERS else Path.cwd()
    servers = {}
    for name, entry in entries.items():
        try:
            if not isinstance(entry, dict):
                raise SetupError("must be an object.")
            if not _flag(entry, "disabled", False) and _flag(entry, "enabled", True):
                servers[name] = _server(entry, _Variables(workspace, inputs, entry.get("env") or {}))
        except SetupError as error:
            raise SetupError(f"The server {name!r} {error}") from None
    return servers


def _layout(document: Any) -> tuple[dict[str, Any], Any]:
    """The servers by name, and VS Code's `inputs`."""
    match document:
        case {"mcpServers": dict(servers)} | {"servers": dict(servers)}:
            return servers, document.get("inputs")
        case {"mcp": {"servers": dict()} as inner}:  # VS Code's settings.json
            return _layout(inner)
        case dict() if any(isinstance(v, dict) and v.keys() & {"command", *_URL_KEYS} for v in document.values()):
            return document, None
    raise SetupError("It has no `mcpServers` or `servers` object that gives each server by name.")


def _server(entry: dict[str, Any], variables: "_Variables") -> Server:
    config = {key: value for key, value in entry.items() if value is not None}
    if _flag(entry, "sandboxEnabled", False):
        raise SetupError("asks for VS Code's sandbox, which is not available here. Remove `sandboxEnabled` to run it.")
    if not isinstance(config.get("env", {}), dict):
        raise SetupError("needs an object as its `env`.")
    if url := next((config[key] for key in _URL_KEYS if key in config), None):
        config["url"] = url
    config |= {key: variables.expand(config[key]) for key in _EXPANDED if key in config}
    if config.get("command"):
        if not (isinstance(config["command"], str) and isinstance(args := config.get("args", []), list)):
            raise SetupError("needs a string as its `command`, and a list as its `args`.")
        config["args"] = [str(arg) for arg in args]  # a port is often written as a number
        config.pop("type", None)  # "stdio", or Copilot's "local"
        config["cwd"] = str(variables.workspace / os.path.expanduser(str(config.get("cwd", ""))))
        env = _env_file(config.get("envFile"), variables.workspace) | config.get("env", {})
        config["env"] = {name: value for name, value in env.items() if value is not None}
    elif not url:
        raise SetupError("needs a `command` or a `url`.")
    # Cline and Roo Code count in seconds, and others in milliseconds. Too long is the harmless mistake.
    if isinstance(timeout := config.get("timeout"), int) and timeout <= _LONGEST_TIMEOUT_IN_SECONDS:
        config["timeout"] = timeout * 1000
    included = _names(config, "includeTools")
    if isinstance(config.get("tools"), list):  # Copilot's list of tools; an object is FastMCP's own
        included = _names(config, "tools")
        del config["tools"]
    excluded = [*(_names(config, "disabledTools") or ()), *(_names(config, "excludeTools") or ())]
    return Server(config, None if included and "*" in included else included, excluded)


def _flag(entry: dict[str, Any], key: str, default: bool) -> bool:
    value = entry.get(key)
    if value is None:
        return default
    if str(value).lower() not in ("true", "false"):
        raise SetupError(f"needs true or false as its `{key}`, not {value!r}.")
    return str(value).lower() == "true"


def _names(entry: dict[str, Any], key: str) -> list[str] | None:
    names = entry.get(key)
    if names is None or (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return names
    raise SetupError(f"needs a list of names as its `{key}`.")


def _env_file(file: Any, workspace: Path) -> dict[str, Any]:
    from dotenv import dotenv_values

    if not file:
        return {}
    try:
        return dotenv_values(stream=io.StringIO(read_text(workspace / os.path.expanduser(str(file)))))
    except SetupError as error:
        raise SetupError(f"needs its `envFile`. {error}") from None


class _Variables:
    """What `${...}` stands for in one server's entry."""

    def __init__(self, workspace: Path, inputs: Any, own_env: dict[str, Any]) -> None:
        self.workspace = workspace
        self._own_env = own_env
        declared = inputs if isinstance(inputs, list) else []
        self._input_defaults = {str(each.get("id")): each.get("default") for each in declared if isinstance(each, dict)}
        self._predefined = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "cwd": os.getcwd(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, value: Any, in_list: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [self.expand(entry, in_list=True) for entry in value]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda variable: self._value(variable, is_argument=in_list), value)
        return value

    def _value(self, variable: re.Match[str], is_argument: bool) -> str:
        written, (kind, name, default) = variable[0], variable.groups()
        if kind == "input":
            return self._input(name)
        if kind in ("command", "config"):
            raise SetupError(f"uses {written}, which only VS Code can fill in. Write the value, or ${{env:NAME}}.")
        if not kind and name in self._predefined:
            return self._predefined[name]
        if default is not None:
            return os.environ.get(name) or str(self.expand(default))
        if name in os.environ:
            return os.environ[name]
        if is_argument and not kind and name in self._own_env:
            return written  # servers such as mcp-remote fill in their arguments from their own `env`
        raise SetupError(f"uses {written}, but {name} is not set. Set it, or write ${{{name}:-default}}.")

    def _input(self, id: str) -> str:
        name = "PLANNER_AGENT_INPUT_" + re.sub(r"\W", "_", id).upper()
        value = os.environ.get(name, self._input_defaults.get(id))
        if value is None:
            raise SetupError(f"uses ${{input:{id}}}, which VS Code would ask you for. Set {name} to its value.")
        return str(value)
