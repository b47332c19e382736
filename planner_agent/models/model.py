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
from langchain_core.messages.tool import ToolCallChunk
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig

from planner_agent.compat.models import model_name, model_settings, streams_chat_completions, uses_responses_api
from planner_agent.compat.streams import wants_tokens
from planner_agent.errors import SetupError
from planner_agent.models.faults import Fault, Refused, classify, summary
from planner_agent.models.loading import NO_KEY, load_model
from planner_agent.models.prompt_cache import marked_for_cache
from planner_agent.models.reply import Reply
from planner_agent.models.request import Request
from planner_agent.models.retries import Retries
from planner_agent.models.thinking import PREFIX, without_stale_thinking
from planner_agent.models.throttle import Throttle
from planner_agent.models.wrapped import Unwrapped, unwrap
from planner_agent.prompts.attaching import without_media
from planner_agent.runtime.budget import Hold, OverBudget, Unfinishable, estimate_tokens
from planner_agent.runtime.cache import cache_entry
from planner_agent.runtime.config import cache_of
from planner_agent.runtime.meter import ROLE, charge
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Key, SavedReply

ModelLike = BaseChatModel | Runnable[Any, AIMessage] | str
_NO_KEY_SENT = " No key was sent: set OPENAI_API_KEY, and for a remote http:// address OPENAI_BASE_URL too."
_UNFINISHED = "The stream ended with no finish reason. If this server never sends one, set require_finish_signal=False."
_GIVE_FINISH_REASONS = ("anthropic", "bedrock_converse", "google_genai", "mistralai")
_SERVER_GAVE_UP = ("error", "abort", "insufficient_system_resource")


class Listener(Protocol):
    def feed(self, text: str) -> None: ...

    def restart(self) -> None:
        """The request failed part-way and is sent again: forget the text so far."""


class CallListener(Protocol):
    def feed(self, parts: Sequence[ToolCallChunk]) -> None:
        """Pieces of tool calls, from a reply that has not ended yet."""

    def restart(self) -> None:
        """The request failed: forget the calls so far."""


@dataclass(frozen=True)
class ModelCall:
    """What to ask a model, and how."""

    role: str
    prompt: Callable[[float], list[BaseMessage]]
    """Given a scale, 1 at first and halved on each overflow, by which to shrink the data in the prompt."""
    tools: Sequence[dict[str, Any]] = ()
    tool_choice: str | None = None
    schema: dict[str, Any] | None = None
    """A strict JSON Schema for the reply. Only a provider with structured output is held to it."""
    options: dict[str, Any] = field(default_factory=dict)
    """Optional settings, such as `stop`: one that the provider refuses by name is left out from then on."""
    sample: int | None = None
    """Tells equal prompts apart: each sample has its own place in the cache."""
    form: str = ""
    """The name of the tool protocol, which is saved with the reply."""
    listener: Listener | None = None
    call_listener: CallListener | None = None
    cacheable: Callable[[Reply], bool] = lambda reply: True
    """Whether the reply is of use, and so may be cached."""
    before_saving: Callable[[Reply], bool] = lambda reply: True
    """Sees the reply at once. If it gives False, the reply is not saved, and a resumed run asks again."""
    on_failure: Callable[[Exception, Fault, str], None] = lambda error, fault, words: None
    """Hears of each failed request before we wait or give up, and may give up first by raising."""


