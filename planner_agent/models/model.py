"""A chat model with everything that a call needs around it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any, ClassVar, Protocol
from weakref import WeakValueDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from planner_agent.errors import SetupError
from planner_agent.models.faults import FIXES, Fault, Refused, classify, retry_after, summary
from planner_agent.models.loading import load_model
from planner_agent.models.reply import Reply
from planner_agent.models.request import Request, Silent
from planner_agent.models.throttle import Throttle
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Hold, OverBudget, Unfinishable, estimate_tokens
from planner_agent.runtime.journal import Key
from planner_agent.runtime.meter import ROLE, charge
from planner_agent.runtime.run import Site

ModelLike = BaseChatModel | str
_TRIES = 8
_LONGEST_OUTAGE = 600
_SMALLEST_SCALE = 1 / 64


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
        self.lacks: set[str] = set()
        """Features that the server has refused, and that are not asked for again."""
        self.is_openai = any(cls.__name__ == "BaseChatOpenAI" for cls in type(chat).__mro__)
        self._throttle = Throttle(self.hints.get("max_parallel", inf))

    async def ask(self, site: Site, place: Key, ask: Ask) -> Reply:
        """The reply at this place in the run: from the journal, the cache or the provider."""
        journal = site.run.journal
        key = ("reply", f"{ask.role}:{site.subtask}", site.key, *place)
        entry = site.cache_entry(*self._identify(ask)) if pregel.cache(site.config) is not None else None
        reply: Reply | None = journal.records.get(key)
        if reply is None and entry and (reply := await entry.get()):
            site.emit(
                "model_called", role=ask.role, seconds=0, input_tokens=0, output_tokens=0, cost=0, cached=True
            )
        if reply is None:
            reply = Reply(await self._insist(site, ask, journal.counts[key[:2]]), ask.form)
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

    def _identify(self, ask: Ask) -> list[Any]:
        # Ids differ between equal runs, so they are left out.
        said = [
            (m.type, m.content, [(call["name"], call["args"]) for call in getattr(m, "tool_calls", ())])
            for m in ask.prompt(1)
        ]
        return [self.chat._get_llm_string(), said, list(ask.tools), ask.tool_choice, ask.schema, ask.options]

    async def _insist(self, site: Site, ask: Ask, turn: int) -> AIMessage:
        """Ask until there is a reply, or a reason to give up."""
        run, throttle = site.run, self._throttle
        scale, failures, failing_since, successes = 1.0, 0.0, monotonic(), throttle.successes
        while True:
            try:
                return await self._request(site, ask, ask.prompt(scale), turn)
            except OverBudget:
                if ask.role != "responder" or scale <= _SMALLEST_SCALE:
                    raise
                scale /= 2
            except (SetupError, Unfinishable):
                raise
            except Exception as error:
                fault, words = classify(error), summary(error, self._secret)
                if fault in FIXES and not (fault is Fault.UNREACHABLE and throttle.successes):
                    raise SetupError(f"{FIXES[fault]}, then resume the run. ({self.name}: {words})") from None
                if fault is Fault.OVERFLOW:
                    if scale <= _SMALLEST_SCALE:
                        raise Unfinishable(f"The prompt does not fit the model's context. {words}") from None
                    scale /= 2
                elif fault is Fault.REFUSED and "stream_options" in words and "usage" not in self.lacks:
                    self.lacks.add("usage")
                elif fault is Fault.REFUSED:
                    raise Refused(words) from None
                elif fault is Fault.OTHER:
                    raise Unfinishable(f"The model call failed. {words}") from error
                elif fault is Fault.STALE_CONNECTION and failures < _TRIES:
                    failures += 1 / 64  # pooled under an earlier event loop; each try drops one
                else:
                    if fault is Fault.BUSY and throttle.successes > successes:  # busy, but serving others
                        failures, failing_since, successes = 0, monotonic(), throttle.successes
                    failures += 1
                    if failures >= _TRIES or monotonic() - failing_since > _LONGEST_OUTAGE:
                        run.unreachable.add(id(self))
                    if id(self) in run.unreachable:
                        raise Unfinishable(f"The model's provider kept failing. {words}") from None
                    pause = retry_after(error) or random.uniform(0.5, 1) * 0.1 * 2**failures
                    if fault is Fault.BUSY:
                        throttle.back_off(pause)
                    elif not isinstance(error, Silent):
                        await site.io.sleep(min(pause, run.time_left()))
            if ask.listener:
                ask.listener.restart()

    async def _request(self, site: Site, ask: Ask, messages: list[BaseMessage], turn: int) -> AIMessage:
        run, last = site.run, ask.role == "responder"
        metered = run.budget.metered
        size = estimate_tokens(f"{ask.tools}{[_countable(m) for m in messages]}") if metered else 0
        hold = Hold(run.budget, self.name, size, last)
        silence = run.limits.model_timeout
        if "model_timeout" not in run.limits.model_fields_set:
            silence = self.hints.get("timeout", silence)
        # A whole reply costs less CPU than a stream, so it is streamed only for someone who reads it.
        stream = bool(ask.listener or metered or self.hints or getattr(self.chat, "streaming", False))
        stream = stream or pregel.wants_tokens(site.config)
        config: RunnableConfig = {
            **site.config,
            "run_name": ask.role,
            "tags": [*site.config.get("tags", ()), *([] if ask.role == "worker" else ["nostream"])],
            "metadata": {
                **site.config.get("metadata", {}),
                ROLE: ask.role,
                "planner_turn": turn,
                "planner_form": ask.form,
            },
        }
        request = Request(
            self._bind(ask, stream, silence),
            messages,
            config,
            hold,
            ask.listener.feed if ask.listener else None,
        )
        await hold.take(site.io)
        message = None
        try:
            if not await self._throttle.enter(site.io, run.time_left(last)):
                raise Unfinishable(run.out_of_time)
            began = run.clock
            try:
                message = await request.send(site.io, stream, silence, run.time_left(last))
            finally:
                self._throttle.leave(succeeded=message is not None)
        except BaseException as error:
            if type(error).__name__ not in ("LengthFinishReasonError", "ContentFilterFinishReasonError"):
                (hold.abandon if request.chunks or not isinstance(error, Exception) else hold.release)()
                raise
            # OpenAI's client raises for a schema-bound reply that was cut.
            message = AIMessage("", response_metadata={"finish_reason": "length"})
        run.unreachable.discard(id(self))
        charge(site, hold, ask.role, began, message)
        return message

    def _bind(self, ask: Ask, stream: bool, silence: float) -> Runnable[Any, Any]:
        options = dict(ask.options)
        if self.is_openai:
            chat: Any = self.chat
            if chat.request_timeout is None:  # so that the thread of an abandoned request ends too
                options["timeout"] = silence + 1
            if "extra_body" in options:
                options["extra_body"] = {**(chat.extra_body or {}), **options["extra_body"]}
            if ask.schema:
                shape = {"name": "reply", "schema": ask.schema, "strict": True}
                options["response_format"] = {"type": "json_schema", "json_schema": shape}
            unsaid = stream and chat.stream_usage is None and "usage" not in self.lacks
            if unsaid and chat._should_stream(async_api=False, stream=True, tools=ask.tools):
                probe = {**options, **chat.model_kwargs, "tools": ask.tools}
                options |= {} if chat._use_responses_api(probe) else {"stream_usage": True}
        if ask.tools:
            choice = {"tool_choice": ask.tool_choice} if ask.tool_choice else {}
            return self.chat.bind_tools(ask.tools, **choice).bind(**options)
        return self.chat.bind(**options) if options else self.chat

    @property
    def _secret(self) -> str | None:
        secrets = (value for value in vars(self.chat).values() if hasattr(value, "get_secret_value"))
        return next((str(secret.get_secret_value()) for secret in secrets), None)


def _countable(message: BaseMessage) -> str:
    return f"{message.type}: {message.text} {getattr(message, 'tool_calls', '')}"
