"""A run while it is alive, and the place in it from which a call is made."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol, Self, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph.types import Interrupt

from planner_agent.compat.config import (
    configurable,
    graph_namespace,
    graph_place,
    namespace_of,
    outermost_step,
    runtime_of,
)
from planner_agent.concurrency.scope import Scope
from planner_agent.concurrency.semaphore import Semaphore
from planner_agent.errors import SetupError
from planner_agent.events import Event
from planner_agent.limits import MAX_AGENT_NESTING, Limits
from planner_agent.results import Effect, InDoubt, Step, SubtaskResult
from planner_agent.runtime.budget import Budget
from planner_agent.runtime.config import PARENT, saver_of, session_of, thread_of
from planner_agent.runtime.early_reads import EarlyReads
from planner_agent.runtime.effects import Caller, Effects, EffectsCoordinator
from planner_agent.runtime.past import Past
from planner_agent.runtime.steers import Steers
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.runtime.user_state import UserState
from planner_agent.storage.codec import digest
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Key


class Paused(Exception):
    """The work needs a person's answer. It goes on from its records once there is one."""

    def __init__(self, *questions: Interrupt) -> None:
        super().__init__()
        self.questions = list(questions)


@dataclass(frozen=True)
class Review:
    """What a person is asked about one call, in the shapes of LangChain's human-in-the-loop middleware."""

    action: dict[str, Any]
    config: dict[str, Any]


class Approver(Protocol):
    """One set of `interrupt_on` rules."""

    @property
    def names(self) -> Collection[str]:
        """The tools that it has a rule for."""

    async def review(self, ctx: "CallContext", call: ToolCall, state: Mapping[str, Any]) -> Review | None:
        """None if this call needs no approval."""


class Hooks(Protocol):
    """Where a run calls on its agent's middleware. The types that are `Any` here belong to the callers' layers."""

    reads_replies: bool
    """Whether a hook may change or refuse what a model writes, so that a model must write the answer."""
    holds_answer: bool
    """Whether the answer must be whole before any of it is shown."""

    async def ask(self, ctx: "CallContext", place: Key, model: Any, call: Any, turn: int) -> AIMessage:
        """In place of asking the provider."""

    async def review(self, ctx: "CallContext", number: int, step: Any, tools: Any) -> list[Any]:
        """The step's requests, as the hooks allow them."""

    async def call_tool(
        self, ctx: "CallContext", tool: Any, request: Any, state: dict[str, Any], invocation: Any, make: Any
    ) -> Step:
        """Has `make` carry out the invocation, with the hooks around it."""

    def screened(self, ctx: "CallContext", step: Step) -> Step:
        """The outcome of a call, as it may be recorded."""

    def as_output(self, ctx: "CallContext", text: str) -> str:
        """Text that is shown beside the answer or before it: a reason, or a draft."""

    def note_computed(self, value: Any) -> None:
        """A value that a plan's code has given, or that it has recalled from an earlier turn."""

    async def conclude(self, ctx: "CallContext", answer: str, id: str) -> tuple[str, list[BaseMessage] | None]:
        """The answer to give, and the messages before it if the hooks have changed those."""


