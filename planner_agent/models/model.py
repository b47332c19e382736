"""A chat model with everything that a call needs around it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, ClassVar, Protocol
from weakref import WeakValueDictionary

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig

from planner_agent.errors import SetupError
from planner_agent.models.faults import Fault, classify, summary
from planner_agent.models.loading import NO_KEY, load_model
from planner_agent.models.reply import Reply
from planner_agent.models.request import Request
from planner_agent.models.retries import Retries
from planner_agent.models.throttle import Throttle
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Hold, OverBudget, Unfinishable, estimate_tokens
from planner_agent.runtime.codec import digest
from planner_agent.runtime.journal import Key
from planner_agent.runtime.meter import ROLE, charge
from planner_agent.runtime.run import Site

ModelLike = BaseChatModel | str
_NO_KEY_SENT = " No key was sent: set OPENAI_API_KEY, and for a remote http:// address OPENAI_BASE_URL too."
_UNFINISHED = "The stream ended with no finish reason. If this server never sends one, set require_finish_signal=False."


class Listener(Protocol):
    def feed(self, text: str) -> None: ...

    def restart(self) -> None:
        """The request failed part-way and is sent again: forget the text so far."""


@dataclass(frozen=True)
class Ask:
    role: str
    prompt: Callable[[float], list[BaseMessage]]
    """Given a scale, 1 at first and halved on each overflow, by which to shrink the data in the prompt."""
    tools: Sequence[dict[str, Any]] = ()
    tool_choice: str | None = None
    schema: dict[str, Any] | None = None
    """A strict JSON Schema for the reply. Only OpenAI-compatible servers are held to it."""
    options: dict[str, Any] = field(default_factory=dict)
    """Wishes, such as `stop`: one that the provider refuses by name is left out from then on."""
    sample: int | None = None
    """Tells equal prompts apart: each sample has its own place in the cache."""
    form: str = ""
    listener: Listener | None = None
    sound: Callable[[Reply], bool] = lambda reply: True
    """Only a sound reply is cached."""
    alarming: Callable[[Reply], bool] = lambda reply: False
    """Such a reply shuts the gate at once, and is saved only with its subtask's result."""


