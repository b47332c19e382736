"""Streaming the answer, and ending the turn."""

from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.graph import END
from langgraph.graph.message import push_message

from planner_agent.results import RunStatus
from planner_agent.runtime import pregel
from planner_agent.runtime.run import Site
from planner_agent.runtime.turn import Turn
from planner_agent.text import storable
from planner_agent.usage import usage_of


class Speaker:
    """Sends the answer's text, and nothing else that a model writes, to the custom and message streams."""

    def __init__(self, site: Site) -> None:
        self._site, self._id, self.said = site, str(uuid4()), ""

    def say(self, text: str) -> None:
        if not text:
            return
        self.said += text
        self._site.emit("answer_token", text=text)
        if pregel.takes_chunks(self._site.config):
            with pregel.as_current(self._site.config):
                push_message(AIMessageChunk(content=text, id=self._id), state_key=None)

    def restart(self) -> None:
        if self.said:
            self._site.emit("answer_token", text="", restart=True)
            self._id, self.said = str(uuid4()), ""

    async def finish(self, turn: Turn, answer: str, status: RunStatus, reason: str) -> dict[str, Any]:
        """The state update that ends the turn."""
        answer, reason = storable(answer), storable(reason)
        if not (answer.startswith(self.said) or self.said.rstrip() == answer):
            self.restart()
        self.say(answer[len(self.said) :])
        self._site.emit("run_ended", status=status, reason=reason, answer=answer)
        name = self._site.config.get("metadata", {}).get("lc_agent_name")
        ended = {"answer": answer, "status": status, "reason": reason, "turn": turn.then(END)}
        return {"messages": [AIMessage(answer, id=self._id, name=name)], **ended, **account(self._site)}


def account(site: Site) -> dict[str, Any]:
    events = list(site.run.journal.events)
    return {"events": events, "usage": usage_of(events)}
