"""The workflow of one subtask: one activity, with bounded retries. Its history is the subtask's log."""

from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

ACTIVITY = "planner-agent-attempt"


@workflow.defn(name="planner-agent-subtask", sandboxed=False)
class SubtaskWorkflow:
    @workflow.run
    async def run(self, order: bytes, retries: int, heartbeat_timeout: float, run_timeout: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            order,
            start_to_close_timeout=timedelta(seconds=run_timeout + heartbeat_timeout),
            heartbeat_timeout=timedelta(seconds=heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=retries + 1),
            # A call with effects outlives a cancelled subtask, and its outcome must still reach the log.
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.signal(dynamic=True)
    def said(self, name: str, entries: Sequence[RawValue]) -> None:
        """Nothing to do: both sides read signals straight from the history."""

    @workflow.query
    def served(self) -> bool:
        """Only a live worker can answer."""
        return True