class Model:
    _known: ClassVar[WeakValueDictionary[int, "Model"]] = WeakValueDictionary()

    @classmethod
    def of(cls, model: ModelLike) -> "Model":
        """The one wrapper of a chat model, so that all roles share what is learnt about its provider."""
        given = load_model(model) if isinstance(model, str) else model
        return cls._known.setdefault(id(given), cls(given, unwrap(given)))

    def __init__(self, given: Runnable[Any, AIMessage], models: Sequence[Unwrapped]) -> None:
        self.given = given
        """The chat model with its wrappers, which `Model.of` knows again."""
        self._own, *others = models
        self.fallback = Model(given, others) if others else None
        self.chat = chat = self._own.chat
        self.name = model_name(chat)
        self.hints: dict[str, Any] = self._own.metadata.get("planner_agent", {})
        for name in ("max_parallel", "timeout"):
            if not (isinstance(value := self.hints.get(name, 1), int | float) and value >= 1):
                raise SetupError(f'metadata["planner_agent"]["{name}"] must be 1 or more, not {value!r}.')
        self._profile = chat.profile or {}
        self.lacks: set[str] = set()
        """Features that the server has refused, and that are not asked for again."""
        if self._profile.get("tool_choice") is False:
            self.lacks.add("tool_choice")
        kinds = {cls.__name__ for cls in type(chat).__mro__}
        self.is_openai, self._is_anthropic = "BaseChatOpenAI" in kinds, "ChatAnthropic" in kinds
        self.is_claude = "claude" in f"{self.name} {getattr(chat, 'base_model_id', '')}".lower()
        self._is_ollama = "ChatOllama" in kinds
        self.has_structured_output = bool(self._profile.get("structured_output") or self._is_ollama)
        self._settings = "", ""
        self._last_binding: tuple[list[Any], Runnable[Any, Any]] | None = None
        self._throttle = Throttle(self.hints.get("max_parallel", inf))

    @property
    def names(self) -> list[str]:
        """Its own, and those of its fallbacks."""
        return [self.name, *(self.fallback.names if self.fallback else ())]

    async def ask(self, ctx: CallContext, place: Key, call: ModelCall) -> Reply:
        """The reply at this place in the run: from the journal, the cache or the provider."""
        journal, speaker, key = ctx.run.journal, f"{call.role}:{ctx.subtask}", (ctx.attempt, *place)
        recorded = journal.reply(speaker, key)
        hooks = ctx.run.hooks
        is_cached = cache_of(ctx.config) is not None and not hooks and recorded is None
        entry = cache_entry(ctx, *self._identify(ctx.run.id, call)) if is_cached else None
        saved: SavedReply | None = recorded
        if saved is None and entry and (saved := await entry.get()):
            ctx.emit("model_called", role=call.role, seconds=0, input_tokens=0, output_tokens=0, cost=0, cached=True)

        if saved is None:
            turn = journal.count_replies(speaker) if call.sample is None else call.sample
            asking = hooks.ask(ctx, place, self, call, turn) if hooks else self.ask_provider(ctx, call, turn)
            saved = SavedReply(await asking, call.form)
            reply = Reply(saved.message, saved.form)
            if entry and not reply.cut and call.cacheable(reply):
                await entry.set(saved)
        else:
            reply = Reply(saved.message, saved.form)
            if call.listener:
                call.listener.feed(reply.written)

        may_save = call.before_saving(reply)
        if recorded is None and may_save:
            await journal.save_reply(ctx.scope, speaker, key, saved)
        elif recorded is None:
            journal.remember_reply(speaker, key, saved)
        return reply

    def _identify(self, run: str, call: ModelCall) -> list[Any]:
        if self._settings[0] != run:  # read once a run: it is slow, and a user may change them between runs
            self._settings = run, digest(model_settings(self.chat), *sorted(map(repr, self._own.options.items())))
        # Ids differ between equal runs, so they are left out.
        said = [
            (m.type, m.content, [(made["name"], made["args"]) for made in getattr(m, "tool_calls", ())])
            for m in call.prompt(1)
        ]
        how = [list(call.tools), call.tool_choice, call.schema, call.options, call.sample]
        return [self._settings[1], said, *how]

    async def ask_provider(self, ctx: CallContext, call: ModelCall, turn: int) -> AIMessage:
        """Ask until there is a reply, or a reason to give up."""
        retries, stream = Retries(ctx, self._throttle, self.name), self._streams(ctx, call)
        sees = not self.hints.get("small")
        while True:
            messages, optional = call.prompt(retries.scale), self._optional_settings(call, stream)
            messages = messages if sees else without_media(messages)
            try:
                message = await self._request(ctx, call, messages, optional, stream, turn)
            except OverBudget:
                if not (call.role == "responder" and retries.shrink()):  # a shorter prompt may still fit
                    raise
                failure = None
            except (SetupError, Unfinishable):
                raise
            except Exception as error:
                failure = error
            else:
                retries.succeeded()
                return message
            if call.call_listener:
                call.call_listener.restart()
            if failure:
                fault, words = classify(failure), summary(failure, self._secrets)
                if fault is Fault.SILENT:  # a long reply looks like silence unless it streams
                    stream = True
                if fault is Fault.KEY and NO_KEY in self._secrets:
                    words += _NO_KEY_SENT
                if fault is Fault.REFUSED and (unwanted := _named(optional, words)):
                    self.lacks |= unwanted
                elif instead := await self._ask_fallback(ctx, call, turn, failure):
                    return instead
                elif fault is Fault.REFUSED and without_media(messages) != messages:
                    sees = False
                else:
                    call.on_failure(failure, fault, words)
                    await retries.recover(fault, failure, words)
            if call.listener:
                call.listener.restart()

    async def _ask_fallback(self, ctx: CallContext, call: ModelCall, turn: int, error: Exception) -> AIMessage | None:
        """None if no other model answers. As in LangChain, it is then the first one's error that counts."""
        if not (self.fallback and isinstance(error, self._own.gives_way_on)):
            return None
        if call.listener:
            call.listener.restart()
        try:
            return await self.fallback.ask_provider(ctx, call, turn)
        except OverBudget:
            raise
        except (SetupError, Unfinishable, Refused):
            return None

    def _streams(self, ctx: CallContext, call: ModelCall) -> bool:
        """A whole reply costs less CPU than a stream, so it is streamed only for someone who reads it.

        But only a stream shows that a model is still thinking.
        """
        read = call.listener or call.call_listener or ctx.run.budget.metered or wants_tokens(ctx.config)
        may_ping = self._is_anthropic or (self.is_openai and uses_responses_api(self.chat))
        thinks = may_ping and self._profile.get("reasoning_output")
        return bool(read or thinks or self.hints or vars(self.chat).get("streaming"))

    def _optional_settings(self, call: ModelCall, stream: bool) -> dict[str, Any]:
        """The options that a request can do without."""
        optional = dict(call.options)
        chat: Any = self.chat
        # With a base URL of its own, ChatOpenAI does not ask for the usage of a stream.
        undecided = self.is_openai and stream and chat.stream_usage is None
        if undecided and streams_chat_completions(chat, {**self._own.options, **optional}, call.tools):
            optional["stream_usage"] = True
        return {name: value for name, value in optional.items() if name not in self.lacks}

    async def _request(
        self,
        ctx: CallContext,
        call: ModelCall,
        messages: list[BaseMessage],
        optional: dict[str, Any],
        stream: bool,
        turn: int,
    ) -> AIMessage:
        """One request, within the budget and the shared window."""
        run, last = ctx.run, call.role == "responder"
        size = estimate_tokens(f"{call.tools}{[_countable(m) for m in messages]}") if run.budget.metered else 0
        hold = Hold(run.budget, self.name, size, last)
        silence = run.limits.model_timeout
        if "model_timeout" not in run.limits.model_fields_set:
            silence = self.hints.get("timeout", silence)
        on_text = call.listener.feed if call.listener else None
        on_calls = call.call_listener.feed if call.call_listener else None
        timeout = self._timeout(silence)
        model, options = self._bind(call, optional, timeout)
        prefix = None
        if self.is_claude:
            messages, prefix = without_stale_thinking(messages, call.tools)
        if self.hints.get("prompt_cache", True) and not self.is_openai:
            may_go_on = bool(call.tools) or call.role == "planner" or any(each.type == "ai" for each in messages)
            messages, options = marked_for_cache(self.chat, messages, options, may_go_on)
        model = self._own.configured(model)
        request = Request(model, options, messages, _config(ctx, call, turn), hold, on_text, on_calls)
        await hold.take(ctx.scope)
        message = None
        try:
            if not await self._throttle.enter(ctx.scope, run.time_left(last)):
                raise Unfinishable(run.out_of_time)
            began = run.clock
            try:
                message = await request.send(ctx.scope, stream, silence, run.time_left(last), timeout is not None)
                self._check_finish(request, message)
            finally:
                self._throttle.leave(succeeded=message is not None)
        except BaseException as error:
            if request.chunks or not isinstance(error, Exception):
                hold.abandon()  # the reply had begun or we walked away, so the provider may bill it
            else:
                hold.release()
            raise
        charge(ctx, hold, call.role, began, message)
        if prefix:
            message.response_metadata[PREFIX] = prefix
        return message

    def _check_finish(self, request: Request, message: AIMessage) -> None:
        """A proxy may close a stream cleanly part-way. Clients check for that only at their provider's own address."""
        reply = Reply(message)
        if (reason := message.response_metadata.get("finish_reason")) in _SERVER_GAVE_UP:
            raise IncompleteStreamError(f"The server ended the reply with the reason {reason!r}.")
        gives_reasons = self.is_openai or message.response_metadata.get("model_provider") in _GIVE_FINISH_REASONS
        checked = gives_reasons and self.chat.require_finish_signal is not False
        if checked and not (reply.finish or reply.refusal) and isinstance(request.chunks[0], AIMessageChunk):
            raise IncompleteStreamError(_UNFINISHED)

    def _timeout(self, silence: float) -> float | None:
        """The client's own, which pings reset, and which ends an abandoned request's thread. None if we set none."""
        chat: Any = self.chat
        if not (self.is_openai or self._is_anthropic):
            return None
        own = self._own.options.get("timeout", chat.request_timeout if self.is_openai else chat.default_request_timeout)
        return min(own or inf, silence * 1.1) if isinstance(own, int | float | None) else None

    def _bind(
        self, call: ModelCall, optional: dict[str, Any], timeout: float | None
    ) -> tuple[Runnable[Any, Any], dict[str, Any]]:
        """What to call, and with which options."""
        chat: Any = self.chat
        options = {**self._own.options, **optional}
        if timeout:
            options["timeout"] = timeout
        if self.is_openai and "extra_body" in optional:
            options["extra_body"] = {
                **(self._own.options.get("extra_body") or chat.extra_body or {}),
                **optional["extra_body"],
            }
        if call.schema and (self.is_openai or self.has_structured_output):
            shape = {"name": "reply", "schema": call.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": shape}
        if not call.tools:
            if self._is_ollama and "temperature" in optional:  # it takes one only as a field
                return self.chat.model_copy(update={"temperature": options.pop("temperature")}), options
            return self.chat, options
        bound = self._with_tools(call)
        # Going through a plain binding would merge every config once more, for nothing.
        if isinstance(bound, RunnableBinding) and not (bound.config or bound.config_factories):
            return bound.bound, {**bound.kwargs, **options}
        return bound, options

    def _with_tools(self, call: ModelCall) -> Runnable[Any, Any]:
        """Binding converts every tool again, so the binding is kept for as long as the same ones are offered."""
        forced = None if "tool_choice" in self.lacks else call.tool_choice  # a fallback may lack what the first has
        offered = [*call.tools, forced]
        last = self._last_binding
        if last is None or last[0] != offered:
            choice = {"tool_choice": forced} if forced else {}
            last = self._last_binding = offered, self.chat.bind_tools(call.tools, **choice)
        return last[1]

    @property
    def _secrets(self) -> list[str]:
        return [str(v.get_secret_value()) for v in vars(self.chat).values() if hasattr(v, "get_secret_value")]


def _config(ctx: CallContext, call: ModelCall, turn: int) -> RunnableConfig:
    facts = {ROLE: call.role, "planner_turn": turn, "planner_form": call.form}
    tags = list(ctx.config.get("tags", ()))
    if call.role != "worker":  # a plan is no message, and the answer is streamed by its node
        tags.append("nostream")
    return {
        **ctx.config,
        "run_name": call.role,
        "tags": tags,
        "metadata": {**ctx.config.get("metadata", {}), **facts},
    }


def _named(optional: dict[str, Any], refusal: str) -> set[str]:
    """The optional settings that a refusal speaks of, by the names that they have in the request."""
    sent = {
        "stream_usage": ["stream_options", "include_usage"],
        "top_logprobs": ["top_logprobs", "logprobs"],
        "extra_body": optional.get("extra_body", ()),
    }
    words = set(re.findall(r"\w+", refusal.lower()))
    return {name for name in optional if words.intersection(sent.get(name, [name]))}


def _countable(message: BaseMessage) -> str:
    return f"{message.type}: {message.text} {getattr(message, 'tool_calls', '')}"