class Model:
    _known: ClassVar[WeakValueDictionary[int, "Model"]] = WeakValueDictionary()

    @classmethod
    def of(cls, model: ModelLike) -> "Model":
        """The one wrapper of a chat model, so that all roles share what is learnt about its provider."""
        chat = load_model(model) if isinstance(model, str) else model
        if not isinstance(chat, BaseChatModel):
            raise SetupError(f"`model` must be a chat model or a model's name, not {type(chat).__name__}.")
        return cls._known.setdefault(id(chat), cls(chat))

    def __init__(self, chat: BaseChatModel) -> None:
        self.chat = chat
        self.name = str(getattr(chat, "model_name", None) or getattr(chat, "model", None) or chat._llm_type)
        self.hints: dict[str, Any] = (chat.metadata or {}).get("planner_agent", {})
        for name in ("max_parallel", "timeout"):
            if not (isinstance(value := self.hints.get(name, 1), int | float) and value >= 1):
                raise SetupError(f'metadata["planner_agent"]["{name}"] must be 1 or more, not {value!r}.')
        self.lacks: set[str] = set()
        """Features that the server has refused, and that are not asked for again."""
        self.is_openai = any(cls.__name__ == "BaseChatOpenAI" for cls in type(chat).__mro__)
        self._settings = "", ""
        self._throttle = Throttle(self.hints.get("max_parallel", inf))

    async def ask(self, site: Site, place: Key, ask: Ask) -> Reply:
        """The reply at this place in the run: from the journal, the cache or the provider."""
        journal = site.run.journal
        key = ("reply", f"{ask.role}:{site.subtask}", site.key, *place)
        entry = site.cache_entry(*self._identify(site.run.id, ask)) if pregel.cache(site.config) is not None else None
        reply: Reply | None = journal.records.get(key)
        if reply is None and entry and (reply := await entry.get()):
            site.emit("model_called", role=ask.role, seconds=0, input_tokens=0, output_tokens=0, cost=0, cached=True)
        if reply is None:
            turn = journal.counts[key[:2]] if ask.sample is None else ask.sample
            reply = Reply(await self._insist(site, ask, turn), ask.form)
            if entry and not reply.cut and ask.sound(reply):
                await entry.set(reply)
        elif ask.listener:
            ask.listener.feed(str(reply.message.text))
        if ask.alarming(reply):
            site.run.gate.alarms.add(site.key)
            journal.keep(key, reply)
        elif key not in journal.records:
            await journal.put(site.io, key, reply)
        return reply

    def _identify(self, run: str, ask: Ask) -> list[Any]:
        if self._settings[0] != run:  # read once a run: it is slow, and a user may change them between runs
            self._settings = run, digest(self.chat._get_llm_string())
        # Ids differ between equal runs, so they are left out.
        said = [
            (m.type, m.content, [(call["name"], call["args"]) for call in getattr(m, "tool_calls", ())])
            for m in ask.prompt(1)
        ]
        how = [list(ask.tools), ask.tool_choice, ask.schema, ask.options, ask.sample]
        return [self._settings[1], said, *how]

    async def _insist(self, site: Site, ask: Ask, turn: int) -> AIMessage:
        """Ask until there is a reply, or a reason to give up."""
        retries, stream = Retries(site, self._throttle, self.name), self._streams(site, ask)
        while True:
            messages, wishes = ask.prompt(retries.scale), self._wishes(ask, stream)
            try:
                message = await self._request(site, ask, messages, wishes, stream, turn)
            except OverBudget:
                if not (ask.role == "responder" and retries.shrink()):  # a shorter prompt may still fit
                    raise
                failure = None
            except (SetupError, Unfinishable):
                raise
            except Exception as error:
                failure = error
            else:
                retries.succeeded()
                return message
            if failure:
                fault, words = classify(failure), summary(failure, self._secrets)
                stream |= fault is Fault.SILENT  # a long reply looks like silence unless it streams
                if fault is Fault.KEY and NO_KEY in self._secrets:
                    words += _NO_KEY_SENT
                if fault is Fault.REFUSED and (unwanted := _named(wishes, words)):
                    self.lacks |= unwanted
                else:
                    await retries.recover(fault, failure, words)
            if ask.listener:
                ask.listener.restart()

    def _streams(self, site: Site, ask: Ask) -> bool:
        """A whole reply costs less CPU than a stream, so it is streamed only for someone who reads it."""
        read = ask.listener or site.run.budget.metered or pregel.wants_tokens(site.config)
        return bool(read or self.hints or vars(self.chat).get("streaming"))

    def _wishes(self, ask: Ask, stream: bool) -> dict[str, Any]:
        """The options that a request can do without."""
        wishes = dict(ask.options)
        chat: Any = self.chat
        # With a base URL of its own, ChatOpenAI does not ask for the usage of a stream.
        if self.is_openai and stream and chat.stream_usage is None:
            payload = {**wishes, **chat.model_kwargs, "tools": ask.tools}
            streams = chat._should_stream(async_api=False, stream=True, tools=ask.tools)
            if streams and not chat._use_responses_api(payload):
                wishes["stream_usage"] = True
        return {name: value for name, value in wishes.items() if name not in self.lacks}

    async def _request(
        self, site: Site, ask: Ask, messages: list[BaseMessage], wishes: dict[str, Any], stream: bool, turn: int
    ) -> AIMessage:
        """One request, within the budget and the shared window."""
        run, last = site.run, ask.role == "responder"
        size = estimate_tokens(f"{ask.tools}{[_countable(m) for m in messages]}") if run.budget.metered else 0
        hold = Hold(run.budget, self.name, size, last)
        silence = run.limits.model_timeout
        if "model_timeout" not in run.limits.model_fields_set:
            silence = self.hints.get("timeout", silence)
        on_text = ask.listener.feed if ask.listener else None
        request = Request(*self._bind(ask, wishes, silence), messages, _config(site, ask, turn), hold, on_text)
        await hold.take(site.io)
        message = None
        try:
            if not await self._throttle.enter(site.io, run.time_left(last)):
                raise Unfinishable(run.out_of_time)
            began = run.clock
            try:
                message = await request.send(site.io, stream, silence, run.time_left(last))
                self._check_finish(request, message)
            finally:
                self._throttle.leave(succeeded=message is not None)
        except BaseException as error:
            (hold.abandon if request.chunks or not isinstance(error, Exception) else hold.release)()
            raise
        charge(site, hold, ask.role, began, message)
        return message

    def _check_finish(self, request: Request, message: AIMessage) -> None:
        """A proxy may close a stream cleanly part-way. ChatOpenAI checks for that only at OpenAI's own address."""
        checked = self.is_openai and self.chat.require_finish_signal is not False
        if checked and not Reply(message).finish and isinstance(request.chunks[0], AIMessageChunk):
            raise IncompleteStreamError(_UNFINISHED)

    def _bind(self, ask: Ask, wishes: dict[str, Any], silence: float) -> tuple[Runnable[Any, Any], dict[str, Any]]:
        """What to call, and with which options."""
        options = dict(wishes)
        if self.is_openai:
            chat: Any = self.chat
            if chat.request_timeout is None:  # so that the thread of an abandoned request ends too
                options["timeout"] = silence + 1
            if "extra_body" in options:
                options["extra_body"] = {**(chat.extra_body or {}), **options["extra_body"]}
            if ask.schema:
                shape = {"name": "reply", "schema": ask.schema, "strict": True}
                options["response_format"] = {"type": "json_schema", "json_schema": shape}
        if not ask.tools:
            return self.chat, options
        bound = self.chat.bind_tools(ask.tools, **({"tool_choice": ask.tool_choice} if ask.tool_choice else {}))
        # Going through a plain binding would merge every config once more, for nothing.
        if isinstance(bound, RunnableBinding) and not (bound.config or bound.config_factories):
            return bound.bound, {**bound.kwargs, **options}
        return bound, options

    @property
    def _secrets(self) -> list[str]:
        return [str(v.get_secret_value()) for v in vars(self.chat).values() if hasattr(v, "get_secret_value")]


def _config(site: Site, ask: Ask, turn: int) -> RunnableConfig:
    facts = {ROLE: ask.role, "planner_turn": turn, "planner_form": ask.form}
    return {
        **site.config,
        "run_name": ask.role,
        "tags": [*site.config.get("tags", ()), *([] if ask.role == "worker" else ["nostream"])],
        "metadata": {**site.config.get("metadata", {}), **facts},
    }


def _named(wishes: dict[str, Any], refusal: str) -> set[str]:
    """The wishes that a refusal speaks of, by the names that they have in the request."""
    sent = {
        "stream_usage": ["stream_options", "include_usage"],
        "top_logprobs": ["top_logprobs", "logprobs"],
        "extra_body": wishes.get("extra_body", ()),
    }
    words = set(re.findall(r"\w+", refusal.lower()))
    return {name for name in wishes if words.intersection(sent.get(name, [name]))}


def _countable(message: BaseMessage) -> str:
    return f"{message.type}: {message.text} {getattr(message, 'tool_calls', '')}"
