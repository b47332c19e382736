"""The coordinator's side: each attempt at a subtask becomes a workflow."""

import asyncio
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import Any, Self

from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.converter import DataConverter
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from planner_agent.concurrency.scope import GRACE
from planner_agent.errors import SetupError
from planner_agent.facts import Finished
from planner_agent.plan import Subtask
from planner_agent.react.input import SubtaskInput
from planner_agent.results import SubtaskResult
from planner_agent.runtime.config import cache_of, thread_of
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Round
from planner_agent.temporal.caching import world_of
from planner_agent.temporal.inputs import inputs_to_send
from planner_agent.temporal.marks import with_effects
from planner_agent.temporal.messages import Order
from planner_agent.temporal.saving import leave_mark
from planner_agent.temporal.server import Server, is_down
from planner_agent.temporal.supervisor import Supervisor
from planner_agent.temporal.wire import PAYLOAD_BYTES, encode, why_unsendable
from planner_agent.temporal.workflow import SubtaskWorkflow
from planner_agent.workers.registry import DEFAULT, WorkerRegistry

_FOREVER = 10 * 365 * 86_400  # seconds; Temporal has no infinite timeout


class TemporalExecutor:
    """Runs subtasks on the processes that `planner-agent worker` starts.

    `routes` gives named workers queues of their own. `context` maps the run's context to the one that workers
    get, which Temporal stores. A worker that is silent for `heartbeat_timeout` seconds is taken for dead, and
    its subtask goes to another, `retries` times at most. A queue that no worker serves for `worker_timeout`
    seconds stops the run, and so does a server that is out of reach for `outage_timeout`. `max_signals` is the
    server's limit for one workflow. Other keywords, such as `namespace`, `tls` and `api_key`, go to `Client.connect`.
    """

    def __init__(
        self,
        target_host: str = "localhost:7233",
        *,
        queue: str = "planner-agent",
        routes: Mapping[str, str] | None = None,
        context: Callable[[Any], Any] | None = None,
        retries: int = 3,
        heartbeat_timeout: float = 20,
        worker_timeout: float = 30,
        outage_timeout: float = 300,
        max_signals: int = 10_000,
        **client: Any,
    ) -> None:
        if retries < 0 or min(heartbeat_timeout, worker_timeout, outage_timeout, max_signals) <= 0:
            raise SetupError("`retries` must be 0 or more, and the timeouts and `max_signals` must be positive.")
        self.server = Server(target_host, outage_timeout, max_signals)
        self.target_host, self.queue, self.routes = target_host, queue, dict(routes or {})
        self._context, self._retries, self._options = context, retries, client
        self._heartbeat_timeout, self._worker_timeout = min(heartbeat_timeout, _FOREVER), worker_timeout
        self._converter: DataConverter = client.get("data_converter", DataConverter.default)
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._served: dict[str, float] = {}
        """When a worker on each queue was last heard from."""
        self.registry: WorkerRegistry | None = None

    def for_agent(self, registry: WorkerRegistry) -> Self:
        """A copy that knows which of the agent's tools have effects, and refuses workers that think otherwise."""
        bound = copy(self)
        bound.registry = registry
        return bound

    async def connect(self) -> Client:
        try:
            return await Client.connect(self.target_host, **self._options)
        except (RuntimeError, TypeError, ValueError) as error:
            raise SetupError(f"Cannot connect to Temporal at {self.target_host}: {error}") from None

    async def run(self, ctx: CallContext, input: SubtaskInput) -> Finished:
        journal, queue = ctx.run.journal, self.routes.get(input.subtask.worker or DEFAULT, self.queue)
        await leave_mark(ctx)
        while True:
            rounds = journal.rounds(ctx.attempt)
            order = await self._order(ctx, input, rounds)
            supervisor = Supervisor(
                ctx,
                input,
                order,
                server=self.server,
                converter=self._converter,
                heartbeat_timeout=self._heartbeat_timeout,
                on_worker=partial(self._heard_from, queue),
            )
            payload = encode(order)
            if len(payload) > PAYLOAD_BYTES and not self._converter.external_storage:
                payload = encode(_stub(order))
            # The same after a restart, so that the coordinator finds the workflow and starts no other.
            id = f"{input.id[:100]}-{ctx.run.id}-{ctx.attempt}-{len(rounds)}"
            follow = partial(self._follow, supervisor, id, queue, payload, min(ctx.run.limits.run_timeout, _FOREVER))
            if ctx.scope.stopped or not (ended := await supervisor.run(follow)):
                return Finished(ctx.attempt, SubtaskResult(id=input.id, status="pending"))
            finished = ended.finished
            if finished.result.status not in ("waiting", "pending"):
                return finished
            await journal.save_round(ctx.scope, ctx.attempt, Round(supervisor.saved, finished.questions))
            if ended.fault:
                raise SetupError(f"A worker on the queue {queue!r} could not run {input.id!r}. {ended.fault}")
            if finished.questions or supervisor.parked or ctx.scope.stopped:
                return finished

    async def _order(self, ctx: CallContext, input: SubtaskInput, rounds: list[Round]) -> Order:
        run, context = ctx.run, ctx.runtime.context
        if self._context:
            context = self._context(context)
        elif context is not None:
            raise SetupError(
                "The run has a context, and Temporal stores all that it sends to workers. Say what they may "
                "have: TemporalExecutor(context=lambda context: ...), leaving out keys."
            )
        used = {
            name: value
            for name, value in input.values.items()
            if name not in input.inputs or input.subtask.mentions(name)
        }
        for name, value in {**used, "context": context}.items():
            if why := why_unsendable(value):
                raise SetupError(f"{name!r} {why}")
        asked = [question for round in rounds for question in round.questions]
        thread, cache = thread_of(ctx.config), cache_of(ctx.config)
        needs = {id: _without_steps(result) for id, result in input.needs.items()}
        return Order(
            run=run.id,
            thread=str(run.id if thread is None else thread),
            key=ctx.attempt,
            input=replace(input, needs=needs, inputs=inputs_to_send(run, input.inputs)),
            limits=[budget.limits for budget in run.budget.chain],
            context=context,
            may_cache=cache is not None and not run.effects.any_begun,
            saved=[saved for round in rounds for saved in round.saved],
            answers={question.id: run.answer(question) for question in asked if run.answered(question)},
            guarded=sorted({name for approver in ctx.approvers for name in approver.names}),
            with_effects=with_effects(self.registry, input.subtask) if self.registry else [],
            world=await world_of(ctx.scope, cache, run),
        )

    async def _follow(self, supervisor: Supervisor, id: str, queue: str, payload: bytes, timeout: float) -> None:
        """Runs on the background loop, for sync and async runs alike."""
        async with self._connecting:
            client = self._client = self._client or await self.connect()
        start = partial(
            client.start_workflow,
            SubtaskWorkflow.run,
            args=[payload, self._retries, self._heartbeat_timeout, timeout],
            id=id,
            task_queue=queue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            # Signals are held back while a workflow task is out, even with a dead worker.
            task_timeout=timedelta(seconds=min(self._heartbeat_timeout, 10)),
        )
        try:
            try:
                handle = await self.server.request(start)
            except WorkflowAlreadyStartedError:
                handle = client.get_workflow_handle(id)
                supervisor.attach()
            following = asyncio.create_task(supervisor.log.follow(handle, client.namespace))
            try:
                await self._watch(handle, queue, following, supervisor)
            finally:
                following.cancel()
        except RPCError as error:
            raise SetupError(f"Temporal at {self.target_host} failed or refused a request: {error}") from None

    async def _watch(
        self, handle: WorkflowHandle[Any, Any], queue: str, following: "asyncio.Task[None]", supervisor: Supervisor
    ) -> None:
        """Temporal would wait for a worker for ever. A busy one still answers a query."""
        began, patience = monotonic(), self._worker_timeout
        unanswered = 0
        while not (await asyncio.wait([following], timeout=patience / 6))[0]:
            if monotonic() - max(began, self._served.get(queue, began)) <= patience / 3:
                unanswered = 0
                continue
            try:
                await handle.query(SubtaskWorkflow.served, rpc_timeout=timedelta(seconds=patience / 3))
                self._heard_from(queue)
            except RPCError:
                unanswered += 1
                if self._client and await is_down(self._client):  # that says nothing about the workers
                    began = monotonic()
            # The first query may have been lost in an outage that has just ended.
            if unanswered > 1 and monotonic() - max(began, self._served.get(queue, began)) > patience:
                supervisor.log.cancel()
                await supervisor.log.flush(asyncio.get_running_loop(), GRACE)
                raise SetupError(
                    f"No worker has served the queue {queue!r} for {patience:g} s. "
                    f"Start one: planner-agent worker MODULE:AGENT --queue {queue}"
                )
        following.result()

    def _heard_from(self, queue: str) -> None:
        self._served[queue] = monotonic()


def _stub(order: Order) -> Order:
    """Enough for a worker to say how the subtask ended."""
    input = SubtaskInput("", Subtask(id=order.input.subtask.id, task=""), order.input.id)
    return replace(order, input=input, context=None, saved=[], answers={}, is_stub=True)


def _without_steps(result: SubtaskResult) -> SubtaskResult:
    """A worker reads only the outputs of what it depends on."""
    return result.model_copy(update={"steps": [], "children": list(map(_without_steps, result.children))})
