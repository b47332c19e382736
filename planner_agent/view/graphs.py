"""What goes on the cards: of a plan or run, and of a compiled LangGraph graph."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from planner_agent.view.captions import detail, terms
from planner_agent.view.diagram import Card, diagram, titles
from planner_agent.view.markup import Picture
from planner_agent.view.run_view import RunView
from planner_agent.view.tasks import Task
from planner_agent.view.text import count, one_line

if TYPE_CHECKING:
    from langchain_core.runnables.graph import Graph

TEMPLATE_ID = "[answer]"
"""The id of the answer template's card, which no subtask can have."""


def dag(run_view: RunView) -> Picture:
    """The plan as it stands, with what re-plans dropped from it, and its answer template as the last card."""
    path = run_view.critical_path()
    on_path, path_edges = set(path), set(pairwise(path))
    cards, edges, labels = [], {}, titles(run_view.tasks)
    for id, task in run_view.tasks.items():
        cards.append(_card(run_view, task, labels[id], id in on_path))
        style = "dashed" if task.status == "dropped" else "plain"
        for name in task.spec.needs:
            if name in run_view.tasks:
                edges[name, id] = "critical" if (name, id) in path_edges else style
    if template := run_view.template:
        note = "not used" if template.is_discarded else ""
        cards.append(Card(TEMPLATE_ID, "answer", template.code, status="template", note=note, details=("template",)))
        edges |= {(name, TEMPLATE_ID): "dashed" for name in template.needs if name in run_view.tasks}
    return diagram(cards, edges, one_line(f"Plan of {count(len(run_view.tasks), 'subtask')}: {run_view.goal}"))


def _card(run_view: RunView, task: Task, title: str, is_critical: bool) -> Card:
    spec = task.spec
    has_value = spec.compute is not None and task.output
    card = Card(
        task.id,
        title,
        spec.task,
        status=task.status,
        note=task.note_at(run_view.now),
        details=(detail(spec), *terms(spec)),
        value=f"= {task.output}" if has_value else "",
        trouble=task.trouble,
        badge=task.badge,
        stacked=spec.for_each is not None,
        critical=is_critical,
    )
    for subplan in run_view.subplans_of(task)[-1:]:
        size = sum(each.status != "dropped" for each in subplan.tasks.values())
        card = replace(card, subplan=subplan.key, subplan_note=f"sub-plan of {count(size, 'subtask')} ›")
    if planned := sum(bool(run_view.subplans_of(item)) for item in task.items if item.is_counted):
        card = replace(card, details=(*card.details, count(planned, "sub-plan")))
    return card


def graph_bundle(drawable: "Graph") -> dict[str, str]:
    """A notebook's mimebundle for `compiled.get_graph()`. Conditional edges are dashed."""
    ends = {"__start__": "start", "__end__": "end"}
    names = {id: ends.get(id, node.name) for id, node in drawable.nodes.items()}
    cards = [Card(id, name, terminal=id in ends) for id, name in names.items()]
    edges = {(edge.source, edge.target): "dashed" if edge.conditional else "plain" for edge in drawable.edges}
    text = "\n".join(one_line(f"{names[source]} -> {names[target]}") for source, target in edges)
    picture = diagram(cards, edges, one_line(f"Graph of {', '.join(names.values())}"), down=True)
    return {"text/html": picture.img(), "text/plain": text}
