"""A question for the user in mid-plan. The run pauses, and the reply is the call's output."""

from typing import Any

from langchain_core.tools import StructuredTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from planner_agent.errors import Contradiction, SetupError
from planner_agent.prompts.asking import ASK_USER, NO_OPTION
from planner_agent.questions import QUESTION, option_in
from planner_agent.runtime.config import saver_of


def _ask_user(question: str, options: list[str] | None = None, *, runtime: ToolRuntime[Any, Any]) -> str:
    if not saver_of(runtime.config):  # said now, and not once the rest of the plan has acted
        raise SetupError(
            "`ask_user` pauses the run, which needs a checkpointer. Pass checkpointer=InMemorySaver() "
            'and invoke with config={"configurable": {"thread_id": "..."}}.'
        )
    if not question.strip():
        raise ValueError("The question is empty.")
    subtask = runtime.config.get("metadata", {}).get("subtask")
    reply: str = interrupt({"type": QUESTION, "question": question, "options": options or [], "subtask": subtask})
    if not options:
        return reply
    if (option := option_in(reply, options)) is None:  # a plan that branches on the options would guess
        raise Contradiction(NO_OPTION.format(question=question, reply=reply))
    return option


# A tool that is given the runtime is never cached.
ask_user = StructuredTool.from_function(
    _ask_user, name="ask_user", description=ASK_USER, metadata={"read_only": True, "error_replies": False}
)
