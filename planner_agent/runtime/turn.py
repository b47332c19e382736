"""Where a graph stands in the current turn: the little that is kept in its state."""

from collections.abc import Sequence
from datetime import date
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt
from pydantic import BaseModel, Field, PrivateAttr

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlannerError, SetupError
from planner_agent.limits import Limits
from planner_agent.runtime.config import saver_of
from planner_agent.runtime.review import checked_answers, need_checkpointer
from planner_agent.runtime.run import CallContext, Run
from planner_agent.storage.codec import digest

R = TypeVar("R", bound=Run)

_JOURNAL_LOST = (
    "This run's state shows work that its journal lacks, so resuming it could repeat effects. The checkpointer has "
    "lost the rows in this thread's `journal:` namespaces. Restore them, or check what was done and start a new run."
)
_CANNOT_FORK = (
    "This question has already been given another answer, and the run cannot be wound back to it, because the "
    "question came from a tool, a nested graph, another process or an older release. Use `rerun` instead."
)


class Turn(BaseModel):
    # In a graph that is wired by hand, LangGraph's own serialiser may store this class, so it cannot move.

    id: str
    """Names the run."""
    today: str = Field(default_factory=lambda: date.today().strftime("%A %Y-%m-%d"))
    history: int = 0
    """How many messages came before the turn's own."""
    next: str = ""
    """The node that the graph goes to."""
    questions: list[Interrupt[Any]] = []
    replans: int = 0
    """How many re-plans the state reflects. After a crash the journal may be one ahead."""
    steers: int = 0
    """How many steers the scheduler had heard of when `schedule` last returned."""
    goal: str = ""
    given: bool = False
    """Whether the plan came with the input."""
    left: str = ""
    """A digest of the plan left in a hand-wired graph's state, so that the next turn does not take it as given."""
    inputs: str = ""
    """A digest of the inputs in a hand-wired graph's state, for the same reason."""
    reviewed: bool = False
    """Whether a person has approved the plan."""
    answered: bool = False
    """Whether the turn has its answer, though a hand-wired graph has yet to pass through `respond`."""
    legend: str = ""
    """What the plan's tools say of their replies, since `respond` does not know the tools."""
    fork: str = ""
    """Names the journal in place of `id`, once a question has been given a second, different answer."""
    records: int = 0
    """How many records the journal held when this was saved."""
    updates: int = 0
    """How many of the journal's updates to the user's keys the state holds."""
    # Passed from node to node in memory, and never saved.
    _run: Run | None = PrivateAttr(None)

    model_config = {"arbitrary_types_allowed": True}

    @property
    def journal_name(self) -> str:
        return self.fork or self.id

    @property
    def live_run(self) -> Run | None:
        """None if the turn was loaded from a checkpoint."""
        return self._run

    async def open(self, scope: Scope, config: RunnableConfig, limits: Limits, kind: type[R]) -> R:
        """The live run, loaded from its journal after a resume, with any new answers saved in it."""
        run = self._run
        if not isinstance(run, kind):
            run = await kind.open(scope, config, self.id, limits, self.journal_name)
            # A release that did not count its records had saved at least one by the time that it paused.
            if run.journal.size < max(self.records, 1 if self.questions and saver_of(config) else 0):
                raise SetupError(_JOURNAL_LOST)
        answers = checked_answers(config, self.questions)
        journal = run.journal
        if any(journal.has_answer(id) and digest(journal.answer(id)) != digest(new) for id, new in answers.items()):
            run = await self._fork(scope, config, run, answers)
        for id, answer in answers.items():
            if not run.journal.has_answer(id):
                await run.journal.save_answer(scope, id, answer)
        self._run = run
        return run

    async def _fork(self, scope: Scope, config: RunnableConfig, run: R, answers: dict[str, Any]) -> R:
        """The run as it was at this pause, knowing of the effects that the first answer has led to."""
        name = digest(self.journal_name, answers)
        # Foreign code and remote workers keep records of their own, which cannot be wound back.
        is_foreign = any(question.id in answers for question in run.journal.paused_calls())
        if is_foreign or not await run.journal.branch(scope, name, self.records):
            raise PlannerError(_CANNOT_FORK)
        self.fork = name
        forked = await type(run).open(scope, config, self.id, run.limits, name)
        effects = run.effects.report()
        await forked.effects.inherit(scope, [*effects, *await forked.effects_of_kin(scope, effects)])
        return forked

    def await_answer(self, run: Run) -> None:
        """If the node left questions open, the graph pauses here until one has been answered."""
        if self.questions and not any(map(run.answered, self.questions)):
            raise GraphInterrupt(tuple(self.questions))

    def then(self, next: str, **changes: Any) -> Self:
        records = self._run.journal.size if self._run else self.records
        return self.model_copy(update={"next": next, "questions": [], "records": records, **changes})

    async def pause(self, ctx: CallContext, node: str, questions: Sequence[Interrupt[Any]]) -> Self:
        """The node returns what it has and is entered again to pause, so that `get_state` shows its work."""
        need_checkpointer(ctx)
        await ctx.run.journal.flush(ctx.scope)
        return self.then(node, questions=list(questions))
