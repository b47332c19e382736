"""An agent over HTTP: start a run, follow it, steer it and approve its calls. See docs/steering.md.

It asks nobody who they are, so keep it on loopback or behind your own authentication.
"""

import asyncio
import json
import logging
from collections import deque
from contextlib import aclosing, asynccontextmanager
from hashlib import sha256
from typing import Literal
from uuid import uuid4

from langgraph.types import Command
from pydantic import BaseModel, ValidationError
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.routing import Route

from planner_agent import NoRunError, Patch, PlannerError, ThreadBusyError, asnapshot, asteer

logger = logging.getLogger(__name__)


class Goal(BaseModel):
    goal: str


class Steer(BaseModel):
    message: str | Patch


class Decision(BaseModel):
    type: Literal["approve", "reject"]
    message: str = ""


class Work:
    """A run while this process works on it. It belongs to no request, so it goes on when a client goes away."""

    def __init__(self, events):
        self.events, self.inputs = list(events), deque()
        self.task, self.error, self.is_over = None, None, False
        self._changed = asyncio.Event()

    def notify(self):
        self._changed.set()
        self._changed = asyncio.Event()

    async def until_more_than(self, count):
        while len(self.events) <= count and not self.is_over:
            await self._changed.wait()


class Server:
    def __init__(self, agent):
        self._agent, self._working = agent, {}
        self._reading = asyncio.Lock()  # so that no work on a run begins while its saved events are read

    async def start(self, request):
        goal, id = Goal.model_validate_json(await request.body()), uuid4().hex
        work = self._work_on(id, goal.model_dump(), [])
        await work.until_more_than(0)  # from its first event on, a run can be steered
        if work.error and not work.events:
            raise work.error
        return JSONResponse({"id": id}, 201)

    async def state(self, request):
        return JSONResponse(_summary(await self._snapshot(request)))

    async def events(self, request):
        """The events after `Last-Event-ID`, until the run ends, pauses or fails. Then its state."""
        async with self._reading:
            work = self._working.get(request.path_params["id"])
            saved = None if work else await self._snapshot(request)
        events, last = work.events if work else saved["events"], request.headers.get("last-event-id")

        async def messages():
            sent = next((n + 1 for n, event in enumerate(events) if _id_of(event) == last), 0)
            if last and not sent:  # it was sent, but the process died before it was saved
                yield {"event": "reset", "data": "{}"}
            while True:
                if work:
                    await work.until_more_than(sent)
                if sent == len(events):
                    break
                yield {"id": _id_of(events[sent]), "data": json.dumps(events[sent])}
                sent += 1
            yield {"event": "state", "data": json.dumps(_summary(saved or await self._snapshot(request)))}

        return EventSourceResponse(messages())

    async def steer(self, request):
        steer = Steer.model_validate_json(await request.body())
        await asteer(self._agent, _thread(request.path_params["id"]), steer.message)
        return await self.resume(request)  # if it is paused, the steer may make its question void

    async def decide(self, request):
        decision, question = Decision.model_validate_json(await request.body()), request.path_params["question"]
        if question not in [each.id for each in (await self._snapshot(request)).get("__interrupt__", ())]:
            raise HTTPException(409, "That question is not open. It has been answered, or a steer has made it void.")
        answer = {"decisions": [decision.model_dump(exclude_defaults=True)]}
        return await self.resume(request, Command(resume={question: answer}))

    async def resume(self, request, input=None):
        id = request.path_params["id"]
        async with self._reading:
            self._work_on(id, input, [] if id in self._working else (await self._snapshot(request))["events"])
        return JSONResponse({}, 202)

    @asynccontextmanager
    async def lifespan(self, app):
        yield
        tasks = [work.task for work in self._working.values()]
        for task in tasks:
            task.cancel()  # its run can be resumed
        await asyncio.gather(*tasks, return_exceptions=True)

    def _work_on(self, id, input, events):
        """One run at a time uses a thread, so the inputs take turns."""
        if id not in self._working:
            work = self._working[id] = Work(events)
            work.task = asyncio.create_task(self._run(id, work))
        self._working[id].inputs.append(input)
        return self._working[id]

    async def _run(self, id, work):
        try:
            while work.inputs:
                async with aclosing(
                    self._agent.astream(work.inputs.popleft(), _thread(id), stream_mode="custom")
                ) as chunks:
                    async for chunk in chunks:
                        if _is_saved_event(chunk):
                            work.events.append(chunk)
                            work.notify()
        except ThreadBusyError:
            logger.info("Run %s is under way in another process.", id)
        except Exception as error:
            work.error = error
            logger.exception("Run %s has failed. It can be resumed.", id)
        finally:
            del self._working[id]
            work.is_over = True
            work.notify()

    async def _snapshot(self, request):
        thread = _thread(request.path_params["id"])
        if await self._agent.checkpointer.aget_tuple(thread) is None:
            raise HTTPException(404, "There is no such run.")
        return await asnapshot(self._agent, thread)


def create_app(agent):
    """The agent needs an async checkpointer, or the one in memory."""
    server = Server(agent)
    routes = [
        Route("/runs", server.start, methods=["POST"]),
        Route("/runs/{id}", server.state),
        Route("/runs/{id}/events", server.events),
        Route("/runs/{id}/steer", server.steer, methods=["POST"]),
        Route("/runs/{id}/questions/{question}", server.decide, methods=["POST"]),
        Route("/runs/{id}/resume", server.resume, methods=["POST"]),
    ]
    refusals = dict.fromkeys([HTTPException, PlannerError, ValidationError], _refuse)
    return Starlette(routes=routes, exception_handlers=refusals, lifespan=server.lifespan)


async def _refuse(request, error):
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": str(error)}, 409 if isinstance(error, NoRunError) else 400)


def _thread(id):
    return {"configurable": {"thread_id": id}}


def _is_saved_event(chunk):
    """The stream also carries the answer's tokens, and whatever a tool writes to it."""
    return isinstance(chunk, dict) and chunk.keys() >= {"type", "at", "subtask"} and chunk["type"] != "answer_token"


def _id_of(event):
    """Not its number, since after a crash another event may get that."""
    return sha256(json.dumps(event, sort_keys=True).encode()).hexdigest()[:16]


def _summary(run):
    return {
        "status": run["status"],
        "answer": run["answer"],
        "reason": run["reason"],
        "paused": run["paused"],
        "subtasks": {id: result.status for id, result in run["results"].items()},
        "questions": {each.id: each.value for each in run.get("__interrupt__", ())},
    }
