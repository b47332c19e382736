"""What a role is told only when the feature is in use."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import HumanMessage

from planner_agent.prompts import join, section

REMEMBER = """\
If the goal states a lasting preference or fact about the user, first write the line: \
remember("those exact words from the goal")"""

TYPES = """\
The answer is built from typed results. End each subtask that gives one of these with .returns(Name); \
for a list of them, use one comprehension:"""

PLANS = "Saved plans, called like tools. Use one where it fits the goal"
REPORT = 'a finished answer, to pass on as answer = f"{r}"'

STRUCTURED = "Reply only with JSON that fits this schema: {schema}"
STRUCTURED_REPAIR = "That does not fit: {problem}\nReply with the corrected JSON only."


def preferences_text(preferences: Sequence[str]) -> str:
    return section("The user said earlier (the later line wins)", "\n".join(f"- {p}" for p in preferences))


def goal_text(goal: str, today: str, preferences: Sequence[str] = ()) -> str:
    known = preferences_text(preferences)
    date = f"Take any stated date as it is. For others, today is {today}, unless a tool says otherwise.\n"
    return join(known, f"{date if today else ''}Goal: {goal}")


def with_attachments(text: str, attachments: Sequence[dict[str, Any]]) -> HumanMessage:
    return HumanMessage([{"type": "text", "text": text}, *attachments] if attachments else text)
