"""What a paused run asks of a person, in words."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from planner_agent.events import Question
from planner_agent.text import arguments_text, preview

QUESTION = "ask_user"
"""The `type` of an interrupt from the tool of that name."""
_LONGEST = 20_000  # characters of a plan, or of one argument


def is_review(value: Any) -> bool:
    """Whether an interrupt's value asks for decisions."""
    return isinstance(value, dict) and {"action_requests", "review_configs"} <= value.keys()


def is_question(value: Any) -> bool:
    """Whether an interrupt's value comes from `ask_user`."""
    return isinstance(value, dict) and value.get("type") == QUESTION and {"question", "options"} <= value.keys()


def option_in(reply: str, options: Sequence[str]) -> str | None:
    """The option that the reply is, whatever its case and spacing."""

    def plain(text: str) -> list[str]:
        return unicodedata.normalize("NFKC", text).casefold().split()

    return reply if reply in options else next((each for each in options if plain(each) == plain(reply)), None)


def question_text(value: dict[str, Any]) -> str:
    return f"{value['question']} ({' / '.join(value['options'])})" if value["options"] else str(value["question"])


def questions_in(interrupts: Iterable[Any]) -> list[Question]:
    """An interrupt that asks about several calls gives a question for each."""
    questions: list[Question] = []
    for interrupt in interrupts:
        value = interrupt.value
        if is_review(value):
            questions += [_about_action(interrupt.id, action) for action in value["action_requests"]]
        else:
            text = question_text(value) if is_question(value) else value
            questions.append({"id": interrupt.id, "kind": "question", "text": preview(text, _LONGEST)})
    return questions


def _about_action(id: str, action: Any) -> Question:
    if not (isinstance(action, dict) and isinstance(action.get("args"), dict)):  # a tool may ask in any shape
        return {"id": id, "kind": "question", "text": preview(action, _LONGEST)}
    if is_proposal(action):
        return {"id": id, "kind": "plan", "text": preview(action.get("description"), _LONGEST)}
    return {"id": id, "kind": "call", "text": f"{action.get('name')}({arguments_text(action['args'], _LONGEST)})"}


def is_proposal(action: dict[str, Any]) -> bool:
    """Whether the action under review is a plan or a revision, and not a call.

    A tool may be called `plan` too, but a call has no `text`. Nor has a review that release 0.1.0 saved. That is
    known by how its description begins. Further on, a call's description has arguments that a model wrote.
    """
    begins_as_one = str(action.get("description")).startswith(("Review this ", "That edit is invalid: "))
    return action.get("name") in ("plan", "revision") and ("text" in action or begins_as_one)
