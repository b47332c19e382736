"""The words that say what kind of subtask a card is, and on what terms it runs."""

from planner_agent.plan import Each, Ref, Subtask
from planner_agent.plan.subtask import is_own_filter
from planner_agent.plan.writing import side_by_side
from planner_agent.view.text import count

QUESTIONS = {"call": "asks to call:", "plan": "asks for a review:", "question": "asks:"}
"""By a question's kind, the words between who asks and what."""


def detail(spec: Subtask) -> str:
    """Who does the work, and how often."""
    facts = [_kind(spec), f"by {spec.worker}" if spec.worker else ""]
    if spec.for_each is not None:
        facts.append(f"for each of {_items(spec.for_each)}")
    return " · ".join(filter(None, facts))


def clauses(spec: Subtask) -> dict[str, str]:
    """Its code, by the word that leads it in. Code that is also its label is not repeated."""
    code = {
        "code": None if spec.compute == spec.task or is_own_filter(spec) else spec.compute,
        "check": spec.check,
        "if": spec.when,
        "where": None if is_own_filter(spec) else spec.where,
        "until": spec.until,
        "every": f"{spec.every:g} s" if spec.every else None,
        "at most": count(spec.at_most, "call") if spec.at_most else None,
        "otherwise": None if spec.template else spec.fallback,
    }
    return {word: text for word, text in code.items() if text is not None}


def terms(spec: Subtask) -> list[str]:
    """The clauses as short lines. A computed subtask's code is left to its trace."""
    return [f"{word} {text}" for word, text in clauses(spec).items() if word != "code"]


def _kind(spec: Subtask) -> str:
    if spec.template:
        return "result of a saved plan"
    if spec.compute is not None:
        return "computed"
    if spec.recall is not None:
        return "recalled"
    if spec.ask:
        return "asks a model"
    if spec.tool and not spec.task.startswith(f"{spec.tool}("):
        return f"{spec.tool}()"
    return ""


def _items(source: str | list[object] | Ref | Each) -> str:
    if isinstance(source, Each):
        return side_by_side([each if isinstance(each, int) else _items(each) for each in source.sources])
    if isinstance(source, Ref):
        return source.id + "".join(f"[{part!r}]" for part in source.path)
    return source if isinstance(source, str) else count(len(source), "item")
