"""What the runs of one thread have done, so that each turn knows of the effects of those before it.

A run notes here that it acts. The next turn reads that run's own ledger, however it ended, and leaves a short summary
for the turns after it. A person's findings about calls in doubt are kept here too.
"""

from collections.abc import Sequence
from typing import Any, Self

from langgraph.checkpoint.base import BaseCheckpointSaver

from planner_agent.concurrency.scope import Scope
from planner_agent.events import origin_of
from planner_agent.results import Effect
from planner_agent.runtime.ledger import Ledger, settled_step
from planner_agent.runtime.steers import Steers
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Acted, Closed, Settlement
from planner_agent.text import preview

_SHOWN_CHARS = 200


class ThreadLedger:
    def __init__(
        self, journal: Journal, saver: BaseCheckpointSaver[Any], thread: object, place: str, beside: str
    ) -> None:
        self._journal, self._saver, self._thread = journal, saver, thread
        self._place, self._beside = place, beside
        self._noted = False

    @classmethod
    async def open(
        cls, scope: Scope, saver: BaseCheckpointSaver[Any], thread: object, place: str = "", beside: str = ""
    ) -> Self:
        """See `Acted` for `place` and `beside`."""
        return cls(await Journal.open(scope, saver, thread, "thread"), saver, thread, place, beside)

    def settlement(self, effect: str) -> Settlement | None:
        return self._journal.settlement(effect)

    async def settle(self, scope: Scope, effect: str, settlement: Settlement) -> None:
        await self._journal.save_settlement(scope, effect, settlement)

    async def note_steered(self, scope: Scope, run: str) -> None:
        """Comes before a run's steers, so that the next turn finds them if the run is left unfinished."""
        if run not in self._journal.steered():
            await self._journal.save_steered(scope, run)

    async def steers_left_to(self, scope: Scope, run: str) -> list[str]:
        """Those of the run before this one, if that never ended. It takes no more from now on."""
        steered = [each for each in self._journal.steered() if each != run]
        if not steered:
            return []
        steers = Steers(self._saver, self._thread, steered[-1])
        await steers.look(scope)
        await steers.close(scope, by=run)
        return [steer.message for steer in steers.after(0)] if steers.closed == Closed(run) else []

    async def steers_of_kin(self, scope: Scope, run: Journal) -> list[str]:
        """Those of the run that this one repeats and of its other reruns, whatever became of them."""
        origin, found = origin_of(run.events), []
        for other in self._journal.steered():
            if other != run.name and origin in (other, await self._origin(scope, other)):
                steers = Steers(self._saver, self._thread, other)
                await steers.look(scope)
                found += [steer.message for steer in steers.after(0)]
        return found

    async def note_acting(self, scope: Scope, run: Journal) -> None:
        """Comes before the run's intents. Calls that begin side by side may each save it, which does no harm."""
        if not self._noted:
            acted = Acted(run.name, self._session(run), self._place, self._beside, origin_of(run.events))
            await self._journal.save_acted(scope, acted)
            self._noted = True

    async def before(self, scope: Scope, run: Journal) -> list[Effect]:
        """The effects of the other runs of the same graph, oldest first."""
        effects = []
        for acted in self._latest_notes():
            may_be_running = bool(self._beside) and acted.beside == self._beside
            if acted.journal == run.name or acted.place != self._place or may_be_running:
                continue
            summary = self._journal.summary(acted)
            if summary is None:
                summary = list(map(_in_short, await self._read(scope, acted)))
                await self._journal.save_summary(scope, acted, summary)
            effects += summary
        return self._as_they_stand(effects)

    async def of_kin(self, scope: Scope, run: Journal, known: Sequence[Effect]) -> list[Effect]:
        """What other reruns and forks of the same run have done, besides the `known` effects."""
        origin, ids = origin_of(run.events), {effect.id for effect in known}
        found: list[Effect] = []
        for acted in reversed(self._latest_notes()):  # the latest has inherited most of the others' effects
            if not origin or acted.origin != origin or acted.journal == run.name:
                continue
            summary = self._journal.summary(acted)
            if summary is None or any(effect.id not in ids for effect in summary):
                new = [effect for effect in await self._read(scope, acted) if effect.id not in ids]
                found[:0] = [effect.model_copy(update={"superseded": True}) for effect in new]
                ids |= {effect.id for effect in new}
        return found

    async def restore(self, scope: Scope, run: str, effects: Sequence[Effect]) -> None:
        """Keep the effects that the state showed when this run began, and whose journal is lost."""
        acted = Acted(f"before {run}", 0, self._place, "")
        await self._journal.save_summary(scope, acted, list(map(_in_short, effects)))
        await self._journal.save_acted(scope, acted)

    async def everything(self, scope: Scope) -> list[Effect]:
        """The effects of all runs on the thread. This saves nothing, since one of them may be running."""
        effects = []
        for acted in self._latest_notes():
            summary = self._journal.summary(acted)
            effects += await self._read(scope, acted) if summary is None else summary
        return self._as_they_stand(effects)

    def _session(self, run: Journal) -> int:
        return sum(acted.journal == run.name for acted in self._journal.acted())

    def _latest_notes(self) -> list[Acted]:
        return list({acted.journal: acted for acted in self._journal.acted()}.values())

    async def _origin(self, scope: Scope, run: str) -> str:
        return origin_of((await Journal.open(scope, self._saver, self._thread, run)).events)

    async def _read(self, scope: Scope, acted: Acted) -> list[Effect]:
        journal = await Journal.open(scope, self._saver, self._thread, acted.journal)
        return Ledger(journal, self.settlement).report()

    def _as_they_stand(self, effects: list[Effect]) -> list[Effect]:
        """Each once, though a `rerun` or a fork has inherited it, and as it has been settled."""
        by_id = {}
        for effect in effects:
            if effect.outcome == "in_doubt" and (settlement := self.settlement(effect.id)):
                step = settled_step(settlement)
                effect = effect.model_copy(update={"outcome": step.outcome, "observation": step.observation})
            by_id[effect.id] = effect
        return list(by_id.values())


def _in_short(effect: Effect) -> Effect:
    """Enough to tell a model of it. A call in doubt stays whole, since a person must check it."""
    call = effect.call
    if effect.outcome != "in_doubt":
        call = call.model_copy(update={"args": {name: _short(value) for name, value in call.args.items()}})
    return effect.model_copy(update={"call": call, "observation": _short(effect.observation), "artifact": None})


def _short(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else preview(value, _SHOWN_CHARS)
