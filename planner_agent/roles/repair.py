"""The one repair loop: a reply that cannot be used goes back to its model, with the exact fault."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from planner_agent.errors import PlanError
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.text import preview

REPAIRS = 2
T = TypeVar("T")
Feedback = list[tuple[str, str]]
"""What was written, and what was wrong with it."""


class Unusable(Exception):
    """The last reply could not be used either."""

    def __init__(self, fault: PlanError | ValueError, reply: Reply) -> None:
        super().__init__()
        self.fault, self.reply = fault, reply


async def ask_until_usable(
    ctx: CallContext,
    model: Model,
    place: Key,
    call: ModelCall,
    read: Callable[[Reply], T],
    complaint: Callable[[Exception], str],
    feedback: Feedback | None = None,
) -> T:
    """What `read` makes of the reply. If it raises `PlanError` or `ValueError`, the model hears the `complaint`.

    Each such exchange is added to `feedback`.
    """
    said = [] if feedback is None else feedback

    def prompt(scale: float) -> list[BaseMessage]:
        messages = call.prompt(scale)
        for wrote, fault in said:
            messages = [*messages, AIMessage(wrote), HumanMessage(fault)]
        return messages

    def is_usable(reply: Reply) -> bool:
        try:
            read(reply)
        except (PlanError, ValueError):
            return False
        return True

    repairs = 0
    while True:
        reply = await model.ask(ctx, (*place, repairs), replace(call, prompt=prompt, cacheable=is_usable))
        try:
            return read(reply)
        except (PlanError, ValueError) as fault:
            if repairs == REPAIRS or reply.refusal:
                raise Unusable(fault, reply) from None
            said.append((preview(reply.text, 20_000) or "(nothing)", complaint(fault)))
        repairs += 1
        if call.listener:
            call.listener.restart()
