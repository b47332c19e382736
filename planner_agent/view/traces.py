"""A subtask's trace: what it was asked, and each thought, action and observation of each attempt."""

from collections.abc import Iterator

from planner_agent.events import Event, ModelCalled, SubtaskEnded, ToolEnded, ToolStarted
from planner_agent.view.captions import QUESTIONS, clauses, detail
from planner_agent.view.markup import Content, Markup, join, tag
from planner_agent.view.plan_log import Template
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import entry, link, outcome, pill, revision, spend, status_of
from planner_agent.view.tasks import UNFINISHED, Attempt, Entry, Task, Version
from planner_agent.view.text import count, duration, one_line


def trace_title(task: Task) -> Markup:
    return join([tag("b", task.id), " ", status_of(task)])


def template_trace(template: Template) -> Markup:
    about = "The plan's template for the answer." + (" It was not used." if template.is_discarded else "")
    needs = tag("dl", entry("needs", ((link(id), " ") for id in template.needs))) if template.needs else None
    return join([tag("div.facts", about), tag("div.text.call", template.code), needs])


def trace(run_view: RunView, task: Task, *, replayed: bool = False) -> Markup:
    """On the page, which is `replayed`, it has every version of the subtask, and outlines its items and sub-plans."""
    versions = task.versions if replayed else task.versions[-1:]
    untils = [*(version.since for version in versions[1:]), None]
    events = task.events
    tools = sum(event["type"] == "tool_ended" and _was_made(event) for event in events)
    spent = spend([event for event in events if event["type"] == "model_called"])
    spent += [count(tools, "tool call")] if tools else []
    attempts = (_attempt(run_view, task, number, replayed) for number in range(len(task.attempts)))
    return join(
        [
            (
                tag("div.version", _about(task, version), data_since=version.since if n else None, data_until=until)
                for n, (version, until) in enumerate(zip(versions, untils, strict=True))
            ),
            tag("div.facts.total", " · ".join(spent)) if spent else None,
            attempts,
            tag("div.outline", map(_outlined, task.items)) if replayed and task.items else None,
        ]
    )


def _was_made(call: ToolEnded) -> bool:
    return call["outcome"] not in ("rejected", "held") and not (call.get("reused") or call.get("answered"))


def _about(task: Task, version: Version) -> Iterator[Markup]:
    spec = version.spec
    yield tag("div.text.label", spec.task, dir="auto")
    if about := " · ".join(filter(None, [detail(spec), version.badge])):
        yield tag("div.facts", about)
    terms = [entry("part of", link(task.parent.id))] if task.parent else []
    terms += [entry("needs", ((link(id), " ") for id in spec.needs))] if spec.needs and not task.parent else []
    terms += [entry("assumes", tag("div.text", spec.assumes))] if spec.assumes else []
    terms += [entry(word, tag("div.text.call", text)) for word, text in clauses(spec).items()]
    yield tag("dl", terms)


def _outlined(task: Task) -> Markup:
    """An item of a fan-out, or a subtask of a sub-plan, in a line or two."""
    words = task.trouble or task.output
    ended_at = task.attempts[-1].ended_at if task.attempts else None
    return tag(
        "div",
        (link(task.id), " ", status_of(task), " ", one_line(task.spec.task, 80)),
        tag("div.facts", one_line(words, 160), dir="auto", data_since=ended_at) if words else None,
        data_since=task.attempts[0].since if task.parent else task.versions[0].since,
    )


def _subplan(subplan: RunView) -> Markup:
    return tag(
        "div.subplan",
        tag("div", tag("b", "Sub-plan"), " ", tag("button", "Open", data_open=subplan.key)),
        tag("div.total", outcome(subplan)),
        tag("div.outline", map(_outlined, subplan.tasks.values())),
        map(revision, subplan.replans),
        data_board=subplan.key,
        data_since=subplan.since,
    )


