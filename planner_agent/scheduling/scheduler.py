"""The state machine of one run, with its facts saved before they are handled, and replayed on resume."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from planner_agent.concurrency.scope import Task
from planner_agent.conversation import Conversation
from planner_agent.facts import Drafted, Fact, Finished, Halted, Planned, Prioritized, Revised, Steered, Templated
from planner_agent.runtime.review import changes_in
from planner_agent.runtime.run import CallContext, Run
from planner_agent.scheduling.announcing import Announcer, announce_fact
from planner_agent.scheduling.commands import Command, Report
from planner_agent.scheduling.machine import SchedulerState
from planner_agent.scheduling.waiting import SavedSteps


class Scheduler:
    def __init__(self, run: Run, inputs: dict[str, Any]) -> None:
        self.state = SchedulerState(run.limits.max_parallel, run.limits.max_subtasks, inputs)
        self.conversation = Conversation()
        self.templates: list[Task[Templated | None]] = []
        """One for each reply that may still be streaming its `answer` line."""
        self._run = run
        self._unsaved: list[Fact] = []
        self._asked: dict[str, Any] = {}  # the subtasks' questions, by id
        self._announcer = Announcer()
        self._saved_steps = SavedSteps()
        self._batches = 0
        while (facts := run.journal.facts(self._batches)) is not None:
            self._batches += 1
            for fact in map(self._saved_steps.whole, facts):
                self._handle(fact)
                self._announcer.follow(fact, self.state.take_touched())
        for steer in self.unheard_steers():
            self._handle(steer)
        self.inform_effects()
        # A contradiction that was saved with its call, but not yet as a result, is open too. Its attempt goes
        # first, so that it cannot be left without a slot by attempts that wait at the gate.
        for key in filter(self.state.graph.is_pending, run.effects.contradicted_attempts()):
            run.effects.raise_alarm(key)
            self.state.handle(Prioritized(key))

    async def record(self, ctx: CallContext, *facts: Fact) -> list[Command]:
        """Announce the facts, save them, and only then handle them."""
        for fact in facts:
            announce_fact(ctx, fact)
        # Results of a draft are saved with the whole plan, after it: a crash before that plans afresh.
        self._unsaved += filter(_is_needed_to_resume, facts)
        is_draft = self.state.is_draft or any(isinstance(fact, Drafted) for fact in facts)
        if is_draft:
            self._unsaved.sort(key=lambda fact: not isinstance(fact, Planned | Revised))
        if self._unsaved and (not is_draft or isinstance(self._unsaved[0], Planned | Revised) or self._is_halt):
            unsaved, self._unsaved = list(map(self._saved_steps.shortened, self._unsaved)), []
            await self._run.journal.save_facts(ctx.scope, self._batches, unsaved)
            self._batches += 1
        commands = []
        for fact in facts:
            following = self._handle(fact)
            results = [command.result for command in following if isinstance(command, Report)]
            self._announcer.announce(ctx, fact, self.state.take_touched(), results)
            commands += following
        return commands

    def unheard_steers(self) -> list[Steered]:
        return self._run.steers.after(len(self.state.steers))

    def has_written_template(self) -> bool:
        return any(map(self._is_due, self.templates))

    def take_written_templates(self) -> list[Templated]:
        """To be recorded at once, so that a crash does not lose them. A revision outdates the code, but not a fault."""
        facts = []
        for task in list(filter(self._is_due, self.templates)):
            self.templates.remove(task)
            fact = task.result()
            if fact and fact.replans == self.state.replans:
                facts.append(fact)
            elif fact and fact.fault:
                facts.append(replace(fact, code=None))
        return facts

    def _is_due(self, task: Task[Templated | None]) -> bool:
        """A template is heard only after the lines above it."""
        if not task.done or self.state.is_draft:
            return False
        fact = task.result()
        return fact is None or fact.replans <= self.state.replans

    def changes(self) -> list[str]:
        """What people have done to the subtasks' calls, in words."""
        journal = self._run.journal
        answered = filter(journal.has_answer, self._asked)
        return [change for id in answered for change in changes_in(self._asked[id], journal.answer(id))]

    @property
    def _is_halt(self) -> bool:
        """Whether a further round has been halted, so that it will never be whole."""
        return bool(self.state.plans) and any(isinstance(fact, Halted) for fact in self._unsaved)

    def _handle(self, fact: Fact) -> list[Command]:
        self.conversation.hear(fact)
        if isinstance(fact, Finished):
            self._asked |= {question.id: question.value for question in fact.questions}
        return self.state.handle(fact)

    def inform_effects(self, parking: bool = False, heard: Iterable[str] = ()) -> None:
        """Open or shut the gate, as the state now says."""
        state = self.state
        self._run.effects.follow(
            state.graph, allowed=state.effects_allowed, parking=parking, heard=heard, steers_done=state.steers_done
        )


def _is_needed_to_resume(fact: Fact) -> bool:
    if isinstance(fact, Finished):
        return fact.result.status != "pending"
    return isinstance(fact, Planned | Templated | Revised | Halted)