class Run:
    """Everything here is rebuilt from the journal on resume; nothing here is put in a checkpoint."""

    def __init__(
        self,
        id: str,
        limits: Limits,
        journal: Journal,
        parent: "CallContext | None" = None,
        coordinator: EffectsCoordinator | None = None,
        thread: ThreadLedger | None = None,
    ) -> None:
        """`parent` is the call of another agent inside which this run takes place."""
        self.id, self.limits, self.journal, self.parent = id, limits, journal, parent
        self.depth: int = parent.run.depth + 1 if parent else 1
        if self.depth > MAX_AGENT_NESTING:
            raise SetupError(f"Agents are nested more than {MAX_AGENT_NESTING} deep. Does one call itself?")
        self.budget: Budget = Budget(limits, parent.run.budget if parent else None, journal.events)
        self.effects: Effects = Effects(id, journal, parent.caller if parent else None, coordinator, thread)
        self._thread = thread
        self.is_rerun = False
        self.past = Past()
        self.steers = Steers()
        self.earlier_steers: list[str] = []
        """Those of the thread's last turn, if it did not end. Otherwise they are among the messages."""
        self.state = UserState(journal)
        self.hooks: Hooks | None = None
        self.slots = Semaphore(limits.max_parallel) if limits.max_depth else None
        """With sub-plans, the subtasks of all levels share these."""
        self.outer: Run | None = None
        """For a sub-plan's run, that of the plan around it."""
        self.evidence: Sequence[SubtaskResult] = ()
        """For a sub-plan's run, the results from outside it that its citations may quote."""
        self.unreachable: set[int] = set()
        """Models that have used up their retries, so that later calls fail at once."""
        self._told: set[object] = {event.get("step") for event in journal.events}
        self._nested_journals: dict[str, Journal] = {}
        self._began = monotonic() - max((event["at"] for event in journal.events), default=0)
        self._deadline = limits.run_timeout  # on the run's clock

    @classmethod
    async def open(cls, scope: Scope, config: RunnableConfig, id: str, limits: Limits, journal_name: str) -> Self:
        """The journal is named after the run, unless the run has been forked."""
        parent, saver, thread_id = parent_of(config), saver_of(config), thread_of(config)
        journal, thread = await Journal.open(scope, saver, thread_id, journal_name), None
        if parent and not saver:  # a nested run that was parked must find its records again
            journal = parent.run._nested_journals.setdefault(id, journal)
        if saver and not parent:
            thread = await ThreadLedger.open(scope, saver, thread_id, graph_place(config), outermost_step(config))
        run = cls(id, limits, journal, parent, thread=thread)
        await run.effects.recall_earlier_turns(scope)
        return run

    async def take_steers(self, scope: Scope, steers: Steers) -> None:
        self.steers = steers
        self.effects.obey(steers)
        await steers.look(scope)
        if self._thread:
            self.earlier_steers = await self._thread.steers_left_to(scope, self.id)

    async def effects_of_kin(self, scope: Scope, known: Sequence[Effect]) -> list[Effect]:
        """What other reruns and forks of the same run have done on the thread, besides the `known` effects."""
        return await self._thread.of_kin(scope, self.journal, known) if self._thread else []

    async def steers_of_kin(self, scope: Scope) -> list[str]:
        return await self._thread.steers_of_kin(scope, self.journal) if self._thread else []

    async def recover(self, scope: Scope, effects: Sequence[Effect], doubts: Sequence[InDoubt]) -> None:
        """Take from the state of the last turn whatever the thread's journals have lost."""
        shown = {effect.id: effect for effect in effects}
        for doubt in doubts:
            if doubt.id and doubt.id not in shown:
                identity = self.effects.identities.of(doubt.call.name, doubt.call.args)
                shown[doubt.id] = Effect(
                    id=doubt.id, subtask=doubt.subtask, call=doubt.call, outcome="in_doubt", identity=identity
                )
        known = {effect.id for effect in self.effects.earlier_turns}
        if self._thread and (lost := [effect for effect in shown.values() if effect.id not in known]):
            await self._thread.restore(scope, self.id, lost)
            await self.effects.recall_earlier_turns(scope)

    def join(self, outer: "Run", evidence: Sequence[SubtaskResult]) -> None:
        """Make this the run of a sub-plan. Unlike any other nested run, it is the same agent as the outer one."""
        self.outer, self.journal.outer, self.evidence = outer, outer.journal, evidence
        self.slots, self.hooks, self.unreachable = outer.slots, outer.hooks, outer.unreachable
        self.state = outer.state.within(self.id)

    @property
    def levels(self) -> list["Run"]:
        """This run, and for a sub-plan's, those of the plans around it."""
        return [self, *self.outer.levels] if self.outer else [self]

    def within(self, limits: Limits, past: list[Event]) -> Self:
        """The same run, as seen by a worker that has limits of its own and has already spent `past`.

        The limits that it has set replace the run's. Its budget and its time are drawn from the run's too.
        """
        view = copy(self)
        own = {name: getattr(limits, name) for name in limits.model_fields_set}
        if self.clock + limits.run_timeout < self._deadline and "run_timeout" in own:
            view._deadline = self.clock + limits.run_timeout
        else:
            own.pop("run_timeout", None)
        view.limits = self.limits.model_copy(update=own)
        view.budget = Budget(view.limits, self.budget, past)
        return view

    @property
    def clock(self) -> float:
        """Seconds of running time."""
        return monotonic() - self._began

    def time_left(self, last: bool = False) -> float:
        """Only the call that writes the answer (`last`) may use the final tenth, of at most 30 seconds."""
        kept_for_answer = 0 if last else min(self.limits.run_timeout / 10, 30)
        return self._deadline - kept_for_answer - self.clock

    @property
    def out_of_time(self) -> str:
        return f"The limit run_timeout={self.limits.run_timeout:g} was reached."

    def answered(self, question: Interrupt) -> bool:
        return self.journal.has_answer(question.id)

    def answer(self, question: Interrupt) -> Any:
        """The person's answer. Raises `Paused` until there is one."""
        if not self.answered(question):
            raise Paused(question)
        return self.journal.answer(question.id)

    def first_time(self, step: str) -> bool:
        """True once for each step, however often a resumed run goes over it."""
        is_new = step not in self._told
        self._told.add(step)
        return is_new


