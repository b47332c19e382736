"""A kept run's calls in doubt: listing them, settling one, and finding out what a settlement has freed."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from planner_agent.agent import create_planner_agent
from planner_agent.cli.output import say
from planner_agent.cli.store import SETTLED, KeptRun
from planner_agent.concurrency.scope import Scope, drive
from planner_agent.results import InDoubt, leaves
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.settling import settle, unsettled
from planner_agent.text import arguments_text
from planner_agent.view.text import printable


class Doubts:
    """It needs only the run's file: no model, key or tool."""

    def __init__(self, kept: KeptRun, saver: SqliteSaver) -> None:
        self._kept, self._saver = kept, saver
        self._config: RunnableConfig = {"configurable": {"thread_id": kept.id}}

    def print_all(self) -> None:
        doubts = unsettled(create_planner_agent(None, checkpointer=self._saver), self._config)
        for doubt in doubts:
            print(printable(f"{doubt.id}  {_describe(doubt)}"))
        if not doubts:
            say(f"Run {self._kept.id} has no call in doubt that can be settled.")

    def settle(self, id: str, made: bool, result: str | None) -> None:
        agent, finding = create_planner_agent(None, checkpointer=self._saver), "made" if made else "not made"
        doubt = next((each for each in unsettled(agent, self._config) if each.id == id), None)
        if doubt:  # first, so that no kill leaves a finding that `resume` does not know of
            self._kept.set_state(SETTLED)
        settle(agent, self._config, id, made=made, result=result)
        if doubt:
            say(f"Settled as {finding}: {_describe(doubt)}. To go on: {self._kept.command('resume')}")
        else:
            say(f"The call {id} has already been settled as {finding}, so nothing has changed.")

    def warn_of(self, doubt: InDoubt) -> None:
        say(f"In doubt: {_describe(doubt)}. Check whether it took effect; it was not repeated.", "yellow")
        if doubt.id:  # release 0.1.0 gave none
            command = self._kept.command("settle", doubt.id)
            say(f"  If it did:     {command} --made\n  If it did not: {command} --not-made")

    def left_in(self, result: Mapping[str, Any]) -> list[InDoubt]:
        """Those that the result lists, less any that have been settled since."""
        ledger = drive(ThreadLedger.open(Scope(None), self._saver, self._kept.id))
        return [doubt for doubt in result.get("in_doubt", ()) if not ledger.settlement(doubt.id)]

    def outdate(self, result: Mapping[str, Any]) -> bool:
        """Whether a call has been settled too late for a finished run to go on with the finding."""
        if self._kept.state != SETTLED:
            return False
        steps = (step for leaf in leaves(result["results"].values()) for step in leaf.steps)
        return self.left_in(result) != result["in_doubt"] or any(step.outcome == "in_doubt" for step in steps)


def _describe(doubt: InDoubt) -> str:
    return f"{doubt.call.name}({arguments_text(doubt.call.args)}) in {doubt.subtask}"
