"""Tools as the loop sees them, and calling one."""

import asyncio
import keyword
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary, WeakValueDictionary

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, ValidationError

from planner_agent.compat.arguments import ANY_KEYWORD, with_all_arguments
from planner_agent.compat.config import runtime_of, with_entries
from planner_agent.compat.tools import description_of, has_async_form, has_sync_form, injected_args, keeping_returns
from planner_agent.concurrency.slots import Slots
from planner_agent.errors import SetupError
from planner_agent.marks import ToolLike, is_read_only, to_tool
from planner_agent.plan.schemas import conform
from planner_agent.plan.syntax import identifier
from planner_agent.plan.wire import RESERVED, Signature
from planner_agent.react.built_in import accepted
from planner_agent.react.commands import split_commands
from planner_agent.react.lazy import as_async_if_generator, awaited
from planner_agent.react.listing.entry import Entry
from planner_agent.react.schemas import parameters_of
from planner_agent.results import Step
from planner_agent.runtime.calls import Invocation
from planner_agent.runtime.config import AMEND_STEP
from planner_agent.runtime.identity import is_large
from planner_agent.storage.codec import digest
from planner_agent.text import jsonable

_slots: WeakValueDictionary[int | str, Slots] = WeakValueDictionary()
_identities: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def alias_of(name: str) -> str:
    """Providers take only ASCII names, and the wire form only identifiers."""
    alias = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if not name.isascii() or len(name) > 60:
        return f"{alias.strip('_')[:40].lstrip('0123456789') or 'tool'}_{digest(name)[:4]}"
    if alias in RESERVED or alias == "read_more" or keyword.iskeyword(alias):
        return f"{alias}_tool"
    return alias if alias.isidentifier() else f"tool_{alias}"


