"""The parts made of text, which notebooks and the HTML file share: heading, questions, revisions and the plan's lines.

On the page, an element shows from the position in its `data-since` until the one in its `data-until`.
"""

import json

from planner_agent.events import ModelCalled
from planner_agent.plan import Subtask
from planner_agent.usage import usage_of
from planner_agent.view.captions import QUESTIONS
from planner_agent.view.changes import PlanChange, cause_of
from planner_agent.view.graphs import TEMPLATE_ID
from planner_agent.view.markup import Content, Markup, join, tag
from planner_agent.view.run_view import Asking, RunView
from planner_agent.view.source import source_lines, source_of
from planner_agent.view.tasks import Task
from planner_agent.view.text import count, duration, one_line

_MOST_NAMES = 40


def pill(status: str) -> Markup:
    return tag("span.pill", status.replace("_", " "), data_status=status)


def status_of(task: Task) -> Markup:
    """The page keeps it in step with a replay."""
    return tag("span", pill(task.status), " ", tag("span.facts", task.note), data_status_of=task.id)


def link(id: str, words: str | None = None) -> Markup:
    return tag("code.link", words or id, data_id=id)


def entry(term: str, *content: Content, since: int | None = None) -> Markup:
    return join([tag("dt", term, data_since=since), tag("dd", content, data_since=since)])


def spend(calls: list[ModelCalled]) -> list[str]:
    usage = usage_of(calls)
    facts = [count(usage.calls, "model call")] if usage.calls else []
    facts += [count(usage.tokens, "token")] if usage.tokens else []
    return facts + ([f"${usage.cost:.4f}"] if usage.cost else [])


def facts(run_view: RunView) -> str:
    return " · ".join(run_view.summary() + spend(run_view.calls))


def heading(run_view: RunView) -> Markup:
    goal = tag("div.goal", tag("b", one_line(run_view.goal, 2000)), dir="auto") if run_view.goal else None
    return tag("div.heading", goal, outcome(run_view))


def outcome(run_view: RunView) -> Content:
    """Its status and counts, and why it is not done."""
    has_fallen_short = run_view.status != "done" and run_view.reason
    return [
        tag("div.facts", None if run_view.status == "planned" else (pill(run_view.status), " "), facts(run_view)),
        tag("div.facts.reason", run_view.reason, dir="auto") if has_fallen_short else None,
    ]


def question(asking: Asking) -> Markup:
    who = link(asking.task.id, asking.who) if asking.task else asking.who
    return tag(
        "div.question",
        tag("div", who, " ", QUESTIONS[asking.question["kind"]]),
        tag("div.text.seen", asking.question["text"], dir="auto"),
        data_board=asking.run_view.key,
    )


def listing(run_view: RunView) -> Markup:
    """The plan as text. A line with calls nested in it stands for several subtasks, and its own is the last."""
    lines = []
    for line in source_lines([task.spec for task in run_view.tasks.values() if task.status != "dropped"]):
        *nested, own = (spec.id for spec in line.subtasks)
        lines.append(_line(own, run_view.tasks[own].status, line.text, nested))
    if run_view.template:
        lines.append(_line(TEMPLATE_ID, "template", f"answer = {run_view.template.code}", []))
    return tag("div.listing", lines)


def _line(id: str, status: str, text: str, nested: list[str]) -> Markup:
    name, equals, rest = text.partition(" = ")
    words = (tag("b", name), equals, rest) if equals and name.isidentifier() else text
    return tag("div.source", words, data_id=id, data_status=status, data_nested=json.dumps(nested) if nested else None)


def revision(change: PlanChange) -> Markup:
    causes = (
        tag(
            "div.cause",
            tag("div.facts", cause_of(problem), (" in ", link(problem.subtask)) if problem.subtask else None),
            tag("div.text", problem.observation, dir="auto"),
            data_kind=problem.kind,
        )
        for problem in change.problems
    )
    title = tag("b", change.name.capitalize()), tag("span.facts", f" at {duration(change.start)} ")
    return tag(
        "div.revision",
        tag("div", title, pill("edited by a person") if change.was_edited else None, tag("div.causes", causes)),
        tag("div", _effect(change), data_since=change.position),
        data_since=change.since,
    )


def _effect(change: PlanChange) -> Content:
    if not change.changes:
        return "Re-planning…" if change.end is None else "The plan was not changed."
    groups = {**change.changes, "kept": change.kept}
    return tag("dl", (entry(verb, _group(change, verb, group)) for verb, group in groups.items() if group))


def _group(change: PlanChange, verb: str, group: list[Subtask]) -> Markup:
    shown = group[:_MOST_NAMES]
    listed: list[Content]
    if verb == "replaced":
        listed = [tag("div", link(spec.id), " ", _difference(change.before[spec.id], spec)) for spec in shown]
    elif verb in ("added", "dropped"):
        listed = [tag("div", link(spec.id), " ", one_line(spec.task)) for spec in shown]
    else:
        listed = [(link(spec.id), " ") for spec in shown]
    more = f"and {len(group) - len(shown):,} more" if len(group) > len(shown) else None
    return tag("div", listed, more, data_verb=verb)


def _difference(old: Subtask, new: Subtask) -> Content:
    if old == new:
        return one_line(new.task), tag("span.facts", " (unchanged)")
    before, after = (source_of(spec) for spec in (old, new))
    return tag("del.text.call", before), tag("ins.text.call", after)
