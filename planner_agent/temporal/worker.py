"""A process that takes subtasks from a queue."""

import asyncio
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from planner_agent.compiled import PlannerAgent
from planner_agent.concurrency.scope import Scope, drive
from planner_agent.errors import SetupError
from planner_agent.plan.dag import unknown
from planner_agent.temporal.executor import TemporalExecutor
from planner_agent.temporal.link import Link
from planner_agent.temporal.messages import StillActing
from planner_agent.temporal.remote import attempt
from planner_agent.temporal.server import Server
from planner_agent.temporal.wire import decode
from planner_agent.temporal.workflow import ACTIVITY, SubtaskWorkflow

DRAIN = timedelta(seconds=10)
"""For how long a worker that is shutting down lets its subtasks go on, before it hands them back."""


async def serve(agent: PlannerAgent, queue: str | None = None, slots: int = 32) -> None:
    """Run the agent's subtasks, `slots` at a time, until cancelled. The queue is by default the executor's."""
    executor = getattr(agent, "executor", None)
    if not isinstance(executor, TemporalExecutor):
        raise SetupError("A worker needs an agent from create_planner_agent(..., executor=TemporalExecutor()).")
    for name in executor.routes.keys() - agent.registry.workers.keys():
        raise SetupError(f"`routes` names an {unknown(name, agent.registry.workers, 'worker')}")
    queues = {executor.queue, *executor.routes.values()}
    if queue and queue not in queues:
        raise SetupError(f"The executor sends nothing to the {unknown(queue, queues, 'queue')}")
    client = await executor.connect()

    @activity.defn(name=ACTIVITY)
    async def take(order: bytes) -> None:
        await _take(agent, executor.server, client, order)

    worker = Worker(
        client,
        task_queue=queue or executor.queue,
        workflows=[SubtaskWorkflow],
        activities=[take],
        max_concurrent_activities=slots,
        # Each poll that a frozen worker has open would swallow one retry.
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
        graceful_shutdown_timeout=DRAIN,
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),  # how long a dead worker is waited for
    )
    try:
        await worker.run()
    except RuntimeError as error:
        raise SetupError(f"Cannot serve Temporal at {executor.target_host}: {error}") from error


async def _take(agent: PlannerAgent, server: Server, client: Client, order: bytes) -> None:
    """The subtask runs as in a sync run, on threads, so that nothing it does holds up the heartbeats."""
    info = activity.info()
    assert info.workflow_id and info.heartbeat_timeout
    link = Link(server, client.data_converter, info.attempt)
    handle = client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
    following = asyncio.create_task(link.log.follow(handle, client.namespace))
    following.add_done_callback(lambda _: link.scope.stop())
    scope = Scope(asyncio.get_running_loop())
    task = scope.launch(lambda: drive(attempt(agent, link, decode(order))), None)
    while not task.done:
        try:
            if not await scope.wait(task, info.heartbeat_timeout.total_seconds() / 4):
                activity.heartbeat()
                if link.scope.stopped and link.effects:
                    link.log.say(StillActing())
        except asyncio.CancelledError:
            link.scope.stop()
    link.scope.stop()
    if not following.cancel():
        following.result()  # with the log cut off, nobody has heard how it ended: Temporal must try again
    task.result()