def _attempt(run_view: RunView, task: Task, number: int, replayed: bool) -> Markup:
    attempt, heading = task.attempts[number], None
    if len(task.attempts) > 1:
        is_over = attempt.status not in UNFINISHED
        status = tag("span", pill(attempt.status), data_since=attempt.ended_at) if is_over else None
        earlier = tag("div.text.facts", attempt.spec.task) if attempt.spec.task != task.spec.task else None
        heading = tag("div", tag("b", f"Attempt {number + 1}"), " ", status, earlier)
    steps = [line for each in (*attempt.entries, *attempt.unfinished.values()) for line in _step(each)]
    if attempt.ended and not (task.status == "dropped" and attempt.status == "cancelled"):  # its badge says why
        steps += _ending(attempt, attempt.ended)
    subplans = [_subplan(run_view.subplans[key]) for key in attempt.subplans] if replayed else []
    if not (heading or steps or subplans):
        return Markup()
    return tag("div.attempt", heading, subplans, tag("dl.steps", steps), data_since=attempt.since)


def _step(step: Entry) -> Iterator[Markup]:
    event, where = step.event, _where(step.event)
    if event["type"] == "thought":
        mark = tag("div", pill("edited by a person")) if event.get("edited") else None
        yield entry("thought", where, mark, tag("div.text.thought", event["text"], dir="auto"), since=step.since)
    elif event["type"] == "model_called":
        yield entry("model", where, tag("div.facts", _model_facts(event)), since=step.since)
    elif event["type"] == "tool_started":
        yield entry("action", where, _call(event), since=step.since)
    elif event["type"] == "tool_ended":
        yield entry("action", where, _call(event), _edit(event), since=step.since)
        seen = tag("div.text.seen", event["observation"], dir="auto")
        yield entry("observation", seen, tag("div.facts", _outcome(event)), since=step.ended_at)
    elif event["type"] == "subtask_ended":
        for question in event.get("questions", ()):
            words = tag("div.facts", QUESTIONS[question["kind"]])
            yield entry("paused", words, tag("div.text.seen", question["text"], dir="auto"), since=step.since)


def _where(event: Event) -> Markup | None:
    inner = [*event["within"][1:], event["subtask"]] if event.get("within") else []
    path = " › ".join(filter(None, inner))
    return tag("div.facts", f"in {path}") if path else None


def _model_facts(event: ModelCalled) -> str:
    if event["cached"]:
        return "from the cache"
    tokens = [(event["input_tokens"], "in"), (event["output_tokens"], "out")]
    said = [f"{number:,} tokens {way}" for number, way in tokens if number is not None]
    return " · ".join([duration(event["seconds"]), *said])


def _call(event: ToolStarted | ToolEnded) -> Markup:
    return tag("div.text.call", tag("b", event["tool"]), f"({event['args']})")


def _edit(event: ToolEnded) -> Content:
    if "edited_from" not in event:
        return None
    return tag("div", pill("edited by a person")), tag("del.text.call", event["edited_from"])


def _outcome(event: ToolEnded) -> Iterator[Content]:
    if event["outcome"] != "ok":
        yield pill(event["outcome"]), " "
    if event.get("reused"):
        yield pill("reused"), " The call was not made again."
    elif event.get("answered"):
        yield pill("answered by a person"), " The call was not made."
    else:
        yield duration(event["seconds"])


def _ending(attempt: Attempt, ended: SubtaskEnded) -> Iterator[Markup]:
    if ended.get("kept_from", ended["subtask"]) != ended["subtask"]:
        yield entry("ran as", link(ended["kept_from"]), since=attempt.ended_at)
    if attempt.status == "not taken":
        yield entry("not taken", "Its condition was false.", since=attempt.ended_at)
    seen = {each.event["observation"] for each in attempt.entries[-1:] if each.event["type"] == "tool_ended"}
    output = "output"
    if attempt.status == "contradicted":
        output = "saw"
    elif attempt.fell_back:
        output = "fallback"
    mark = tag("div", pill("edited by a person")) if ended.get("edited") else None
    for term, text in ((output, ended["output"]), ("error" if attempt.status == "failed" else "why", ended["error"])):
        if text and text not in seen:
            seen.add(text)
            yield entry(term, mark, tag("div.text.result", text, dir="auto"), since=attempt.ended_at)
