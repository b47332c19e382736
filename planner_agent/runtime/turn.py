"""Where a graph stands in the current turn: the little that is kept in its state."""

from collections.abc import Sequence
from datetime import date
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt
from pydantic import BaseModel, Field, PrivateAttr

from planner_agent.concurrency.scope import Scope
from planner_agent.limits import Limits
from planner_agent.runtime.review import need_checkpointer, take_answers
from planner_agent.runtime.run import CallContext, Run

R = TypeVar("R", bound=Run)


class Turn(BaseModel):
    # In a graph that is wired by hand, LangGraph's own serialiser may store this class, so it cannot move.

    id: str
    """Names the run's journal."""
    today: str = Field(default_factory=lambda: date.today().strftime("%A %Y-%m-%d"))
    history: int = 0
    """How many messages came before the turn's own."""
    next: str = ""
    """The node that the graph goes to."""
    questions: list[Interrupt[Any]] = []
    replans: int = 0
    """How many re-plans the state reflects. After a crash the journal may be one ahead."""
    goal: str = ""
    given: bool = False
    """Whether the plan came with the input."""
    left: str = ""
    """A digest of the plan left in a hand-wired graph's state, so that the next turn does not take it as given."""
    # Passed from node to node in memory, and never saved.
    _run: Run | None = PrivateAttr(None)

    model_config = {"arbitrary_types_allowed": True}

    async def open(self, scope: Scope, config: RunnableConfig, limits: Limits, kind: type[R]) -> R:
        """The live run, loaded from its journal after a resume, with any new answers saved in it."""
        if not isinstance(self._run, kind):
            self._run = await kind.open(scope, config, self.id, limits)
        if self.questions:
            await take_answers(CallContext(scope, config, self._run), self.questions)
        return self._run

    def await_answer(self, run: Run) -> None:
        """If the node left questions open, the graph pauses here until one has been answered."""
        if self.questions and not any(map(run.answered, self.questions)):
            raise GraphInterrupt(tuple(self.questions))

    def then(self, next: str, **changes: Any) -> Self:
        return self.model_copy(update={"next": next, "questions": [], **changes})

    async def pause(self, ctx: CallContext, node: str, questions: Sequence[Interrupt[Any]]) -> Self:
        """The node returns what it has and is entered again to pause, so that `get_state` shows its work."""
        need_checkpointer(ctx)
        await ctx.run.journal.flush(ctx.scope)
        return self.then(node, questions=list(questions))