@dataclass(frozen=True)
class CallContext:
    """Where in a run some work takes place. Model and tool calls are made from one."""

    scope: Scope
    config: RunnableConfig
    run: Run
    subtask: str | None = None
    attempt: str = ""
    """The key of one attempt at the subtask."""
    outer: Scope | None = None
    """The scope around the subtask's. A call with effects outlives a cancelled subtask, but not this."""
    acting: bool = False
    """Whether this is the inside of a call with effects."""
    line: str = ""
    """Names the work across attempts: the subtask's id, or for a child of a fan-out, a name that follows its item."""
    own_approvers: tuple[Approver, ...] = ()
    early_reads: EarlyReads | None = None
    """Only in a subtask's ReAct loop, which no checkpoint or breakpoint divides."""

    @property
    def runtime(self) -> Runtime[Any]:
        return runtime_of(self.config)

    @property
    def caller(self) -> Caller:
        return Caller(self.run.effects, self.subtask or "", self.attempt, self.line, self.acting)

    @property
    def approvers(self) -> tuple[Approver, ...]:
        """All rules that hold here, from the outermost agent's inwards. Approval belongs to the tool."""
        outer = self.run.parent.approvers if self.run.parent else ()
        return (*outer, *self.own_approvers)

    def for_subtask(
        self, subtask: str, attempt: str, line: str, scope: Scope, approvers: tuple[Approver, ...]
    ) -> "CallContext":
        """The context of one attempt, whose model and tool calls name their subtask in their metadata."""
        config: RunnableConfig = {**self.config, "metadata": {**self.config.get("metadata", {}), "subtask": subtask}}
        return CallContext(
            scope, config, self.run, subtask, attempt, self.outer or self.scope, line=line, own_approvers=approvers
        )

    def emit(self, type: str, **fields: Any) -> None:
        self._send({"type": type, "at": self.run.clock, "subtask": self.subtask, **fields})

    def emit_once(self, step: str, type: str, **fields: Any) -> None:
        """For a step of a subtask, which is gone over again each time the subtask resumes."""
        name = f"{digest(self.attempt)[:12]}.{step}"
        if self.run.first_time(name):
            self.emit(type, step=name, **fields)

    def _send(self, event: dict[str, Any]) -> None:
        is_kept = event["type"] != "answer_token"
        if is_kept:
            self.run.journal.events.append(cast(Event, event))
        parent = self.run.parent
        if parent is None:
            self.runtime.stream_writer(event)
        elif is_kept:
            within = [parent.subtask or "", *event.get("within", ())]
            runs = [digest(self.run.id)[:8], *event.get("runs", ())]
            parent._send({**event, "at": parent.run.clock, "within": within, "runs": runs})


def parent_of(config: RunnableConfig) -> CallContext | None:
    return configurable(config).get(PARENT)


def enclosing_scopes(config: RunnableConfig) -> list[Scope]:
    """The scopes whose stop must reach a node's work: the caller's stream, and the call of an outer agent."""
    return [owner.scope for owner in (session_of(config), parent_of(config)) if owner]


def new_run_id(config: RunnableConfig) -> str:
    if saver_of(config):
        return saved_run_id(config)
    if parent_of(config):
        return digest(graph_namespace(config))
    return uuid4().hex


def saved_run_id(config: RunnableConfig) -> str:
    """A node that runs again after a crash has the same namespace, and so finds the same journal."""
    return digest(str(thread_of(config)), namespace_of(config))
