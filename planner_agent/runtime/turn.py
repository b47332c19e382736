"""Where a graph stands in the current turn: the little that is kept in its state."""

from collections.abc import Sequence
from datetime import date
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt
from pydantic import BaseModel, Field, PrivateAttr

from planner_agent.limits import Limits
from planner_agent.runtime.io import IO
from planner_agent.runtime.review import need_checkpointer, take_answers
from planner_agent.runtime.run import Run, Site


class Turn(BaseModel):
    id: str
    """Names the run's journal."""
    today: str = Field(default_factory=lambda: date.today().strftime("%A %Y-%m-%d"))
    history: int = 0
    """How many messages came before the turn's own."""
    next: str = ""
    questions: list[Interrupt[Any]] = []
    replans: int = 0
    goal: str = ""
    given: bool = False
    """Whether the plan came with the input."""
    left: str = ""
    """A digest of the plan left in a hand-wired graph's state, so that the next turn does not take it as given."""
    # Passed from node to node in memory, and never saved.
    _run: Run | None = PrivateAttr(None)

    model_config = {"arbitrary_types_allowed": True}

    async def enter(self, io: IO, config: RunnableConfig, limits: Limits) -> Site:
        """Begin a node. If it left questions open, the graph pauses here until one has been answered."""
        site = await self.open(io, config, limits)
        self.await_answer(site)
        return site

    async def open(self, io: IO, config: RunnableConfig, limits: Limits) -> Site:
        if self._run is None:
            self._run = await Run.open(io, config, self.id, limits)
        site = Site(io, config, self._run)
        if self.questions:
            await take_answers(site, config, self.questions)
        return site

    def await_answer(self, site: Site) -> None:
        if self.questions and not any(map(site.run.answered, self.questions)):
            raise GraphInterrupt(tuple(self.questions))

    def then(self, next: str, **changes: Any) -> Self:
        return self.model_copy(update={"next": next, "questions": [], **changes})

    async def pause(self, site: Site, node: str, questions: Sequence[Interrupt[Any]]) -> Self:
        """The node returns what it has and is entered again to pause, so that `get_state` shows its work."""
        need_checkpointer(site)
        await site.run.journal.flush(site.io)
        return self.then(node, questions=list(questions))