class Tool:
    def __init__(self, tool: BaseTool) -> None:
        self.tool, self.name, self.alias = tool, tool.name, alias_of(tool.name)
        self.effects = not is_read_only(tool)
        self._runnable, takes_any = with_all_arguments(as_async_if_generator(tool))
        self.parameters = parameters_of(self._runnable)
        if takes_any:
            self.parameters["additionalProperties"] = ANY_KEYWORD
        description = description_of(tool)
        self.description = description if self.name.isascii() else f"{self.name}: {description}"
        marks = tool.metadata or {}
        at_once = marks.get("max_concurrency")
        self.slots = _slots.setdefault(marks.get("resource", id(tool)), Slots(at_once)) if at_once else None
        if self.slots and self.slots.size != at_once:
            raise SetupError(f"The tools that share the resource {marks['resource']!r} must have the same `at_once`.")
        self.stateful = at_once == 1
        self._error_replies = marks.get("error_replies", True)
        self.is_agent = bool(marks.get("is_planner_agent"))
        """Our own agents keep their own deadlines, and gate, record and cache each of their calls themselves."""
        self._precondition = marks.get("precondition")
        self._injected = injected_args(tool)
        self.reads_state = bool(self._precondition or self._injected.state or self._injected.runtime)
        self._sync, self._async = has_sync_form(self._runnable), has_async_form(self._runnable)
        self.replies_with_errors = bool(tool.handle_tool_error or tool.handle_validation_error)
        """Whether it reports a failure in a reply with error status, and not by raising. MCP tools do."""
        # Given a call id, LangChain writes the return value out as text, so one is given only where it must be.
        self._needs_id = bool(
            tool.response_format != "content"
            or self.replies_with_errors
            or self._injected.all_injected_keys - self._filled
        )

    @property
    def is_sync(self) -> bool:
        return self._sync

    @property
    def _filled(self) -> set[str | None]:
        return {self._injected.runtime, self._injected.store, *self._injected.state}

    @cached_property
    def spec(self) -> dict[str, Any]:
        if definition := (self.tool.extras or {}).get("provider_tool_definition"):  # built in, but run by us
            return dict(definition)
        function = {"name": self.alias, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @cached_property
    def line(self) -> str:
        """The tool on its own, for a worker. The planner reads a `Listing`."""
        return str(Entry.of(self.alias, self.description, self.parameters))

    @cached_property
    def identity(self) -> str | None:
        """Names the function itself, so that a tool defined again does not get the old one's cached results."""
        if self.effects or self.is_agent or self.stateful or self._precondition or self._injected.all_injected_keys:
            return None
        function = getattr(self.tool, "func", None) or getattr(self.tool, "coroutine", None)
        try:
            return _identities.setdefault(function, uuid4().hex)
        except TypeError:
            return uuid4().hex

    def with_real_names(self, args: dict[str, Any]) -> dict[str, Any]:
        """A listing shows `from` as `from_`, and `user-id` as `user_id`."""
        known = self.parameters["properties"]
        real = {identifier(name): name for name in known if name not in args and identifier(name) not in known}
        return {real.get(name, name): value for name, value in args.items()}

    def knows_all(self, args: dict[str, Any]) -> bool:
        """Whether a dict is meant as its arguments, and not as the value of one."""
        takes_any = self.parameters.get("additionalProperties") == ANY_KEYWORD
        return takes_any or self.with_real_names(args).keys() <= self.parameters["properties"].keys()

    def fault_in(self, args: dict[str, Any]) -> str | None:
        """LangChain would drop a misspelt argument without a word."""
        known, required = self.parameters["properties"], self.parameters.get("required", ())
        takes_any = self.parameters.get("additionalProperties") or self.parameters.get("patternProperties")
        faults = [f"unknown argument {name!r}" for name in args if name not in known and not takes_any]
        faults += [f"missing argument {name!r}" for name in required if name not in args]
        return f"Wrong arguments: {', '.join(faults)}. The tool is {self.line}" if faults else None

    def misfits(self, args: dict[str, Any]) -> dict[str, str]:
        """By name, why each of these arguments is of the wrong type. They need not be all that it takes."""
        found: dict[str, str] = {}
        if self._schema is None:
            shared = {key: self.parameters[key] for key in ("$defs", "definitions") if key in self.parameters}
            for name, schema in self.parameters["properties"].items():
                try:
                    if name in args and isinstance(schema, dict):
                        conform(jsonable(args[name]), shared | schema)
                except ValueError as error:
                    if error.__cause__ is None:  # otherwise the fault is the schema's
                        found[name] = str(error).removeprefix("$: ")
            return found
        try:
            self._schema.model_validate(args)
        except ValidationError as error:
            for each in error.errors():
                if each["loc"] and each["loc"][0] in args and each["type"] not in ("value_error", "assertion_error"):
                    found.setdefault(str(each["loc"][0]), each["msg"])
        except Exception:  # a validator of the tool's own has missed the other arguments
            return {}
        return found

    def validated(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool will see them, less those that are at their defaults."""
        values = dict(args)
        if self._schema:
            with suppress(Exception):  # the call itself will fail, and say why
                model = self._schema.model_validate(args)
                small = (name for name, value in args.items() if not is_large(value))
                values |= {name: dict(model)[name] for name in small if name in model.model_fields_set}
        defaults = {name: each for name, each in self.parameters["properties"].items() if isinstance(each, dict)}
        return {name: value for name, value in values.items() if not _is_default(value, defaults.get(name, {}))}

    @cached_property
    def _schema(self) -> type[BaseModel] | None:
        # The tool's own schema has its validators, but also asks for the arguments that are injected.
        schema = self._runnable.tool_call_schema if self._injected.all_injected_keys else self._runnable.args_schema
        return schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None

    def invocation(
        self, args: dict[str, Any], call_id: str, state: dict[str, Any], timeout: float, on_start: Callable[[], None]
    ) -> Invocation:
        amended: dict[str, Any] = {}

        def amend(fields: dict[str, Any]) -> None:
            nonlocal amended
            amended = fields  # agents further in may call this too, but the tool's own does so last

        def options(config: RunnableConfig) -> dict[str, Any]:
            if self.is_agent:
                config = with_entries(config, {AMEND_STEP: amend})
            return {
                "tool_input": self._with_injected(args, call_id, state, config),
                "tool_call_id": call_id if self._needs_id else None,
                "config": config,
                **{name: config.get(name) for name in ("callbacks", "tags", "metadata")},
            }

        returns: list[Any] = []
        tool = keeping_returns(self._runnable, returns) if self._needs_id else self._runnable

        def sync(config: RunnableConfig) -> Step:
            if self._precondition:
                self._precondition(args, state)
            return awaited(self._outcome(tool.run(**options(config)), returns)).model_copy(update=amended)

        async def async_(config: RunnableConfig) -> Step:
            if self._precondition:
                await asyncio.to_thread(self._precondition, args, state)
            return self._outcome(await tool.arun(**options(config)), returns).model_copy(update=amended)

        limit = (self.tool.metadata or {}).get("timeout", None if self.is_agent else timeout)
        return Invocation(
            sync if self._sync else None,
            async_ if self._async else None,
            timeout=limit,
            slots=self.slots,
            atomic=True,
            on_start=on_start,
            error_replies=self._error_replies and not self.is_agent,
            approved={self.name},
        )

    def _outcome(self, reply: Any, returns: list[Any]) -> Step:
        """LangChain's reply, with the object that the tool returned in place of the text that was made of it."""
        step = _observation(reply)
        if not (returns and isinstance(reply, ToolMessage) and reply.status == "success"):
            return step
        content = returns[-1]
        if self.tool.response_format == "content_and_artifact":
            if not isinstance(reply.content, str):  # content blocks, which are meant for a model
                return step
            content = content[0]
        if isinstance(content, ToolMessage):  # the tool wrote the message itself
            return step
        return step.model_copy(update={"observation": content})

    def _with_injected(self, args: dict[str, Any], call_id: str, state: dict[str, Any], config: RunnableConfig) -> Any:
        injected, runtime = self._injected, runtime_of(config)
        given = {name: value for name, value in args.items() if name not in injected.all_injected_keys}
        given |= {name: state[key] if key else state for name, key in injected.state.items() if not key or key in state}
        if injected.store:
            if runtime.store is None:
                raise SetupError(f"The tool {self.name!r} needs a store. Pass `store=` when you build the agent.")
            given[injected.store] = runtime.store
        if injected.runtime:
            given[injected.runtime] = ToolRuntime(
                state=state,
                context=runtime.context,
                config=config,
                stream_writer=runtime.stream_writer,
                tool_call_id=call_id,
                store=runtime.store,
                execution_info=runtime.execution_info,
                server_info=runtime.server_info,
            )
        return given


def _is_default(value: Any, schema: dict[str, Any]) -> bool:
    if "default" not in schema or is_large(value):
        return False
    plain = jsonable(value)
    return isinstance(plain, bool) == isinstance(schema["default"], bool) and bool(plain == schema["default"])


def _observation(returned: Any) -> Step:
    reply, update = split_commands(returned)
    if reply is not returned:
        return _observation(reply).model_copy(update={"update": update})
    if not isinstance(returned, ToolMessage):
        return Step(observation=returned)
    blocks = returned.content if isinstance(returned.content, list) else []
    texts = [block["text"] for block in blocks if isinstance(block, dict) and block.get("type") == "text"]
    content = "\n".join(texts) if blocks and len(texts) == len(blocks) else returned.content
    artifact = returned.artifact
    if isinstance(artifact, dict) and artifact.keys() == {"structured_content"}:  # from an MCP server
        artifact = artifact["structured_content"]
        artifact = artifact["result"] if isinstance(artifact, dict) and artifact.keys() == {"result"} else artifact
    return Step(observation=content, artifact=artifact, outcome="error" if returned.status == "error" else "ok")


class Toolbox:
    def __init__(self, tools: Iterable[ToolLike | Tool] = ()) -> None:
        given = list(tools)
        self.built_in = [accepted(like) for like in given if isinstance(like, dict)]
        ours = (like for like in given if not isinstance(like, dict))
        self._tools = [like if isinstance(like, Tool) else Tool(to_tool(like)) for like in ours]
        self._named: dict[str, Tool] = {}
        for tool in self._tools:
            if tool.alias in self._named or tool.name in self._named:
                raise SetupError(f"Two tools are called {tool.name!r}. Rename one.")
            self._named |= {tool.name: tool, tool.alias: tool}
        self.aliases = {tool.name: tool.alias for tool in self._tools}
        self.signatures = {
            t.alias: Signature(t.name, list(t.parameters["properties"]), t.effects, t.stateful) for t in self._tools
        }

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def get(self, name: str) -> Tool | None:
        return self._named.get(name)
