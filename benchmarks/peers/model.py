"""The simulated model: a pure function of a job's outline and one request. It never errs."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.peers.outline import NAME, REPLACED, TAG, Outline, Seen, Step, part_of
from planner_agent import prompts
from planner_agent.prompts import planning

BYTES_A_TOKEN = 4
ANSWER_TOKENS = 100
REPORT_TOKENS = 40
_FILLER = " The records give further detail on the matter, with dates, places and sources."

# The peers' prompts, as short as they can be, since prompts count against their owners.
AGENT = "Answer with the tools. Make independent calls together."
DELEGATOR = "Give each step to a sub-agent, independent steps together. Then answer."
WORKER = "Do your task with the tools and give the result. If its premise is false, say CONTRADICTION: why."
PLANNER = 'Plan as a JSON list of {"id", "task", "needs": [ids], "each": the id of a list to run over}.'
REPLANNER = "A premise was false. Give only the steps to add or replace, as a JSON list in the plan's form."
RESPONDER = "Write the answer from these results."
SUBAGENT = "worker"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Prompt:
    outline: Outline
    task: str
    """The first message after the system's."""
    last: str
    seen: Seen


def padded(text: str, tokens: int) -> str:
    size = tokens * BYTES_A_TOKEN
    return text + (_FILLER * (size // len(_FILLER) + 1))[: max(size - len(text), 0)]


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def reply_to(outline: Outline, messages: list[dict[str, Any]]) -> Reply:
    system, *rest = (_content(message) for message in messages)
    role = next((role for opening, role in _ROLES.items() if opening in system), None)
    if role is None:
        raise LookupError(f"The simulated model has no policy for this prompt: {system[:200]}")
    return role(Prompt(outline, rest[0], rest[-1], Seen("\n".join(rest))))


def _content(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


# Shared by all contenders.


def _answer(prompt: Prompt) -> Reply:
    names = [name for step in prompt.outline.ends for name in prompt.seen.found(step.number)]
    return Reply(padded(f"{', '.join(names)}.", ANSWER_TOKENS))


def _search(query: str) -> dict[str, Any]:
    return {"name": "search", "arguments": {"query": query}}


def _work(prompt: Prompt) -> Reply:
    outline, seen = prompt.outline, prompt.seen
    step = outline.steps[int(TAG.findall(prompt.task)[0])]
    item = next((item for number, item in map(part_of, NAME.finditer(prompt.task)) if number == step.each), 0)
    if step.each is not None and (successor := seen.replaced.get((step.each, item))):
        return Reply(f"CONTRADICTION: {seen.names[step.each, item]} {REPLACED} {seen.names[successor]}.")
    if not (names := seen.found(step.number)):
        return Reply(calls=[_search(seen.query(step, item))])
    if prompts.FINAL in prompt.task:
        return _answer(prompt)
    if outline.finds_list(step.number):
        return Reply(compact(names))
    return Reply(padded(f"{names[0]}.", REPORT_TOKENS) if step in outline.ends else names[0])


def _mending(prompt: Prompt) -> tuple[Step, str, list[Step]]:
    """The fan-out whose premise was false, the query that makes up for it, and the steps that need that."""
    ((source, item),) = prompt.seen.replaced.values()
    steps = prompt.outline.steps
    fan = next(step for step in steps if step.each == source)
    return fan, prompt.seen.query(fan, item), [step for step in steps if fan.number in step.needs]


# One conversation that does, or hands out, all the work.


def _possible(prompt: Prompt) -> list[tuple[Step, int]]:
    """Every piece of work that can go on now."""
    steps, seen = prompt.outline.steps, prompt.seen
    return [
        (step, item)
        for step in steps
        if not seen.is_done(step) and all(seen.is_done(steps[need]) for need in step.needs)
        for item in seen.items(step)
        if (step.number, item) not in seen.names
    ]


def _act(prompt: Prompt) -> Reply:
    calls = [_search(prompt.seen.query(step, item)) for step, item in _possible(prompt)]
    return Reply(calls=calls) if calls else _answer(prompt)


def _delegate(prompt: Prompt) -> Reply:
    tasks = [f"{prompt.seen.query(step, item)} {prompt.outline.wanted(step)}" for step, item in _possible(prompt)]
    calls = [{"name": "task", "arguments": {"description": task, "subagent_type": SUBAGENT}} for task in tasks]
    return Reply(calls=calls) if calls else _answer(prompt)


# Plans for waves.


def _entry(outline: Outline, step: Step, *also: str) -> dict[str, Any]:
    needs = [*(outline.steps[need].id for need in step.needs if need != step.each), *also]
    each = step.each is not None and outline.steps[step.each].id
    entry = {"id": step.id, "task": f"{step.question} {outline.wanted(step)}", "needs": needs, "each": each}
    return {key: value for key, value in entry.items() if value}


def _plan_waves(prompt: Prompt) -> Reply:
    return Reply(compact([_entry(prompt.outline, step) for step in prompt.outline.steps]))


def _replan_waves(prompt: Prompt) -> Reply:
    fan, query, later = _mending(prompt)
    extra = {"id": f"{fan.id}_new", "task": f"{query} {prompt.outline.wanted(fan)}"}
    return Reply(compact([extra, *(_entry(prompt.outline, step, extra["id"]) for step in later)]))


# Plans in this project's wire form.


def _line(outline: Outline, step: Step, *also: str) -> str:
    needs = [outline.steps[need] for need in step.needs if need != step.each]
    # Only a single name is short enough to go into a query unread.
    if any(need.each is not None or outline.finds_list(need.number) for need in needs):
        task = compact(f"{step.question} {outline.wanted(step)}")
        line, has_worker = f"task({', '.join([task, *(need.id for need in needs), *also])})", True
    else:
        slots = [f"{{{need.id}}}" for need in needs] + ["{item}"] * (step.each is not None)
        text = step.question.replace("{", "{{").replace("}", "}}") if slots else step.question
        line = f"search(query={'f' * bool(slots)}{compact(' '.join([text, *slots]))})"
        has_worker = outline.deep or (step.each is None and step not in outline.ends)
        line += f".then({compact(outline.wanted(step))})" * has_worker
    if step.each is not None:
        line += f".each({outline.steps[step.each].id})"
    elif has_worker and outline.ends == [step]:
        line += ".answer()"
    return f"{step.id} = {line}"


def _plan(prompt: Prompt) -> Reply:
    return Reply("\n".join([*(_line(prompt.outline, step) for step in prompt.outline.steps), "end"]))


def _replan(prompt: Prompt) -> Reply:
    fan, query, later = _mending(prompt)
    id = f"{fan.id}_new"
    extra = f"{id} = search(query={compact(query)}).then({compact(prompt.outline.wanted(fan))})"
    return Reply("\n".join([extra, *(_line(prompt.outline, step, id) for step in later), "end"]))


def _converse(prompt: Prompt) -> Reply:
    """Planner, re-planner and responder share one conversation."""
    if prompt.last == prompt.task:
        return _plan(prompt)
    return _replan(prompt) if planning.REPLAN in prompt.last else Reply(f"answer: {_answer(prompt).text}")


_ROLES: dict[str, Callable[[Prompt], Reply]] = {
    planning.planner(looks=True, has_template=True, acts=True)[:30]: _converse,
    prompts.WORKER: _work,
    prompts.RESPONDER: _answer,
    AGENT: _act,
    DELEGATOR: _delegate,
    WORKER: _work,
    PLANNER: _plan_waves,
    REPLANNER: _replan_waves,
    RESPONDER: _answer,
}
