"""The parts made of text, which notebooks and the HTML file share: heading, re-plans and traces."""

from collections.abc import Iterator

from planner_agent.events import Event, ModelCalled
from planner_agent.plan import Subtask
from planner_agent.usage import usage_of
from planner_agent.view.captions import clauses, detail
from planner_agent.view.markup import Content, Markup, join, tag
from planner_agent.view.run_view import PlanChange, RunView, Template
from planner_agent.view.tasks import Attempt, Task
from planner_agent.view.text import count, duration, one_line

_MOST_NAMES = 40


def pill(status: str) -> Markup:
    return tag("span.pill", status.replace("_", " "), data_status=status)


def _spend(calls: list[ModelCalled]) -> list[str]:
    usage = usage_of(calls)
    facts = [count(usage.calls, "model call")] if usage.calls else []
    facts += [count(usage.tokens, "token")] if usage.tokens else []
    return facts + ([f"${usage.cost:.4f}"] if usage.cost else [])


def facts(run_view: RunView) -> str:
    return " · ".join(run_view.summary() + _spend(run_view.calls))


def heading(run_view: RunView) -> Markup:
    return tag(
        "div.heading",
        tag("div.goal", tag("b", one_line(run_view.goal, 600)), dir="auto") if run_view.goal else None,
        tag("div.facts", None if run_view.status == "planned" else (pill(run_view.status), " "), facts(run_view)),
        tag("div.facts", run_view.reason) if run_view.status != "done" and run_view.reason else None,
    )


def _name(id: str) -> Markup:
    return tag("code.link", id, data_id=id)


def _entry(term: str, *content: Content, at: float | None = None) -> Markup:
    return join([tag("dt", term, data_at=at), tag("dd", content, data_at=at)])


def _changed(verb: str, group: list[Subtask]) -> Markup:
    listed = (tag("div", _name(spec.id), " ", one_line(spec.task)) for spec in group[:_MOST_NAMES])
    return _entry(verb, tag(f"div.{verb}", listed, _more(group)))


def _more(group: list[Subtask]) -> str:
    return f"and {len(group) - _MOST_NAMES:,} more" if len(group) > _MOST_NAMES else ""


def revision(replan: PlanChange) -> Markup:
    causes = (
        tag(
            "div.cause",
            tag("div.facts", problem.kind, (" in ", _name(problem.subtask)) if problem.subtask else None),
            tag("div.text", problem.observation, dir="auto"),
        )
        for problem in replan.problems
    )
    kept = [(_name(spec.id), " ") for spec in replan.kept[:_MOST_NAMES]]
    changes = [_changed(verb, group) for verb, group in replan.changes.items()]
    if changes:
        outcome = tag("dl", changes, _entry("kept", kept, _more(replan.kept)) if kept else None)
    else:
        outcome = tag("div", "Re-planning…" if replan.end is None else "The plan was not changed.")
    return tag(
        "div.revision",
        tag("div", tag("b", f"Re-plan {replan.number}"), tag("span.facts", f" at {duration(replan.start)}"), causes),
        outcome,
        data_at=replan.start,
    )


def _step(event: Event) -> Iterator[Markup]:
    inner = [*event["within"][1:], event["subtask"] or "plan and answer"] if event.get("within") else []
    where = tag("div.facts", "in " + " › ".join(inner)) if inner else None
    at = event["at"]
    if event["type"] == "thought":
        yield _entry("thought", where, tag("div.text.thought", event["text"], dir="auto"), at=at)
    elif event["type"] == "model_called":
        tokens = [(event["input_tokens"], "in"), (event["output_tokens"], "out")]
        said = [f"{number:,} tokens {way}" for number, way in tokens if number is not None]
        said = ["from the cache"] if event["cached"] else [duration(event["seconds"]), *said]
        yield _entry("model", where, tag("div.facts", " · ".join(said)), at=at)
    elif event["type"] in ("tool_started", "tool_ended"):
        call = tag("div.text.call", tag("b", event["tool"]), f"({event['args']})")
        yield _entry("action", where, call, at=at - event["seconds"] if event["type"] == "tool_ended" else at)
    if event["type"] == "tool_ended":
        outcome = None if event["outcome"] == "ok" else (pill(event["outcome"]), " ")
        seen = tag("div.text.seen", event["observation"], dir="auto")
        yield _entry("observation", seen, tag("div.facts", outcome, duration(event["seconds"])), at=at)


def _attempt(task: Task, number: int, attempt: Attempt) -> Iterator[Markup]:
    if len(task.attempts) > 1:
        earlier = tag("div.text", attempt.spec.task) if attempt.spec.task != task.spec.task else None
        yield tag(
            "div.attempt", tag("b", f"Attempt {number}"), " ", pill(attempt.status), earlier, data_at=attempt.start
        )
    entries = [entry for event in (*attempt.events, *attempt.unfinished.values()) for entry in _step(event)]
    if ended := attempt.ended:
        seen = {event["observation"] for event in attempt.events[-1:] if event["type"] == "tool_ended"}
        output = "output"
        if attempt.status == "contradicted":
            output = "saw"
        elif attempt.fell_back:
            output = "fallback"
        for term, text in ((output, ended["output"]), ("error", ended["error"])):
            if text and text not in seen:
                seen.add(text)
                entries.append(_entry(term, tag("div.text.result", text, dir="auto"), at=ended["at"]))
    yield tag("dl.steps", entries)


def template_trace(template: Template) -> Markup:
    about = "The plan's template for the answer." + (" It was not used." if template.is_discarded else "")
    return join([tag("div.facts", about), tag("div.text.call", template.code)])


def trace_title(task: Task) -> Markup:
    return join([tag("b", task.id), " ", pill(task.status), " ", tag("span.facts", task.note)])


def trace(task: Task) -> Markup:
    """What a subtask was asked, and each thought, action and observation of each attempt."""
    spec = task.spec
    calls = [event for attempt in task.attempts for event in attempt.events if event["type"] == "model_called"]
    about = " · ".join(filter(None, [detail(spec), task.badge, *_spend(calls)]))
    links = [_entry("part of", _name(task.parent.id))] if task.parent else []
    links += [_entry("needs", ((_name(id), " ") for id in spec.needs))] if spec.needs and not task.parent else []
    links += [_entry("assumes", tag("div.text", spec.assumes))] if spec.assumes else []
    links += [_entry(word, tag("div.text.call", text)) for word, text in clauses(spec).items()]
    if children := task.items:
        links.append(
            _entry(
                "items",
                (tag("div", _name(c.id), " ", pill(c.status), " ", one_line(c.spec.task, 80)) for c in children),
            )
        )
    return join(
        [
            tag("div.text", spec.task, dir="auto"),
            tag("div.facts", about) if about else None,
            tag("dl", links) if links else None,
            (_attempt(task, number, attempt) for number, attempt in enumerate(task.attempts, 1)),
        ]
    )
