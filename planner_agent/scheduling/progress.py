"""The state machine of one run, with its facts saved before they are applied, and replayed on resume."""

from dataclasses import replace
from typing import Any

from planner_agent.results import Problem
from planner_agent.runtime.run import Run, Site
from planner_agent.scheduling.machine import Machine
from planner_agent.scheduling.messages import Answered, Cancel, Drafted, Fact, Finished, Planned, Report, Revised
from planner_agent.text import jsonable, preview


class Progress:
    @classmethod
    def of(cls, run: Run, inputs: dict[str, Any]) -> "Progress":
        if run.progress is None:
            run.progress = cls(run, inputs)
        return run.progress  # type: ignore[no-any-return]

    def __init__(self, run: Run, inputs: dict[str, Any]) -> None:
        self.machine = Machine(run.limits.max_parallel, run.limits.max_subtasks, inputs)
        self.draft: Any = None
        """The planner's stream, while it is being handed from `plan` to `schedule`."""
        self._unsaved: list[Fact] = []
        self._entries = 0
        while (facts := run.journal.records.get(("facts", self._entries))) is not None:
            self._entries += 1
            for fact in facts:
                self.machine.apply(fact)
        run.ledger.retired = self.machine.retired
        run.gate.open = self.machine.effects_allowed
        # A contradiction that was saved with its call, but not yet as a result, is open too.
        run.gate.alarms |= set(filter(self.machine.hurry, run.ledger.contradicted()))

    async def record(self, site: Site, *facts: Fact) -> list[Cancel]:
        run, machine = site.run, self.machine
        # Results of a draft are saved with the whole plan, after it: a crash before that plans afresh.
        self._unsaved += filter(_lasts, facts)
        self._unsaved.sort(key=lambda fact: not isinstance(fact, Planned))
        saving = self._unsaved and (machine.plans or isinstance(self._unsaved[0], Planned))
        for fact in facts:
            _announce(site, fact)
        if saving:
            unsaved, self._unsaved = self._unsaved, []
            await run.journal.put(site.io, ("facts", self._entries), unsaved)
            self._entries += 1
        commands = [command for fact in facts for command in machine.apply(fact)]
        run.ledger.retired = machine.retired
        for result in (command.result for command in commands if isinstance(command, Report)):
            output = None if result.output is None else preview(result.output)
            about = {"status": result.status, "output": output, "error": result.error, "reused": result.reused}
            replace(site, subtask=result.id).emit("subtask_ended", **about)
        return [command for command in commands if isinstance(command, Cancel)]


def _lasts(fact: Fact) -> bool:
    """Whether a resumed run needs this fact."""
    if isinstance(fact, Finished):
        return fact.result.status != "pending"
    return not isinstance(fact, Drafted | Answered)


def problems_json(problems: list[Problem]) -> list[dict[str, Any]]:
    return [{**problem.model_dump(), "observation": preview(problem.observation)} for problem in problems]


def _announce(site: Site, fact: Fact) -> None:
    match fact:
        case Drafted(subtask):
            replace(site, subtask=subtask.id).emit("subtask_planned", spec=jsonable(subtask.model_dump()))
        case Planned(plan):
            site.emit("plan_ready", plan=jsonable(plan.model_dump(exclude_defaults=True)))
        case Revised(revision):
            site.emit(
                "plan_revised", patch=jsonable(revision.patch.model_dump()), problems=problems_json(revision.problems)
            )
