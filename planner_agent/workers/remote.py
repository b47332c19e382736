"""The other half of the executor's port: how a subtask in another process stays part of its run.

The remote process runs the subtask with a `LocalExecutor`, in the context that `remote_context` gives. That
context asks a `Coordinator` before each call with effects and each model call. The executor carries these
questions home, and answers them there with `Effects.grant`, `Effects.finish` and a budget's `Hold`.
"""

from collections.abc import Sequence
from typing import Protocol

from langchain_core.runnables import RunnableConfig

from planner_agent.concurrency.scope import Scope
from planner_agent.limits import Limits
from planner_agent.runtime.budget import Budget, BudgetCoordinator
from planner_agent.runtime.effects import EffectsCoordinator
from planner_agent.runtime.run import Approver, CallContext, Run
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.storage.journal import Journal


class Coordinator(EffectsCoordinator, BudgetCoordinator, Protocol):
    """All that a subtask in another process asks of the run that it belongs to."""


def remote_context(
    scope: Scope,
    config: RunnableConfig,
    coordinator: Coordinator,
    journal: Journal,
    *,
    run_id: str,
    limits: Sequence[Limits],
    subtask: str,
    attempt: str,
    approvers: tuple[Approver, ...],
    thread: ThreadLedger | None = None,
) -> CallContext:
    """A subtask's place in a run that holds only its own records. `limits` go from its run's to the outermost.

    `approvers` must stand for the coordinator's rules. `thread` holds what a person has settled of its calls in doubt.
    """
    run = Run(run_id, limits[0], journal, coordinator=coordinator, thread=thread)
    run.budget = Budget(limits[-1], coordinator=coordinator)
    for inner in reversed(limits[:-1]):
        run.budget = Budget(inner, run.budget)
    return CallContext(scope, config, run, outer=Scope(None)).for_subtask(subtask, attempt, subtask, scope, approvers)
