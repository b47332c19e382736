"""Streaming the answer, and ending the turn."""

from collections.abc import Sequence
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END
from langgraph.graph.message import REMOVE_ALL_MESSAGES, push_message

from planner_agent import prompts
from planner_agent.compat.config import as_current
from planner_agent.compat.streams import keep_out_of_stream, takes_chunks, wants_tokens
from planner_agent.nodes.steering import close_steers, not_followed
from planner_agent.nodes.turn import PlannerRun, account
from planner_agent.nodes.verdict import left_out
from planner_agent.results import RunStatus
from planner_agent.runtime.config import session_of
from planner_agent.runtime.run import CallContext, parent_of
from planner_agent.runtime.turn import Turn
from planner_agent.text import storable


class AnswerStream:
    """Sends the answer's text, and nothing else that a model writes, to the custom and message streams."""

    def __init__(self, ctx: CallContext) -> None:
        self._ctx, self.id, self.said = ctx, str(uuid4()), ""

    def say(self, text: str) -> None:
        hooks = self._ctx.run.hooks
        if not (hooks and hooks.holds_answer):
            self._send(text)

    def _send(self, text: str) -> None:
        if not text:
            return
        self.said += text
        self._ctx.emit("answer_token", text=text)
        if takes_chunks(self._ctx.config):
            with as_current(self._ctx.config):
                push_message(AIMessageChunk(content=text, id=self.id), state_key=None)

    def restart(self) -> None:
        if self.said:
            self._ctx.emit("answer_token", text="", restart=True)
            self.id, self.said = str(uuid4()), ""

    async def finish(self, turn: Turn, answer: str, status: RunStatus, reason: str) -> dict[str, Any]:
        """The state update that ends the turn."""
        run = cast(PlannerRun, self._ctx.run)
        left, listed = await close_steers(self._ctx, run)
        if left:
            note = "\n".join(not_followed(steer.message) for steer in left)
            answer, reason = prompts.join(answer, note), f"{reason}\n{note}"
            status = "partial" if status == "done" else status
        # Steers join the conversation, where the thread's next turns find them.
        said = [HumanMessage(steer.message, id=steer.id) for steer in run.steers.after(0)]
        for message in said:
            keep_out_of_stream(self._ctx.config, message)
        undone = [] if status == "done" else left_out(run.scheduler.state, run.scheduler.conversation.fault)
        before = None
        if hooks := self._ctx.run.hooks:
            answer, before = await hooks.conclude(self._ctx, answer, self.id)
            reason = hooks.as_output(self._ctx, reason)
            undone = [hooks.as_output(self._ctx, each) for each in undone]
        edits = [] if before is None else replacing_all(self._ctx.config, before)
        answer, reason = storable(answer), storable(reason)
        if not (answer.startswith(self.said) or self.said.rstrip() == answer):
            self.restart()
        self._send(answer[len(self.said) :])
        more = {"left_out": list(map(storable, undone))} if undone else {}
        self._ctx.emit("run_ended", status=status, reason=reason, answer=answer, **more)
        name = self._ctx.config.get("metadata", {}).get("lc_agent_name")
        ended = {"answer": answer, "status": status, "reason": reason, "turn": turn.then(END)}
        return {
            "messages": [*edits, *said, AIMessage(answer, id=self.id, name=name)],
            **ended,
            **listed,
            **account(run),
        }


def replacing_all(config: RunnableConfig, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The update that makes these the whole conversation."""
    update = [RemoveMessage(REMOVE_ALL_MESSAGES), *messages]
    for message in update:
        keep_out_of_stream(config, message)
    return update


def has_audience(config: RunnableConfig) -> bool:
    """Whether anyone may be reading the answer as it is written."""
    if wants_tokens(config):
        return True
    if parent_of(config):  # an outer agent passes on no answer but its own
        return False
    session = session_of(config)
    return session is None or session.streams_events
