"""The effects that invalid lines were meant to have. Their writer may go on to speak as if they had run."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import chain

from planner_agent.errors import PlanError
from planner_agent.plan.code import PROVIDED
from planner_agent.plan.wire import Reader
from planner_agent.refusals import has_word
from planner_agent.results import Effect, was_made
from planner_agent.workers.registry import WorkerRegistry

_CALLEE = re.compile(r"(?<![\w.])(\w++)\(")
_NAMED_CALL = re.compile(r"^(\w++) *+= *+(\w++)\(", re.M)
_TASK = re.compile(r"(?<![\w.])task\(\s*(.*)")
_FIRST_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")  # of `send_mail` or `sendMail`
_NEVER_ACT = PROVIDED | {"ask", "check", "print", "drop", "keep", "redo"}


def effects_meant_in(replies: Sequence[str], registry: WorkerRegistry) -> list[str]:
    """The tools with effects that these invalid replies call, or seem to. A verb in their prose does not count."""
    return list(dict.fromkeys([*_effects_called_in(replies, registry), *_effects_behind_calls(replies, registry)]))


def effects_hinted_in(replies: Sequence[str], registry: WorkerRegistry) -> list[str]:
    """The tools with effects that they misspell, or whose verb they use, as in `task("pay the bill")`."""
    text, names = "\n".join(replies), [tool.name for tool in registry.all_tools]
    misspelt = {name for each in _unknown_calls(text, registry) for name in get_close_matches(each, names, 1, 0.8)}

    def is_hinted(name: str) -> bool:
        return name in misspelt or has_word(text.lower(), _verb_of(name))

    return [tool.name for tool in registry.all_tools if tool.effects and is_hinted(tool.name)]


def check_template(
    reader: Reader, sent_back: Sequence[str], registry: WorkerRegistry, effects: Sequence[Effect] = ()
) -> None:
    """Raises `PlanError` for a correction that has lost an effect, and still words the answer beforehand.

    `effects` are those of the run so far. The fault may have been that the lines repeated one.
    """
    if not (sent_back and reader.at_template):
        return
    acting = [subtask for subtask in reader.subtasks if registry.vocabulary.may_act(subtask)]
    now, before = Counter(subtask.tool or "" for subtask in acting), Counter[str]()
    for reply in sent_back:
        # Only named lines are surely separate calls. Others may be branches, retries or comments.
        named = (_effects_called_in([f"{tool}("], registry) for _, tool in set(_NAMED_CALL.findall(reply)))
        before |= Counter(chain.from_iterable(named)) | Counter(_effects_called_in([reply], registry))
    gained, unknown = len(now.keys() - before.keys()), len(_unknown_calls("\n".join(sent_back), registry))
    if gained > unknown:  # another tool or a worker may have taken the place of one
        return
    verbs = set(map(_verb_of, filter(None, now)))
    guessed = (
        [] if gained else [each for each in _effects_behind_calls(sent_back, registry) if _verb_of(each) not in verbs]
    )
    made = {effect.call.name for effect in effects if was_made(effect)}
    in_loops = {subtask.tool for subtask in acting if subtask.for_each is not None}  # which may stand for several calls
    if lost := [name for name in dict.fromkeys([*(before - now), *guessed]) if name not in made | in_loops]:
        raise PlanError(
            f"Your earlier lines have not run, and these lack a call of {', '.join(lost)}. "
            "Write that call again or, if it is not needed, make the last line `end`."
        )


def _effects_called_in(replies: Sequence[str], registry: WorkerRegistry) -> list[str]:
    called = map(registry.all_tools.get, registry.tools_called_in(replies))
    return [tool.name for tool in called if tool and tool.effects]


def _effects_behind_calls(replies: Sequence[str], registry: WorkerRegistry) -> list[str]:
    """Those hinted at by the name of a tool that does not exist, or by the text of a `task`."""
    text = "\n".join(replies)
    calls = [f"{name}(" for name in _unknown_calls(text, registry)]
    return effects_hinted_in([*calls, *_TASK.findall(text)], registry)


def _verb_of(tool: str) -> str:
    verb = _FIRST_WORD.search(tool)
    return (verb[0] if verb else tool).lower()


def _unknown_calls(text: str, registry: WorkerRegistry) -> set[str]:
    """`task` is one of them, since its worker may do anything."""
    names = set(_CALLEE.findall(text)) - _NEVER_ACT - registry.plans.keys()
    return {name for name in names if not registry.all_tools.get(name)}
