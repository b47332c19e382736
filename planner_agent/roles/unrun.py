"""The effects that invalid lines were meant to have. Their writer may go on to speak as if they had run."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from planner_agent.errors import PlanError
from planner_agent.plan.code import PROVIDED
from planner_agent.plan.wire import Reader
from planner_agent.refusals import has_word
from planner_agent.workers.registry import WorkerRegistry

_CALLEE = re.compile(r"(?<![\w.])(\w++)\(")
_FIRST_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")  # of `send_mail` or `sendMail`
_NEVER_ACT = PROVIDED | {"ask", "check", "print", "drop", "keep", "redo"}


def effects_meant_in(replies: Sequence[str], registry: WorkerRegistry) -> list[str]:
    """The tools with effects that these invalid replies call, or seem to."""
    called = map(registry.all_tools.get, registry.tools_called_in(replies))
    hinted = effects_hinted_in([reply for reply in replies if _unknown_calls(reply, registry)], registry)
    return list(dict.fromkeys([*(tool.name for tool in called if tool and tool.effects), *hinted]))


def effects_hinted_in(replies: Sequence[str], registry: WorkerRegistry) -> list[str]:
    """The tools with effects that they misspell, or whose verb they use, as in `task("pay the bill")`."""
    text, names = "\n".join(replies), [tool.name for tool in registry.all_tools]
    misspelt = {name for each in _unknown_calls(text, registry) for name in get_close_matches(each, names, 1, 0.8)}

    def is_hinted(name: str) -> bool:
        verb = _FIRST_WORD.search(name)
        return name in misspelt or bool(verb and has_word(text.lower(), verb[0].lower()))

    return [tool.name for tool in registry.all_tools if tool.effects and is_hinted(tool.name)]


def check_template(reader: Reader, sent_back: Sequence[str], registry: WorkerRegistry) -> None:
    """Raises `PlanError` for a correction that has lost its effects, and still words the answer beforehand."""
    if not (sent_back and reader.at_template) or any(map(registry.vocabulary.may_act, reader.subtasks)):
        return
    if meant := effects_meant_in(sent_back, registry):
        raise PlanError(
            f"Your earlier lines have not run, and these do not call {', '.join(meant)}. "
            "Write that call again or, if it is not needed, make the last line `end`."
        )


def _unknown_calls(text: str, registry: WorkerRegistry) -> set[str]:
    """`task` is one of them, since its worker may do anything."""
    names = set(_CALLEE.findall(text)) - _NEVER_ACT - registry.plans.keys()
    return {name for name in names if not registry.all_tools.get(name)}
