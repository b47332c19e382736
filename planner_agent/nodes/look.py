"""Having the planner look at the results: it answers, or its further lines go to the scheduler as another round."""

from dataclasses import dataclass
from typing import Any

from planner_agent.errors import PlanError
from planner_agent.facts import Fact, Halted, Revised
from planner_agent.models.faults import Refused
from planner_agent.nodes.answer import AnswerStream
from planner_agent.nodes.draft import Draft, may_write_beside
from planner_agent.nodes.turn import PlannerRun
from planner_agent.plan import Patch
from planner_agent.results import Revision
from planner_agent.roles.lines import Written
from planner_agent.roles.look import Look
from planner_agent.roles.repair import Feedback
from planner_agent.roles.responder import Answer
from planner_agent.roles.review import Editing, Rejected, reviewed_patch
from planner_agent.roles.situation import Situation
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext
from planner_agent.text import preview


@dataclass(frozen=True)
class Looking:
    look: Look
    run: PlannerRun
    situation: Situation
    stream: AnswerStream
    review: bool
    gap: str = ""
    """What the responder found missing."""

    async def answer(self, ctx: CallContext) -> Answer | None:
        """None if there is another round to run."""
        room = self.run.limits.max_subtasks - len(self.situation.plan.subtasks)
        if not (self._may_go_on and may_write_beside(ctx, self.review)):
            outcome = await self._write(ctx, Draft(self.look.registry, answer=self.stream))
            if isinstance(outcome, Answer):
                return outcome
            await self.run.scheduler.record(ctx, outcome)
            return None

        draft, answers = Draft(self.look.registry, room, self.stream, _round), []

        async def write(lasting: CallContext) -> Fact | None:
            outcome = await self._write(lasting, draft)
            if isinstance(outcome, Revised):
                return outcome
            answers.append(outcome)
            return Halted(outcome.flaw or "The last lines could not be run.") if draft.has_started_work else None

        await draft.write_beside(ctx, self.run, write)
        if answers and not draft.has_started_work:
            return answers[0]
        self.run.draft = draft.inbox
        return None

    @property
    def _has_rounds_left(self) -> bool:
        return self.run.scheduler.state.rounds < self.run.limits.max_rounds

    @property
    def _may_go_on(self) -> bool:
        return self.situation.status == "done" and self._has_rounds_left

    async def _write(self, ctx: CallContext, draft: Draft) -> Revised | Answer:
        state = self.run.scheduler.state
        number, place = state.replans, ("halted",) if state.halted else ()
        instead: list[Answer] = []

        async def ask(round: int, feedback: Feedback) -> Written[Any]:
            return await self.look.ask(
                ctx, self.situation, (number, *place, round), self._may_go_on, feedback, draft, self.gap
            )

        async def ask_again(round: int, feedback: Feedback) -> Written[Patch]:
            written = await ask(round, feedback)
            if isinstance(written.value, Answer):
                instead.append(written.value)
                raise Rejected("A person rejected the further lines, and the planner wrote no others.")
            return written

        def check(patch: Patch) -> None:
            self.look.check(patch, self.situation, self.run.limits)

        try:
            written = await ask(0, [])
            if isinstance(answer := written.value, Answer):
                if not (self._has_rounds_left or answer.flaw):
                    answer.flaw = f"The limit max_rounds={self.run.limits.max_rounds} was reached."
                return answer
            if written.value and self.review:
                editing = Editing(self.look.registry, self.situation.inputs, self.situation.before())
                written = await reviewed_patch(ctx, number, written, editing, check, ask_again)
            return _round(written)
        except (Unfinishable, Refused) as error:
            return Answer(flaw=f"The answer could not be written. {error}")
        except (PlanError, Rejected) as error:
            return Answer(
                instead[0].text if instead else None, flaw=f"The plan did not go on. {preview(str(error), 600)}"
            )


def _round(written: Written[Patch]) -> Revised:
    return Revised(Revision(patch=written.value, problems=[]), exchange=written.exchange)
